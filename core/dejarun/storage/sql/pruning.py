"""Selecting and deleting old runs, with the rows that depend on them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import decode_json_column
from dejarun.storage.sql.syntax import build_filter, format_placeholders

_KEY_RETENTION_SECONDS = 7 * 24 * 3600
_UNRESOLVED_ERROR_KINDS = ("in-doubt", "needs-decision", "restored")
_TABLES_BY_RUN_ROW_ID = ("journal", "called_workflows")
_TABLES_BY_RUN_ID = ("effects", "confirmations", "restored_runs", "rerun_reads")
# The arguments of `_is_prunable`.
_PRUNABILITY_COLUMNS = """status, origin, error, EXISTS (
    SELECT 1 FROM effects WHERE run = runs.id AND replaced = 0 AND state IN ('sending', 'in-doubt')
)"""


class PruneCandidate(NamedTuple):
    row_id: int
    segment_count: int
    workflow: str
    status: str
    is_prunable: bool
    """False if the run is unfinished or needs a user's decision."""


class _StoredError(Struct):
    kind: str = ""


def _is_prunable(status: str, origin: str, error: bytes | None, has_doubt: bool) -> bool:
    if origin == "imported":  # it cannot be resumed
        return True
    return (
        status in ("completed", "failed", "canceled")
        and not has_doubt
        and not (error and decode_json_column(error, _StoredError).kind in _UNRESOLVED_ERROR_KINDS)
    )


def _delete_runs(
    transaction: Transaction, candidates: Sequence[PruneCandidate]
) -> list[PruneCandidate]:
    segment_counts = {candidate.row_id: candidate.segment_count for candidate in candidates}
    rows = transaction.execute(
        f"SELECT seq, id, legs, {_PRUNABILITY_COLUMNS} FROM runs"
        f" WHERE seq IN ({format_placeholders(segment_counts)}){transaction.row_lock_clause}",
        list(segment_counts),
    ).fetchall()
    run_ids_by_row_id = {
        row_id: run_id
        for row_id, run_id, segment_count, *prunability in rows
        if segment_count == segment_counts[row_id] and _is_prunable(*prunability)
    }
    if not run_ids_by_row_id:
        return []
    row_ids, run_ids = list(run_ids_by_row_id), list(run_ids_by_row_id.values())
    placeholders = format_placeholders(row_ids)
    transaction.execute(
        "UPDATE run_keys SET pruned_at = ?,"
        " final_status = (SELECT status FROM runs WHERE id = run_keys.run)"
        f" WHERE run IN ({placeholders})",
        (time.time(), *run_ids),
    )
    query = f"DELETE FROM run_payloads WHERE run IN ({placeholders}) RETURNING payload"
    payload_ids = sorted(set(transaction.execute(query, row_ids).fetchall()))
    if lock_clause := transaction.delete_lock_clause:
        # A separate statement, so that the DELETE sees the references that it has waited for.
        transaction.executemany(f"SELECT 1 FROM payloads WHERE id = ?{lock_clause}", payload_ids)
    transaction.executemany(
        "DELETE FROM payloads WHERE id = ?"
        " AND NOT EXISTS (SELECT 1 FROM run_payloads WHERE payload = payloads.id)",
        payload_ids,
    )
    for tables, keys in ((_TABLES_BY_RUN_ROW_ID, row_ids), (_TABLES_BY_RUN_ID, run_ids)):
        for table in tables:
            transaction.execute(f"DELETE FROM {table} WHERE run IN ({placeholders})", keys)
    transaction.execute(f"DELETE FROM runs WHERE seq IN ({placeholders})", row_ids)
    return [candidate for candidate in candidates if candidate.row_id in run_ids_by_row_id]


class PruningStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_prune_candidates(
        self,
        workflow: str | None,
        statuses: Sequence[str],
        ended_before: float | None,
        keep_count: int | None,
    ) -> list[PruneCandidate]:
        """Return matching runs, oldest first, except each workflow's newest `keep_count`."""
        run_filter, run_values = build_filter({"workflow = ?": workflow})
        if statuses:
            run_filter += f" AND status IN ({format_placeholders(statuses)})"
        age_filter, age_values = build_filter(
            {"recency > ?": keep_count, "coalesce(ended, started) < ?": ended_before}
        )
        query = f"""
            SELECT seq, legs, workflow, {_PRUNABILITY_COLUMNS} FROM (
                SELECT *, row_number() OVER (PARTITION BY workflow ORDER BY seq DESC) AS recency
                FROM runs WHERE {run_filter}
            ) AS runs WHERE {age_filter} ORDER BY seq"""
        rows = await self._database.fetch_rows(query, *run_values, *statuses, *age_values)
        return [PruneCandidate._make((*row[:4], _is_prunable(*row[3:]))) for row in rows]

    async def delete_runs(self, candidates: Sequence[PruneCandidate]) -> list[PruneCandidate]:
        """Delete and return the `candidates` that are still prunable and have not run again."""
        if not candidates:
            return []
        return await self._database.submit_write(
            lambda transaction: _delete_runs(transaction, candidates)
        )

    async def delete_expired_keys(self) -> None:
        """Delete the idempotency keys and dedupe keys that have expired.

        An idempotency key outlives its run by seven days, because the sender may redeliver.
        """
        if self._database.exists:
            cutoff = time.time() - _KEY_RETENTION_SECONDS
            await self._database.execute_write("DELETE FROM run_keys WHERE pruned_at < ?", cutoff)
            query = "DELETE FROM dedupe_keys WHERE expires_at < ?"
            await self._database.execute_write(query, time.time())

    async def delete_skipped_occurrences(self, workflow: str | None, before: float) -> None:
        condition, values = build_filter({"last < ?": before, "workflow = ?": workflow})
        await self._database.execute_write(f"DELETE FROM skipped_fires WHERE {condition}", *values)
