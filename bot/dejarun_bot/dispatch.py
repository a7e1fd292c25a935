"""Route each interaction to its handler, with authorization, deduplication and error replies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import msgspec

from dejarun import Command, DejarunError, UsageError
from dejarun_bot import slash_commands
from dejarun_bot.actions import (
    bulk_rerun,
    bulk_resume,
    commands,
    config_editor,
    home,
    inspection,
    replay,
    rerun,
    run_control,
)
from dejarun_bot.controls import Action, ActionPayload, parse_action_id
from dejarun_bot.request import Bot, Request
from dejarun_bot.settings import Role
from dejarun_bot.slack.api import SlackError, format_slack_error
from dejarun_bot.slack.blocks import Code, Message, parse_code_spans
from dejarun_bot.slack.gateway import Interaction

log = logging.getLogger(__name__)

_DEDUPLICATION_SECONDS = 3600  # Slack's last retry of an envelope comes after about six minutes
_PROGRESS_DELAY_SECONDS = 2
_GRACE_SECONDS = 5

_INTERNAL_ERROR_MESSAGE = "Something went wrong in the bot. Its log has the details."

_HANDLERS: dict[Action, Callable[[Request, ActionPayload], Awaitable[None]]] = {
    Action.RERUN: rerun.rerun_node,
    Action.RERUN_ALL: bulk_rerun.rerun_all_iterations,
    Action.RERUN_RUNS: bulk_rerun.rerun_recent_runs,
    Action.REPLAY: replay.replay_run,
    Action.FIND_FIX: replay.find_fix,
    Action.CONFIRM: rerun.confirm_rerun,
    Action.DECLINE: rerun.decline_rerun,
    Action.EDIT: config_editor.open_editor,
    Action.TRY_EDIT: config_editor.rerun_edited_config,
    Action.SHOW_STEP: inspection.show_step,
    Action.ITERATIONS: inspection.list_iterations,
    Action.PICK_ITERATION: inspection.select_iteration,
    Action.ALERT_RUNS: inspection.list_alert_runs,
    Action.PICK_RUN: inspection.select_run,
    Action.RESUME: run_control.handle_resume_button,
    Action.RESUME_ALL: bulk_resume.preview_resume_all,
    Action.CONFIRM_RESUME_ALL: bulk_resume.confirm_resume_all,
    Action.ANSWER: run_control.handle_resume_answer,
    Action.APPROVE: run_control.approve_run,
    Action.REJECT: run_control.reject_run,
}


class Dispatcher:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._tasks: set[asyncio.Task[None]] = set()

    def dispatch_interaction(self, interaction: Interaction) -> None:
        task = asyncio.create_task(_handle_request(Request(self._bot, interaction)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def validate_submission(self, submission: Interaction) -> dict[str, str]:
        try:
            return await config_editor.validate_submission(
                Request(self._bot, submission), _parse_action(submission)[1]
            )
        except Exception:  # otherwise Slack gets no acknowledgement and the edit is lost
            log.exception("An edit of %s could not be checked", submission.user)
            return {config_editor.FIELD: _INTERNAL_ERROR_MESSAGE}

    async def close(self) -> None:
        """Wait `_GRACE_SECONDS` for active handlers, then cancel them. Writes in flight finish."""
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_GRACE_SECONDS * self._bot.api.second)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)


async def _handle_request(request: Request) -> None:
    progress_task = asyncio.create_task(_send_delayed_progress(request))
    try:
        await _route_request(request)
    except DejarunError as error:
        await request.responder.send_message(_build_error_message(request, error))
    except SlackError as error:
        await request.responder.send_text(
            f"Slack refused: {format_slack_error(error)}. Please try again."
        )
    except Exception:
        log.exception("An action of %s failed", request.user)
        await request.responder.send_text(_INTERNAL_ERROR_MESSAGE)
    finally:
        progress_task.cancel()


async def _route_request(request: Request) -> None:
    interaction = request.interaction
    if interaction.kind == "home" or interaction.action.startswith(f"{Action.REFRESH_HOME}:"):
        return await home.publish_home(request)
    slash_command = request.bot.settings.command
    is_command = interaction.kind == "command"
    command = slash_commands.parse_command(interaction.value, slash_command) if is_command else None
    if command and command.subcommand == "help":
        return await request.responder.send_message(commands.build_help_message(slash_command))
    request.require_role(Role.OPERATOR)
    # A redelivered envelope has the same trigger id; a second click has a new one.
    if not await request.key_values.put_value(
        f"seen {interaction.trigger}", True, _DEDUPLICATION_SECONDS
    ):
        return None
    if command:
        return await commands.execute_command(request, command)
    action, payload = _parse_action(interaction)
    await _HANDLERS[action](request, payload)
    if interaction.is_from_home:
        await home.publish_home(request)
    return None


def _parse_action(interaction: Interaction) -> tuple[Action, ActionPayload]:
    try:
        return parse_action_id(interaction.action), ActionPayload.from_json(interaction.value)
    except (ValueError, msgspec.DecodeError):
        message = "This button is from another version of the bot."
        raise UsageError(message, hint=Command("runs")) from None


async def _send_delayed_progress(request: Request) -> None:
    await asyncio.sleep(_PROGRESS_DELAY_SECONDS)
    if not request.responder.has_responded:
        await request.responder.send_text("Still working on it…")


def _build_error_message(request: Request, error: DejarunError) -> Message:
    text = request.project.secrets.mask_text(error.message)
    message = Message(text)
    for line in text.splitlines():
        message.add_line(*parse_code_spans(line))
    hint, command = error.hint, error.next_command
    if command and command.name in slash_commands.SUBCOMMANDS:
        hint = command.format_with_prefix(request.bot.settings.command)
    if hint:
        message.add_line("Try ", Code(hint))
    return message
