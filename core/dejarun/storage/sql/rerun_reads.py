"""The table `rerun_reads`: the model responses that re-runs got, until a resume uses them."""

from __future__ import annotations

from dejarun.records.reads import RerunRead, RerunReadKey
from dejarun.storage.backend import Database

_MATCHES_KEY = "run = ? AND effect_scope = ? AND item_key = ? AND request = ?"
_SELECT = "SELECT run, effect_scope, item_key, request, step, item, response FROM rerun_reads"


class RerunReadStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def put_read(self, read: RerunRead) -> None:
        """Store a re-run's `read`, replacing any earlier response to the same request.

        The run must already reference the request and response payloads.
        """
        await self._database.execute_write(
            "INSERT INTO rerun_reads (run, effect_scope, item_key, request, step, item, response)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run, effect_scope, item_key, request)"
            " DO UPDATE SET response = excluded.response",
            *read.key,
            read.step,
            read.item,
            read.response,
        )

    async def find_read(self, key: RerunReadKey) -> RerunRead | None:
        return next(iter(await self._select_reads(_MATCHES_KEY, *key)), None)

    async def list_reads(self, run: str) -> list[RerunRead]:
        return await self._select_reads("run = ?", run)

    async def delete_read(self, key: RerunReadKey) -> None:
        await self._database.execute_write(f"DELETE FROM rerun_reads WHERE {_MATCHES_KEY}", *key)

    async def _select_reads(self, condition: str, *values: str | bytes) -> list[RerunRead]:
        rows = await self._database.fetch_rows(f"{_SELECT} WHERE {condition}", *values)
        return [
            RerunRead(RerunReadKey(run, scope, item_key, bytes(request)), step, item, bytes(ref))
            for run, scope, item_key, request, step, item, ref in rows
        ]
