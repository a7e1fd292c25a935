"""The `payloads` table, and `run_payloads`, which lists the runs that reference each payload."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.records.entries import PayloadRef
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import compress_bytes
from dejarun.storage.sql.syntax import format_placeholders

_MAX_REFS_PER_QUERY = 900
# The no-op update locks the row if a concurrent transaction inserted it.
_INSERT_PAYLOAD = (
    "INSERT INTO payloads (hash, data) VALUES (?, ?)"
    " ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash"
)
_INSERT_REFERENCE = (
    "INSERT INTO run_payloads (run, payload) SELECT ?, id FROM payloads WHERE hash = ?"
    " ON CONFLICT DO NOTHING"
)


def insert_payloads(
    transaction: Transaction, run_row_id: int, payloads: Mapping[PayloadRef, bytes]
) -> None:
    all_refs = list(payloads)
    for start in range(0, len(all_refs), _MAX_REFS_PER_QUERY):
        refs = all_refs[start : start + _MAX_REFS_PER_QUERY]
        # The lock prevents pruning from deleting a payload before its reference is committed.
        query = f"SELECT hash FROM payloads WHERE hash IN ({format_placeholders(refs)})"
        rows = transaction.execute(query + transaction.reference_lock_clause, refs).fetchall()
        stored_refs = {ref for (ref,) in rows}
        for ref in refs:
            if ref not in stored_refs:
                transaction.execute(_INSERT_PAYLOAD, (ref, compress_bytes(payloads[ref])))
            transaction.execute(_INSERT_REFERENCE, (run_row_id, ref))


class PayloadStore:
    """Reads compressed payloads from the database. `codec.decode_stored` decompresses them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_payload(self, ref: PayloadRef) -> bytes | None:
        rows = await self._database.fetch_rows("SELECT data FROM payloads WHERE hash = ?", ref)
        return rows[0][0] if rows else None

    async def get_payloads(
        self, refs: Sequence[PayloadRef], max_bytes: int
    ) -> dict[PayloadRef, bytes]:
        """Return the compressed payloads of `refs`, except any missing or over `max_bytes`."""
        query = (
            f"SELECT hash, data FROM payloads WHERE hash IN ({format_placeholders(refs)})"
            " AND length(data) <= ?"
        )
        return dict(await self._database.fetch_rows(query, *refs, max_bytes)) if refs else {}

    async def list_run_payloads(self, run_id: str) -> list[bytes]:
        query = (
            "SELECT data FROM run_payloads JOIN payloads ON payloads.id = payload"
            " WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY hash"
        )
        return [data for (data,) in await self._database.fetch_rows(query, run_id)]
