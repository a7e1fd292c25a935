"""The PostgreSQL database: one writer with group commit, and a fixed number of readers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import LifoQueue
from typing import Any, TypeVar

import psycopg

from dejarun.common.errors import HistoryError, UsageError
from dejarun.storage.backend import Database, TransactionFunction
from dejarun.storage.group_commit import GroupCommitter
from dejarun.storage.postgres.connection import Connection
from dejarun.storage.postgres.schema import LOCK_CLASS, SCHEMA
from dejarun.storage.postgres.session import Session
from dejarun.storage.postgres.writer import Writer

T = TypeVar("T")

READER_COUNT = 2
_POSITION_DELAY_SECONDS = 0.1
_POSITION_LOCK = 3


def _assign_positions(session: Session, connection: Connection) -> None:
    if session.is_writable:
        connection.execute("SELECT assign_positions()")
        connection.flush_statements()


def _try_assign_positions(_: Session, connection: Connection) -> bool:
    """Assign positions and return True, unless another writer is assigning them."""
    query = f"SELECT assign_positions() WHERE pg_try_advisory_xact_lock({LOCK_CLASS}, ?::int)"
    return bool(connection.execute(query, (_POSITION_LOCK,)).rowcount)


class PostgresDatabase(Database):
    """A history in the database of libpq's `options`. The first connection creates its schema."""

    position_column = "position"

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options
        self.writer = Writer(options)
        self._committer = GroupCommitter(self._run_transaction)
        self._create_executors()
        # Last in, first out: a reader connects only if the others are busy.
        self._idle_readers: LifoQueue[Session] = LifoQueue()
        for _ in range(READER_COUNT):
            self._idle_readers.put(
                Session(options, has_connected=self.writer.session.has_connected)
            )
        self._position_task: asyncio.Task[None] | None = None
        self._has_new_rows = False
        self._is_closing = asyncio.Event()

    @property
    def exists(self) -> bool:
        return True

    @property
    def is_persistent(self) -> bool:
        return True

    async def is_writable(self) -> bool:
        return await self._use_reader(lambda session, _: session.is_writable)

    async def run_read(self, function: TransactionFunction[T], default: T) -> T:
        return await self._use_reader(lambda _, connection: function(connection))

    def submit_write(
        self, function: TransactionFunction[T], *, durable: bool = False
    ) -> asyncio.Future[T]:
        return self._committer.submit_write(function, durable=durable)

    async def call_on_writer(self, function: Callable[[Writer], T]) -> T:
        """Return `function(writer)`, which runs in the writer's thread between transactions."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._write_thread, function, self.writer)

    async def assign_positions(self) -> None:
        await self._use_reader(_assign_positions)

    async def get_last_position(self) -> int:
        await self.assign_positions()
        return int((await self.fetch_rows("SELECT position FROM last_position"))[0][0])

    async def measure_size(self) -> int:
        rows = await self.fetch_rows(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class"
            f" WHERE relnamespace = '{SCHEMA}'::regnamespace AND relkind = 'r'"
        )
        return int(rows[0][0])

    async def reclaim_space(self) -> bool:
        return False  # autovacuum makes the space reusable

    async def write_backup(self, destination: Path) -> int:
        raise UsageError(
            f"The history {self.writer.session.name} is on PostgreSQL. Back it up with pg_dump.",
            hint=f"pg_dump --format=custom --schema={SCHEMA} --file=history.dump URL",
        )

    async def close(self) -> None:
        await self._committer.wait_until_idle()
        self._is_closing.set()
        if self._position_task:
            await self._position_task
        await self.call_on_writer(Writer.close)
        await asyncio.to_thread(self._close_readers)
        self._is_closing.clear()
        self._write_thread.shutdown(wait=False)
        self._read_threads.shutdown(wait=False)
        self._create_executors()

    def _create_executors(self) -> None:
        """Create the thread pools, which start no thread before their first use."""
        self._write_thread = ThreadPoolExecutor(1, "dejarun-writer")
        self._read_threads = ThreadPoolExecutor(READER_COUNT, "dejarun-reader")

    def _close_readers(self) -> None:
        for session in [self._idle_readers.get() for _ in range(READER_COUNT)]:
            session.close()
            self._idle_readers.put(session)

    async def _run_transaction(
        self, functions: Sequence[TransactionFunction[Any]], durable: bool
    ) -> list[Any]:
        # Every commit is durable, so that a database restart loses no accepted run.
        results = await self.call_on_writer(lambda writer: writer.commit_functions(functions))
        self._has_new_rows = True
        self._position_task = self._position_task or asyncio.create_task(self._publish_rows())
        return results

    async def _publish_rows(self) -> None:
        """Assign positions shortly after each commit, because a read-only reader cannot."""
        try:
            while self._has_new_rows:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_closing.wait(), _POSITION_DELAY_SECONDS)
                self._has_new_rows = False
                with suppress(HistoryError):  # the next writer or reader assigns them
                    if self._is_closing.is_set():
                        await self._use_reader(_assign_positions, wait=False)
                    elif not await self._use_reader(_try_assign_positions, wait=False):
                        self._has_new_rows = True  # the other writer's snapshot may lack them
        finally:
            self._position_task = None

    async def _use_reader(
        self, function: Callable[[Session, Connection], T], *, wait: bool = True
    ) -> T:
        def call_function() -> T:
            session = self._idle_readers.get()
            try:
                return session.call_function(partial(function, session), wait=wait)
            except psycopg.Error as error:
                raise session.convert_error(error, "read") from None
            finally:
                self._idle_readers.put(session)

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, call_function)
