"""The `journal` table. Each row holds a compressed group of one run's entries."""

from __future__ import annotations

from collections.abc import Sequence

from dejarun.records.entries import (
    Entry,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    pack_value,
    unpack_entries,
)
from dejarun.records.page_index import JournalRow
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import compress_bytes, decode_stored
from dejarun.storage.sql import failure_stops, runs
from dejarun.storage.sql.page_index import build_row_index
from dejarun.storage.sql.syntax import format_placeholders
from dejarun.storage.sql.warning_counts import flag_warnings

MAX_ENTRIES_PER_ROW = 1000
_MAX_SHORT_JOURNAL_BYTES = 2**14


def append_entries(transaction: Transaction, run_row_id: int, entries: Sequence[Entry]) -> None:
    """Append `entries` to the run's journal, and update its status for each `SegmentEnded`."""
    for start in range(0, len(entries), MAX_ENTRIES_PER_ROW):
        group = entries[start : start + MAX_ENTRIES_PER_ROW]
        entry_types = set(map(type, group))
        has_lifecycle_entry = SegmentStarted in entry_types or SegmentEnded in entry_types
        _insert_row(transaction, run_row_id, group, has_lifecycle_entry)
        flag_warnings(transaction, run_row_id, group)
        for entry in group if SegmentEnded in entry_types else ():
            if isinstance(entry, SegmentEnded):
                runs.end_segment(transaction, run_row_id, entry)
                if entry.status is RunStatus.FAILED:
                    failure_stops.insert_stop(transaction, run_row_id)


def _insert_row(
    transaction: Transaction, run_row_id: int, group: Sequence[Entry], has_lifecycle_entry: bool
) -> None:
    page_index = build_row_index(transaction, run_row_id, group)
    transaction.execute(
        "INSERT INTO journal (run, lifecycle, entries, page_index) VALUES (?, ?, ?, ?)",
        (run_row_id, has_lifecycle_entry, compress_bytes(pack_value(group)), page_index),
    )


def select_entries(
    transaction: Transaction, run_row_id: int, *, lifecycle_only: bool = False
) -> list[Entry]:
    """Return the journal entries of the run `run_row_id`.

    `lifecycle_only` skips the rows that have no `SegmentStarted` or `SegmentEnded`.
    """
    condition = "run = ? AND lifecycle" if lifecycle_only else "run = ?"
    query = f"SELECT entries FROM journal WHERE {condition} ORDER BY id"
    rows = transaction.execute(query, (run_row_id,)).fetchall()
    return [entry for (data,) in rows for entry in decode_stored(data, unpack_entries)]


class JournalStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read_entries(self, run_id: str, after: int = 0) -> tuple[list[Entry], int]:
        """Return the run's entries in rows with an id above `after`, and the last row's id."""
        rows = await self._database.fetch_rows(
            "SELECT id, entries FROM journal"
            " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND id > ? ORDER BY id",
            run_id,
            after,
        )
        entries = [entry for _, data in rows for entry in decode_stored(data, unpack_entries)]
        return entries, rows[-1][0] if rows else after

    async def read_short_journals(self, run_ids: Sequence[str]) -> dict[str, list[JournalRow]]:
        """Return the journal rows by run id, for each of `run_ids` whose journal is small."""
        rows = await self._database.fetch_rows(
            "SELECT runs.id, journal.id, entries, page_index FROM runs"
            " JOIN journal ON journal.run = runs.seq"
            f" WHERE runs.id IN ({format_placeholders(run_ids)})"
            " AND (SELECT sum(length(entries)) FROM journal AS own WHERE own.run = runs.seq) <= ?"
            " ORDER BY journal.id",
            *run_ids,
            _MAX_SHORT_JOURNAL_BYTES,
        )
        journals: dict[str, list[JournalRow]] = {}
        for run_id, *row in rows:
            journals.setdefault(run_id, []).append(tuple(row))
        return journals

    async def read_rows(self, run_id: str, after_row_id: int) -> list[JournalRow]:
        """Return the run's journal rows with an id above `after_row_id`, without decoding them."""
        return await self._database.fetch_rows(
            "SELECT id, entries, page_index FROM journal"
            " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND id > ? ORDER BY id",
            run_id,
            after_row_id,
        )
