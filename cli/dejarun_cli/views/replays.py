"""Print the report of a replay."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TypeVar

from dejarun import Project, format_count
from dejarun.replay import FailureGroup, ReplayReport, ReplayResult, RequestGroup
from dejarun_cli.terminal import print_line
from dejarun_cli.views.errors import show_next_command
from dejarun_cli.views.reruns import VERDICT_STYLES
from dejarun_cli.views.values import format_value_preview

T = TypeVar("T")

_MAX_RUNS_PER_VERDICT = 20
_MAX_GROUPS = 50
_MAX_UNVERIFIED_NODES = 20
_MARKERS = {
    "added": ("+", "green"),
    "removed": ("-", "red"),
    "changed": ("~", "yellow"),
    "unsent": ("?", "yellow"),
}


class RunList:
    """Collects the short ids of the first few replayed runs with each verdict."""

    def __init__(self) -> None:
        self.ids_by_verdict: dict[str, list[str]] = {}

    def add_result(self, result: ReplayResult) -> None:
        ids = self.ids_by_verdict.setdefault(result.verdict, [])
        if len(ids) < _MAX_RUNS_PER_VERDICT:
            ids.append(result.run[:8])


def show_replay_headline(report: ReplayReport) -> None:
    run_count = format_count(report.verdict_counts.total(), "run")
    print_line(
        ("Replayed ", "bold"),
        f"{report.file} on {run_count}: ",
        (report.line, "green" if report.ok else "red"),
    )


async def show_replay_report(project: Project, report: ReplayReport, run_list: RunList) -> None:
    show_replay_headline(report)
    for verdict, count in report.verdict_counts.items():
        ids = run_list.ids_by_verdict[verdict]
        omitted = f" and {count - len(ids):,} more" if count > len(ids) else ""
        label = verdict.replace("-", " ").ljust(13)
        print_line(
            "  ", (label, VERDICT_STYLES.get(verdict, "yellow")), f"  {' '.join(ids)}{omitted}"
        )
    has_many_runs = report.verdict_counts.total() > 1
    if report.failure_groups:
        print_line(("Failures:", "bold"))
    for failure_group in _limit_groups(report.failure_groups):
        _show_failure_group(project, failure_group, has_many_runs)
    show_request_groups(report, has_many_runs)
    if nodes := list(report.unverified_counts.items()):
        names = [f"{node} ({count:,})" if count > 1 else node for node, count in nodes]
        if len(names) > _MAX_UNVERIFIED_NODES:
            names[_MAX_UNVERIFIED_NODES:] = [f"{len(names) - _MAX_UNVERIFIED_NODES:,} more"]
        print_line(("Unverified: ", "bold"), ", ".join(names))
    if report.usage:
        print_line(("Usage: ", "bold"), str(report.usage))
    live_reads = format_count(report.live_read_count, "live read")
    print_line(
        (f"Nothing was sent{f' except {live_reads}' * bool(report.live_read_count)}.", "dim")
    )
    fixed_ids = None if has_many_runs else run_list.ids_by_verdict.get("fixed")
    if fixed_ids and (await project.find_run(fixed_ids[0])).origin != "imported":
        show_next_command(f"dejarun resume {fixed_ids[0]}")


def show_request_groups(report: ReplayReport, has_many_runs: bool) -> None:
    counts = report.write_counts
    summary = ", ".join(
        f"{counts[change]:,} {change}" for change in ("added", "changed", "removed")
    )
    print_line(("Writes: ", "bold"), summary if counts else "no difference")
    groups = sorted(report.request_groups, key=lambda group: group.change == "unsent")
    has_read_heading = False
    for group in _limit_groups(groups):
        if group.change == "unsent" and not has_read_heading:
            has_read_heading = True
            print_line(("Reads: ", "bold"), "use `--live NODE` to send the unrecorded ones")
        _show_request_group(group, has_many_runs)


def _limit_groups(groups: Sequence[T]) -> Sequence[T]:
    if len(groups) > _MAX_GROUPS:
        print_line((f"  The first {_MAX_GROUPS} of {len(groups):,} groups; --json has all", "dim"))
    return groups[:_MAX_GROUPS]


def _show_failure_group(project: Project, group: FailureGroup, has_many_runs: bool) -> None:
    failure = group.example
    location = f"{os.path.relpath(project.root / (failure.file or ''))}:{failure.line}"
    print_line(
        "  ",
        (location, "cyan"),
        "  ",
        (failure.step, "red"),
        f" in run {group.run[:8]}" if has_many_runs else "",
        f", and {group.count - 1:,} more like it" if group.count > 1 else "",
    )
    print_line("    ", failure.message[:500].replace("\n", " "))


def _show_request_group(group: RequestGroup, has_many_runs: bool) -> None:
    marker, style = _MARKERS[group.change]
    example = f"{group.step} in run {group.run[:8]}" if has_many_runs else group.step
    print_line(
        "  ",
        (f"{marker} {group.node}", style),
        f"  {group.title}",
        (f", such as {example}", "dim") if group.count > 1 or example != group.node else "",
    )
    if (change := group.example) is None:
        print_line("      ", format_value_preview(group.request))
        return
    if change.kind != "added":
        print_line((f"      - {format_value_preview(change.before)}", "red"))
    if change.kind != "removed":
        print_line((f"      + {format_value_preview(change.after)}", "green"))
