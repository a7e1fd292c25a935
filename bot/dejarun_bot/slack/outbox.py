"""Deliver pending messages within Slack's rate limits, retrying until Slack accepts them.

Pending messages are stored in the history, not here, and each is built just before it is sent. So a
restart loses nothing, and many changes to one message become a single update.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from dejarun import DejarunError
from dejarun_bot.slack.api import SlackApi, SlackError, format_slack_error
from dejarun_bot.slack.blocks import Message
from dejarun_nodes.slack import INERT

log = logging.getLogger(__name__)

_MAX_BACKOFF_SECONDS = 30
_UPDATE_ERROR_CODES = {"message_not_found", "cant_update_message", "edit_window_closed"}
_CHANNEL_ERROR_CODES = {"is_inactive", "is_archived", "channel_not_found"}
_BLOCK_ERROR_CODES = {
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
}


class OutboxMessage(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def channel(self) -> str:
        """The destination channel as configured: an id or `#name`.

        Messages with an equal `channel` share a rate limit.
        """

    @property
    def channel_id(self) -> str | None:
        """The id of the channel that has the message to update or the thread to reply to.

        Unlike a name, an id is still valid after the channel is renamed.
        """

    @property
    def replaces(self) -> str | None:
        """The `ts` of the message to update, or None for a new one."""

    @property
    def thread(self) -> str | None: ...

    async def build_message(self) -> Message: ...

    async def mark_delivered(self, channel: str, ts: str) -> None: ...


@dataclass
class _RetryState:
    code: str = ""
    delay_seconds: float = 0.5
    retry_time: float = 0.0
    should_repost: bool = False
    ignore_channel_id: bool = False
    text_only: bool = False
    record_delivery: Callable[[], Awaitable[None]] | None = None
    """Set once Slack accepted the message. If it fails, only this callback is retried."""


class Outbox:
    def __init__(
        self,
        api: SlackApi,
        list_pending: Callable[[], Awaitable[Sequence[OutboxMessage]]],
        may_send: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        """Create an outbox. `list_pending` returns the unsent messages, highest priority first.

        `may_send` is called just before each request, which is postponed if it returns False.
        """
        self._may_send = may_send
        self._api = api
        self._list_pending = list_pending
        self._changed = asyncio.Event()
        self._retry_states: dict[str, _RetryState] = {}

    def notify_change(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        # One task per (channel, is new post), so that a blocked queue delays no other.
        deliveries: dict[tuple[str, bool], asyncio.Task[None]] = {}
        now = asyncio.get_running_loop().time
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                # Prune before reading: a message delivered during the read is still listed.
                deliveries = {
                    queue_key: task for queue_key, task in deliveries.items() if not task.done()
                }
                for message in await self._load_pending_messages():
                    queue_key = (message.channel, message.replaces is None)
                    retry_state = self._retry_states.get(message.key)
                    if queue_key not in deliveries and not (
                        retry_state and retry_state.retry_time > now()
                    ):
                        deliveries[queue_key] = tasks.create_task(self._deliver_message(message))
                        deliveries[queue_key].add_done_callback(lambda _: self.notify_change())
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._api.second if self._retry_states else None):
                        await self._changed.wait()

    async def _load_pending_messages(self) -> Sequence[OutboxMessage]:
        while True:
            try:
                return await self._list_pending()
            except DejarunError as error:
                log.warning("%s Will try again.", error.message)
                await asyncio.sleep(_MAX_BACKOFF_SECONDS * self._api.second)

    async def _deliver_message(self, message: OutboxMessage) -> None:
        retry_state = self._retry_states.get(message.key, _RetryState())
        is_update = message.replaces is not None and not retry_state.should_repost
        method = "chat.update" if is_update else "chat.postMessage"
        await self._api.acquire_rate_limit(method, message.channel)
        send_task = asyncio.ensure_future(self._send_and_record(method, message, retry_state))
        try:
            await asyncio.shield(send_task)
        except asyncio.CancelledError:
            # Stopping between the post and its record would post it again after the restart.
            await send_task
            raise

    async def _send_and_record(
        self, method: str, message: OutboxMessage, retry_state: _RetryState
    ) -> None:
        try:
            if retry_state.record_delivery is None:
                body = await _build_arguments(method, message, retry_state)
                if self._may_send and not await self._may_send():
                    self._schedule_retry(message, retry_state, "")
                    return
                channel_id = None if retry_state.ignore_channel_id else message.channel_id
                response = await self._api.send_request(
                    method, message.channel, channel=channel_id or message.channel, **body
                )
                retry_state.record_delivery = partial(
                    message.mark_delivered, response["channel"], response["ts"]
                )
            await retry_state.record_delivery()
        except SlackError as error:
            if error.code == "ratelimited":
                return
            if error.code != retry_state.code:
                log.warning(
                    "Cannot post to %s, will try again: %s",
                    message.channel,
                    format_slack_error(error),
                )
            retry_state.should_repost |= error.code in _UPDATE_ERROR_CODES
            if error.code in _CHANNEL_ERROR_CODES and not message.thread:
                retry_state.should_repost = retry_state.ignore_channel_id = True
            retry_state.text_only |= error.code in _BLOCK_ERROR_CODES
            self._schedule_retry(message, retry_state, error.code)
        except DejarunError as error:
            log.warning("%s Will try again.", error.message)
            self._schedule_retry(message, retry_state, "")
        except Exception:
            log.exception("Cannot prepare a message for %s, will try again", message.channel)
            self._schedule_retry(message, retry_state, "")
        else:
            self._retry_states.pop(message.key, None)

    def _schedule_retry(self, message: OutboxMessage, retry_state: _RetryState, code: str) -> None:
        retry_state.code = code
        retry_state.delay_seconds = min(retry_state.delay_seconds * 2, _MAX_BACKOFF_SECONDS)
        retry_state.retry_time = (
            asyncio.get_running_loop().time() + retry_state.delay_seconds * self._api.second
        )
        self._retry_states[message.key] = retry_state


async def _build_arguments(
    method: str, message: OutboxMessage, retry_state: _RetryState
) -> dict[str, Any]:
    body = (await message.build_message()).to_payload()
    if retry_state.text_only:
        body["blocks"] = []
    if method == "chat.update":
        return body | {"ts": message.replaces, "parse": "none"}
    return body | INERT | ({"thread_ts": message.thread} if message.thread else {})
