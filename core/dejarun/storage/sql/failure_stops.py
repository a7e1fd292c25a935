"""The `unhandled_stops` table: an outbox of failures whose `on_failure` run does not exist yet.

A row is inserted by the transaction that fails the run, and deleted by the transaction that
creates the handler's run. So each stop gets exactly one handler run, whichever process starts it.
"""

from __future__ import annotations

import msgspec

from dejarun.common.errors import Failure
from dejarun.records.effects import EffectState
from dejarun.records.triggers import UnhandledStop
from dejarun.storage.backend import Database, Transaction


def insert_stop(transaction: Transaction, run_row_id: int) -> None:
    """Record the failure that just ended the run's segment, if the run has a handler."""
    transaction.execute(
        "INSERT INTO unhandled_stops"
        " (run, segment_number, workflow, environment, handler, in_doubt, error)"
        " SELECT id, legs, workflow, environment, on_failure, EXISTS ("
        "SELECT 1 FROM effects WHERE effects.run = runs.id AND replaced = 0 AND state IN (?, ?)"
        "), error FROM runs WHERE seq = ? AND on_failure IS NOT NULL AND error IS NOT NULL"
        " AND origin = 'local' ON CONFLICT DO NOTHING",
        (EffectState.SENDING, EffectState.IN_DOUBT, run_row_id),
    )


def claim_stop(transaction: Transaction, run_id: str, segment_number: int) -> bool:
    query = "DELETE FROM unhandled_stops WHERE run = ? AND segment_number = ?"
    return transaction.execute(query, (run_id, segment_number)).rowcount > 0


class UnhandledStopStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_stops(self) -> list[UnhandledStop]:
        rows = await self._database.fetch_rows(
            "SELECT run, segment_number, workflow, environment, handler, in_doubt, error"
            " FROM unhandled_stops ORDER BY id"
        )
        return [
            UnhandledStop(*row[:5], bool(row[5]), msgspec.json.decode(row[6], type=Failure))  # type: ignore[call-arg]
            for row in rows
        ]
