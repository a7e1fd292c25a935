"""Detecting that a history is a copy, whose ledger may lack writes that the original has made.

The database records two facts about the directory `.history.db-identity` beside it:

- its *identity*, made of ctimes, which no copy preserves. A mismatch means that the directory was
  copied together with the database, or is missing.
- the number of durable commits, which the directory also holds. A lower number in the database
  means that the database alone was replaced by an earlier version.
"""

from __future__ import annotations

import os
import sqlite3
from pathlib import Path

from dejarun.storage.sql.restore import interrupt_restored_runs
from dejarun.storage.sqlite.connection import Connection
from dejarun.storage.sqlite.locks import get_owners_directory, is_locked

_COUNT_BYTES = 8


class RestoreDetector:
    """Detects that a history was restored from a copy, and interrupts its unfinished runs.

    Every method must be called under the history's write lock.
    """

    def __init__(self, history_file: Path) -> None:
        self._directory = history_file.with_name(f".{history_file.name}-identity")
        self._owners_directory = get_owners_directory(history_file)
        self._marker_file = self._directory / "marker"
        self._count_file = self._directory / "commit-count"

    def check_history(self, connection: Connection) -> None:
        """Interrupt the unfinished runs if the database is a copy, and store its new identity."""
        self._create_files()
        identity = f"{self._directory.stat().st_ctime_ns}-{self._marker_file.stat().st_ctime_ns}"
        external_count = int.from_bytes(self._count_file.read_bytes()[:_COUNT_BYTES])
        stored_identity, stored_count = connection.execute(
            "SELECT max(identity), coalesce(max(commit_count), 0) FROM history_identity"
        ).fetchone()
        is_rolled_back = stored_count < external_count
        if stored_identity == identity and not is_rolled_back:
            return
        is_copied = stored_identity not in (None, identity) and not self._has_live_owner(connection)
        is_restored = is_rolled_back or is_copied
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if is_restored:
                interrupt_restored_runs(connection)
            connection.execute(
                "REPLACE INTO history_identity VALUES (1, ?, ?)",
                (identity, max(stored_count, external_count)),
            )

    def count_commit(self, connection: sqlite3.Connection) -> int:
        """Count the open transaction as a durable commit, and return the new count."""
        query = "UPDATE history_identity SET commit_count = commit_count + 1 RETURNING commit_count"
        return int(connection.execute(query).fetchall()[0][0])

    def save_count(self, commit_count: int) -> None:
        """Write `commit_count` to the count file that is kept outside the database.

        Call this after the commit, so that no crash leaves the file ahead of the database.
        """
        with self._count_file.open("r+b", buffering=0) as file:
            file.write(commit_count.to_bytes(_COUNT_BYTES))

    def _has_live_owner(self, connection: sqlite3.Connection) -> bool:
        """Return whether a process holds the lock file of any run in the history.

        No copy includes a held lock, so a live owner shows that only the ctimes have changed.
        """
        rows = connection.execute(
            "SELECT DISTINCT owner FROM runs WHERE owner IS NOT NULL"
        ).fetchall()
        return any(is_locked(self._owners_directory / owner) for (owner,) in rows)

    def _create_files(self) -> None:
        files = [self._marker_file, self._count_file]
        if missing := [file for file in files if not file.exists()]:
            self._directory.mkdir(mode=0o700, exist_ok=True)
            for file in missing:
                file.touch(0o600)
            for path in (*missing, self._directory):
                sync_path(path)


def mark_as_copy(connection: sqlite3.Connection) -> None:
    """Make a database count as restored wherever it is opened."""
    connection.execute("UPDATE history_identity SET identity = ''")


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
