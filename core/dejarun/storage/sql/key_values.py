"""Key-value tables: `memos`, whose values expire, and `storage`, which JavaScript modules use."""

from __future__ import annotations

import time
from typing import TypeVar

import msgspec

from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import decode_json_column

T = TypeVar("T")

_MAX_CODE_POINT = "\U0010ffff"
_MATCHES_MODULE_KEY = "workflow = ? AND node = ? AND key = ?"


class ExpiringKeyValueStore:
    """Stores small JSON values by key, each with a time to live. They survive a restart."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put_value(self, key: str, value: object, ttl_seconds: float) -> bool:
        """Store `value` under `key` for `ttl_seconds`, and return whether `key` was new."""
        data = msgspec.json.encode(value)

        def upsert_value(transaction: Transaction) -> bool:
            now = time.time()
            transaction.execute("DELETE FROM memos WHERE expires < ?", (now,))
            values = data, now + ttl_seconds, key
            query = "INSERT INTO memos (value, expires, key) VALUES (?, ?, ?)"
            if transaction.execute(f"{query} ON CONFLICT DO NOTHING", values).rowcount:
                return True
            transaction.execute("UPDATE memos SET value = ?, expires = ? WHERE key = ?", values)
            return False

        return await self._database.submit_write(upsert_value)

    async def get_value(self, key: str, value_type: type[T]) -> T | None:
        query = "SELECT value FROM memos WHERE key = ? AND expires >= ?"
        rows = await self._database.fetch_rows(query, key, time.time())
        return decode_json_column(rows[0][0], value_type) if rows else None

    async def pop_value(self, key: str, value_type: type[T]) -> T | None:
        """Atomically delete and return a value, so that only one concurrent caller gets it."""
        query = "DELETE FROM memos WHERE key = ? AND expires >= ? RETURNING value"
        rows = await self._database.submit_write(
            lambda transaction: transaction.execute(query, (key, time.time())).fetchall()
        )
        return decode_json_column(rows[0][0], value_type) if rows else None

    async def list_by_prefix(self, prefix: str, value_type: type[T]) -> list[T]:
        query = "SELECT value FROM memos WHERE key >= ? AND key < ? AND expires >= ? ORDER BY key"
        rows = await self._database.fetch_rows(query, prefix, prefix + _MAX_CODE_POINT, time.time())
        return [decode_json_column(data, value_type) for (data,) in rows]


class ModuleValueStore:
    """Values that a module node keeps between runs, by workflow name, node id and key."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_value(self, workflow: str, node_id: str, key: str) -> bytes | None:
        query = f"SELECT value FROM storage WHERE {_MATCHES_MODULE_KEY}"
        rows = await self._database.fetch_rows(query, workflow, node_id, key)
        return bytes(rows[0][0]) if rows else None

    async def swap_value(
        self, workflow: str, node_id: str, key: str, value: bytes | None
    ) -> bytes | None:
        """Atomically set `key`, or delete it if `value` is None. Return the previous value."""
        primary_key = workflow, node_id, key
        delete = f"DELETE FROM storage WHERE {_MATCHES_MODULE_KEY} RETURNING value"
        insert = (
            "INSERT INTO storage (workflow, node, key, value) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING"
        )

        def swap_row(transaction: Transaction) -> bytes | None:
            while True:  # repeats only if a concurrent transaction inserts the key
                rows = transaction.execute(delete, primary_key).fetchall()
                if value is None or transaction.execute(insert, (*primary_key, value)).rowcount:
                    return bytes(rows[0][0]) if rows else None

        return await self._database.submit_write(swap_row)
