"""Executes the segment that each job delivers, and takes over the runs of lost workers."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeAlias

from dejarun.common.errors import Conflict, HistoryError
from dejarun.records.entries import RunInfo
from dejarun.records.jobs import DeliveryState, Job
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.recovery import (
    MAX_LOST_SEGMENTS,
    count_lost_segments,
    fail_unloadable_run,
    stop_run_if_required,
)
from dejarun.serving.reply_relay import build_segment_options

if TYPE_CHECKING:
    from dejarun.project import Project
    from dejarun.runs.leg import Leg
    from dejarun.serving.settings import ServerSettings
    from dejarun.storage.store import JobQueue

log = logging.getLogger(__name__)

WorkerEvent: TypeAlias = Literal["takeover", "fenced"]
_Delivery: TypeAlias = tuple[DeliveryState | None, RecordedRun | None]

_HISTORY_RETRY_SECONDS = 0.5
_CONFLICT_RETRY_SECONDS = 0.02
_ERROR_RETRY_SECONDS = 10
_MAX_ISOLATED_RUNS = 8


class _DeliveryLoader:
    """Loads the runs of the jobs that arrive together with one query for each table."""

    def __init__(self, project: Project, queue: JobQueue) -> None:
        self._services = project.services
        self._queue = queue
        self._next_batch: tuple[list[str], asyncio.Task[dict[str, _Delivery]]] | None = None
        self._lock = asyncio.Lock()

    async def load_delivery(self, run_id: str) -> _Delivery:
        """Return the state of the run, if it exists, and its record, if it is due."""
        if self._next_batch is None:
            run_ids: list[str] = []
            self._next_batch = run_ids, asyncio.create_task(self._load_batch(run_ids))
        run_ids, task = self._next_batch
        run_ids.append(run_id)
        state, record = (await task).get(run_id, (None, None))
        if record and not record.legs:  # its journal was too long for the batch
            await record.load_new_entries()
        return state, record

    async def _load_batch(self, run_ids: list[str]) -> dict[str, _Delivery]:
        history = self._services.history
        async with self._lock:
            self._next_batch = None
            states = await self._queue.load_delivery_states(run_ids)
            records = {
                run_id: RecordedRun(self._services, history, state.run)
                for run_id, state in states.items()
                if state.is_due
            }
            if records:
                journals = await history.journal.read_short_journals(list(records))
                for run_id, rows in journals.items():
                    records[run_id].add_rows(rows)
                inputs = (record.legs[0].input for record in records.values() if record.legs)
                await history.payloads.prefetch_payloads(filter(None, inputs))
        return {run_id: (state, records.get(run_id)) for run_id, state in states.items()}


class Worker:
    def __init__(
        self,
        project: Project,
        queue: JobQueue,
        settings: ServerSettings,
        monitor_segment: Callable[[Leg], Awaitable[object]],
        on_event: Callable[[WorkerEvent], None],
    ) -> None:
        """Create a worker that awaits `monitor_segment` for each segment that it starts."""
        self.longest_sleep = settings.longest_sleep
        self._project = project
        self._history = project.services.history
        self._queue = queue
        self._monitor_segment = monitor_segment
        self._on_event = on_event
        self._loader = _DeliveryLoader(project, queue)
        self._consumer = queue.create_consumer(
            self._handle_job, settings.max_running, settings.takeover_seconds
        )
        self._is_stopping = False
        self._segments: dict[str, Leg] = {}
        self._isolation_slots = asyncio.Semaphore(_MAX_ISOLATED_RUNS)
        self._isolated_processes: set[asyncio.subprocess.Process] = set()

    @property
    def is_failing(self) -> bool:
        """Whether the last attempt to reach the job queue failed."""
        return self._consumer.is_failing

    async def execute_jobs(self) -> None:
        """Execute jobs until `stop_taking_jobs` is called and their segments have ended."""
        await self._consumer.consume_jobs()

    def stop_taking_jobs(self) -> None:
        self._is_stopping = True
        self._consumer.stop_consuming()
        for process in self._isolated_processes:
            with suppress(ProcessLookupError):
                process.terminate()

    async def _handle_job(self, job: Job) -> float | None:
        """Return None once the run needs `job` no more, else the seconds until its redelivery."""
        while not self._is_stopping:
            try:
                return await self._process_delivery(job)
            except Conflict:  # another process has changed the run
                await asyncio.sleep(_CONFLICT_RETRY_SECONDS)
            except HistoryError as error:
                log.error("run %s: %s", job.run_id[:8], error.message)
                return _HISTORY_RETRY_SECONDS
            except Exception as error:
                log.error("run %s cannot be continued now: %s", job.run_id[:8], error)
                return _ERROR_RETRY_SECONDS
        return 0

    async def _process_delivery(self, job: Job) -> float | None:
        if job.lost_delivery_count >= MAX_LOST_SEGMENTS - 1:  # loading the run may be the cause
            states = await self._queue.load_delivery_states([job.run_id])
            state, record = states.get(job.run_id), None
        else:
            state, record = await self._loader.load_delivery(job.run_id)
        if state and state.owner_id == job.owner_id:
            if not await self._queue.take_over_run(job):
                return 0  # ignored if another worker has the job
            # The same transaction has enqueued the job that continues the run.
            log.warning("run %s is taken over: its worker was lost", state.run.short_id)
            self._on_event("takeover")
            return None
        if not (state and state.is_due):
            return None
        previous = self._segments.get(job.run_id)
        if previous and previous.runner.run.legs < state.run.legs:
            previous.cancel()  # it is fenced, and would delay the claim until its step ends
        if record:
            if await stop_run_if_required(self._history, record, state.stop_request):
                return None
            lost_count = count_lost_segments(record)
            if lost_count < MAX_LOST_SEGMENTS - 1:
                return await self._execute_segment(job, record, "takeover" if lost_count else None)
        return await self._execute_in_isolation(state.run)

    async def _execute_segment(
        self, job: Job, record: RecordedRun, reason: str | None
    ) -> float | None:
        options = build_segment_options(record, self.longest_sleep, lambda: segment)
        segment: Leg = await self._project.supervisor.continue_queued_run(
            record, options, reason, job.owner_id
        )
        self._segments[segment.id] = segment
        if self._is_stopping:
            segment.hand_back()
        try:
            result = await self._monitor_segment(segment)
        finally:
            if self._segments.get(segment.id) is segment:
                del self._segments[segment.id]
        if segment.runner.recorder.is_fenced:
            log.warning("run %s: this worker was fenced, and has stopped it", record.info.short_id)
            self._on_event("fenced")
        return None if result else _HISTORY_RETRY_SECONDS

    async def _execute_in_isolation(self, run: RunInfo) -> float | None:
        """Execute the next segment in a process of its own, which holds a lease on the run.

        If that process dies, the run fails, and no other run is affected.
        """
        async with self._isolation_slots:
            if self._is_stopping:
                return 0
            log.warning("run %s continues in a process of its own", run.short_id)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "dejarun.serving.isolated_run"),
                *(self._project.root, run.id, str(run.legs)),
                self._project.settings.environment or "",
                stdin=asyncio.subprocess.DEVNULL,
            )
            self._isolated_processes.add(process)
            if self._is_stopping:
                process.terminate()
            await process.wait()
            self._isolated_processes.discard(process)
        latest = await self._history.runs.find_run(run.id)
        if (latest.status, latest.legs) != (run.status, run.legs):
            return None
        if self._is_stopping:
            return 0
        if process.returncode == 0:  # it has logged an error, such as a database outage
            return _ERROR_RETRY_SECONDS
        await fail_unloadable_run(self._history, run)
        return None
