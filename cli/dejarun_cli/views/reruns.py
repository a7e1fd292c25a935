"""Print a re-run's result, compared with the recorded step."""

from __future__ import annotations

from dejarun import Confirmation, Project, RerunResult, format_count
from dejarun_cli.terminal import print_line
from dejarun_cli.views.errors import read_failure_line, show_failure
from dejarun_cli.views.values import show_changes, show_items, show_step_messages, show_value

VERDICT_STYLES = {
    "same": "dim",
    "changed": "yellow",
    "fixed": "green",
    "broken": "red",
    "still-failing": "red",
    "new": "blue",
}
_MAX_REQUESTS = 10


def show_rerun(project: Project, result: RerunResult) -> None:
    origin = f" of run {result.run[:8]}" if result.run else ""
    print_line(
        ("Re-run ", "bold"),
        f"{result.step}{origin}: ",
        (result.verdict, VERDICT_STYLES[result.verdict]),
        ("  (the recorded run is unchanged)", "dim"),
    )
    if result.recorded_error:
        print_line(("recorded: ", "dim"), result.recorded_error.message)
    if result.error:
        show_failure(result.error, read_failure_line(project, result.error))
    elif result.verdict == "changed":
        show_changes(result.changes())
    elif result.executed:
        for port, items in result.outputs.items():
            print_line((f"{port}: {format_count(len(items), 'item')}", "dim"))
            show_items(items)
        if result.variables:
            print_line(("variables:", "dim"))
            show_value(result.variables)
    else:
        print_line(("resolved config:", "dim"))
        show_value(result.config)
    show_step_messages(result.logs, result.warnings, result.notes)


def show_question(result: RerunResult, confirmation: Confirmation) -> None:
    print_line(("Re-run ", "bold"), f"{result.step} would send:")
    for request in confirmation.requests[:_MAX_REQUESTS]:
        show_value(request)
    if (omitted_count := len(confirmation.requests) - _MAX_REQUESTS) > 0:
        print_line((f"  … and {omitted_count:,} more; --json has all", "dim"))
    show_step_messages([], result.warnings, result.notes)
