"""The `run_slots` table: a first-in, first-out semaphore for `max_concurrent_runs`.

A run has a row from its request until it completes, fails or is canceled.
"""

from __future__ import annotations

from dejarun.storage.backend import Database, Transaction
from dejarun.storage.batch import RequestSlot
from dejarun.storage.sql.named_locks import acquire_lock

IS_NOT_WAITING_FOR_SLOT = (
    "NOT EXISTS (SELECT 1 FROM run_slots WHERE run_slots.run = runs.seq AND NOT is_granted)"
)
"""A condition on a row of `runs`."""


def request_slot(transaction: Transaction, run_row_id: int, request: RequestSlot) -> None:
    """Queue the run for a concurrency slot unless it is queued already, and grant free slots."""
    acquire_lock(transaction, f"slots/{request.scope}")
    transaction.execute(
        "INSERT INTO run_slots (run, scope, slot_count, is_granted, queue_position)"
        " SELECT ?, ?, ?, FALSE, coalesce(max(queue_position), 0) + 1 FROM run_slots"
        " WHERE scope = ? ON CONFLICT (run) DO NOTHING",
        (run_row_id, request.scope, request.slot_count, request.scope),
    )
    _grant_free_slots(transaction, request.scope)


def release_slot(transaction: Transaction, run_row_id: int, scope: str) -> None:
    acquire_lock(transaction, f"slots/{scope}")
    transaction.execute("DELETE FROM run_slots WHERE run = ?", (run_row_id,))
    _grant_free_slots(transaction, scope)


def _grant_free_slots(transaction: Transaction, scope: str) -> None:
    """Grant the free run slots of `scope` to the oldest waiting requests.

    The newest request sets the slot count, so an edited limit applies to the whole queue.
    """
    newest = transaction.execute(
        "SELECT slot_count FROM run_slots WHERE scope = ? ORDER BY queue_position DESC LIMIT 1",
        (scope,),
    ).fetchone()
    if newest:  # granted rows are always a prefix of the queue
        transaction.execute(
            "UPDATE run_slots SET is_granted = TRUE WHERE NOT is_granted AND run IN"
            " (SELECT run FROM run_slots WHERE scope = ? ORDER BY queue_position LIMIT ?)",
            (scope, newest[0]),
        )


class RunSlotStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def is_waiting(self, run_id: str) -> bool:
        query = f"SELECT 1 FROM runs WHERE id = ? AND NOT ({IS_NOT_WAITING_FOR_SLOT})"
        return bool(await self._database.fetch_rows(query, run_id))
