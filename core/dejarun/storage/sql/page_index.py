"""Writes the index of each journal page into the `page_index` column of the page's last row."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from dejarun.common.errors import HistoryError
from dejarun.records.entries import Entry, pack_value, unpack_entries
from dejarun.records.page_index import build_page_index, completes_page
from dejarun.storage.backend import Transaction
from dejarun.storage.codec import compress_bytes, decode_stored


def build_row_index(
    transaction: Transaction, run_row_id: int, entries: Sequence[Entry]
) -> bytes | None:
    """Return the compressed index of the journal page that a new row with `entries` completes.

    Return None if the row completes no page, or if an earlier row of the page is damaged.
    """
    if not completes_page(entries):
        return None
    rows = transaction.execute(
        "SELECT entries FROM journal WHERE run = ? AND id > coalesce(("
        "SELECT id FROM journal WHERE run = ? AND page_index IS NOT NULL ORDER BY id DESC LIMIT 1"
        "), 0) ORDER BY id",
        (run_row_id, run_row_id),
    ).fetchall()
    try:
        earlier = [entry for (data,) in rows for entry in decode_stored(data, unpack_entries)]
    except HistoryError:
        return None  # the page stays open, and a reader of this run reports the damaged row
    return _pack_page_index([*earlier, *entries])


def backfill_page_indexes(transaction: Transaction) -> None:
    """Add page indexes to the journals of format 1, up to the first damaged row of each."""
    for (run_row_id,) in transaction.execute("SELECT seq FROM runs").fetchall():
        query = "SELECT id, entries FROM journal WHERE run = ? ORDER BY id"
        page: list[Entry] = []
        with suppress(HistoryError):
            for row_id, data in transaction.execute(query, (run_row_id,)).fetchall():
                page += (entries := decode_stored(data, unpack_entries))
                if completes_page(entries):
                    update = "UPDATE journal SET page_index = ? WHERE id = ?"
                    transaction.execute(update, (_pack_page_index(page), row_id))
                    page = []


def _pack_page_index(entries: Sequence[Entry]) -> bytes:
    return compress_bytes(pack_value(build_page_index(entries)))
