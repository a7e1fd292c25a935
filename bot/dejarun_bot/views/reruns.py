"""Messages for re-run results, write confirmations and config patches."""

import math
import time
from collections.abc import Iterator
from itertools import islice

from dejarun import Change, Confirmation, RerunResult, encode_json, format_count, format_path
from dejarun.analysis import RerunSummary
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import Bold, Code, Message, parse_code_spans
from dejarun_bot.views.data import add_error, add_notes, add_outputs, add_values
from dejarun_bot.views.rows import shorten_run_id

_MAX_CHANGES = 40
_MAX_BYTES = 20_000
_CONFIG_DESCRIPTIONS = {True: "your edited config", False: "the file as it is now"}


def build_result_message(result: RerunResult, *, edited: bool, file: str) -> Message:
    run = shorten_run_id(result.run or "")
    command = "" if edited else f"dejarun rerun {file} {result.step} --run {run}"
    verdict = result.verdict.replace("-", " ")
    message = Message(f"Re-run of {result.step}: {verdict}", full_output_command=command)
    message.add_line(Bold("Re-run"), " of ", Code(result.step), ": ", Bold(verdict))
    message.add_line(
        "On the input of run ",
        Code(run),
        f", with {_CONFIG_DESCRIPTIONS[edited]}. The run is unchanged.",
    )
    add_notes(message, [*result.notes, *(f"Warning: {warning}" for warning in result.warnings)])
    add_error(message, "Recorded error", result.recorded_error)
    add_error(message, "Re-run error", result.error)
    changes = list(islice(result.changes(), _MAX_CHANGES + 1))
    if changes and not (result.recorded_error and result.executed):
        truncation_note = (
            f" (shortened to the first {_MAX_CHANGES})" if changes[_MAX_CHANGES:] else ""
        )
        message.add_line(Bold("From the record to the re-run"), truncation_note)
        message.add_code_block(
            "\n".join(line for c in changes[:_MAX_CHANGES] for line in format_change(c))
        )
    elif not result.error:
        add_outputs(message, "Re-run output", result.outputs)
        if not result.executed and result.config:
            add_values(message, "Resolved config", result.config)
    if result.logs:
        message.add_line(Bold("Log")).add_code_block("\n".join(result.logs))
    return message


def format_change(change: Change) -> Iterator[str]:
    for sign, value, absent in (("-", change.before, "added"), ("+", change.after, "removed")):
        if change.kind != absent:
            text = encode_json(value)[:_MAX_BYTES].decode(errors="ignore")
            yield f"{sign} {format_path(change.path)}: {text}"


def build_summary_message(summary: RerunSummary, slash_command: str, *, edited: bool) -> Message:
    message = Message(f"Re-run of {summary.node}: {summary.line}")
    message.add_line(Bold("Re-run"), " of ", Code(summary.node), ": ", Bold(summary.line))
    steps = f"{format_count(summary.total, 'recorded step')} in {format_count(summary.runs, 'run')}"
    message.add_line(
        f"On {steps}, with {_CONFIG_DESCRIPTIONS[edited]}. Nothing was sent, and no run is changed."
    )
    add_notes(message, summary.notes)
    for group in summary.groups:
        run, step = group.example
        verdict = f"{group.count:,} {group.verdict.replace('-', ' ')}"
        example = Code(f"{slash_command} show {shorten_run_id(run)} {step}")
        message.add_line(
            Bold(verdict), *parse_code_spans(f": {group.title}. One of them: "), example
        )
        if group.change:
            message.add_code_block("\n".join(format_change(group.change)))
        elif group.error and group.is_failure:
            message.add_code_block(group.error.message)
    return message


def build_confirmation_message(result: RerunResult, confirmation: Confirmation) -> Message:
    payload = ActionPayload(memo=confirmation.token)
    message = Message(f"Confirm the re-run of {confirmation.step}")
    message.add_line(
        Bold("Re-run"),
        " of ",
        Code(confirmation.node),
        " in run ",
        Code(shorten_run_id(result.run or "")),
    )
    message.add_line(*parse_code_spans(confirmation.question))
    add_notes(message, result.notes)
    add_values(
        message, "Request" if len(confirmation.requests) == 1 else "Requests", confirmation.requests
    )
    minutes = format_count(math.ceil((confirmation.expires - time.time()) / 60), "minute")
    message.add_line(f"Nothing has been sent. Only you can confirm, once, within {minutes}.")
    return message.add_buttons(
        [
            create_button("Confirm", Action.CONFIRM, payload, "danger"),
            create_button("Cancel", Action.DECLINE, payload),
        ]
    )


def build_patch_messages(file: str, patch: str, apply_with: str) -> list[Message]:
    """Split `patch` across as many messages as needed, since a truncated patch cannot be
    applied."""

    def build_part(lines: list[str], *, is_first: bool) -> Message:
        message = Message(f"The patch for {file}")
        if is_first:
            message.add_line(Bold("Patch"), " for ", Code(file), ", which is unchanged.")
            message.add_line("In the project directory, pass it to ", Code(apply_with), ".")
        else:
            message.add_line("The patch continues:")
        return message.add_code_block("\n".join(lines))

    parts: list[list[str]] = [[]]
    for line in patch.removesuffix("\n").split("\n"):
        if parts[-1] and not build_part([*parts[-1], line], is_first=True).is_within_limits:
            parts.append([])
        parts[-1].append(line)
    return [build_part(lines, is_first=not index) for index, lines in enumerate(parts)]
