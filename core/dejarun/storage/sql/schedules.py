"""The `schedules` table, with each schedule's watermark, and the occurrences that were skipped.

A watermark advances by compare-and-set, in the transaction that records the run or the skip, so
each occurrence is handled once.
"""

from __future__ import annotations

from msgspec.structs import astuple

from dejarun.records.triggers import ScheduleId, ScheduleState, SkippedOccurrences
from dejarun.storage.backend import Database, Transaction

_MATCHES_SCHEDULE = "workflow = ? AND trigger = ?"
_SKIP_COLUMNS = ", ".join(SkippedOccurrences.__struct_fields__)


def advance_schedule(
    transaction: Transaction,
    schedule_id: ScheduleId,
    expected_watermark: float,
    new_watermark: float,
    run_id: str | None,
) -> bool:
    """Set the schedule's watermark to `new_watermark` if it equals `expected_watermark`.

    Return whether it did. The watermark is the time up to which all occurrences are handled.
    """
    cursor = transaction.execute(
        f"UPDATE schedules SET mark = ?, run = coalesce(?, run) WHERE {_MATCHES_SCHEDULE}"
        " AND mark = ?",
        (new_watermark, run_id, *schedule_id, expected_watermark),
    )
    return cursor.rowcount > 0


class ScheduleStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def register_schedule(
        self, schedule_id: ScheduleId, recurrence_key: str, now: float
    ) -> None:
        """Register a schedule. If it is new or its recurrence changed, it starts from `now`."""
        await self._database.execute_write(
            "INSERT INTO schedules (workflow, trigger, timing, mark) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (workflow, trigger) DO UPDATE SET timing = excluded.timing, mark ="
            " CASE WHEN schedules.mark > excluded.mark THEN schedules.mark ELSE excluded.mark END"
            " WHERE schedules.timing != excluded.timing",
            *(*schedule_id, recurrence_key, now),
        )

    async def unregister_schedule(self, schedule_id: ScheduleId) -> None:
        """Clear the schedule's stored recurrence, so that a later registration starts it anew."""
        query = f"UPDATE schedules SET timing = '' WHERE {_MATCHES_SCHEDULE}"
        await self._database.execute_write(query, *schedule_id)

    async def get_schedule_state(self, schedule_id: ScheduleId) -> ScheduleState | None:
        query = f"SELECT mark, run FROM schedules WHERE {_MATCHES_SCHEDULE}"
        rows = await self._database.fetch_rows(query, *schedule_id)
        return ScheduleState(*rows[0]) if rows else None

    async def skip_occurrences(
        self, schedule_id: ScheduleId, expected_watermark: float, skipped: SkippedOccurrences
    ) -> bool:
        """Record the `skipped` occurrences, and advance the schedule's watermark past them.

        Return False, and change nothing, unless the watermark equals `expected_watermark`.
        """

        def record_skip(transaction: Transaction) -> bool:
            if not advance_schedule(
                transaction, schedule_id, expected_watermark, skipped.last, None
            ):
                return False
            extended = transaction.execute(
                "UPDATE skipped_fires SET last = ?, count = count + ?"
                f" WHERE {_MATCHES_SCHEDULE} AND last = ? AND reason = ?",
                (skipped.last, skipped.count, *schedule_id, expected_watermark, skipped.reason),
            )
            if not extended.rowcount:
                transaction.execute(
                    f"INSERT INTO skipped_fires (workflow, trigger, {_SKIP_COLUMNS})"
                    " VALUES (?, ?, ?, ?, ?, ?)",
                    (*schedule_id, *astuple(skipped)),
                )
            return True

        return await self._database.submit_write(record_skip)

    async def list_skipped_occurrences(
        self, schedule_id: ScheduleId, limit: int
    ) -> list[SkippedOccurrences]:
        """Return the schedule's latest `limit` ranges of skipped occurrences, newest first."""
        rows = await self._database.fetch_rows(
            f"SELECT {_SKIP_COLUMNS} FROM skipped_fires WHERE {_MATCHES_SCHEDULE}"
            " ORDER BY last DESC LIMIT ?",
            *(*schedule_id, limit),
        )
        return [SkippedOccurrences(*row) for row in rows]
