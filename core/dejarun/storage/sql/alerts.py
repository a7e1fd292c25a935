"""The alert tables: alerts, their runs, their unposted notes, and the consumer's event cursor."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from dejarun.records.alerts import (
    Alert,
    AlertDetails,
    PendingNotification,
    RunStatusChanged,
    RunStopped,
)
from dejarun.records.entries import RunStatus
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.codec import decode_json_column
from dejarun.storage.sql.named_locks import acquire_lock
from dejarun.storage.sql.syntax import format_placeholders

_RETENTION_SECONDS = 90 * 86_400
_FLAPPING_WINDOW_SECONDS = 3600


def _record_stop(transaction: Transaction, change: RunStopped) -> None:
    now = time.time()
    latest_alerts = transaction.execute(
        "SELECT id, recovered_by, changed FROM alerts WHERE workflow = ? AND cause = ?"
        " ORDER BY id DESC LIMIT 2",
        (change.workflow, change.cause),
    ).fetchall()
    # The first failure after a recovery opens an alert. A flapping workflow opens one per hour.
    is_flapping = len(latest_alerts) == 2 and latest_alerts[1][2] > now - _FLAPPING_WINDOW_SECONDS
    if latest_alerts and (latest_alerts[0][1] is None or is_flapping):
        alert_id = latest_alerts[0][0]
    else:
        _delete_expired_alerts(transaction, now)
        alert_id = transaction.insert_row(
            "INSERT INTO alerts (workflow, cause, waits) VALUES (?, ?, ?)",
            (change.workflow, change.cause, change.stop.kind == "approval"),
        )
    transaction.execute(
        "UPDATE alerts SET recovered_by = NULL, revision = revision + 1, changed = ? WHERE id = ?",
        (now, alert_id),
    )
    # Not an upsert: the new row id makes this run the alert's latest.
    key = alert_id, change.stop.run
    transaction.execute("DELETE FROM alert_runs WHERE alert = ? AND run = ?", key)
    transaction.execute(
        "INSERT INTO alert_runs (alert, run, unresolved, stop) VALUES (?, ?, TRUE, ?)",
        (*key, msgspec.json.encode(change.stop).decode()),
    )


def _record_status_change(transaction: Transaction, change: RunStatusChanged) -> None:
    query = (
        "SELECT alert_runs.id, alert, waits, stop FROM alert_runs JOIN alerts ON alerts.id = alert"
        " WHERE run = ? ORDER BY alert_runs.id DESC LIMIT 1"
    )
    if row := transaction.execute(query, (change.run,)).fetchone():
        row_id, alert_id, is_approval, data = row
        details = decode_json_column(data, AlertDetails)
        details = msgspec.structs.replace(details, attempt=change.attempt)
        # A failed run whose resume was canceled still needs a resume.
        is_unresolved = change.to is RunStatus.CANCELED and not is_approval
        transaction.execute(
            "UPDATE alert_runs SET unresolved = ?, stop = ? WHERE id = ?",
            (is_unresolved, msgspec.json.encode(details).decode(), row_id),
        )
        transaction.execute("UPDATE alerts SET revision = revision + 1 WHERE id = ?", (alert_id,))
    if change.to is RunStatus.COMPLETED:
        transaction.execute(
            "UPDATE alerts SET recovered_by = ?, revision = revision + 1, changed = ?"
            " WHERE workflow = ? AND recovered_by IS NULL AND NOT waits",
            (change.run, time.time(), change.workflow),
        )


def _record_change(transaction: Transaction, change: RunStopped | RunStatusChanged) -> None:
    if isinstance(change, RunStopped):
        _record_stop(transaction, change)
    else:
        _record_status_change(transaction, change)


def _delete_expired_alerts(transaction: Transaction, now: float) -> None:
    query = "DELETE FROM alerts WHERE changed < ? AND shown = revision RETURNING id"
    alert_ids = transaction.execute(query, (now - _RETENTION_SECONDS,)).fetchall()
    transaction.executemany("DELETE FROM alert_runs WHERE alert = ?", alert_ids)
    transaction.executemany("DELETE FROM alert_notes WHERE alert = ?", alert_ids)


class AlertStore:
    """Stores alerts, their runs and notes, and the event cursor of the process that posts them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_cursor(self) -> int | None:
        rows = await self._database.fetch_rows("SELECT cursor FROM alert_cursor")
        return rows[0][0] if rows else None

    async def record_changes(
        self, changes: Sequence[RunStopped | RunStatusChanged], after: int, cursor: int
    ) -> bool:
        """Apply the `changes` between the cursors `after` and `cursor`, and store `cursor`.

        Return False, and change nothing, if another consumer has stored a cursor beyond `after`.
        """

        def apply_changes(transaction: Transaction) -> bool:
            acquire_lock(transaction, "alerts")
            query = "SELECT 1 FROM alert_cursor WHERE cursor > ?"
            if transaction.execute(query, (after,)).fetchall():
                return False
            for change in changes:
                _record_change(transaction, change)
            transaction.execute(
                "INSERT INTO alert_cursor (id, cursor) VALUES (1, ?)"
                " ON CONFLICT (id) DO UPDATE SET cursor = excluded.cursor",
                (cursor,),
            )
            return True

        return await self._database.submit_write(apply_changes)

    async def record_external_change(self, change: RunStopped | RunStatusChanged) -> None:
        """Apply a `change` that no event of this history describes."""

        def apply_change(transaction: Transaction) -> None:
            acquire_lock(transaction, "alerts")
            _record_change(transaction, change)

        await self._database.submit_write(apply_change)

    async def filter_full_local_runs(self, run_ids: Collection[str]) -> set[str]:
        """Return the `run_ids` of runs that are not partial, debugged or imported."""
        if not run_ids:
            return set()
        rows = await self._database.fetch_rows(
            f"SELECT id FROM runs WHERE id IN ({format_placeholders(run_ids)})"
            " AND until IS NULL AND origin = 'local'",
            *run_ids,
        )
        return {run_id for (run_id,) in rows}

    async def get_alert(self, alert_id: int) -> Alert | None:
        rows = await self._database.fetch_rows(
            "SELECT id, workflow, recovered_by, revision,"
            " (SELECT count(*) FROM alert_runs WHERE alert = alerts.id),"
            " (SELECT count(*) FROM alert_runs WHERE alert = alerts.id AND unresolved = TRUE),"
            " (SELECT stop FROM alert_runs WHERE alert = alerts.id"
            "  ORDER BY unresolved DESC, alert_runs.id DESC LIMIT 1)"
            " FROM alerts WHERE id = ?",
            alert_id,
        )
        if not rows:
            return None
        fields: tuple[Any, ...] = (*rows[0][:6], decode_json_column(rows[0][6], AlertDetails))
        return Alert(*fields)

    async def list_alert_runs(
        self, alert_id: int, offset: int, limit: int
    ) -> list[tuple[AlertDetails, bool]]:
        """Return `(details, is_unresolved)` for the alert's runs: unresolved first, then newest."""
        rows = await self._database.fetch_rows(
            "SELECT stop, unresolved FROM alert_runs WHERE alert = ?"
            " ORDER BY unresolved DESC, id DESC LIMIT ? OFFSET ?",
            *(alert_id, limit, offset),
        )
        return [
            (decode_json_column(data, AlertDetails), bool(is_unresolved))
            for data, is_unresolved in rows
        ]

    async def find_alert_for_run(self, run_id: str) -> int | None:
        """Return the id of the latest alert that includes the run."""
        query = "SELECT alert FROM alert_runs WHERE run = ? ORDER BY id DESC LIMIT 1"
        rows = await self._database.fetch_rows(query, run_id)
        return rows[0][0] if rows else None

    async def add_note(self, alert_id: int, author: str | None, text: str) -> None:
        query = "INSERT INTO alert_notes (alert, who, text) VALUES (?, ?, ?)"
        await self._database.execute_write(query, alert_id, author, text)

    async def list_pending_notifications(self) -> list[PendingNotification]:
        """Return the alert revisions and notes that have not been posted yet.

        The order is: new alerts, changed alerts by last post time, then each alert's oldest note.
        """
        columns = "alerts.id, workflow, channel, channel_id, message"
        alert_rows = await self._database.fetch_rows(
            f"SELECT {columns} FROM alerts WHERE shown < revision ORDER BY shown_at NULLS FIRST, id"
        )
        note_rows = await self._database.fetch_rows(
            f"SELECT {columns}, alert_notes.id, who, text FROM alert_notes"
            " JOIN alerts ON alerts.id = alert WHERE message IS NOT NULL"
            " AND alert_notes.id IN (SELECT min(id) FROM alert_notes GROUP BY alert)"
            " ORDER BY alert_notes.id"
        )
        return [PendingNotification(*row) for row in alert_rows + note_rows]

    async def mark_shown(
        self, alert_id: int, revision: int, channel: str, channel_id: str, message_id: str
    ) -> None:
        """Record that the message `message_id` displays `revision` of the alert."""
        await self._database.execute_write(
            "UPDATE alerts SET shown = ?, shown_at = ?, channel = ?, channel_id = ?, message = ?"
            " WHERE id = ?",
            *(revision, time.time(), channel, channel_id, message_id, alert_id),
        )

    async def delete_note(self, note_id: int) -> None:
        await self._database.execute_write("DELETE FROM alert_notes WHERE id = ?", note_id)
