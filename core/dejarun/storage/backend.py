"""The protocols that a database back end implements. They are private to `dejarun.storage`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    """Executes SQL synchronously, in the back end's thread.

    Queries use positional `?` placeholders and only syntax that SQLite and PostgreSQL share:
    `ON CONFLICT (columns)`, `RETURNING`, `CASE`, `TRUE` and `FALSE`, and aliased subqueries.
    """

    row_lock_clause: str
    """The suffix of a SELECT that locks its rows. Empty if a write transaction is exclusive."""
    reference_lock_clause: str
    """Like `row_lock_clause`, but the lock is shared, and only prevents deletion."""
    delete_lock_clause: str
    """Like `row_lock_clause`, but it also waits for the holders of reference locks."""

    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, query: str, parameters: Iterable[Sequence[Any]], /) -> Cursor: ...

    def insert_row(self, query: str, parameters: Sequence[Any], id_column: str = "id") -> int:
        """Execute an INSERT of one row, and return the generated value of `id_column`."""

    def add_rollback_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` before the transaction's functions are retried, the last added first."""


TransactionFunction: TypeAlias = Callable[[Transaction], T]


class Database(Protocol):
    """The interface through which stores run queries. Driver errors are raised as HistoryError."""

    position_column: str
    """The column of `journal` whose values become visible in increasing order."""

    @property
    def exists(self) -> bool:
        """Whether the database exists. The first write creates it."""

    @property
    def is_persistent(self) -> bool:
        """Whether the data outlives the process, unlike that of an in-memory database."""

    async def is_writable(self) -> bool:
        """Return False if the database role may only read, or the history was moved."""

    async def run_read(self, function: TransactionFunction[T], default: T) -> T:
        """Return the result of the read-only `function`, or `default` if there is no database."""

    async def fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        """Return the rows of `query`, or no rows if the database does not exist."""
        return await self.run_read(
            lambda transaction: transaction.execute(query, parameters).fetchall(), []
        )

    async def execute_write(self, query: str, *parameters: object) -> int:
        """Commit one statement, and return the number of rows that it changed."""
        return await self.submit_write(
            lambda transaction: transaction.execute(query, parameters).rowcount
        )

    def submit_write(
        self, function: TransactionFunction[T], *, durable: bool = False
    ) -> asyncio.Future[T]:
        """Queue `function` for a transaction. Functions run in submission order.

        Several functions share a transaction, so an exception in one may roll back all of them.
        `function` may be called again after a rollback: see `add_rollback_callback`.
        Every commit survives a process crash. A `durable` commit also survives a power failure.
        """

    async def assign_positions(self) -> None:
        """Give a `position_column` value to each committed journal row that has none."""

    async def get_last_position(self) -> int:
        """Return the highest position that a journal row ever had, even if pruned, or 0."""

    async def measure_size(self) -> int:
        """Return the disk space that the database occupies, in bytes."""

    async def reclaim_space(self) -> bool:
        """Release a bounded amount of unused disk space. Return True if more remains."""

    async def write_backup(self, destination: Path) -> int:
        """Write a consistent copy to `destination`, and return its size in bytes."""

    async def close(self) -> None:
        """Commit the queued writes and disconnect."""


class LeaseManager(Protocol):
    """Tracks which owners, the processes that execute runs, are alive."""

    def get_owner_id(self) -> str:
        """Return this process's owner id. Its lease is held before any commit stores it."""

    async def is_alive(self, owner_id: str) -> bool: ...

    async def is_another_alive(self, owner_id: str) -> bool:
        """Whether `owner_id` is alive and is not this process."""

    def lock_alert_consumer(self) -> AbstractContextManager[None]:
        """Register as an alert consumer. Raises Conflict if the back end allows no second one."""

    async def acquire_alert_lease(self) -> bool:
        """Acquire the exclusive right to post alerts. Return False if another process has it."""

    async def has_alert_lease(self) -> bool:
        """Return whether this process has held that right ever since it last acquired it."""

    def close(self) -> None:
        """Release this process's lease."""
