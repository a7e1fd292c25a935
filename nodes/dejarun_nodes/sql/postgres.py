"""One connection to a PostgreSQL database. Importing this module loads the driver."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from dejarun.nodes import Json, NodeError, ProjectServices
from dejarun_nodes.sql.postgres_url import build_connection_options
from dejarun_nodes.sql.postgres_values import create_adapters, rewrite_placeholders
from dejarun_nodes.sql.results import Result, build_rows, build_sql_error
from dejarun_nodes.sql.statements import Dialect, Statement

_OUTPUT_STYLES = "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601"
_RETURNING = re.compile(r"\bRETURNING\b", re.IGNORECASE)
_CHANGE_TAGS = ("INSERT", "UPDATE", "DELETE", "MERGE")
# Serialization failures, deadlocks, exhausted resources and lock timeouts.
_RETRYABLE_STATES = ("40001", "40P01", "53", "55P03")
# Only batches are prepared, because a cached plan fails after a change of the schema.
_PREPARE_THRESHOLD = 2**62
_STREAM_CHUNK_ROWS = 1000


class PostgresDatabase:
    """A connection to a PostgreSQL database, which runs one transaction at a time.

    It reconnects between transactions when necessary.
    """

    dialect: Dialect = "postgres"

    def __init__(
        self, services: ProjectServices, credential: str, *, read_only: bool, is_n8n: bool = False
    ) -> None:
        self._services = services
        self._is_n8n = is_n8n
        self._credential = credential
        self._read_only = read_only
        self._connection: psycopg.AsyncConnection[Any] | None = None
        self._lock = asyncio.Lock()

    async def check_connection(self) -> None:
        await self._open_connection()

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    async def run(
        self, statements: Sequence[Statement], params: Json, rows: list[Json] | None, is_write: bool
    ) -> Result:
        """Execute `statements` in one transaction: with `params`, or once for each of `rows`."""
        is_write = is_write and not self._read_only
        async with self._lock:
            try:
                connection = await self._begin_transaction(is_write)
                return await self._run_transaction(connection, statements, params, rows, is_write)
            except asyncio.CancelledError:
                await self.close()  # the server rolls back, and a ROLLBACK could block
                raise
            finally:
                await self._roll_back()

    async def _open_connection(self) -> psycopg.AsyncConnection[Any]:
        await self.close()
        options = build_connection_options(self._services, self._credential)
        try:
            self._connection = await psycopg.AsyncConnection.connect(
                autocommit=True,
                prepare_threshold=_PREPARE_THRESHOLD,
                context=create_adapters(is_n8n=self._is_n8n),
                cursor_factory=psycopg.AsyncRawCursor,
                **options,
            )
        except (psycopg.Error, UnicodeError) as error:
            reason = " ".join(str(error).split()).removesuffix(".")
            message = f"Cannot connect with the credential `{self._credential}`: {reason}."
            if "SSL" in reason or "certificate" in reason:
                message += " `sslmode` and `sslrootcert` in its URL configure TLS."
            raise NodeError(message, kind="connection", summary="no database connection") from None
        return self._connection

    async def _begin_transaction(self, is_write: bool) -> psycopg.AsyncConnection[Any]:
        command = f"BEGIN {'' if is_write else 'READ ONLY'}; {_OUTPUT_STYLES}"
        if self._connection:
            with suppress(psycopg.Error):  # the server may have closed the idle connection
                await self._connection.execute(command)
                return self._connection
        connection = await self._open_connection()
        try:
            await connection.execute(command)
        except psycopg.Error as error:
            raise self._convert_error(error, connection) from None
        return connection

    async def _roll_back(self) -> None:
        connection = self._connection
        if connection and connection.info.transaction_status != TransactionStatus.IDLE:
            try:
                await connection.rollback()
            except psycopg.Error:
                await self.close()

    async def _run_transaction(
        self,
        connection: psycopg.AsyncConnection[Any],
        statements: Sequence[Statement],
        params: Json,
        rows: list[Json] | None,
        is_write: bool,
    ) -> Result:
        statement, change_count, may_be_committed = statements[0], 0, False
        try:
            try:
                for statement in statements:
                    result = await self._execute_statement(
                        connection, statement, params, rows, is_write
                    )
                    change_count += result.changes
            except errors.ActiveSqlTransaction:  # as for VACUUM or CREATE INDEX CONCURRENTLY
                if len(statements) > 1 or rows is not None or not is_write:
                    raise
                await connection.rollback()
                may_be_committed = True
                return await self._execute_statement(connection, statement, params, None, is_write)
            if is_write:
                may_be_committed = True
                await connection.commit()
        except psycopg.Error as error:
            failure = self._convert_error(error, connection, may_be_committed)
            failure.offset = statement.offset
            raise failure from None
        return Result(result.rows, change_count)

    async def _execute_statement(
        self,
        connection: psycopg.AsyncConnection[Any],
        statement: Statement,
        params: Json,
        rows: list[Json] | None,
        is_write: bool,
    ) -> Result:
        sample = rows[0] if rows else params
        is_positional = isinstance(sample, list) and bool(sample)
        bound = rewrite_placeholders(statement, is_positional=is_positional)
        query, max_rows = bound.text.encode(), self._services.limits.items
        values: list[Any] = []
        names: list[str] | None = None
        async with connection.cursor() as cursor:
            if rows is None and statement.is_read_only and not is_write:
                parameters = bound.convert_parameters(params)
                stream: Any = cursor.stream(query, parameters, size=_STREAM_CHUNK_ROWS)
                async with aclosing(stream):
                    async for row in stream:
                        names = names or [column.name for column in cursor.description or ()]
                        values.append(row)
                        if len(values) > max_rows:
                            break
                return Result(build_rows(names or [], values, max_rows), 0)
            returns_rows = statement.is_read_only or bool(_RETURNING.search(statement.masked_text))
            if rows is None:
                await cursor.execute(query, bound.convert_parameters(params))
            elif rows:
                batch = [bound.convert_parameters(row, index) for index, row in enumerate(rows)]
                await cursor.executemany(query, batch, returning=returns_rows)
            else:
                return Result([] if returns_rows else None, 0)
            is_change = (cursor.statusmessage or statement.verb).startswith(_CHANGE_TAGS)
            change_count = 0
            if cursor.description is not None:
                names = [column.name for column in cursor.description]
            while True:
                change_count += cursor.rowcount if is_change else 0
                if names is not None:
                    values += await cursor.fetchmany(max_rows + 1)
                if not cursor.nextset():
                    break
        return Result(None if names is None else build_rows(names, values, max_rows), change_count)

    def _convert_error(
        self,
        error: psycopg.Error,
        connection: psycopg.AsyncConnection[Any],
        may_be_committed: bool = False,
    ) -> NodeError:
        diagnostics, state = error.diag, error.sqlstate or ""
        reason = " ".join((diagnostics.message_primary or str(error)).split()).removesuffix(".")
        if connection.closed or (isinstance(error, psycopg.OperationalError) and not state):
            outcome = (
                "during the commit, so the transaction may or may not have been committed"
                if may_be_committed
                else "and nothing was committed"
            )
            return NodeError(
                f"The connection to PostgreSQL was lost {outcome}: {reason}.",
                kind="connection",
                summary="the database connection was lost",
                in_doubt=may_be_committed,
            )
        parts = [f"PostgreSQL: {reason}.", diagnostics.message_detail, diagnostics.message_hint]
        if isinstance(error, errors.ReadOnlySqlTransaction):
            parts.append(
                "The `sql.open` has `read_only`."
                if self._read_only
                else "If the node is meant to write, give it `side_effects: true`."
            )
        failure = build_sql_error(
            " ".join(filter(None, parts)),
            code=state and f"SQLSTATE {state}",
            retryable=state.startswith(_RETRYABLE_STATES),
        )
        failure.details = {"sqlstate": state, "constraint": diagnostics.constraint_name}
        return failure
