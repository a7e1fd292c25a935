"""A project whose bot is connected to the fake Slack server, and its users."""

import asyncio
import contextlib

from dejarun import Project
from dejarun_bot.service import run_bot
from tests.support.slack.server import APP_TOKEN, BOT_TOKEN

EDITOR, OPERATOR, STRANGER = "U0EDITOR", "U0OPERATOR", "U0STRANGER"
_WORKING = "Still working on it"


class Team:
    def __init__(self, slack, directory):
        self.slack = slack
        self.directory = directory
        self._bot = None
        (directory / ".env").write_text(
            f"SLACK_BOT_TOKEN={BOT_TOKEN}\nSLACK_APP_TOKEN={APP_TOKEN}\n"
        )
        self.write_settings()

    def write_settings(
        self, more="", *, channel="#alerts", editors=(EDITOR,), operators=(OPERATOR,)
    ):
        (self.directory / "dejarun.toml").write_text(
            f"[slack]\nchannel = '{channel}'\napi_url = '{self.slack.api_url}'\n"
            f"operators = {list(operators)}\neditors = {list(editors)}\n{more}"
        )

    async def start_bot(self):
        """Start the bot with its own Project, as in a separate process."""

        async def run_in_project():
            async with Project(self.directory) as project:
                await run_bot(project, second=self.slack.second)

        self._bot = asyncio.create_task(run_in_project())
        await self.slack.wait_until(lambda: self.slack.sockets or self._bot.done())
        if self._bot.done():
            await self.stop_bot()

    async def stop_bot(self):
        if bot := self._bot:
            self._bot = None
            bot.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await bot
            await self.slack.wait_until(lambda: not self.slack.sockets)

    async def restart_bot(self):
        await self.stop_bot()
        await self.start_bot()

    async def wait_for_alert(self, containing="", channel="#alerts"):
        """Wait for an alert that contains `containing`, and return the latest one."""
        public = self.slack.list_public_messages
        return (
            await self.slack.wait_until(
                lambda: [m for m in public(channel) if containing in m.text]
            )
        )[-1]

    async def wait_for_note(self, alert, containing):
        return await self.slack.wait_until(
            lambda: next(
                (m for m in self.slack.list_thread_messages(alert) if containing in m.text), None
            )
        )

    async def wait_for_response(self, user, action, containing=""):
        """Await `action`, then return a new or replaced private message with the expected text."""
        before = {id(message.body) for message in self.slack.list_private_messages(user)}
        await action

        def find_responses():
            fresh = (m for m in self.slack.list_private_messages(user) if id(m.body) not in before)
            return [m for m in fresh if containing in m.text and _WORKING not in m.text]

        return (await self.slack.wait_until(find_responses))[0]

    async def click_control(self, user, message, label, containing="", **how):
        return await self.wait_for_response(
            user, self.slack.click_control(user, message, label, **how), containing
        )

    async def send_command(self, user, text, containing="", **how):
        return await self.wait_for_response(
            user, self.slack.send_command(user, text, **how), containing
        )

    async def open_editor(self, message, label="Edit and re-run"):
        self.slack.modals.pop(EDITOR, None)
        await self.slack.click_control(EDITOR, message, label)
        modals = self.slack.modals
        return await self.slack.wait_until(lambda: (m := modals.get(EDITOR)) and m.earlier and m)

    async def edit_config(self, message, old, new, containing=""):
        """Edit the config in the modal, and re-run."""
        config = (await self.open_editor(message)).fields["config"]
        assert old in config
        return await self.wait_for_response(
            EDITOR, self.slack.submit_modal(EDITOR, config=config.replace(old, new)), containing
        )
