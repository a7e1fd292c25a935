"""The `named_locks` table: serializes the transactions that check and change a set of rows."""

from __future__ import annotations

from dejarun.storage.backend import Transaction


def acquire_lock(transaction: Transaction, name: str) -> None:
    """Hold the lock `name` until the transaction ends."""
    if transaction.row_lock_clause:  # without one, every write transaction is exclusive
        transaction.execute(
            "INSERT INTO named_locks (name) VALUES (?)"
            " ON CONFLICT (name) DO UPDATE SET name = excluded.name",
            (name,),
        )
