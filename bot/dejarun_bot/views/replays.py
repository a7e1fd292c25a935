"""Messages for a replay's report and for a verified fix."""

from collections.abc import Sequence

from dejarun import format_count
from dejarun.fixes import FixSearch
from dejarun.replay import ReplayReport
from dejarun_bot.controls import Action, ActionPayload, create_button
from dejarun_bot.slack.blocks import Bold, Button, Code, Message, parse_code_spans
from dejarun_bot.views.data import add_values
from dejarun_bot.views.reruns import format_change
from dejarun_bot.views.rows import shorten_run_id

_MAX_GROUPS = 5


def build_replay_message(report: ReplayReport, run: str, edited_nodes: Sequence[str]) -> Message:
    command = f"dejarun replay {report.file} --run {shorten_run_id(run)}"
    message = Message(
        f"Replay of {report.file}: {report.line}",
        full_output_command="" if edited_nodes else command,
    )
    message.add_line(Bold("Replay"), " of ", Code(report.file), ": ", Bold(report.line))
    names = ", ".join(f"`{node}`" for node in edited_nodes)
    source = f"your edits of {names}" if names else "the file as it is now"
    message.add_line(*parse_code_spans(f"With {source}. Nothing was sent, and no run is changed."))
    edit_buttons: dict[str, Button] = {}

    def add_edit_button(run: str, step: str) -> None:
        label = f"Edit {step.rpartition('/')[2]}"
        edit_buttons.setdefault(label, create_button(label, Action.EDIT, ActionPayload(run, step)))

    for failures in report.failure_groups[:_MAX_GROUPS]:
        failure = failures.example
        location = f", line {failure.line}" if failure.line else ""
        count = format_count(failures.count, "failure")
        message.add_line(Bold(count), " such as ", Code(failure.step), location)
        message.add_code_block(failure.message)
        add_edit_button(failures.run, failure.step)
    for requests in report.request_groups[:_MAX_GROUPS]:
        message.add_line(Code(requests.node), *parse_code_spans(f": {requests.title}"))
        if requests.change != "removed":
            add_edit_button(requests.run, requests.step)
        if requests.example:
            message.add_code_block("\n".join(format_change(requests.example)))
        else:
            add_values(message, f"Request of {requests.step}", [requests.request])
    groups = report.failure_groups, report.request_groups
    if omitted_count := sum(len(group[_MAX_GROUPS:]) for group in groups):
        message.add_line(f"Not shown: {format_count(omitted_count, 'more group')}.")
    if not report.write_counts:
        message.add_line("No write differs.")
    if report.unverified_counts:
        nodes = ", ".join(f"`{node}`" for node in report.unverified_counts)
        message.add_line(Bold("Unverified"), *parse_code_spans(f": {nodes}"))
    return message.add_buttons(list(edit_buttons.values()))


def build_fix_message(search: FixSearch, run: str) -> Message:
    if (fix := search.fix) is None:
        message = Message(f"No verified fix for run {shorten_run_id(run)}")
        return message.add_line(Bold("No verified fix"), *parse_code_spans(f". {search.reason}"))
    message = Message(f"Verified fix for {fix.name}: {fix.summary}")
    message.add_line(Bold("Verified fix"), " for ", Code(fix.name), ": ", Bold(fix.summary))
    for description in fix.descriptions:
        message.add_line(*parse_code_spans(description))
    if fix.remaining_failures:
        message.add_line("With it, the run still fails at ", Code(fix.remaining_failures[0].step))
    return message.add_line("Nothing was sent. Apply the patch that follows before a resume.")
