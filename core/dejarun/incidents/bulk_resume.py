"""Resumes many runs in order.

A bulk resume has no state of its own. Each run is claimed and sends through the ledger as in a
single resume, so an interrupted bulk resume is completed by selecting the runs again.
"""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypedDict

from dejarun.common.errors import Conflict, DejarunError, NeedsDecision, UsageError
from dejarun.common.items import Json
from dejarun.common.rate_limit import RateLimiter, parse_rate_interval
from dejarun.incidents.resume_points import must_fail_again
from dejarun.records.entries import RunInfo, RunStatus

if TYPE_CHECKING:
    from dejarun.engine.options import RunResult
    from dejarun.project import Project
    from dejarun.runs.leg import Leg

MAX_CONSECUTIVE_FAILURES = 5
MAX_CONCURRENCY = 64

Outcome = Literal[
    "completed", "failed", "needs-decision", "waiting", "canceled", "skipped", "ready"
]
"""`skipped`: another process has the run, or changed it. `ready` occurs only in a dry run."""

_OUTCOME_LABELS: dict[Outcome, str] = {
    "ready": "to resume",
    "completed": "completed",
    "failed": "failed",
    "needs-decision": "left for a decision",
    "waiting": "waiting",
    "canceled": "canceled",
    "skipped": "skipped",
}


@dataclass(frozen=True, slots=True)
class ResumedRun:
    run: str
    status: RunStatus
    """The run's status afterwards."""
    outcome: Outcome
    message: str | None = None
    """The error, or the open questions. It may hold data."""


class BulkResumeJson(TypedDict):
    runs: list[ResumedRun]
    remaining: list[str]
    """The ids of the runs that were not attempted."""
    stopped: str | None
    """Why the bulk resume stopped early."""


@dataclass
class BulkResumeReport:
    selected: Sequence[RunInfo]
    results: dict[str, ResumedRun] = field(default_factory=dict)
    stop_reason: str | None = None
    """Why the `remaining` runs were not attempted."""

    @property
    def runs(self) -> list[ResumedRun]:
        """The results so far, in the order of `selected`."""
        return [self.results[run.id] for run in self.selected if run.id in self.results]

    @property
    def remaining(self) -> list[str]:
        return [run.id for run in self.selected if run.id not in self.results]

    def count_outcomes(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.results.values())

    def format_counts(self) -> str:
        """Return a line such as `298 completed, 2 left for a decision`. It holds no run data."""
        counts = self.count_outcomes()
        parts = [f"{counts[key]:,} {text}" for key, text in _OUTCOME_LABELS.items() if counts[key]]
        if remaining_count := len(self.selected) - len(self.results):
            parts.append(f"{remaining_count:,} not attempted")
        return ", ".join(parts) or "no run to resume"

    def to_json(self) -> BulkResumeJson:
        return {"runs": self.runs, "remaining": self.remaining, "stopped": self.stop_reason}


def parse_resume_rate(rate: str | float | None) -> float:
    """Convert `rate`, such as `10/s`, to the seconds between two resumes. A plain number is runs
    per second."""
    if rate is None:
        return 0
    if re.fullmatch(r"\d*\.?\d+", str(rate)) and float(rate) > 0:
        return 1 / float(rate)
    try:
        return parse_rate_interval(rate)
    except ValueError as error:
        raise UsageError(f"`{rate}` is not a rate: {error}.") from None


def describe_refusal(run: RunInfo, error: NeedsDecision | Conflict) -> ResumedRun:
    outcome: Outcome = "needs-decision" if isinstance(error, NeedsDecision) else "skipped"
    return ResumedRun(run.id, run.status, outcome, error.message)


def describe_unconditional_error(run: RunInfo) -> ResumedRun:
    message = "Not resumed: it stopped at a node that fails every item, and would fail there again."
    return ResumedRun(run.id, run.status, "failed", message)


