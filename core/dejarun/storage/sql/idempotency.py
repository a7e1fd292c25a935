"""The `run_keys` table: idempotency keys, and the responses that their requests received."""

from __future__ import annotations

from dejarun.records.entries import RunStatus
from dejarun.records.triggers import IdempotencyRecord, ScopedKey
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import compress_bytes, decode_stored


def claim_key(transaction: Transaction, key: ScopedKey, run_id: str) -> bool:
    query = (
        "INSERT INTO run_keys (scope, key, digest, route, run) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING"
    )
    return transaction.execute(query, (*key, run_id)).rowcount > 0


class IdempotencyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find_key(self, key: ScopedKey) -> IdempotencyRecord | None:
        rows = await self._database.fetch_rows(
            "SELECT run, digest, answer, coalesce(status, final_status)"
            " FROM run_keys LEFT JOIN runs ON runs.id = run"
            " WHERE (scope = ? AND key = ?) OR (route = ? AND key = ?)",
            *(key.scope, key.key, key.route, key.key),
        )
        if not rows:
            return None
        run_id, digest, response, status = rows[0]
        return IdempotencyRecord(
            run_id, digest, response and decode_stored(response, bytes), RunStatus(status)
        )

    async def store_response(self, run_id: str, response: bytes) -> None:
        query = "UPDATE run_keys SET answer = ? WHERE run = ?"
        await self._database.submit_write(
            lambda transaction: (
                transaction.execute(query, (compress_bytes(response), run_id)).rowcount
            )
        )
