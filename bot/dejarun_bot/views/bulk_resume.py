"""The summary before a bulk resume, and its result."""

from dejarun import format_count
from dejarun.incidents import BulkResumeReport, ResumePreview
from dejarun_bot.slack.blocks import Bold, Code, Message, parse_code_spans
from dejarun_bot.views.data import add_values
from dejarun_bot.views.rows import shorten_run_id

_MAX_FAILURE_GROUPS = 5


def build_preview_message(preview: ResumePreview, slash_command: str) -> Message:
    report = preview.report
    message = _build_heading(report)
    if verdicts := preview.format_verdicts():
        message.add_line(f"Replayed with the current file: {verdicts}. Nothing was sent.")
    for group in preview.replay.failure_groups[:_MAX_FAILURE_GROUPS]:
        count_text = format_count(group.count, "failure")
        message.add_line(Code(group.node), f", {count_text}: {group.example.message}")
    for note in preview.notes:
        message.add_line(*parse_code_spans(note))
    _add_unfinished_runs(message, report, slash_command)
    for writes in preview.writes.values():
        title = f"{writes.node}: {format_count(writes.count, 'write')} to come, such as"
        add_values(message, title, [writes.request])
    return message


def build_report_message(report: BulkResumeReport, slash_command: str) -> Message:
    message = _build_heading(report)
    if report.stop_reason:
        message.add_line(f"Stopped: {report.stop_reason}")
    _add_unfinished_runs(message, report, slash_command)
    return message


def _build_heading(report: BulkResumeReport) -> Message:
    title = f"{format_count(len(report.selected), 'run')} of {report.selected[-1].workflow}"
    return Message.from_spans(Bold(title), f": {report.format_counts()}.")


def _add_unfinished_runs(message: Message, report: BulkResumeReport, slash_command: str) -> None:
    rows = [
        f"{shorten_run_id(result.run)}  {result.outcome}  {result.message or ''}"
        for result in report.runs
        if result.outcome not in ("completed", "ready")
    ]
    if rows:
        message.add_code_block("\n".join(rows))
        message.add_line("To act on one: ", Code(f"{slash_command} show RUN"))
