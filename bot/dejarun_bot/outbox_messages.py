"""Adapt stored alerts and audit notes to the `OutboxMessage` protocol."""

import logging

from msgspec.structs import replace

from dejarun.alerts import AlertTracker, PendingNotification
from dejarun_bot.settings import SlackSettings
from dejarun_bot.slack.blocks import Message, UserMention, parse_code_spans
from dejarun_bot.slack.outbox import OutboxMessage
from dejarun_bot.views.alert import build_alert_message

log = logging.getLogger(__name__)


class AlertMessage:
    thread = None

    def __init__(
        self, alerts: AlertTracker, notification: PendingNotification, channel: str
    ) -> None:
        """Create the outbox message for the alert of `notification`.

        It updates the posted alert, or is a new post if `channel` differs from the stored channel.
        """
        is_same_channel = channel in (notification.channel, notification.channel_id)
        self.key = f"alert {notification.alert}"
        self.channel = channel
        self.channel_id = notification.channel_id if is_same_channel else None
        self.replaces = notification.message if is_same_channel else None
        self._alerts = alerts
        self._id = notification.alert
        self._revision = 0

    async def build_message(self) -> Message:
        alert = await self._alerts.get_alert(self._id)
        assert alert is not None  # an alert with a pending notification is never pruned
        self._revision = alert.revision
        write_count = await self._alerts.count_completed_writes(alert.stop.run)
        try:
            alert = replace(alert, stop=await self._alerts.add_record_details(alert.stop))
        except Exception:  # send the alert even if its details cannot be loaded
            log.exception("Cannot explain the alert of run %s", alert.stop.run)
        return build_alert_message(alert, write_count)

    async def mark_delivered(self, channel: str, ts: str) -> None:
        await self._alerts.mark_shown(self._id, self._revision, self.channel, channel, ts)


class NoteMessage:
    replaces = None

    def __init__(self, alerts: AlertTracker, notification: PendingNotification, note: int) -> None:
        self.key = f"note {note}"
        self.channel = notification.channel or ""
        self.channel_id = notification.channel_id
        self.thread = notification.message
        self._alerts = alerts
        self._notification = notification
        self._note = note

    async def build_message(self) -> Message:
        user_id, text = self._notification.who, self._notification.text
        return (
            Message.from_spans(UserMention(user_id), *parse_code_spans(f" {text}"))
            if user_id
            else Message.from_spans(*parse_code_spans(text))
        )

    async def mark_delivered(self, channel: str, ts: str) -> None:
        await self._alerts.delete_note(self._note)


async def list_pending_messages(
    alerts: AlertTracker, settings: SlackSettings
) -> list[OutboxMessage]:
    return [
        AlertMessage(alerts, notification, settings.get_channel(notification.workflow))
        if notification.note is None
        else NoteMessage(alerts, notification, notification.note)
        for notification in await alerts.list_pending_notifications()
    ]
