"""The SQLite side of `history copy`: exclusive access, reading all rows, and retiring the file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dejarun.common.errors import Conflict, HistoryError, NotFound
from dejarun.storage.sqlite import schema
from dejarun.storage.sqlite.connection import Connection
from dejarun.storage.sqlite.restore import RestoreDetector

_LOCAL_TABLES = ("history_identity", "moved_to")


class SourceHistory:
    """A SQLite history in the current format, which no other process can open meanwhile."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list_tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        return [name for (name,) in self._connection.execute(query) if name not in _LOCAL_TABLES]

    def read_table(self, table: str) -> tuple[list[str], Iterable[tuple[Any, ...]]]:
        """Return the column names of `table`, and an iterator over its rows."""
        cursor = self._connection.execute(f'SELECT * FROM "{table}"')
        return [column[0] for column in cursor.description], cursor

    def read_last_ids(self) -> dict[str, int]:
        """Return the highest id ever generated, for each table that never reuses an id."""
        return dict(self._connection.execute("SELECT name, seq FROM sqlite_sequence"))

    def mark_moved(self, target_name: str, *, is_complete: bool) -> None:
        """Make the history read-only. Until `is_complete`, the copy may be repeated."""
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("DROP TABLE IF EXISTS moved_to")
            connection.execute("CREATE TABLE moved_to (target TEXT, is_complete INTEGER)")
            connection.execute("INSERT INTO moved_to VALUES (?, ?)", (target_name, is_complete))


@contextmanager
def open_source(file: Path, target_name: str) -> Iterator[SourceHistory]:
    """Lock and migrate the history `file`. Raises Conflict if it is in use or was moved before."""
    if not file.is_file():
        raise NotFound(f"There is no history to copy: {file} is not a file.")
    try:
        with closing(
            sqlite3.connect(file, timeout=0, isolation_level=None, factory=Connection)
        ) as connection:
            # In WAL mode each open connection holds a shared lock, even while it is idle.
            connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;"
                " PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
            )
            if schema.needs_migration(connection, str(file)):
                schema.migrate_schema(connection)
            if (move := schema.find_move(connection)) is None:
                RestoreDetector(file).check_history(connection)
            elif move != (target_name, False):
                raise Conflict(
                    f"{file} was already moved to {move[0]}. A second copy could send the writes "
                    "of its unfinished runs again."
                )
            yield SourceHistory(connection)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
            raise Conflict(
                f"{file} is in use. Stop its server, bot and commands, and close the editors "
                "that have the project open. Nothing was copied."
            ) from None
        raise HistoryError(f"The history {file} cannot be copied: {error}.") from None
