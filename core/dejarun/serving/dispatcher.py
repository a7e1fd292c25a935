"""Admits runs, queues them on disk, continues those that are due, and drains them at shutdown."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec.structs import replace

from dejarun.common.errors import Conflict, DejarunError, HistoryError
from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.engine.options import RunOptions, RunResult
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.records.jobs import QueueStatistics
from dejarun.records.triggers import ScopedKey
from dejarun.runs.inputs import Input, convert_input_items
from dejarun.runs.leg import Leg
from dejarun.serving.catalog import DeployedWorkflow
from dejarun.serving.idempotency import IdempotencyKey
from dejarun.serving.settings import ServerSettings
from dejarun.serving.webhook_responses import WebhookResponse
from dejarun.storage.batch import ClaimIdempotencyKey, Precondition

if TYPE_CHECKING:
    from dejarun.project import Project

log = logging.getLogger(__name__)


_POLL_INTERVAL_SECONDS = 0.25
_DRAIN_POLL_INTERVAL_SECONDS = 0.02
_RETRY_SECONDS = 60
_SLOT_TIMEOUT_SECONDS = 0.5
# While a caller waits, a `wait` up to this long sleeps in process, so a response is still possible.
CALLER_SLEEP_SECONDS = 60

Respond: TypeAlias = Callable[[WebhookResponse], bool]
"""Receives a run's response. Returns False if the caller has gone, or needs the result."""


class Overloaded(DejarunError):
    """Raised when the server has no capacity for another run. Nothing was recorded."""


class KeyReused(Conflict):
    """Raised when an idempotency key is reused with different content."""


@dataclass(frozen=True, slots=True)
class AcceptedRun:
    run: str
    leg: Leg | None = None
    """None while the run is in the queue, or if a worker executes it."""
    ended: asyncio.Future[RunResult | None] | None = None
    """Resolves to None after an internal or storage error."""


@dataclass(frozen=True, slots=True)
class DuplicateRequest:
    """The outcome of a request whose idempotency key was seen before. It identifies the earlier
    run; no new run was started."""

    run: str
    status: RunStatus
    answer: bytes | None
    """The response that `store_response` saved for that run."""


def _get_queue_key(deployed: DeployedWorkflow) -> str | None:
    """Return the key of the queue for the runs of `deployed`: the workflow's name if it has
    `max_concurrent_runs`, else None for the shared queue."""
    return deployed.main.name if deployed.main.max_concurrent_runs else None


async def _acquire_caller_slot(caller_slots: asyncio.Semaphore) -> None:
    try:
        async with asyncio.timeout(_SLOT_TIMEOUT_SECONDS if caller_slots.locked() else None):
            await caller_slots.acquire()
    except TimeoutError:
        raise Overloaded("The server has no room for another run now.") from None


