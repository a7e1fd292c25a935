"""Queries for run and step events, which are derived from journal rows and are not stored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dejarun.common.errors import Failure
from dejarun.records.entries import (
    ITERATION,
    Entry,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    Step,
    StepStatus,
    WaitCondition,
    unpack_entries,
)
from dejarun.records.events import Event
from dejarun.storage.backend import Database
from dejarun.storage.codec import decode_stored

# A cursor is `journal_row_position * _CURSORS_PER_ROW + event_number`, with events numbered from 1.
_CURSORS_PER_ROW = 10_000
_ROWS_PER_PAGE = 50


class _EventFields(NamedTuple):
    type: str
    attempt: int
    at: float
    status: str
    step: str | None = None
    error: Failure | None = None
    waiting: WaitCondition | None = None


def _derive_events(entry: Entry) -> Iterator[_EventFields]:
    if isinstance(entry, SegmentStarted):
        if not entry.is_enqueued:
            yield _EventFields("run.started", entry.attempt, entry.at, RunStatus.RUNNING)
    elif isinstance(entry, SegmentEnded):
        event_type = "run.paused" if entry.status is RunStatus.PAUSED else "run.ended"
        address = ((cause := entry.error or entry.waiting) and cause.step) or None
        yield _EventFields(
            event_type, entry.attempt, entry.at, entry.status, address, entry.error, entry.waiting
        )
    elif isinstance(entry, Step) and entry.type != ITERATION:
        attempt, started_at, address = entry.attempt, entry.started / 1e6, entry.address
        if not entry.announced and entry.status is not StepStatus.SKIPPED:
            yield _EventFields("step.started", attempt, started_at, StepStatus.RUNNING, address)
        if entry.status not in (StepStatus.RUNNING, StepStatus.WAITING):
            event_type = "step.failed" if entry.status is StepStatus.FAILED else "step.finished"
            ended_at = started_at + entry.seconds
            yield _EventFields(event_type, attempt, ended_at, entry.status, address, entry.error)


class EventStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_latest_cursor(self) -> int:
        """Return a cursor that follows every existing event."""
        row_position = await self._database.get_last_position()
        return (row_position + 1) * _CURSORS_PER_ROW if row_position else 0

    async def list_events(
        self, after: int, run_id: str | None, *, steps: bool
    ) -> tuple[list[Event], int]:
        """Return a page of events that follow the cursor `after`, and the next page's cursor.

        At the end of the journal, that cursor equals `after`. `steps=False` omits step events.
        Imported runs are omitted unless `run_id` selects one.
        """
        run_filter = "origin != ?" if run_id is None else "runs.id = ?"
        entries_column = "entries" if steps else "CASE WHEN lifecycle THEN entries END"
        position = f"journal.{self._database.position_column}"
        await self._database.assign_positions()
        rows = await self._database.fetch_rows(
            f"SELECT {position}, runs.id, workflow, {entries_column}"
            " FROM journal JOIN runs ON runs.seq = journal.run"
            f" WHERE {position} >= ? AND {run_filter} ORDER BY {position} LIMIT {_ROWS_PER_PAGE}",
            after // _CURSORS_PER_ROW,
            "imported" if run_id is None else run_id,
        )
        events = []
        for row_position, event_run_id, workflow, data in rows:
            entries = decode_stored(data, unpack_entries) if data else ()
            row_events = (fields for entry in entries for fields in _derive_events(entry))
            events += [
                Event(cursor, fields.type, event_run_id, workflow, *fields[1:])
                for cursor, fields in enumerate(row_events, row_position * _CURSORS_PER_ROW + 1)
                if cursor > after and (steps or fields.type.startswith("run."))
            ]
        return events, (rows[-1][0] + 1) * _CURSORS_PER_ROW if rows else after
