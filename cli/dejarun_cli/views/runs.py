"""Print a run's status, steps and messages."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TextIO

from dejarun import (
    Project,
    RecordedRun,
    ResumeOptions,
    RunInfo,
    Step,
    format_answer_commands,
    format_duration,
)
from dejarun.common import addresses
from dejarun_cli.terminal import print_line
from dejarun_cli.views.errors import (
    format_shell_path,
    read_failure_line,
    show_failure,
    show_next_command,
)
from dejarun_cli.views.tree import STATUS_STYLES, show_tree

_MAX_SWALLOWED_ERRORS = 3
_MAX_WARNINGS = 10


def format_local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")


def format_run_flags(run: RunInfo) -> str:
    flags = {
        f"attempt {run.attempt}": run.attempt > 1,
        f"partial, up to {run.until}": run.until is not None,
        run.origin: run.origin != "local",
        f"env {run.environment}": run.environment is not None,
        f"on failure of {(run.failed_run or '')[:8]}": run.failed_run is not None,
    }
    return ", ".join(flag for flag in flags if flags[flag])


def show_run(record: RecordedRun, *, recorded: bool = True) -> None:
    """Print the run's heading, its step tree, and the notes and warnings of its last attempt."""
    run, last_segment = record.info, record.legs[-1]
    duration_text = f" in {format_duration(run.ended - last_segment.at)}" if run.ended else ""
    name = f"run {run.short_id}" if recorded else "not recorded"
    details = ", ".join(filter(None, [name, format_run_flags(run), format_local_time(run.started)]))
    print_line(
        (run.workflow, "bold"),
        " ",
        (f"{run.status}{duration_text}", STATUS_STYLES[run.status][1]),
        (f"  {details}", "dim"),
    )
    show_tree(record)
    if usage := record.sum_usage():
        print_line(("usage: ", "blue"), str(usage))
    notes = [
        note for segment in record.legs if segment.attempt == run.attempt for note in segment.notes
    ]
    notes += [note for end in record.endings if end.attempt == run.attempt for note in end.notes]
    for note in notes:
        print_line(("note: ", "blue"), note)
    _show_distinct_messages(record.step_table.list_steps_with_remarks(), run.attempt)


async def show_user_actions(project: Project, record: RecordedRun) -> None:
    """Print who resumed, confirmed or approved, one line for each action."""
    for action in await project.list_user_actions(record):
        subject = action.step or "the run"
        if action.action == "confirmed":
            subject = f"the writes of a re-run of {subject}"
        comment = f": {action.comment}" if action.comment else ""
        print_line(
            (f"{format_local_time(action.at)}  ", "dim"),
            f"{action.by} {action.action} {subject}{comment}",
        )


async def show_stop(
    project: Project, record: RecordedRun, to: TextIO | None = None, *, recorded: bool = True
) -> None:
    """Print why the run failed or is waiting, and the commands to run next."""
    run, id = record.info, record.info.short_id
    sys.stdout.flush()
    if error := run.error:
        step = record.find_step_at(error.step)
        text = record.get_snapshot(step)
        line = read_failure_line(project, error)
        if error.line and error.file == text.file:
            line = (await record.load_snapshot(text)).source.get_line(error.line)
        show_failure(error, line, to)
        show_swallowed_errors(record, to)
    if not recorded:
        return
    if run.origin == "imported":  # it cannot be resumed or continued here
        if error and error.step and not (error.is_rejection or error.is_unconditional):
            show_next_command(_format_rerun(project, run, error.step), "check a fix", to)
    elif error and error.is_rejection:
        show_next_command(f"dejarun resume {id}", "ask for approval again", to)
    elif error and error.is_unconditional:
        if cause := record.find_handled_failure():
            comment = (
                "ask for approval again" if cause.is_rejection else "retry the step that failed"
            )
            show_next_command(f"dejarun resume {id} --from {cause.step}", comment, to)
        else:
            show_next_command(f"dejarun show {id} {error.step}", "see which items reached it", to)
    elif error and error.kind == "in-doubt":
        show_next_command(f"dejarun resume {id} --in-doubt retry|skip", "it may have happened", to)
    elif error and (question := error.question):
        show_next_command(
            format_answer_commands(f"dejarun resume {id}", [question], ResumeOptions()), to=to
        )
    elif (
        error and error.step and not error.needs_decision and error.kind not in ("died", "restored")
    ):
        show_next_command(_format_rerun(project, run, error.step), "check a fix", to)
        show_next_command(f"dejarun resume {id}", "then finish the run", to)
    elif run.status in ("failed", "canceled"):
        show_next_command(f"dejarun resume {id}", to=to)
    elif waiting := run.waiting:
        until = f" until {format_local_time(waiting.until)}" if waiting.until else ""
        if waiting.reason == "approval":
            print_line(
                (f"{waiting.step} waits for approval{until}. ", "yellow"),
                waiting.message or "",
                to=to,
            )
            show_next_command(f"dejarun approve {id}", f"or: dejarun reject {id}", to)
        else:
            print_line((f"Paused at {waiting.step}{until}.", "yellow"), to=to)
            show_next_command(f"dejarun continue {id}", f"or: dejarun step {id}", to)


def show_swallowed_errors(record: RecordedRun, to: TextIO | None = None) -> None:
    """Print the errors that were swallowed on the way to the run's failure."""
    for error in record.list_swallowed_errors()[:_MAX_SWALLOWED_ERRORS]:
        title = f"likely cause: {error.step} swallowed an error: "
        print_line((title, "yellow"), error.message, to=to)
        print_line((f"  {error.file}:{error.line}", "dim"), to=to)


def _format_rerun(project: Project, run: RunInfo, step: str) -> str:
    return f"dejarun rerun {format_shell_path(project, run.file)} {step} --run {run.short_id}"


def _show_distinct_messages(steps: Iterable[Step], attempt: int) -> None:
    """Print each distinct warning and note of `attempt` once, across iterations."""
    first_addresses: dict[tuple[str, str, str], str] = {}
    for step in steps:
        if (messages := step.messages) and step.attempt == attempt:
            for label, lines in (("warning", messages.list_warnings()), ("note", messages.notes)):
                for line in lines:
                    first_addresses.setdefault(
                        (label, addresses.strip_iterations(step.address), line), step.address
                    )
    for (label, _, line), address in list(first_addresses.items())[:_MAX_WARNINGS]:
        print_line((f"{label}: ", "yellow" if label == "warning" else "blue"), f"{address}: {line}")
    if len(first_addresses) > _MAX_WARNINGS:
        print_line(
            (
                f"… and {len(first_addresses) - _MAX_WARNINGS:,} more; "
                "`show RUN STEP` has a step's own",
                "dim",
            )
        )
