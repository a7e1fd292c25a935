"""Messages that show recorded runs and steps, and menus to select one."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from dejarun import RecordedRun, RunInfo, RunResult, RunStatus, Step, format_count
from dejarun.alerts import build_alert_details
from dejarun.common import addresses
from dejarun.incidents import RunMatch
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import MAX_BLOCK_ID, MAX_OPTIONS, Bold, Button, Code, Message
from dejarun_bot.views.data import add_error, add_notes, add_outputs, add_values
from dejarun_bot.views.rows import (
    build_bulk_buttons,
    build_resume_button,
    build_step_buttons,
    build_stopped_run_buttons,
)

_MAX_STEPS = 40


def build_run_buttons(info: RunInfo) -> list[Button]:
    is_imported = info.origin == "imported"
    if details := build_alert_details(info):
        return build_stopped_run_buttons(details, is_imported=is_imported)
    can_resume = not is_imported and info.status in (RunStatus.CANCELED, RunStatus.PAUSED)
    return [build_resume_button(info.id, info.attempt)] if can_resume else []


def _build_heading(info: RunInfo) -> Message:
    message = Message(
        f"{info.workflow}: {info.status}", full_output_command=f"dejarun show {info.short_id}"
    )
    attempt = f", attempt {info.attempt}" if info.attempt > 1 else ""
    state = f"{attempt}: {info.format_status()}"
    message.add_line(Bold(info.workflow), ", run ", Code(info.short_id), state)
    if info.waiting:
        message.add_line(f"It waits ({info.waiting.reason}) at ", Code(info.waiting.step), ".")
        if info.waiting.message:
            message.add_code_block(info.waiting.message)
    if info.error:
        add_error(
            message, f"Error at {info.error.step}" if info.error.step else "Error", info.error
        )
    return message


def build_run_message(record: RecordedRun, write_count: int) -> Message:
    message, step_count = _build_heading(record.info), record.step_table.count_steps()
    truncation_note = f", shortened to the last {_MAX_STEPS}" if step_count > _MAX_STEPS else ""
    message.add_line(
        f"{format_count(write_count, 'write')} done, "
        f"{format_count(step_count, 'step')}{truncation_note}"
    )
    if step_count:
        rows = (
            f"{step.status:<9}  {step.address}  {format_count(step.item_count, 'item')}"
            for step in record.list_last_steps(_MAX_STEPS)
        )
        message.add_code_block("\n".join(rows))
    return message.add_buttons(build_run_buttons(record.info))


def build_run_result_message(info: RunInfo, result: RunResult) -> Message:
    message = _build_heading(info)
    add_notes(message, result.notes)
    return message.add_buttons(build_run_buttons(info))


async def build_step_message(record: RecordedRun, step: Step) -> Message:
    info = record.info
    message = Message(
        f"{step.address} as recorded",
        full_output_command=f"dejarun show {info.short_id} {step.address}",
    )
    message.add_line(Code(step.address), " in run ", Code(info.short_id), f": {step.status}")
    if info.waiting and info.waiting.step == step.address and info.waiting.message:
        message.add_line(Bold("Question")).add_code_block(info.waiting.message)
    add_error(message, "Error", step.error)
    items, title = await record.input(step), "Input"
    if (
        step.error
        and step.error.step == step.address
        and (item_index := step.error.item)
        and items[item_index:]
    ):
        add_values(message, f"Input item {item_index}, which failed", [items[item_index]])
        title = "All input"
    add_values(message, title, items)
    add_outputs(message, "Output", await record.outputs(step))
    if step.reason:
        message.add_line(f"It was skipped: {step.reason}.")
    if step.messages:
        add_notes(message, [*step.messages.notes, *step.messages.warnings])
    message.add_buttons(build_step_buttons(info.id, step.address, show=False))
    return message.add_buttons(build_bulk_buttons(info.id, step.address))


def format_utc_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"


def build_run_list_message(title: str, matches: Sequence[RunMatch]) -> Message:
    if not matches:
        return Message.from_spans("There are no such runs yet.")
    rows, options = [], []
    for match in matches:
        run, status = match.run, match.run.format_status()
        row = f"{run.short_id}  {format_utc_time(run.started)}  {status:<9}  {run.workflow}"
        rows.append(f"{row}  found in {match.step}" if match.step else row)
        options.append((f"{run.short_id} {status} {run.workflow}", run.id))
    message = Message.from_spans(Bold(title)).add_code_block("\n".join(rows))
    return message.add_menu("Choose the run", Action.PICK_RUN, str(ActionPayload()), options)


def build_paged_menu(
    noun: str,
    options: Sequence[tuple[str, str]],
    total: int,
    payload: ActionPayload,
    *,
    select_action: Action,
    page_action: Action,
    slash_command: str,
) -> Message:
    """Build page `payload.page` of a select menu with `total` options, with paging buttons."""
    page = payload.page or 0
    offset = page * MAX_OPTIONS
    range_text = f"{offset + 1:,} to {offset + len(options):,} of " if total > len(options) else ""
    message = Message.from_spans(f"{range_text}{format_count(total, noun)}".capitalize())
    if len(context := str(replace(payload, page=None))) > MAX_BLOCK_ID:
        return message.add_line("Pick one with ", Code(f"{slash_command} show RUN STEP"), ".")
    if options:
        message.add_menu(f"Choose the {noun}", select_action, context, options)
    last_page = (total - 1) // MAX_OPTIONS
    pages = {"First": 0, "Previous": page - 1, "Next": page + 1, "Last": last_page}
    return message.add_buttons(
        create_button(label, page_action, replace(payload, page=target_page))
        for label, target_page in pages.items()
        if 0 <= target_page <= last_page and target_page != page
    )


def build_iteration_option(step: Step) -> tuple[str, str]:
    iterations = "/".join(map(str, addresses.list_iterations(step.address)))
    return f"{iterations}: {step.status}", iterations
