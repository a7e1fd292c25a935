"""The SQLite database: one connection, used from one thread, with group commit."""

from __future__ import annotations

import asyncio
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from dejarun.common.errors import HistoryError, NotFound
from dejarun.storage.backend import Database, TransactionFunction
from dejarun.storage.codec import build_damage_error
from dejarun.storage.group_commit import GroupCommitter
from dejarun.storage.sqlite import schema
from dejarun.storage.sqlite.connection import Connection
from dejarun.storage.sqlite.locks import FileLock
from dejarun.storage.sqlite.restore import RestoreDetector

T = TypeVar("T")

BUSY_TIMEOUT_SECONDS = 30
MIN_SQLITE_VERSION = (3, 35, 0)  # for RETURNING
_WAL_SIZE_LIMIT_BYTES = 8 * 2**20
_PAGES_PER_VACUUM = 2000
_CHECKPOINT_TIMEOUT_MS = 500


class _ConnectionThread(aiosqlite.Connection):
    async def call_function(self, function: Callable[[Connection], T]) -> T:
        """Run `function` in the connection's thread, so that no transaction spans an await."""
        result: T = await self._execute(function, self._conn)  # type: ignore[no-untyped-call]
        return result


class SqliteDatabase(Database):
    """A history database in the SQLite `file`, or in memory if None. The first write creates it."""

    position_column = "id"  # write transactions are exclusive

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._thread: _ConnectionThread | None = None
        self._open_lock = asyncio.Lock()
        self._committer = GroupCommitter(self._run_transaction)
        self._synchronous_mode: str | None = None
        # SQLite before 3.51.3 can lose a commit that races with another connection's checkpoint
        # (its "WAL-reset bug"). Checkpoints happen inside commits, so this lock prevents the race.
        self._write_lock: AbstractContextManager[object] = (
            FileLock(Path(f"{file}-lock"), BUSY_TIMEOUT_SECONDS) if file else nullcontext()
        )
        self._restore_detector = RestoreDetector(file) if file else None
        self._move: tuple[str, bool] | None = None

    @property
    def exists(self) -> bool:
        return self._thread is not None or bool(self._file and self._file.exists())

    @property
    def is_persistent(self) -> bool:
        return self._file is not None

    async def is_writable(self) -> bool:
        return await self.run_read(lambda _: self._move is None, True)

    async def run_read(self, function: TransactionFunction[T], default: T) -> T:
        return await self._call_function(function) if self.exists else default

    def submit_write(
        self, function: TransactionFunction[T], *, durable: bool = False
    ) -> asyncio.Future[T]:
        return self._committer.submit_write(function, durable=durable)

    async def assign_positions(self) -> None:
        """Do nothing: a row's id is its position."""

    async def get_last_position(self) -> int:
        rows = await self.fetch_rows("SELECT seq FROM sqlite_sequence WHERE name = 'journal'")
        return int(rows[0][0]) if rows else 0

    async def measure_size(self) -> int:
        files = (self._file, Path(f"{self._file}-wal")) if self._file else ()
        return sum(file.stat().st_size for file in files if file.exists())

    async def reclaim_space(self) -> bool:
        def vacuum_under_lock(connection: Connection) -> bool:
            with self._write_lock:
                return _vacuum_incrementally(connection)

        return await self._call_function(vacuum_under_lock)

    async def write_backup(self, destination: Path) -> int:
        from dejarun.storage.sqlite.backup import write_backup

        if not self.exists:
            raise NotFound(f"There is no history to back up: {self._file} does not exist.")
        return await self._call_function(
            lambda connection: write_backup(connection, self._file, destination)
        )

    async def close(self) -> None:
        await self._committer.wait_until_idle()
        if self._thread:
            thread, self._thread = self._thread, None
            await thread.close()

    async def _run_transaction(
        self, functions: Sequence[TransactionFunction[Any]], durable: bool
    ) -> list[Any]:
        def commit_functions(connection: Connection) -> list[Any]:
            if self._move:
                raise HistoryError(
                    f"The history {self._file} cannot be written: it was moved to {self._move[0]}. "
                    "Select that with DEJARUN_HISTORY, or with [history] in dejarun.toml."
                )
            if (mode := "FULL" if durable else "NORMAL") != self._synchronous_mode:
                connection.execute(f"PRAGMA synchronous = {mode}")
                self._synchronous_mode = mode
            detector = self._restore_detector if durable else None
            with self._write_lock:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    results = [function(connection) for function in functions]
                    commit_count = detector.count_commit(connection) if detector else 0
                if detector:
                    detector.save_count(commit_count)
            return results

        return await self._call_function(commit_functions, "written")

    async def _call_function(self, function: Callable[[Connection], T], verb: str = "read") -> T:
        """Call `function` on the database thread, and convert its errors to HistoryError.

        `verb` completes the error message "The history cannot be ...".
        """
        try:
            thread = self._thread or await asyncio.shield(self._start_thread())
            return await thread.call_function(function)
        except (sqlite3.Error, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) and error.strerror else error
            raise HistoryError(f"The history {self._file} cannot be {verb}: {reason}.") from error
        except UnicodeDecodeError as error:  # SQLite's error message can quote a corrupt schema
            raise build_damage_error(error) from error

    async def _start_thread(self) -> _ConnectionThread:
        async with self._open_lock:
            if self._thread is None:
                # If its connector raises, aiosqlite leaves a thread that outlives the event loop.
                connection = await asyncio.to_thread(self._open_connection)
                self._thread = await _ConnectionThread(lambda: connection, 64)  # type: ignore[assignment]
        assert self._thread is not None
        return self._thread

    def _open_connection(self) -> Connection:
        _check_sqlite_version()
        if self._file:
            create_private_file(self._file)
        connection = sqlite3.connect(
            self._file or ":memory:",
            timeout=BUSY_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=Connection,
        )
        try:
            # On macOS, fsync does not flush the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            with self._write_lock:
                if schema.needs_migration(connection, str(self._file)):
                    schema.migrate_schema(connection)
                # A restored backup has a rollback journal.
                connection.execute("PRAGMA journal_mode = WAL")
                self._move = schema.find_move(connection)
                if self._restore_detector and not self._move:
                    self._restore_detector.check_history(connection)
            connection.execute(f"PRAGMA journal_size_limit = {_WAL_SIZE_LIMIT_BYTES}")
        except Exception:
            connection.close()
            raise
        return connection


def _vacuum_incrementally(connection: Connection) -> bool:
    """Release some free pages and return True if more remain. After the last, truncate the WAL."""
    (free_page_count,) = connection.execute("PRAGMA freelist_count").fetchone()
    connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM})")
    if 0 < connection.execute("PRAGMA freelist_count").fetchone()[0] < free_page_count:
        return True
    # The checkpoint blocks writers, so it must not wait for a long reader such as a backup.
    connection.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MS}")
    try:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000}")
    return False


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        required = ".".join(map(str, MIN_SQLITE_VERSION))
        raise HistoryError(
            f"dejarun needs SQLite {required} or later, and this Python has "
            f"{sqlite3.sqlite_version}. Use a Python with a newer SQLite.",
            hint="uv python install",
        )


def create_private_file(file: Path) -> None:
    """Create `file` with owner-only permissions, and make git ignore a `.dejarun` directory."""
    if file.exists():
        return  # closing a second descriptor of an open database would drop SQLite's locks
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if file.parent.name == ".dejarun":
        (file.parent / ".gitignore").write_text("*\n")
    os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
