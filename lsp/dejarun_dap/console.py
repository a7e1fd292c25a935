"""Debug console commands for actions that DAP lacks.

Each starts with `.`, so that it cannot be mistaken for a JavaScript expression.
"""

from __future__ import annotations

import argparse
import re
from typing import NoReturn

from dejarun import NeedsDecision, ResumeOptions, UsageError, format_answer_commands
from dejarun.debug import LiveSession, Session, StepMode

FAILURE_HINT = (
    "Edit and save the node, then type .retry in the console (or Restart Frame). "
    ".skip passes its input on. Continue lets it fail."
)
APPROVAL_HINT = "Type .approve or .reject in the console, with a comment if you like."
HELP = """\
.retry [--in-doubt retry|skip] [--from STEP] [--keep] [--yes]
                     try the failed step with the saved file
.skip                pass the failed step's input on
.fail                let the step fail
.approve, .reject    decide on the approval that waits; a comment may follow
.item N              make $json mean input item N
Anything else is evaluated as an expression."""

_COMMAND = re.compile(r"\s*\.([a-z]+)\b\s*(.*)", re.S)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


def parse_console_command(user_input: str) -> tuple[str, str] | None:
    match = _COMMAND.fullmatch(user_input)
    return (match[1], match[2].strip()) if match else None


async def execute_console_command(session: Session, name: str, argument_text: str) -> str:
    if name == "help":
        return HELP
    if name == "item":
        if not argument_text.isdecimal():
            raise UsageError("Give the item's number, as in `.item 3`.")
        session.get_current_stop().stack[0].select_item(int(argument_text))
        return f"$json is item {int(argument_text)}."
    if name not in ("retry", "skip", "fail", "approve", "reject"):
        # nvim-dap handles `.help` itself, so the message contains the list.
        raise UsageError(f"There is no command `.{name}`. The commands are:\n{HELP}")
    if not isinstance(session, LiveSession):
        raise UsageError("A recorded run cannot be changed.", hint="dejarun resume goes on with it")
    if name == "retry":
        await _retry_step(session, argument_text.split())
    elif name == "skip":
        session.skip_step()
    elif name == "fail":
        session.require_stop_reason("failure")
        session.continue_execution(StepMode.CONTINUE)
    else:
        session.submit_approval(name == "approve", argument_text or None)
    return ""


async def _retry_step(session: LiveSession, words: list[str]) -> None:
    parser = _Parser(".retry", add_help=False)
    parser.add_argument("--in-doubt", choices=["retry", "skip"])
    parser.add_argument("--from", dest="start")
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--yes", action="store_true")
    try:
        await session.retry_step(ResumeOptions(**vars(parser.parse_args(words))))
    except NeedsDecision as error:
        error.hint = format_answer_commands(".retry", error.questions, error.options)
        raise