class Dispatcher:
    """Starts runs within the server's concurrency limits.

    Runs with a waiting caller and runs without one have `max_running` slots each, so that a backlog
    of one kind cannot starve the other. A workflow with `max_concurrent_runs` has its own queue
    and caller slots, because its runs can wait indefinitely while the server is idle.
    """

    def __init__(
        self,
        project: Project,
        settings: ServerSettings,
        on_end: Callable[[str, str, float], None],
    ) -> None:
        """Create a dispatcher that calls `on_end` after each segment of a run, with the workflow
        name, the status and the duration in seconds."""
        self.draining = False
        self._project = project
        self._history = project.services.history
        self._settings = settings
        self._on_end = on_end
        project.supervisor.failure_handlers.use_queue = True
        self._segments: dict[Leg, asyncio.Task[RunResult | None]] = {}
        self._awaiting_response: set[Leg] = set()
        # These three are keyed by the result of `_get_queue_key`.
        self._caller_slots: defaultdict[str | None, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(settings.max_running)
        )
        self._queued_counts: Counter[str | None] = Counter()
        self._enqueuing_counts: Counter[str | None] = Counter()
        self._background_count = 0
        self._wake_event = asyncio.Event()

    @property
    def queued(self) -> int:
        return self._queued_counts.total()

    @property
    def running(self) -> int:
        return len(self._segments)

    @property
    def longest_sleep(self) -> float:
        return self._settings.longest_sleep

    @property
    def is_failing(self) -> bool:
        """Whether this process cannot receive the runs that it should execute."""
        return False

    async def prepare_history(self) -> None:
        """Raise HistoryError unless the history can accept runs."""
        await self._project.check_history_writable()

    async def measure_queue(self) -> QueueStatistics:
        return await self._history.runs.measure_queue()

    def apply_settings(self, settings: ServerSettings) -> None:
        """Use `settings` from now on, except for `max_running`, which sizes a semaphore."""
        self._settings = replace(settings, max_running=self._settings.max_running)

    def check_open(self) -> None:
        if self.draining:
            raise Overloaded("The server is shutting down.")

    async def submit_run(
        self,
        deployed: DeployedWorkflow,
        trigger: str | None,
        input: Input,
        *,
        by: str,
        key: IdempotencyKey | None = None,
        route: str | None = None,
        respond: Respond | None = None,
        variables: Mapping[str, Json] | None = None,
        until: str | None = None,
        paused: bool = False,
    ) -> AcceptedRun | DuplicateRequest:
        """Start or queue a run, unless an earlier run had the idempotency key `key`.

        Raises Overloaded if there is no capacity. Without the `respond` callback, the run is on
        disk when this returns.
        """
        items = convert_input_items(input, self._project.services)
        trigger = deployed.main.get_trigger(trigger).id
        scoped_key = None
        if key is not None:
            # Ignore headers, because a sender's retry has a new date or signature.
            content = [({**item.json, "headers": None}, item.binary) for item in items]
            digest = compute_fingerprint([content, variables]) if key.binds_content else ""
            scoped_key = ScopedKey(
                f"{deployed.main.name}/{trigger}", compute_fingerprint(key.value), digest, route
            )
            if duplicate := await self._find_duplicate(scoped_key):
                return duplicate
        run_arguments = {"variables": variables or {}, "until": until, "paused": paused}
        claim = ClaimIdempotencyKey(scoped_key) if scoped_key else None
        if respond:
            accepted = await self._start_run_for_caller(
                deployed, trigger, items, by, respond, claim, run_arguments
            )
        else:
            accepted = await self.admit_run(
                deployed, trigger, items, by, claim, now=paused, **run_arguments
            )
        if outcome := accepted or (scoped_key and await self._find_duplicate(scoped_key)):
            return outcome
        raise Overloaded("The run that had this key has just been pruned.")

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
        """Record a run for which no caller waits, and start or queue it. `now` bypasses the queue.

        Returns None, and records nothing, if the precondition `claim` fails.
        """
        backlog = self._count_backlog(deployed)
        is_full = backlog or self._background_count >= self._settings.max_running
        # A run that waits for its workflow's slot in the queue holds no slot of the server.
        queue = not now and bool(is_full or deployed.main.max_concurrent_runs)
        self.check_open()
        if queue and backlog >= self._settings.max_queued:
            raise Overloaded("The server has no room for another run now.")
        options = RunOptions(by=by, longest_sleep=self.longest_sleep)
        supervisor = self._project.supervisor
        reason = "queue" if queue else "accept"
        segment = supervisor.prepare_run(
            deployed.workflows, items, options, trigger, reason=reason, **run_arguments
        )
        if queue:
            return await self._enqueue_run(deployed, segment, claim)
        self._background_count += 1
        try:
            if not await supervisor.persist_run(segment, claim, queue=False):
                return None
        finally:
            self._background_count -= 1
        return self._track_background_segment(supervisor.launch_run(segment))

    def _count_backlog(self, deployed: DeployedWorkflow) -> int:
        queue_key = _get_queue_key(deployed)
        return self._queued_counts[queue_key] + self._enqueuing_counts[queue_key]

    async def _enqueue_run(
        self, deployed: DeployedWorkflow, segment: Leg, claim: Precondition | None
    ) -> AcceptedRun | None:
        queue_key = _get_queue_key(deployed)
        self._enqueuing_counts[queue_key] += 1
        try:
            if not await self._project.supervisor.persist_run(segment, claim, queue=True):
                return None
        finally:
            self._enqueuing_counts[queue_key] -= 1
        self._queued_counts[queue_key] += 1
        self._notify_enqueued()
        return AcceptedRun(segment.id)

    def _notify_enqueued(self) -> None:
        self._wake_event.set()

    def _is_caller_waiting(self, segment: Leg) -> bool:
        return segment in self._awaiting_response

    def track_segment(self, segment: Leg, *, wait: bool = False) -> AcceptedRun:
        """Monitor a resumed segment until it ends, and count it against `max_running`.

        A segment that may wait for its workflow's `max_concurrent_runs` limit is not counted.
        `wait` tells whether the caller will await the result's `ended`.
        """
        if segment.slot_request:
            return self._monitor_segment(segment, self._wake_event.set)
        return self._track_background_segment(segment)

    def _track_background_segment(self, segment: Leg) -> AcceptedRun:
        """Count a started segment against `max_running`, and monitor it until it ends."""
        self._background_count += 1

        def release_slot() -> None:
            self._background_count -= 1
            if self.queued:
                self._wake_event.set()

        return self._monitor_segment(segment, release_slot)

    async def store_response(self, run: str, answer: bytes) -> None:
        """Store the response of `run`, to return it for requests with the same idempotency key."""
        await self._history.idempotency_keys.store_response(run, answer)

    async def run_loop(self) -> None:
        """Start queued runs and continue due runs, until `drain_runs` is called."""
        while not self.draining:
            self._wake_event.clear()
            try:
                await self._continue_due_runs()
            except HistoryError as error:
                log.error("%s", error.message)
                await asyncio.sleep(1)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_INTERVAL_SECONDS):
                    await self._wake_event.wait()

    async def drain_runs(self, force: asyncio.Event) -> None:
        """Pause every run before its next step, for the next server to continue.

        A run with a waiting caller may respond first. After `shutdown_seconds`, or when `force` is
        set, the remaining runs are canceled, which still lets their writes in flight finish.
        """
        self.draining = True
        self._wake_event.set()
        deadline = time.monotonic() + self._settings.shutdown_seconds
        paused: dict[str, asyncio.Task[RunResult | None]] = {}
        while self._segments or self._background_count:
            must_cancel = force.is_set() or time.monotonic() >= deadline
            for segment, ended in self._segments.items():
                may_pause = not self._is_caller_waiting(segment)
                if segment.is_owned_by_job:
                    if must_cancel or may_pause:
                        segment.hand_back(interrupt=must_cancel)
                elif must_cancel:
                    segment.cancel()
                elif may_pause and not segment.runner.pause_requested.is_set():
                    segment.pause()
                    if segment.runner.steps_allowed is None:  # else a user is single-stepping it
                        paused[segment.id] = ended
            await asyncio.sleep(_DRAIN_POLL_INTERVAL_SECONDS)
        waits = {run: (result := end.result()) and result.waiting for run, end in paused.items()}
        drained_runs = [
            run for run, waiting in waits.items() if waiting and waiting.reason == "pause"
        ]
        await self._history.runs.set_wake_time(drained_runs, 0)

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
        def send_response(response: Json) -> bool:
            self._awaiting_response.discard(segment)
            return respond(WebhookResponse.from_json(response))

        caller_slots = self._caller_slots[_get_queue_key(deployed)]
        await _acquire_caller_slot(caller_slots)
        supervisor, accepted = self._project.supervisor, None
        sleep = max(self.longest_sleep, CALLER_SLEEP_SECONDS)
        options = RunOptions(by=by, respond=send_response, longest_sleep=sleep)
        try:
            self.check_open()
            segment = supervisor.prepare_run(
                deployed.workflows, items, options, trigger, **run_arguments
            )
            if claim is None or await supervisor.persist_run(segment, claim, queue=False):
                self._awaiting_response.add(segment)
                accepted = self._monitor_segment(
                    supervisor.launch_run(segment), caller_slots.release
                )
        finally:
            if accepted is None:
                caller_slots.release()
        return accepted

    async def _find_duplicate(self, key: ScopedKey) -> DuplicateRequest | None:
        if (use := await self._history.idempotency_keys.find_key(key)) is None:
            return None
        if use.digest != key.digest:
            raise KeyReused(f"Run {use.run} had this Idempotency-Key, with other content.")
        return DuplicateRequest(use.run, use.status, use.response)

    def _monitor_segment(self, segment: Leg, release_slot: Callable[[], None]) -> AcceptedRun:
        async def wait_for_result() -> RunResult | None:
            run, start_time = segment.runner.run, time.monotonic()
            status: str | None = "failed"
            try:
                result = await segment.result()
                status = result.status
                if error := result.error:  # its message may hold data, and its summary does not
                    log_arguments = run.short_id, run.workflow, error.step, error.summary
                    log.warning("run %s of %s failed at %s: %s", *log_arguments)
                return result
            except Exception as error:
                if segment.is_owned_by_job and isinstance(error, HistoryError):
                    status = None  # the queue delivers the run again
                if not (segment.is_owned_by_job and segment.runner.recorder.is_fenced):
                    log.error("run %s broke down: %s", run.short_id, error)
                return None
            finally:
                del self._segments[segment]
                self._awaiting_response.discard(segment)
                release_slot()
                if status:
                    self._on_end(run.workflow, status, time.monotonic() - start_time)

        self._segments[segment] = ended = asyncio.create_task(wait_for_result())
        return AcceptedRun(segment.id, segment, ended)

    async def _continue_due_runs(self) -> None:
        await self._project.start_failure_handlers()
        if (capacity := self._settings.max_running - self._background_count) > 0:
            due = await self._history.runs.list_due_runs(time.time(), capacity)
            await asyncio.gather(*map(self._continue_run, due))
            if len(due) == capacity:
                self._wake_event.set()
        self._queued_counts = Counter(await self._history.runs.count_pending_runs())

    async def _continue_run(self, run: RunInfo) -> None:
        project, options = self._project, RunOptions(longest_sleep=self.longest_sleep)
        if self.draining:
            return
        self._background_count += 1
        try:
            # Use the state in which it was due, so this fails if another process has claimed it.
            record = await project.load_record(run)
            self._track_background_segment(await project.supervisor.continue_run(record, options))
        except Conflict:
            pass
        except Exception as error:
            log.error("run %s cannot be continued now: %s", run.short_id, error)
            await self._history.runs.set_wake_time([run.id], _RETRY_SECONDS)
        finally:
            self._background_count -= 1
