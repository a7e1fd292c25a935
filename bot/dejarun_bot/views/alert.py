"""The alert message. It is visible to the whole channel, so it contains no run data."""

from dejarun import format_count
from dejarun.alerts import Alert, AlertDetails
from dejarun.common import addresses
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import Bold, Button, Code, Message, parse_code_spans
from dejarun_bot.views.rows import (
    build_bulk_buttons,
    build_replay_button,
    build_resume_all_button,
    build_stopped_run_buttons,
    shorten_run_id,
)

_STATUS_TEXTS = {
    "approval": "waits for approval",
    "in-doubt": "has a write in doubt",
    "needs-decision": "needs a decision",
    "died": "died",
    "rejected": "was rejected",
    "approval-expired": "was not approved in time",
}


def build_alert_message(alert: Alert, write_count: int) -> Message:
    details = alert.stop
    status_text = _STATUS_TEXTS.get(details.kind, "failed")
    if details.kind == "approval" and not alert.unresolved:
        status_text = "no longer waits for approval"
    state = "Recovered: " if alert.recovered_by else ""
    icon = (
        "✅"
        if state
        else "⚪"
        if not alert.unresolved
        else "🔴"
        if status_text == "failed"
        else "🟠"
    )
    step_suffix = f" at `{details.step}`" if details.step else ""
    message = Message(f"{state}{alert.workflow} {status_text}{step_suffix.replace('`', '')}")
    message.add_line(
        f"{icon} {state}", Bold(alert.workflow), *parse_code_spans(f" {status_text}{step_suffix}")
    )
    if details.summary:
        message.add_line(*parse_code_spans(details.summary))
    message.add_line(_format_location(details))
    if details.swallowed_error:
        message.add_line("Likely cause: ", *parse_code_spans(details.swallowed_error))
    if details.shape_change:
        message.add_line("Unlike the data that worked: ", *parse_code_spans(details.shape_change))
    if details.execution:
        return _add_execution_details(message, alert)
    runs = f"{format_count(alert.runs, 'run')}, such as " if alert.runs > 1 else "Run "
    writes_text = f"{format_count(write_count, 'write')} already done"
    message.add_line(runs, Code(shorten_run_id(details.run)), f": {writes_text}.")
    if alert.recovered_by:
        unresolved_text = (
            f" Not resumed yet: {format_count(alert.unresolved, 'run')}."
            if alert.unresolved
            else ""
        )
        message.add_line(
            "Run ",
            Code(shorten_run_id(alert.recovered_by)),
            f" has completed since.{unresolved_text}",
        )
    elif not alert.unresolved and details.kind != "approval":
        message.add_line("Resumed since.")
    if alert.unresolved:
        if details.kind != "approval":
            message.add_line(
                "To open it in your editor: ", Code(f"dejarun pull {shorten_run_id(details.run)}")
            )
        message.add_buttons(build_stopped_run_buttons(details, is_imported=False))
    return message.add_buttons(_build_secondary_buttons(alert))


def _add_execution_details(message: Message, alert: Alert) -> Message:
    """Complete the alert of a failure on n8n, which has only the buttons that read."""
    details = alert.stop
    count = f"{format_count(alert.runs, 'n8n execution')}, such as "
    message.add_line(count if alert.runs > 1 else "n8n execution ", Code(details.execution), ".")
    if alert.recovered_by:
        message.add_line("Execution ", Code(alert.recovered_by), " has succeeded since.")
    command = Code(f"dejarun pull {details.execution} --n8n")
    if not details.has_record:
        return message.add_line("It could not be imported. For the reason: ", command)
    message.add_line("To open it in your editor: ", command)
    message.add_buttons(build_stopped_run_buttons(details, is_imported=True))
    return message.add_buttons(_build_secondary_buttons(alert))


def _format_location(details: AlertDetails) -> str:
    parts = []
    if iterations := addresses.list_iterations(details.step):
        parts.append(f"iteration {'/'.join(map(str, iterations))}")
    if details.item is not None:
        parts.append(f"item {details.item}")
    if details.file:
        parts.append(details.file + (f", line {details.line}" if details.line else ""))
    return " · ".join(parts)


def _build_secondary_buttons(alert: Alert) -> list[Button]:
    details = alert.stop
    can_check = alert.unresolved and details.kind not in _STATUS_TEXTS
    buttons = build_bulk_buttons(details.run, details.step) if can_check else []
    if can_check:
        find_fix = create_button("Find a fix", Action.FIND_FIX, ActionPayload(details.run))
        buttons += [build_replay_button(details.run), find_fix]
    if (
        alert.unresolved > 1
        and not details.execution
        and details.kind not in ("approval", "in-doubt")
    ):
        buttons.append(build_resume_all_button(ActionPayload(alert=alert.id)))
    if alert.runs > 1:
        buttons.append(create_button("List runs", Action.ALERT_RUNS, ActionPayload(alert=alert.id)))
    return buttons
