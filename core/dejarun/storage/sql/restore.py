"""Interrupting the unfinished runs of a history that was restored from a copy."""

from __future__ import annotations

from dejarun.storage.backend import Transaction
from dejarun.storage.sql.runs import RESTORED_OWNER

_INTERRUPT_RUNS = (
    "INSERT INTO restored_runs SELECT id FROM runs"
    " WHERE status != 'completed' AND origin != 'imported' ON CONFLICT DO NOTHING",
    f"UPDATE runs SET status = 'running', owner = '{RESTORED_OWNER}', wake_at = NULL"
    " WHERE origin != 'imported' AND (status IN ('running', 'pending') OR wake_at IS NOT NULL)",
    # A changed schedule does not catch up, so no occurrence since the copy is repeated.
    "UPDATE schedules SET timing = ''",
    "DELETE FROM confirmations",
    "DELETE FROM unhandled_stops",  # their handlers may have run since the copy was made
)


def interrupt_restored_runs(transaction: Transaction) -> None:
    for statement in _INTERRUPT_RUNS:
        transaction.execute(statement)
