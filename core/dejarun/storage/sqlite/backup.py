"""Copying a SQLite history to a file while it is in use."""

from __future__ import annotations

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from dejarun.common.errors import UsageError
from dejarun.storage.sqlite.restore import mark_as_copy, sync_path
from dejarun.storage.sqlite.schema import APPLICATION_ID

# Fields of SQLite's file header: https://sqlite.org/fileformat.html#the_database_header
_HEADER_BYTES = 100
_WRITE_VERSION = slice(18, 19)
_ROLLBACK_JOURNAL = b"\x01"
_APPLICATION_ID = slice(68, 72)


def write_backup(
    connection: sqlite3.Connection, history_file: Path | None, destination: Path
) -> int:
    """Atomically replace `destination` with an owner-only copy, and return its size in bytes."""
    try:
        _check_destination(destination, history_file)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".dejarun-") as directory:
            copy = Path(directory, "backup.db")
            copy.touch(0o600)
            _copy_database(connection, copy, destination)
            sync_path(copy)
            copy.replace(destination)
        sync_path(destination.parent)
        return destination.stat().st_size
    except OSError as error:
        raise UsageError(f"{destination} cannot be written: {error.strerror}.") from None


def _copy_database(connection: sqlite3.Connection, copy: Path, destination: Path) -> None:
    # VACUUM INTO reads one snapshot. SQLite's backup API restarts at each commit of the server.
    try:
        connection.execute("VACUUM INTO ?", (str(copy.resolve()),))
    except sqlite3.OperationalError as error:
        raise UsageError(f"The history cannot be copied to {destination}: {error}.") from None
    with closing(sqlite3.connect(copy, isolation_level=None)) as copied:
        mark_as_copy(copied)


def _check_destination(file: Path, history_file: Path | None) -> None:
    # By name, because closing a second descriptor of an open database drops SQLite's locks.
    suffixes = ("", "-wal", "-shm", "-lock", "-journal")
    if any(file.resolve() == Path(f"{history_file}{suffix}").resolve() for suffix in suffixes):
        raise UsageError(f"{file} is a file of the history itself. Name another file.")
    if file.exists() and not (file.is_file() and _is_replaceable(file)):
        raise UsageError(f"{file} exists, and is not a dejarun backup. It was left as it is.")


def _is_replaceable(file: Path) -> bool:
    """Return whether a backup may overwrite `file`: it is empty or is an earlier backup.

    A history that has been in use is in WAL mode, and a backup is not.
    """
    with file.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    return not header or (
        int.from_bytes(header[_APPLICATION_ID]) == APPLICATION_ID
        and header[_WRITE_VERSION] == _ROLLBACK_JOURNAL
    )
