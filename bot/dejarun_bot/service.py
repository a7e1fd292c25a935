"""Start the bot's tasks: event polling, the outbox and the Socket Mode gateway."""

import asyncio
import logging
from contextlib import AsyncExitStack
from functools import partial

import aiohttp

from dejarun import HistoryError, Project
from dejarun.alerts import AlertTracker, open_alert_tracker
from dejarun_bot.check import check_app_token, check_bot_token
from dejarun_bot.dispatch import Dispatcher
from dejarun_bot.outbox_messages import list_pending_messages
from dejarun_bot.request import Bot
from dejarun_bot.settings import SetupError, read_setup
from dejarun_bot.slack.api import SlackApi
from dejarun_bot.slack.gateway import Gateway
from dejarun_bot.slack.outbox import Outbox
from dejarun_bot.slack.routes import build_router
from dejarun_n8n.server import FailureWatcher

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 5
_STANDBY_POLL_SECONDS = 1


async def run_bot(
    project: Project, *, longest_sleep: float | None = None, second: float = 1.0
) -> None:
    """Run the bot until cancelled. Raises UsageError for invalid settings or tokens.

    `longest_sleep` applies to runs that users start or resume, as in `Project.start`. `second`
    scales Slack's rate limits and the bot's delays, for a fake Slack server with a faster clock.
    """
    settings, tokens = read_setup(project)
    router = build_router(project)
    async with AsyncExitStack() as stack:
        alerts = await stack.enter_async_context(open_alert_tracker(project))
        watcher = FailureWatcher(project, alerts) if "n8n" in project.settings.tables else None
        stack.enter_context(alerts.lock_event_consumer())
        # Set the event cursor before any call to Slack can block: alerts start from this point.
        if is_leader := await alerts.acquire_lease():
            await alerts.process_new_events()
        if watcher:
            await watcher.load_start_time()
        async with aiohttp.ClientSession() as session:
            api = SlackApi(
                session, settings.api_url, tokens.bot, router, app_name=settings.name, second=second
            )
            await _check_tokens(api, SlackApi(session, settings.api_url, tokens.app, router))
            outbox = Outbox(api, partial(list_pending_messages, alerts, settings), alerts.has_lease)
            dispatcher = Dispatcher(Bot(project, settings, api, alerts, outbox, longest_sleep))
            gateway = Gateway(
                settings.api_url,
                tokens.app,
                router,
                dispatcher.dispatch_interaction,
                dispatcher.validate_submission,
                second=second,
            )
            try:
                while True:
                    if not is_leader:
                        await _wait_for_lease(alerts, second)
                    async with asyncio.TaskGroup() as tasks:
                        loops = [outbox.run(), gateway.run()]
                        if watcher:
                            loops.append(watcher.run(outbox.notify_change, second))
                        senders = [tasks.create_task(loop) for loop in loops]
                        await _poll_events(alerts, outbox, second)
                        for task in senders:
                            task.cancel()
                    log.warning("This bot lost its lease on the history, and stopped posting.")
                    is_leader = False
            finally:
                await dispatcher.close()


async def _check_tokens(bot: SlackApi, app: SlackApi) -> None:
    """Raise SetupError if a token is invalid. Only log a warning if Slack is unreachable."""
    results = await asyncio.gather(check_bot_token(bot), check_app_token(app))
    errors = [result for result in results if result.level == "error"]
    if permanent_errors := [result.text for result in errors if not result.is_transient]:
        raise SetupError("\n".join(permanent_errors), hint="dejarun bot --check")
    if errors:
        log.warning("Cannot reach Slack, will keep trying: %s", errors[0].text)


async def _wait_for_lease(alerts: AlertTracker, second: float) -> None:
    has_logged = False
    while True:
        try:
            if await alerts.acquire_lease():
                log.info("This bot now posts the alerts.")
                return
            if not has_logged:
                log.info("Another bot posts the alerts of this history. This one stands by.")
                has_logged = True
        except HistoryError as error:
            log.warning("%s Will try again.", error.message)
        await asyncio.sleep(_STANDBY_POLL_SECONDS * second)


async def _poll_events(alerts: AlertTracker, outbox: Outbox, second: float) -> None:
    """Turn new events into alerts, and return when the lease is lost."""
    while True:
        try:
            if not await alerts.has_lease():
                return
            if await alerts.process_new_events():
                outbox.notify_change()
            else:
                await asyncio.sleep(_POLL_SECONDS * second)
        except HistoryError as error:
            log.warning("%s Will try again.", error.message)
            await asyncio.sleep(_RETRY_SECONDS * second)
