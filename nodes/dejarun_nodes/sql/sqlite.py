"""One connection to a SQLite file."""

from __future__ import annotations

import asyncio
import math
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from dejarun import encode_json
from dejarun.nodes import Json, NodeError
from dejarun_nodes.sql.results import Result, build_rows, build_sql_error
from dejarun_nodes.sql.statements import Dialect, Statement

T = TypeVar("T")

_BUSY_TIMEOUT_SECONDS = 30
_OUTSIDE_TRANSACTIONS = ("PRAGMA", "VACUUM")
_INTEGERS = range(-(2**63), 2**63)


class SqliteDatabase:
    """A lazy SQLite connection. The first write creates the file, so opening has no effect."""

    dialect: Dialect = "sqlite"

    def __init__(self, path: Path | None, name: str, max_rows: int, *, read_only: bool) -> None:
        """Create an unopened connection to the file `path`, or to memory if `path` is None."""
        self._path = path
        self._name = name
        self._max_rows = max_rows
        self._read_only = read_only
        self._connection: sqlite3.Connection | None = None
        self._lock = asyncio.Lock()
        self._stopping = False

    async def check_connection(self) -> None:
        """Raise NodeError if the file exists and is not a database."""
        if self._read_only or (self._path and self._path.exists()):
            await self._run_in_thread(lambda: self._open_connection(create=False))

    async def run(
        self, statements: Sequence[Statement], params: Json, rows: list[Json] | None, is_write: bool
    ) -> Result:
        """Execute `statements` in one transaction: with `params`, or once for each of `rows`."""
        batch = (
            [_convert_parameters(params, "params")]
            if rows is None
            else [_convert_parameters(row, "rows") for row in rows]
        )
        return await self._run_in_thread(lambda: self._run_transaction(statements, batch))

    async def close(self) -> None:
        if self._connection:
            await self._run_in_thread(self._connection.close)

    async def _run_in_thread(self, function: Callable[[], T]) -> T:
        async with self._lock:
            self._stopping = False
            task = asyncio.ensure_future(asyncio.to_thread(function))
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                self._stopping = True
                with suppress(NodeError):
                    await task  # the connection is not free until then
                raise

    def _open_connection(self, *, create: bool) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        path, create = self._path, create and not self._read_only
        if path and not create and not path.exists():
            raise build_sql_error(
                f"There is no database `{self._name}`: only a write would make it.", ()
            )
        mode = "ro" if self._read_only else "rwc" if create else "rw"
        try:
            if path and create:
                path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                f"{path.as_uri()}?mode={mode}" if path else ":memory:",
                timeout=_BUSY_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            try:
                connection.execute("SELECT 1 FROM sqlite_master LIMIT 0")
                connection.execute("PRAGMA foreign_keys = ON")
            except sqlite3.Error:
                connection.close()
                raise
        except (sqlite3.Error, OSError) as error:
            raise build_sql_error(f"`{self._name}` cannot be opened: {error}.", ()) from None
        connection.set_authorizer(_authorize_action)
        connection.set_progress_handler(lambda: self._stopping, 10_000)
        self._connection = connection
        return connection

    def _run_transaction(self, statements: Sequence[Statement], batch: list[Json]) -> Result:
        writes = not all(statement.is_read_only for statement in statements)
        db, statement = self._open_connection(create=writes), statements[0]
        rows: list[dict[str, Any]] | None = None
        changes_before = db.total_changes
        try:
            db.execute(f"PRAGMA query_only = {not writes}")
            if len(statements) > 1 or statement.verb not in _OUTSIDE_TRANSACTIONS:
                db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            for statement in statements:
                rows = None
                for params in batch:
                    fetched = self._fetch_rows(db.execute(statement.text, params))
                    if rows is None:
                        rows = fetched
                    else:
                        rows += fetched or ()
            db.commit()
        except (sqlite3.Error, ValueError) as error:
            code = getattr(error, "sqlite_errorname", "")
            reason = str(error).removesuffix(".")
            if code == "SQLITE_AUTH":
                reason = "a query cannot reach another file; open that with its own `sql.open`"
            is_busy = code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
            failure = build_sql_error(f"SQLite: {reason}.", code=code, retryable=is_busy)
            failure.offset = statement.offset
            raise failure from None
        finally:
            self._stopping = False
            db.rollback()
        return Result(rows, db.total_changes - changes_before)

    def _fetch_rows(self, cursor: sqlite3.Cursor) -> list[dict[str, Any]] | None:
        try:
            if cursor.description is None:
                return None
            names = [column[0] for column in cursor.description]
            rows = list(islice(cursor, self._max_rows + 1))
        finally:
            cursor.close()
        if any(math.inf in row or -math.inf in row for row in rows):
            raise build_sql_error("The query gives an infinite number, which JSON cannot hold.")
        return build_rows(names, rows, self._max_rows)


def _authorize_action(action: int, first: str | None, *_: object) -> int:
    # VACUUM attaches an unnamed file. Any other ATTACH would bypass the path check.
    is_attach = action == sqlite3.SQLITE_ATTACH and first != ""
    return sqlite3.SQLITE_DENY if is_attach else sqlite3.SQLITE_OK


def _convert_parameters(params: Json, field: str) -> Json:
    def convert_value(key: str | int, value: Json) -> Json:
        if type(value) is int and value not in _INTEGERS:
            message = f"The parameter `{key}` is too large for SQLite's integers. Bind it as text."
            summary = "a number is too large"
            raise NodeError(message, summary=summary, field=(field, key), retryable=False)
        return encode_json(value).decode() if isinstance(value, dict | list) else value

    if isinstance(params, dict):
        return {name: convert_value(name, value) for name, value in params.items()}
    return [convert_value(index, value) for index, value in enumerate(params)]
