"""Print the summary of a bulk re-run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dejarun import Project, format_count
from dejarun.analysis import RerunProgress, RerunSummary, ResultGroup
from dejarun.replay import ReplayProgress
from dejarun_cli.terminal import print_line
from dejarun_cli.views.progress import show_status_line
from dejarun_cli.views.reruns import VERDICT_STYLES
from dejarun_cli.views.values import format_value_preview, show_step_messages

_MAX_GROUPS = 20
_MAX_OTHER_STEPS = 4


@contextmanager
def show_rerun_progress() -> Iterator[Callable[[RerunProgress | ReplayProgress], None]]:
    text = "reading the history"

    def update_text(progress: RerunProgress | ReplayProgress) -> None:
        nonlocal text
        text = f"{progress.fraction:.0%}  {progress}"

    with show_status_line(lambda: text):
        yield update_text


def show_rerun_summary(project: Project, summary: RerunSummary) -> None:
    print_line(
        ("Re-ran ", "bold"),
        f"{summary.node} on {format_count(summary.total, 'step')}"
        f" of {format_count(summary.runs, 'run')}: ",
        (summary.line, "green" if summary.ok else "red"),
    )
    groups = summary.groups
    for group in groups[:_MAX_GROUPS]:
        _show_group(
            group,
            summary.format_command(group.example, os.path.relpath(project.root / summary.file)),
        )
    if len(groups) > _MAX_GROUPS:
        print_line((f"… and {len(groups) - _MAX_GROUPS:,} smaller groups; --json has all", "dim"))
    show_step_messages([], [], summary.notes)


def _show_group(group: ResultGroup, command: str) -> None:
    verdict = f"{group.count:,} {group.verdict.replace('-', ' ')}"
    prefix = "was: " if group.verdict == "fixed" else ""
    print_line("  ", (verdict, VERDICT_STYLES[group.verdict]), f"  {prefix}{group.title}")
    if group.error and group.is_failure:
        print_line("    ", group.error.message[:500].replace("\n", " "))
    if change := group.change:
        if change.kind != "added":
            print_line((f"    - {format_value_preview(change.before)}", "red"))
        if change.kind != "removed":
            print_line((f"    + {format_value_preview(change.after)}", "green"))
    print_line("    ", (command, "cyan"))
    if others := group.steps[1 : 1 + _MAX_OTHER_STEPS]:
        names = [
            step if run == group.example.run else f"{step} --run {run[:8]}" for run, step in others
        ]
        omitted_count = group.count - 1 - len(others)
        print_line(
            (
                f"    also {', '.join(names)}"
                f"{f' and {omitted_count:,} more' if omitted_count else ''}",
                "dim",
            )
        )
