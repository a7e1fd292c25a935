"""The dispatcher for a history with a job queue: it enqueues every run, and workers execute it."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dejarun.common.items import Item
from dejarun.engine.options import RunOptions, RunResult
from dejarun.records.entries import Handover
from dejarun.runs.handover import RemoteLeg
from dejarun.runs.leg import Leg
from dejarun.serving.catalog import DeployedWorkflow
from dejarun.serving.dispatcher import AcceptedRun, Dispatcher, Overloaded, Respond
from dejarun.serving.reply_relay import ReplyRelay
from dejarun.serving.settings import ServerSettings
from dejarun.serving.worker import Worker, WorkerEvent
from dejarun.storage.batch import Precondition

if TYPE_CHECKING:
    from dejarun.project import Project

_DRAIN_POLL_INTERVAL_SECONDS = 0.02


class QueueDispatcher(Dispatcher):
    def __init__(
        self,
        project: Project,
        settings: ServerSettings,
        on_end: Callable[[str, str, float], None],
        on_event: Callable[[WorkerEvent], None],
        *,
        accepts_runs: bool,
        is_worker: bool,
    ) -> None:
        """Create a dispatcher. If `is_worker`, it also executes up to `max_running` segments."""
        super().__init__(project, settings, on_end)
        assert self._history.job_queue
        self._queue = self._history.job_queue
        self._accepts_runs = accepts_runs
        self._relay = ReplyRelay(project, self._queue)
        self._followers: set[asyncio.Task[RunResult | None]] = set()
        self._worker = None
        if is_worker:
            self._worker = Worker(project, self._queue, settings, self._monitor_job, on_event)
        self._is_drained = asyncio.Event()
        project.supervisor.always_enqueues = True

    @property
    def is_failing(self) -> bool:
        return bool(self._worker and self._worker.is_failing)

    def apply_settings(self, settings: ServerSettings) -> None:
        super().apply_settings(settings)
        if self._worker:
            self._worker.longest_sleep = settings.longest_sleep

    async def prepare_history(self) -> None:
        await super().prepare_history()
        await self._queue.install_schema()

    async def run_loop(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            relay = tasks.create_task(self._relay.relay_forever()) if self._accepts_runs else None
            if self._worker:
                tasks.create_task(self._worker.execute_jobs())
            await super().run_loop()
            await self._is_drained.wait()
            if relay:
                relay.cancel()

    async def drain_runs(self, force: asyncio.Event) -> None:
        """Hand this worker's runs back to the queue, and wait for the responses of its callers."""
        deadline = time.monotonic() + self._settings.shutdown_seconds
        if self._worker:
            self._worker.stop_taking_jobs()
        try:
            await super().drain_runs(force)
            while self._relay.callers and not force.is_set() and time.monotonic() < deadline:
                await asyncio.sleep(_DRAIN_POLL_INTERVAL_SECONDS)
        finally:
            self._relay.release_callers()
            for follower in self._followers:
                follower.cancel()
            self._is_drained.set()

    def track_segment(self, segment: Leg, *, wait: bool = False) -> AcceptedRun:
        if not isinstance(segment, RemoteLeg):
            return super().track_segment(segment)
        if not wait:
            return AcceptedRun(segment.id)

        async def follow_run() -> RunResult | None:
            try:
                return await segment.result()
            except asyncio.CancelledError:
                run = await self._history.runs.find_run(segment.id)
                return RunResult(run.id, run.status, [], run.error, run.waiting)

        self._followers.add(follower := asyncio.create_task(follow_run()))
        follower.add_done_callback(self._followers.discard)
        return AcceptedRun(segment.id, None, follower)

    async def admit_run(
        self,
        deployed: DeployedWorkflow,
        trigger: str,
        items: list[Item],
        by: str,
        claim: Precondition | None,
        *,
        now: bool,
        **run_arguments: Any,
    ) -> AcceptedRun | None:
        """Enqueue a run. `now` exempts it from `max_queued`."""
        if run_arguments.get("paused"):  # it executes no step
            return await super().admit_run(
                deployed, trigger, items, by, claim, now=True, **run_arguments
            )
        self.check_open()
        if not now and self._count_backlog(deployed) >= max(self._settings.max_queued, 1):
            raise Overloaded("The server has no room for another run now.")
        segment = self._project.supervisor.prepare_run(
            deployed.workflows, items, RunOptions(by=by), trigger, reason="queue", **run_arguments
        )
        return await self._enqueue_run(deployed, segment, claim)

    async def _start_run_for_caller(
        self,
        deployed: DeployedWorkflow,
        trigger: str,
        items: list[Item],
        by: str,
        respond: Respond,
        claim: Precondition | None,
        run_arguments: dict[str, Any],
    ) -> AcceptedRun | None:
        if run_arguments["paused"]:
            return await super()._start_run_for_caller(
                deployed, trigger, items, by, respond, claim, run_arguments
            )
        handover = Handover(has_caller=True, has_idempotency_key=claim is not None)
        accepted = await self.admit_run(
            deployed, trigger, items, by, claim, now=False, handover=handover, **run_arguments
        )
        if accepted is None or self._is_drained.is_set():
            return accepted
        return AcceptedRun(accepted.run, None, self._relay.add_caller(accepted.run, respond))

    def _is_caller_waiting(self, segment: Leg) -> bool:
        return segment.id in self._relay.callers or super()._is_caller_waiting(segment)

    def _notify_enqueued(self) -> None:
        """Do nothing: the database notifies the workers."""

    async def _monitor_job(self, segment: Leg) -> RunResult | None:
        ended = self._monitor_segment(segment, lambda: None).ended
        assert ended
        return await ended

    async def _continue_due_runs(self) -> None:
        await self._project.start_failure_handlers()
        self._queued_counts = Counter(await self._history.runs.count_pending_runs())