class BulkResume:
    """Resumes a list of stopped runs in order, within a rate limit and a concurrency limit.

    A run that needs a user's decision is reported and left unchanged.
    """

    def __init__(
        self,
        project: Project,
        runs: Sequence[RunInfo],
        *,
        interval_seconds: float = 0,
        concurrency: int = 1,
        keep: bool = False,
        variables: Mapping[str, Json] | None = None,
        by: str | None = None,
        longest_sleep: float | None = None,
        check_open: Callable[[], object] = lambda: None,
        on_start: Callable[[Leg], object] = lambda _: None,
    ) -> None:
        """Prepare to resume `runs`, with at least `interval_seconds` between two starts.

        `check_open` is called before each resume, and stops the bulk resume by raising an error.
        """
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"`concurrency` must be 1 to {MAX_CONCURRENCY}, not {concurrency}.")
        self.report = BulkResumeReport(runs)
        self._project = project
        self._interval_seconds = interval_seconds
        self._free_slots = asyncio.Semaphore(concurrency)
        self._keep = keep
        self._variables = variables
        self._by = by
        self._longest_sleep = longest_sleep
        self._check_open = check_open
        self._on_start = on_start
        self._scheduler: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._segments: set[Leg] = set()
        self._failure_count = 0
        self._is_canceled = False
        self._error: Exception | None = None

    async def execute(self) -> BulkResumeReport:
        """Resume the runs and return the report. An error that prevents the first resume, such as
        an invalid workflow file, is raised."""
        self._scheduler = asyncio.create_task(self._schedule_runs())
        try:
            await self._wait_until_idle()
        except asyncio.CancelledError:
            self.cancel()
            await self._wait_until_idle()
            raise
        if self._error and not (self.report.results and isinstance(self._error, DejarunError)):
            raise self._error
        return self.report

    def cancel(self) -> None:
        """Start no further run, and cancel the running ones. Writes in flight finish."""
        self._is_canceled = True
        self._stop_scheduling("It was interrupted.")
        for segment in self._segments:
            segment.cancel()

    def _stop_scheduling(self, reason: str) -> None:
        self.report.stop_reason = self.report.stop_reason or reason
        if self._scheduler:
            self._scheduler.cancel()

    async def _wait_until_idle(self) -> None:
        assert self._scheduler is not None
        await asyncio.wait([self._scheduler])
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _schedule_runs(self) -> None:
        limiter = RateLimiter()
        for run in self.report.selected:
            await self._free_slots.acquire()
            await limiter.wait_for_slot(self._interval_seconds)
            if self.report.stop_reason:
                return
            self._tasks.add(task := asyncio.create_task(self._resume_and_record_result(run)))
            task.add_done_callback(self._tasks.discard)

    async def _resume_and_record_result(self, run: RunInfo) -> None:
        try:
            self.report.results[run.id] = result = await self._resume_run(run)
            if result.outcome in ("completed", "waiting"):
                self._failure_count = 0
            if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
                self._stop_scheduling(f"{MAX_CONSECUTIVE_FAILURES} runs failed in a row.")
        except Exception as error:
            self._error = self._error or error
            self._stop_scheduling(self._project.secrets.mask_text(str(error)))
        finally:
            self._free_slots.release()

    async def _resume_run(self, selected: RunInfo) -> ResumedRun:
        self._check_open()
        run = await self._project.find_run(selected.id)
        if run.legs != selected.legs:
            return ResumedRun(run.id, run.status, "skipped", "Another process has resumed it.")
        if await must_fail_again(self._project, run):
            return describe_unconditional_error(run)
        try:
            segment = await self._project.resume(
                run,
                keep=self._keep,
                variables=self._variables,
                by=self._by,
                longest_sleep=self._longest_sleep,
            )
        except (NeedsDecision, Conflict) as error:
            return describe_refusal(await self._project.find_run(run.id), error)
        self._on_start(segment)
        self._segments.add(segment)
        if self._is_canceled:
            segment.cancel()
        try:
            result = await segment.result()
        finally:
            self._segments.discard(segment)
        # A new write in doubt counts too: a receiver that times out must not get every write.
        self._failure_count += result.status is RunStatus.FAILED
        return _describe_result(result)


def _describe_result(result: RunResult) -> ResumedRun:
    if error := result.error:
        outcome: Outcome = "needs-decision" if error.needs_decision else "failed"
        message = f"{error.step}: {error.message}" if error.step else error.message
        return ResumedRun(result.run, result.status, outcome, message)
    if waiting := result.waiting:
        message = f"It waits ({waiting.reason}) at `{waiting.step}`."
        return ResumedRun(result.run, result.status, "waiting", message)
    outcomes: dict[RunStatus, Outcome] = {
        RunStatus.COMPLETED: "completed",
        RunStatus.CANCELED: "canceled",
    }
    return ResumedRun(result.run, result.status, outcomes.get(result.status, "waiting"))
