"""Replays many runs, and groups their results for display."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict, get_args

from dejarun.common import addresses
from dejarun.common.errors import Failure
from dejarun.common.garbage_collection import defer_collections
from dejarun.common.items import Json, format_path
from dejarun.common.text_formatting import format_count
from dejarun.records.entries import RunInfo
from dejarun.records.usage import Usage, sum_usage
from dejarun.replay.answers import LiveCallEstimateJson
from dejarun.replay.replayer import Replayer
from dejarun.replay.result import ReplayResult, ReplayResultJson, ReplayVerdict
from dejarun.replay.writes import WriteChange
from dejarun.rerun.diff import Change, iter_changes

_PROGRESS_SECONDS = 0.1
_MAX_FIELD_GROUPS_PER_NODE = 50


class ReplayProgress(NamedTuple):
    runs_done: int
    runs: int

    @property
    def fraction(self) -> float:
        return self.runs_done / self.runs

    def __str__(self) -> str:
        return f"{self.runs_done:,} of {format_count(self.runs, 'run')}"


class ProgressReporter:
    """Calls `on_progress` at a limited rate, and after the last run."""

    def __init__(self, run_count: int, on_progress: Callable[[ReplayProgress], None] | None):
        self._run_count = run_count
        self._on_progress = on_progress
        self._done_count = 0
        self._next_time = 0.0

    def finish_run(self) -> None:
        self._done_count += 1
        now = time.monotonic()
        if self._on_progress and (now >= self._next_time or self._done_count == self._run_count):
            self._next_time = now + _PROGRESS_SECONDS
            self._on_progress(ReplayProgress(self._done_count, self._run_count))


@dataclass
class FailureGroup:
    """The failures of one kind at one line, with the first as the example."""

    node: str
    """The step address without iteration numbers."""
    run: str
    example: Failure
    count: int = 0


@dataclass
class RequestGroup:
    """The requests of one node with the same change, with the first as the example."""

    node: str
    change: str
    """`added`, `removed` or `changed` for writes, and `unsent` for reads."""
    field: str | None
    """For changed writes, the path in the request, with `[]` for any index."""
    run: str
    step: str
    request: Json
    example: Change | None = None
    count: int = 0

    @property
    def title(self) -> str:
        """The group's heading, such as `3 writes added`. It contains no value from the data."""
        if self.change == "unsent":
            return f"{format_count(self.count, 'read')} not recorded, so not sent"
        writes = format_count(self.count, "write")
        if self.example:
            return f"`{self.field}` {self.example.kind} in {writes}"
        return f"{writes} {self.change}"


class ReplayJson(TypedDict):
    scratch: bool
    """Always true: the result is not stored in any run."""
    runs: list[ReplayResultJson]
    confirmation: NotRequired[LiveCallEstimateJson]
    """The model calls of `--live` that need `--yes`. `runs` is then empty."""


@dataclass
class ReplayReport:
    file: str
    runs: list[ReplayResult] = field(default_factory=list)
    """The result of each run. Empty if the replay was called with `keep=False`."""
    verdict_counts: Counter[ReplayVerdict] = field(default_factory=Counter)
    write_counts: Counter[str] = field(default_factory=Counter)
    """The number of writes that are `added`, `removed` and `changed`."""
    unverified_counts: Counter[str] = field(default_factory=Counter)
    """The number of unverified steps, by address without iteration numbers."""
    live_read_count: int = 0
    usage: Usage | None = None
    """The usage of the live model calls."""
    _failure_groups: dict[object, FailureGroup] = field(default_factory=dict)
    _request_groups: dict[object, RequestGroup] = field(default_factory=dict)
    _field_group_counts: Counter[str] = field(default_factory=Counter)

    @property
    def ok(self) -> bool:
        """Whether no replayed run is broken or still failing."""
        return not self._failure_groups

    @property
    def line(self) -> str:
        """The number of runs with each verdict as text, such as `1 fixed, 3 same`."""
        counts = self.verdict_counts
        verdicts = [verdict for verdict in get_args(ReplayVerdict) if counts[verdict]]
        return ", ".join(f"{counts[verdict]:,} {verdict.replace('-', ' ')}" for verdict in verdicts)

    @property
    def failure_groups(self) -> list[FailureGroup]:
        return list(self._failure_groups.values())

    @property
    def request_groups(self) -> list[RequestGroup]:
        return list(self._request_groups.values())

    def to_json(self) -> ReplayJson:
        return {"scratch": True, "runs": [result.to_json() for result in self.runs]}

    def add_result(self, result: ReplayResult, *, keep: bool = True) -> None:
        if keep:
            self.runs.append(result)
        self.verdict_counts[result.verdict] += 1
        self.live_read_count += result.live_read_count
        if result.usage:
            self.usage = sum_usage([self.usage, result.usage])
        if result.unverified:
            self.unverified_counts.update(map(addresses.strip_iterations, result.unverified))
        for failure in result.failures:
            node = addresses.strip_iterations(failure.step)
            key = node, failure.file, failure.line, failure.kind, failure.summary
            self._failure_groups.setdefault(key, FailureGroup(node, result.run, failure)).count += 1
        for write in result.writes:
            self.write_counts[write.change] += 1
            self._count_write_change(result.run, write)
        for read in result.unsent_reads:
            node = addresses.strip_iterations(read.step)
            self._count_request(
                RequestGroup(node, "unsent", None, result.run, read.step, read.request)
            )

    def _count_write_change(self, run: str, write: WriteChange) -> None:
        node = addresses.strip_iterations(write.step)
        changes: dict[tuple[str | None, str], Change | None] = {}
        if write.change == "changed":
            for change in iter_changes(write.recorded_request, write.request):
                path = format_path(tuple(0 if type(key) is int else key for key in change.path))
                changes.setdefault((path.replace("[0]", "[]") or "request", change.kind), change)
        groups = [
            RequestGroup(node, write.change, path, run, write.step, write.request, example)
            for (path, _), example in changes.items()
        ]
        # Keys that come from the data would otherwise give a group for each value.
        counted = [self._count_request(group) for group in groups]
        if not (counted and all(counted)):
            self._count_request(
                RequestGroup(node, write.change, None, run, write.step, write.request)
            )

    def _count_request(self, group: RequestGroup) -> bool:
        """Count one request in `group`. Return False if its node is at the limit of groups."""
        key = group.node, group.change, group.field, group.example and group.example.kind
        if group.field and key not in self._request_groups:
            if self._field_group_counts[group.node] >= _MAX_FIELD_GROUPS_PER_NODE:
                return False
            self._field_group_counts[group.node] += 1
        self._request_groups.setdefault(key, group).count += 1
        return True


async def replay_runs(
    replayer: Replayer,
    runs: Sequence[RunInfo],
    *,
    keep: bool = True,
    on_result: Callable[[ReplayResult], None] | None = None,
    on_progress: Callable[[ReplayProgress], None] | None = None,
) -> ReplayReport:
    """Replay `runs`, and return a report of their verdicts, failures and changed writes.

    `on_result` is called with each run's result, whose `steps` are cleared afterwards unless it is
    the only run. If `keep` is false, `report.runs` stays empty, so memory does not grow with
    `runs`.
    """
    report = ReplayReport(replayer.workflow.source.name)
    progress = ProgressReporter(len(runs), on_progress)
    with defer_collections():
        async for result in replayer.iter_results(runs):
            if on_result:
                on_result(result)
            report.add_result(result, keep=keep)
            if len(runs) > 1:
                result.steps = {}
            progress.finish_run()
    return report
