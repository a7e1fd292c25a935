"""Counts the steps of a completed run that have failed items or warnings, for lists of runs."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from dejarun.common.errors import HistoryError
from dejarun.records.entries import Entry, Step, StepsDiscarded, unpack_entries
from dejarun.storage.backend import Transaction
from dejarun.storage.codec import decode_stored


def flag_warnings(transaction: Transaction, run_row_id: int, entries: Iterable[Entry]) -> None:
    """Set the run's `had_warnings` if a step of `entries` has warnings.

    When a run completes, its warnings are counted only if this flag is set.
    """
    if any(type(e) is Step and e.messages and e.messages.list_warnings() for e in entries):
        transaction.execute("UPDATE runs SET had_warnings = TRUE WHERE seq = ?", (run_row_id,))


def backfill_warning_counts(transaction: Transaction) -> None:
    """Count the warnings in the runs of format 1, which may also complete after the upgrade."""
    for (run_row_id,) in transaction.execute("SELECT seq FROM runs").fetchall():
        store_warning_counts(transaction, run_row_id)
    transaction.execute(
        "UPDATE runs SET steps_with_failed_items = 0, steps_with_warnings = 0"
        " WHERE status <> 'completed'"
    )


def store_warning_counts(transaction: Transaction, run_row_id: int) -> None:
    """Count the run's steps with failed items and with warnings, and store both counts.

    A step that was discarded or executed again is excluded.
    """
    with_failed_items: set[str] = set()
    with_warnings: set[str] = set()
    query = "SELECT entries FROM journal WHERE run = ? ORDER BY id"
    with suppress(HistoryError):  # a reader of this run reports the damaged row
        for (data,) in transaction.execute(query, (run_row_id,)).fetchall():
            for entry in decode_stored(data, unpack_entries):
                if type(entry) is StepsDiscarded:
                    with_failed_items.difference_update(entry.addresses)
                    with_warnings.difference_update(entry.addresses)
                elif type(entry) is Step:
                    with_failed_items.discard(entry.address)
                    with_warnings.discard(entry.address)
                    if entry.messages and entry.messages.failed_items:
                        with_failed_items.add(entry.address)
                    if entry.messages and entry.messages.warnings:
                        with_warnings.add(entry.address)
    transaction.execute(
        "UPDATE runs SET steps_with_failed_items = ?, steps_with_warnings = ?, had_warnings = ?"
        " WHERE seq = ?",
        (
            len(with_failed_items),
            len(with_warnings),
            bool(with_failed_items or with_warnings),
            run_row_id,
        ),
    )
