"""The bot's shared state, and the context of one user interaction."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from dejarun import Project
from dejarun.alerts import AlertTracker
from dejarun_bot.settings import Role, SlackSettings, require_role
from dejarun_bot.slack.api import SlackApi
from dejarun_bot.slack.gateway import Interaction
from dejarun_bot.slack.outbox import Outbox
from dejarun_bot.slack.responder import Responder


@dataclass
class Bot:
    project: Project
    settings: SlackSettings
    api: SlackApi
    alerts: AlertTracker
    outbox: Outbox
    longest_sleep: float | None
    _locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def get_run_lock(self, run: str) -> asyncio.Lock:
        """Return the lock that serializes checking and claiming `run`, for concurrent clicks."""
        return self._locks.setdefault(run, asyncio.Lock())


class Request:
    def __init__(self, bot: Bot, interaction: Interaction) -> None:
        self.bot = bot
        self.project = bot.project
        self.key_values = bot.alerts.key_values
        self.interaction = interaction
        self.user = interaction.user
        self.actor = f"slack:{self.user}"
        """The actor name that the history records for this user."""
        self.responder = Responder(bot.api, interaction)
        self._alert_ids: dict[str, int | None] = {}

    def require_role(self, role: Role) -> None:
        require_role(self.bot.settings, self.user, role)

    async def find_alert_id(self, run: str) -> int | None:
        """Return the id of the alert for `run`, cached because a resume can create a newer one."""
        if run not in self._alert_ids:
            self._alert_ids[run] = await self.bot.alerts.find_alert_for_run(run)
        return self._alert_ids[run]

    async def add_audit_note(self, run: str, text: str, *, mention_user: bool = True) -> None:
        """Add `text` to the thread of the alert for `run`.

        The thread is public, so `text` must contain no run data.
        """
        if alert := await self.find_alert_id(run):
            await self.bot.alerts.add_note(alert, self.user if mention_user else None, text)
            self.bot.outbox.notify_change()
