"""Tracks the runs that need attention, grouped so that one cause gives one alert."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager

from msgspec.structs import replace

from dejarun.analysis import SwallowedCause, find_failure_cause
from dejarun.common import addresses
from dejarun.common.errors import Failure, NotFound
from dejarun.common.items import Json, compute_fingerprint, decode_json
from dejarun.project import Project
from dejarun.records.alerts import (
    NOT_IMPORTED,
    Alert,
    AlertDetails,
    PendingNotification,
    RunStatusChanged,
    RunStopped,
)
from dejarun.records.entries import RunInfo, RunStatus, WaitCondition
from dejarun.records.events import Event
from dejarun.runs.recorded import RecordedRun
from dejarun.storage.store import ExpiringKeyValueStore, History

__all__ = [
    "Alert",
    "AlertDetails",
    "AlertTracker",
    "ExpiringKeyValueStore",
    "PendingNotification",
    "build_alert_details",
    "list_in_doubt_requests",
    "open_alert_tracker",
]

log = logging.getLogger(__name__)

_EVENT_BATCH_SIZE = 500


class AlertTracker:
    def __init__(self, project: Project, history: History) -> None:
        """Track the runs of `project`. `history` stores the alerts, their cursor and lease."""
        self._leases = history.leases
        self.key_values = history.key_values
        self._store = store = history.alerts
        # The store methods that front ends may call.
        self.get_alert = store.get_alert
        self.list_alert_runs = store.list_alert_runs
        self.find_alert_for_run = store.find_alert_for_run
        self.list_pending_notifications = store.list_pending_notifications
        self.mark_shown = store.mark_shown
        self.add_note = store.add_note
        self.delete_note = store.delete_note
        self._project = project
        self._cursor: int | None = None

    def lock_event_consumer(self) -> AbstractContextManager[None]:
        """Return a context manager that registers an alert consumer.

        On SQLite it raises Conflict for a second consumer. On PostgreSQL that one stands by.
        """
        return self._leases.lock_alert_consumer()

    async def acquire_lease(self) -> bool:
        """Acquire the exclusive right to post alerts. Return False if another process has it."""
        self._cursor = None  # another consumer may have advanced it
        return await self._leases.acquire_alert_lease()

    async def has_lease(self) -> bool:
        """Return whether this process has held that right ever since it last acquired it."""
        return await self._leases.has_alert_lease()

    async def process_new_events(self) -> bool:
        """Process the events after the stored cursor, and return whether there were any.

        The first call on a history only sets the cursor, so earlier events create no alerts.
        """
        project = self._project
        if self._cursor is None:
            self._cursor = await self._store.get_cursor()
        if self._cursor is None:
            await project.runs(limit=1)  # fails orphaned runs before the cursor is set
            await self._record_events([], await project.cursor())
            return False
        end, events = await project.cursor(), []
        async for event in project.events(self._cursor, steps=False):
            events.append(event)
            if len(events) == _EVENT_BATCH_SIZE:
                await self._record_events(events, event.cursor)
                return True
        if events:
            await self._record_events(events, events[-1].cursor)
        if self._cursor is not None:
            self._cursor = max(self._cursor, end)
        return bool(events)

    async def record_external_failure(
        self, workflow: str, execution: str, run: RunInfo | None
    ) -> None:
        """Add the failed `execution` of a followed server to an alert. `run` is its import."""
        stop = run and build_alert_details(run)
        stop = stop or AlertDetails(f"{workflow} {execution}", 1, "", NOT_IMPORTED)
        change = RunStopped(workflow, _derive_cause(stop), replace(stop, execution=execution))
        await self._store.record_external_change(change)

    async def record_external_success(self, workflow: str, execution: str) -> None:
        """Mark the alerts of `workflow` as recovered by `execution` of a followed server."""
        change = RunStatusChanged(workflow, execution, 1, RunStatus.COMPLETED)
        await self._store.record_external_change(change)

    async def count_completed_writes(self, run: str) -> int:
        return await self._project.services.history.effects.count_done(run)

    async def add_record_details(self, stop: AlertDetails) -> AlertDetails:
        """Return the alert details `stop`, completed from the recorded run: with the file and line
        of an approval, or with the schema change that explains a failure."""
        if not stop.has_record:
            return stop
        try:
            record = await self._project.record(stop.run)
            if record.info.attempt != stop.attempt:
                record = await self._project.record(stop.run, attempt=stop.attempt)
        except NotFound:  # it has been pruned
            return stop
        if stop.kind == "approval" and (step := record.find_step_at(stop.step)):
            line = (await record.load_workflow(step)).get_node(step.node).line
            return replace(stop, file=record.get_snapshot(step).file, line=line)
        is_interrupted = stop.kind in ("died", "restored")
        cause = None if is_interrupted else await find_failure_cause(self._project, record)
        if cause is None or (step := record.find_step_at(cause.step)) is None:
            return replace(stop, shape_change="", swallowed_error="")
        workflow = await record.load_workflow(step)
        source_text = "\n".join([workflow.source.text, *workflow.modules.values()])
        description = cause.describe_publicly(source_text)
        if isinstance(cause, SwallowedCause):
            return replace(stop, shape_change="", swallowed_error=description)
        return replace(stop, shape_change=description, swallowed_error="")

    async def _record_events(self, events: Sequence[Event], cursor: int) -> None:
        # Partial and debug runs are attended, and an imported run failed on another machine.
        run_ids = {event.run for event in events}
        watched = await self._project.services.history.alerts.filter_full_local_runs(run_ids)
        changes = [
            change for event in events if event.run in watched and (change := _convert_event(event))
        ]
        is_recorded = await self._store.record_changes(changes, self._cursor or 0, cursor)
        self._cursor = cursor if is_recorded else None


@asynccontextmanager
async def open_alert_tracker(project: Project) -> AsyncIterator[AlertTracker]:
    """Yield a tracker. With a read-only database role, it stores its alerts in a local file."""
    history = project.services.history
    if not isinstance(options := history.location, Mapping) or await history.is_writable():
        yield AlertTracker(project, history)
        return
    database_id = compute_fingerprint([options.get(key) for key in ("host", "port", "dbname")])
    file = project.settings.history_file.with_name(f"alerts-{database_id[:12]}.db")
    log.warning("The database role is read-only, so this bot stores its alerts in %s.", file)
    local_history = History(file)
    try:
        yield AlertTracker(project, local_history)
    finally:
        await local_history.close()


async def list_in_doubt_requests(record: RecordedRun) -> list[Json]:
    """List the requests in doubt, which the user must check before a retry or a skip."""
    in_doubt_effects = [effect for effect in await record.effects() if effect.in_doubt]
    return [
        await record.step_index.payloads.load_payload(effect.request, decode_json)
        for effect in in_doubt_effects
    ]


def build_alert_details(info: RunInfo) -> AlertDetails | None:
    """Return the details of the failure or pending approval of `info`, or None if it has
    neither."""
    return _build_details(info.id, info.attempt, info.error, info.waiting)


def _build_details(
    run: str, attempt: int, error: Failure | None, waiting: WaitCondition | None
) -> AlertDetails | None:
    if error:
        location = error.file, error.line, error.item
        return AlertDetails(run, attempt, error.step, error.kind, error.summary, *location)
    if waiting and waiting.reason == "approval":
        return AlertDetails(run, attempt, waiting.step, "approval")
    return None


def _derive_cause(stop: AlertDetails) -> str:
    return f"{addresses.strip_iterations(stop.step)} {stop.kind} {stop.summary}"


def _convert_event(event: Event) -> RunStopped | RunStatusChanged | None:
    if stop := _build_details(event.run, event.attempt, event.error, event.waiting):
        if event.waiting:  # each approval gets its own alert
            return RunStopped(event.workflow, f"{stop.run} {stop.attempt} {stop.step}", stop)
        return RunStopped(event.workflow, _derive_cause(stop), stop)
    if event.status == RunStatus.PAUSED:
        return None
    return RunStatusChanged(event.workflow, event.run, event.attempt, RunStatus(event.status))
