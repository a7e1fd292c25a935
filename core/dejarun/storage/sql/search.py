"""Selects runs by their metadata, and scans their recorded data for a text.

There is no text index, which would slow every run down. A scan reads pages of runs, newest first.
Each page is one read, whose duration is bounded because writers share the connection.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dejarun.records.entries import PayloadRef, SegmentEnded, WorkflowSnapshot, unpack_entries
from dejarun.records.search import RunFilter, RunMatch
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import decode_stored
from dejarun.storage.sql import journal
from dejarun.storage.sql.runs import RUN_COLUMNS, decode_run
from dejarun.storage.sql.syntax import NO_LIMIT, build_filter, format_placeholders
from dejarun.storage.text_matching import TextMatcher, find_matching_step

_FIRST_PAGE_SIZE = 32
_MAX_PAGE_SIZE = 2048
_PAGE_SECONDS = 0.05


@dataclass
class _Scan:
    """The state of one search, which advances by one page for each `read_page` call."""

    run_filter: RunFilter
    matcher: TextMatcher | None
    page_size: int = _FIRST_PAGE_SIZE
    before_row_id: int = NO_LIMIT
    source_refs: set[PayloadRef] = field(default_factory=set)
    """Workflow texts that contain the search text. They do not make a run a candidate."""

    def read_page(self, transaction: Transaction) -> list[RunMatch] | None:
        """Return the matches among the next page of runs, or None after the last page."""
        start_time = time.monotonic()
        condition, values = _build_condition(self.run_filter)
        rows = transaction.execute(
            f"SELECT seq FROM runs WHERE {condition} AND seq < ? ORDER BY seq DESC LIMIT ?",
            (*values, self.before_row_id, self.page_size),
        ).fetchall()
        if not rows:
            return None
        row_ids = [row_id for (row_id,) in rows]
        self.before_row_id = row_ids[-1]
        if self.matcher:
            row_ids = self._select_candidates(transaction, self.matcher, row_ids)
        matches = [match for id in row_ids if (match := self._build_match(transaction, id))]
        if time.monotonic() - start_time < _PAGE_SECONDS:
            self.page_size = min(self.page_size * 2, _MAX_PAGE_SIZE)
        else:
            self.page_size = max(self.page_size // 2, 1)
        return matches

    def _select_candidates(
        self, transaction: Transaction, matcher: TextMatcher, row_ids: list[int]
    ) -> list[int]:
        """Return the `row_ids` of the runs in whose stored values `matcher` finds its text."""
        page, parameters = f"IN ({format_placeholders(row_ids)})", row_ids
        if row_ids[0] - row_ids[-1] == len(row_ids) - 1:
            page, parameters = "BETWEEN ? AND ?", [row_ids[-1], row_ids[0]]
        query = f"SELECT run, entries FROM journal WHERE run {page}"
        candidates = set(_select_matching_keys(transaction, matcher, query, parameters))
        query = (
            "SELECT id, data FROM payloads"
            f" WHERE id IN (SELECT payload FROM run_payloads WHERE run {page})"
        )
        for payload_id in _select_matching_keys(transaction, matcher, query, parameters):
            query = "SELECT hash FROM payloads WHERE id = ?"
            row = transaction.execute(query, (payload_id,)).fetchone()
            if row and row[0] not in self.source_refs:
                query = "SELECT run FROM run_payloads WHERE payload = ? AND run BETWEEN ? AND ?"
                bounds = payload_id, row_ids[-1], row_ids[0]
                candidates.update(id for (id,) in transaction.execute(query, bounds).fetchall())
        # Small requests and replies are stored inline, uncompressed.
        query = (
            "SELECT seq, effects.request, reply FROM runs JOIN effects ON effects.run = runs.id"
            f" WHERE seq {page}"
        )
        writes = transaction.execute(query, parameters).fetchall()
        inline_data = [request + (reply or b"") for _, request, reply in writes]
        if matcher.is_in(b"".join(inline_data)):
            pairs = zip(writes, inline_data, strict=True)
            candidates.update(row[0] for row, data in pairs if matcher.is_in(data))
        return [row_id for row_id in row_ids if row_id in candidates]

    def _build_match(self, transaction: Transaction, row_id: int) -> RunMatch | None:
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE seq = ?"
        if (row := transaction.execute(query, (row_id,)).fetchone()) is None:
            return None  # pruned during the scan
        run = decode_run(row)
        if self.matcher is None:
            return RunMatch(run)

        def load_payload(ref: PayloadRef) -> bytes:
            query = "SELECT data FROM payloads WHERE hash = ?"
            stored = transaction.execute(query, (ref,)).fetchone()
            return decode_stored(stored[0], bytes) if stored else b""

        entries = journal.select_entries(transaction, row_id)
        for entry in entries:
            if isinstance(entry, WorkflowSnapshot):
                self.source_refs.update([entry.text, *entry.modules.values()])
        query = "SELECT step, request, reply FROM effects WHERE run = ? ORDER BY id"
        writes = transaction.execute(query, (run.id,)).fetchall()
        step = find_matching_step(self.matcher, run.trigger, entries, writes, load_payload)
        return None if step is None else RunMatch(run, step)


def _select_matching_keys(
    transaction: Transaction, matcher: TextMatcher, query: str, parameters: Sequence[Any]
) -> list[Any]:
    """Return the keys of the `(key, compressed value)` rows of `query` that `matcher` matches.

    Rows are fetched one at a time.
    """
    return matcher.select_keys(iter(transaction.execute(query, parameters).fetchone, None))


def _build_condition(run_filter: RunFilter) -> tuple[str, list[Any]]:
    condition, values = build_filter(
        {
            "started >= ?": run_filter.started_since,
            "started < ?": run_filter.started_before,
            "seq < (SELECT seq FROM runs WHERE id = ?)": run_filter.before_run,
        }
    )
    if run_filter.statuses:
        # `||` keeps the planner from using the status index, which would sort for every page.
        condition += f" AND status || '' IN ({format_placeholders(run_filter.statuses)})"
        values += map(str, run_filter.statuses)
    if run_filter.workflow and run_filter.or_called:
        condition += (
            " AND (workflow = ? OR EXISTS (SELECT 1 FROM called_workflows AS called"
            " WHERE called.workflow = ? AND called.run = seq))"
        )
        values += [run_filter.workflow] * 2
    elif run_filter.workflow:
        condition += " AND workflow = ?"
        values.append(run_filter.workflow)
    return condition, values


class SearchStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def iter_matches(
        self, run_filter: RunFilter, text: str | None = None
    ) -> AsyncIterator[RunMatch]:
        """Yield the runs that pass `run_filter` and whose data contains `text`, newest first."""
        scan = _Scan(run_filter, TextMatcher(text) if text else None)
        while (matches := await self._database.run_read(scan.read_page, None)) is not None:
            for match in matches:
                yield match

    async def list_segment_endings(self, run_id: str) -> list[SegmentEnded]:
        rows = await self._database.fetch_rows(
            "SELECT entries FROM journal"
            " WHERE run = (SELECT seq FROM runs WHERE id = ?) AND lifecycle ORDER BY id",
            run_id,
        )
        entries = (entry for (data,) in rows for entry in decode_stored(data, unpack_entries))
        return [entry for entry in entries if isinstance(entry, SegmentEnded)]
