"""The ledger: the `effects` table, with each write's intent and outcome, and `confirmations`."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from dejarun.common.errors import HistoryError
from dejarun.records.effects import Effect, EffectState, PendingConfirmation
from dejarun.records.entries import PayloadRef, SegmentStarted
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import report_damage
from dejarun.storage.sql import journal
from dejarun.storage.sql.runs import RunRow
from dejarun.storage.sql.syntax import format_placeholders

_FIELDS = Effect.__struct_fields__
# `replaced` is 0 in a write's current entry, and the row's own id in each superseded entry.
_SELECT_CURRENT = f"SELECT {', '.join(_FIELDS)} FROM effects WHERE replaced = 0 AND run = ?"
_MARK_REPLACED = "UPDATE effects SET replaced = id WHERE id = ?"
_INSERT = (
    f"INSERT INTO effects ({', '.join(_FIELDS[1:])}) VALUES ({format_placeholders(_FIELDS[1:])})"
)
_CONFIRMATION_COLUMNS = ", ".join(PendingConfirmation.__struct_fields__)


@report_damage()
def _decode_effect(row: Sequence[Any]) -> Effect:
    return msgspec.convert(dict(zip(_FIELDS, row, strict=True)), Effect, strict=False)


def _find_current_entry(transaction: Transaction, write: Effect) -> Effect | None:
    query = f"{_SELECT_CURRENT} AND place = ? AND key = ?"
    row = transaction.execute(query, (write.run, write.place, write.key)).fetchone()
    return _decode_effect(row) if row else None


def _insert_effect(transaction: Transaction, run: RunRow, effect: Effect) -> Effect:
    effect = replace(effect, attempt=run.attempt, segment_number=run.segment_number)
    effect_id = transaction.insert_row(_INSERT, astuple(effect)[1:])
    return replace(effect, id=effect_id)


def begin_effect(
    transaction: Transaction, run: RunRow, intent: Effect, replaceable_ids: Collection[int]
) -> int | Effect:
    """Insert `intent` and return its id, or return the entry that forbids sending the write."""
    if current := _find_current_entry(transaction, intent):
        if current.state is not EffectState.REFUSED and current.id not in replaceable_ids:
            return current
        transaction.execute(_MARK_REPLACED, (current.id,))
        if current.id in replaceable_ids:
            return _insert_effect(transaction, run, intent).id
    if transaction.execute("SELECT 1 FROM restored_runs WHERE run = ?", (intent.run,)).fetchone():
        # The original history may have sent this write after the copy was made.
        return _insert_effect(transaction, run, replace(intent, state=EffectState.IN_DOUBT))
    return _insert_effect(transaction, run, intent).id


def settle_effect(
    transaction: Transaction, effect_id: int, state: EffectState, reply: PayloadRef | None
) -> None:
    query = "UPDATE effects SET state = ?, reply = ? WHERE id = ?"
    transaction.execute(query, (state, reply, effect_id))


def release_effects(transaction: Transaction, effect_ids: Iterable[int]) -> None:
    """Mark the ledger entries `effect_ids` as replaced, so that their writes can be sent again.

    If an in-doubt write did not happen, the original of a restored run stopped at that write,
    so the run's later writes are no longer in doubt.
    """
    rows = [(effect_id,) for effect_id in effect_ids]
    transaction.executemany(_MARK_REPLACED, rows)
    transaction.executemany(
        "DELETE FROM restored_runs WHERE run IN"
        " (SELECT run FROM effects WHERE id = ? AND state IN ('sending', 'in-doubt'))",
        rows,
    )


def transfer_effects(
    transaction: Transaction, run: RunRow, transfers: Iterable[Effect], displaced: Iterable[Effect]
) -> None:
    for effect in displaced:
        item_digest, _, write_index = effect.key.split(".")
        key = f"{item_digest}.displaced-{effect.id}.{write_index}"
        transaction.execute("UPDATE effects SET key = ? WHERE id = ?", (key, effect.id))
    for effect in transfers:
        if current := _find_current_entry(transaction, effect):
            if current.id != effect.id and current.state is not EffectState.REFUSED:
                continue
            transaction.execute(_MARK_REPLACED, (current.id,))
        query = "UPDATE effects SET state = ?, replaced = id WHERE id = ?"
        transaction.execute(query, (EffectState.TRANSFERRED, effect.id))
        _insert_effect(transaction, run, replace(effect, at=time.time()))


def replace_imported_effects(
    transaction: Transaction, run_id: str, effects: Iterable[Effect]
) -> None:
    transaction.execute("DELETE FROM effects WHERE run = ?", (run_id,))
    distinct = {(effect.place, effect.key): effect for effect in effects}.values()
    transaction.executemany(_INSERT, [astuple(effect)[1:] for effect in distinct])


def backfill_attempts(transaction: Transaction) -> None:
    """Set the attempt and segment number of ledger entries that were stored in format 1.

    An entry belongs to the last segment that started at or before its timestamp.
    """
    transaction.execute("UPDATE effects SET attempt = 1, segment_number = 1")
    query = "SELECT seq, id FROM runs WHERE legs > 1 AND id IN (SELECT run FROM effects)"
    for run_row_id, run_id in transaction.execute(query).fetchall():
        try:
            entries = journal.select_entries(transaction, run_row_id, lifecycle_only=True)
        except HistoryError:  # a corrupt journal is reported when that run is loaded
            continue
        segments = [entry for entry in entries if isinstance(entry, SegmentStarted)]
        end_times = [*(segment.at for segment in segments[1:]), float("inf")]
        transaction.executemany(
            "UPDATE effects SET attempt = ?, segment_number = ?"
            " WHERE run = ? AND at >= ? AND at < ?",
            [
                (segment.attempt, index + 1, run_id, segment.at, end_times[index])
                for index, segment in enumerate(segments)
            ],
        )


class EffectStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_effects(self, run_id: str, scope: str | None = None) -> list[Effect]:
        """Return the run's current ledger entries, except refused ones, in insertion order.

        `scope` selects the entries whose `place` equals it or is nested in it.
        """
        query, parameters = f"{_SELECT_CURRENT} AND state != 'refused'", [run_id]
        if scope is not None:
            # "0" follows "/" in ASCII, so the first two terms are an index range.
            query += " AND place >= ? AND place < ? AND (place = ? OR place > ?)"
            parameters += [scope, f"{scope}0", scope, f"{scope}/"]
        rows = await self._database.fetch_rows(f"{query} ORDER BY id", *parameters)
        return [_decode_effect(row) for row in rows]

    async def list_all_effects(self, run_ids: Sequence[str]) -> list[Effect]:
        """Return the ledger entries of `run_ids` in order, even refused and superseded ones."""
        query = (
            f"SELECT {', '.join(_FIELDS)} FROM effects"
            f" WHERE run IN ({format_placeholders(run_ids)}) ORDER BY id"
        )
        return [_decode_effect(row) for row in await self._database.fetch_rows(query, *run_ids)]

    async def count_done(self, run_id: str) -> int:
        query = "SELECT count(*) FROM effects WHERE run = ? AND state = 'done'"
        rows = await self._database.fetch_rows(query, run_id)
        return int(rows[0][0]) if rows else 0

    async def create_confirmation(self, confirmation: PendingConfirmation) -> None:
        def insert_confirmation(transaction: Transaction) -> None:
            transaction.execute("DELETE FROM confirmations WHERE expires < ?", (time.time(),))
            values = astuple(confirmation)
            transaction.execute(
                f"INSERT INTO confirmations ({_CONFIRMATION_COLUMNS})"
                f" VALUES ({format_placeholders(values)})",
                values,
            )

        await self._database.submit_write(insert_confirmation)

    async def redeem_confirmation(self, token: str, user: str) -> PendingConfirmation | None:
        """Delete and return a confirmation. None if it is unknown, expired or another user's."""
        query = (
            "DELETE FROM confirmations WHERE token = ? AND asker = ?"
            f" RETURNING {_CONFIRMATION_COLUMNS}"
        )
        rows = await self._database.submit_write(
            lambda transaction: transaction.execute(query, (token, user)).fetchall()
        )
        confirmation = PendingConfirmation(*rows[0]) if rows else None
        return confirmation if confirmation and confirmation.expires >= time.time() else None
