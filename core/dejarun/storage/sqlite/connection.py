"""The SQLite connection class."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any


class Connection(sqlite3.Connection):
    """A SQLite connection that implements the `backend.Transaction` protocol."""

    row_lock_clause: str = ""  # BEGIN IMMEDIATE already excludes all other writers
    reference_lock_clause: str = ""
    delete_lock_clause: str = ""

    def insert_row(self, query: str, parameters: Sequence[Any], id_column: str = "id") -> int:
        # Each generated id is the rowid. RETURNING would create a temporary table per statement.
        return self.execute(query, parameters).lastrowid or 0

    def add_rollback_callback(self, callback: Callable[[], None]) -> None:
        """Do nothing: a SQLite transaction is never retried."""
