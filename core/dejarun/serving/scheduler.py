"""Starts one run per schedule occurrence, across any number of servers and restarts."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Literal

from dejarun.common.cron import Recurrence
from dejarun.common.errors import DejarunError, NotFound
from dejarun.common.items import Item, Json
from dejarun.records.triggers import ScheduleId, SkippedOccurrences
from dejarun.serving.catalog import DeployedWorkflow
from dejarun.serving.dispatcher import Dispatcher, Overloaded
from dejarun.storage.batch import AdvanceSchedule

if TYPE_CHECKING:
    from dejarun.project import Project

log = logging.getLogger(__name__)

# The latest occurrence still runs if it is at most this late, as after a quick restart.
_GRACE_SECONDS = 60
# Sleep in short intervals, because the event loop's clock stops while the machine is suspended.
_MAX_SLEEP_SECONDS = 5
_BUSY_POLL_INTERVAL_SECONDS = 0.05
_OCCURRENCE_BATCH_SIZE = 2000
_MAX_SKIPS_LISTED = 20


@dataclass(frozen=True)
class Schedule:
    deployed: DeployedWorkflow
    trigger: str
    recurrence: Recurrence
    catch_up: bool = False
    overlap: bool = False

    @property
    def name(self) -> ScheduleId:
        return ScheduleId(self.deployed.main.name, self.trigger)


class Scheduler:
    def __init__(
        self,
        project: Project,
        dispatcher: Dispatcher,
        on_skip: Callable[[str, str, int], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Create a scheduler that calls `on_skip` when it skips occurrences, with the workflow
        name, the reason and their number."""
        self._project = project
        self._store = project.services.history.schedules
        self._dispatcher = dispatcher
        self._on_skip = on_skip
        self._clock = clock
        self._schedules: dict[ScheduleId, Schedule] = {}
        self._next_check_times: dict[ScheduleId, float] = {}
        self._changed = asyncio.Event()

    async def set_schedules(self, requested: Iterable[Schedule]) -> None:
        """Register the `requested` schedules, and unregister all others."""
        by_name = {schedule.name: schedule for schedule in requested}
        for name in self._schedules.keys() - by_name.keys():
            await self._store.unregister_schedule(name)
        for name, schedule in by_name.items():
            if (
                name not in self._schedules
                or self._schedules[name].recurrence != schedule.recurrence
            ):
                await self._store.register_schedule(
                    name, schedule.recurrence.format_storage_key(), self._clock()
                )
        self._schedules, self._next_check_times = by_name, {}
        self._changed.set()

    async def run_loop(self) -> None:
        while not self._dispatcher.draining:
            self._changed.clear()
            delay = min(await self.start_due_runs() - self._clock(), _MAX_SLEEP_SECONDS)
            timer = asyncio.get_running_loop().call_later(max(delay, 0), self._changed.set)
            await self._changed.wait()
            timer.cancel()

    def wake_loop(self) -> None:
        """Interrupt the current sleep of `run_loop`."""
        self._changed.set()

    async def start_due_runs(self) -> float:
        """Start or skip the due occurrences, and return the time of the next check."""
        next_check_times = self._next_check_times
        for name, schedule in self._schedules.items():
            if next_check_times.get(name, 0) <= self._clock() and not self._dispatcher.draining:
                try:
                    next_check_times[name] = await self._advance_schedule(schedule)
                except DejarunError as error:
                    if not isinstance(error, Overloaded):
                        log.error("the schedule of %s cannot fire: %s", name.workflow, error)
                    next_check_times[name] = self._clock() + 1
        return min(next_check_times.values(), default=float("inf"))

    async def describe_schedules(self) -> list[dict[str, Json]]:
        """Describe each schedule, with its next occurrence and its latest skipped occurrences."""
        return [
            {
                **name._asdict(),
                "timing": str(schedule.recurrence),
                "next": next(schedule.recurrence.iter_occurrences(self._clock()), None),
                "skipped": await self._store.list_skipped_occurrences(name, _MAX_SKIPS_LISTED),
            }
            for name, schedule in self._schedules.items()
        ]

    async def _advance_schedule(self, schedule: Schedule) -> float:
        """Start or skip the oldest due occurrences of `schedule`; return the next check time."""
        name, now = schedule.name, self._clock()
        if (progress := await self._store.get_schedule_state(name)) is None:
            return float("inf")
        first = next(schedule.recurrence.iter_occurrences(progress.watermark), float("inf"))
        if first > now:
            return first
        if not schedule.catch_up:
            occurrences = takewhile(
                lambda occurrence: occurrence <= now,
                schedule.recurrence.iter_occurrences(progress.watermark),
            )
            due = list(islice(occurrences, _OCCURRENCE_BATCH_SIZE))
            if missed := due if now - due[-1] > _GRACE_SECONDS else due[:-1]:
                await self._skip_occurrences(name, progress.watermark, "missed", missed)
                return now
        if not schedule.overlap and await self._is_unfinished(progress.run):
            if schedule.catch_up:
                return now + _BUSY_POLL_INTERVAL_SECONDS
            await self._skip_occurrences(name, progress.watermark, "overlap", [first])
            return now
        await self._dispatcher.admit_run(
            schedule.deployed,
            schedule.trigger,
            [Item({"scheduled": _format_timestamp(first)})],
            "schedule",
            AdvanceSchedule(name, progress.watermark, first),
            now=not schedule.overlap,  # at most one run at a time, so bypass the queue
        )
        return now

    async def _is_unfinished(self, run: str | None) -> bool:
        try:
            status = run and (await self._project.find_run(run)).status
        except NotFound:
            return False  # pruned
        return status in ("pending", "running", "paused")

    async def _skip_occurrences(
        self,
        name: ScheduleId,
        watermark: float,
        reason: Literal["missed", "overlap"],
        occurrences: list[float],
    ) -> None:
        skipped = SkippedOccurrences(reason, occurrences[0], occurrences[-1], len(occurrences))
        if await self._store.skip_occurrences(name, watermark, skipped):
            self._on_skip(name.workflow, reason, len(occurrences))
            log_arguments = (
                name.workflow,
                len(occurrences),
                _format_timestamp(occurrences[0]),
                reason,
            )
            log.warning("the schedule of %s skipped %d from %s: %s", *log_arguments)


def _format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
