"""A PostgreSQL connection that sends statements in batches, to save round trips."""

from __future__ import annotations

import itertools
import re
import select
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader, PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int8BinaryDumper

RESPONSE_TIMEOUT_SECONDS = 120
_MAX_PREPARED_STATEMENTS = 300
_MAX_PREPARED_PARAMETERS = 24
_MAX_QUEUED_STATEMENTS = 1000


def escape_text(value: Any) -> Any:
    """Encode NUL, which PostgreSQL rejects in text, if `value` is a str. Order is preserved."""
    if isinstance(value, str):
        return value.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")
    return value


class _EscapedTextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\x01\x01", "\x00").replace("\x01\x02", "\x01")


@lru_cache(maxsize=_MAX_PREPARED_STATEMENTS)
def _number_placeholders(query: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", query).encode()


class DeferredCursor:
    """The result of queued statements. Reading it sends all statements that are queued."""

    def __init__(self, connection: Connection) -> None:
        self.results: list[PGresult] = []
        self._connection = connection
        self._rows: Iterator[Any] | None = None

    @property
    def rowcount(self) -> int:
        self._connection.flush_statements()
        return sum(result.command_tuples or 0 for result in self.results)

    def fetchone(self) -> Any:
        return next(self._iter_rows(), None)

    def fetchall(self) -> list[Any]:
        return list(self._iter_rows())

    def _iter_rows(self) -> Iterator[Any]:
        if self._rows is None:
            self._connection.flush_statements()
            self._rows = iter(self._connection.load_rows(self.results[0]))
        return self._rows


class Connection:
    """Implements `backend.Transaction`. A statement is queued until some result is read.

    Queries may use `?` or `$1` placeholders. A statement's error is raised by the call that sends
    it. This uses libpq's pipeline directly: psycopg's sends each statement at once, and a client
    that is paused between two of them escapes `idle_in_transaction_session_timeout`.
    """

    row_lock_clause = " FOR NO KEY UPDATE"
    reference_lock_clause = " FOR KEY SHARE"
    delete_lock_clause = " FOR UPDATE"

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.driver_connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
        """For scripts and COPY. Call `flush_statements` before using it."""
        self.driver_connection.adapters.register_dumper(int, Int8BinaryDumper)
        self.driver_connection.adapters.register_loader("text", _EscapedTextLoader)
        self.rollback_callbacks: list[Callable[[], None]] = []
        self._libpq = self.driver_connection.pgconn
        self._transformer = Transformer(self.driver_connection)
        self._queue: list[tuple[bytes, list[Any], DeferredCursor]] = []
        self._prepared_names: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._statement_numbers = itertools.count()

    @property
    def is_closed(self) -> bool:
        return self.driver_connection.closed

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> DeferredCursor:
        return self.executemany(query, [parameters])

    def executemany(self, query: str, parameters: Iterable[Sequence[Any]], /) -> DeferredCursor:
        cursor, statement = DeferredCursor(self), _number_placeholders(query)
        for values in parameters:
            self._queue.append((statement, [escape_text(value) for value in values], cursor))
            if len(self._queue) >= _MAX_QUEUED_STATEMENTS:
                self.flush_statements()
        return cursor

    def insert_row(self, query: str, parameters: Sequence[Any], id_column: str = "id") -> int:
        return int(self.execute(f"{query} RETURNING {id_column}", parameters).fetchone()[0])

    def add_rollback_callback(self, callback: Callable[[], None]) -> None:
        self.rollback_callbacks.append(callback)

    def execute_script(self, script: str) -> None:
        self.flush_statements()
        self.driver_connection.execute(script.encode())

    def roll_back(self) -> None:
        """Discard the queued statements and end the transaction. On failure, disconnect."""
        self._queue.clear()
        try:
            self.execute("ROLLBACK")
            self.flush_statements()
        except psycopg.Error:
            self.close()

    def load_rows(self, result: PGresult) -> list[Any]:
        self._transformer.set_pgresult(result, format=Format.BINARY)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)
        return rows

    def flush_statements(self) -> None:
        """Send the queued statements in one round trip, and raise the first one's error, if any."""
        if not self._queue:
            return
        statements, self._queue = self._queue, []
        errors: list[psycopg.Error] = []
        try:
            self._libpq.enter_pipeline_mode()
            consumers = [c for statement in statements for c in self._send_statement(*statement)]
            self._libpq.pipeline_sync()
            for consumer, result in zip(consumers, self._iter_results(), strict=True):
                if result.status == ExecStatus.FATAL_ERROR:
                    errors.append(error_from_result(result))
                if isinstance(consumer, DeferredCursor):
                    consumer.results.append(result)
                elif result.status != ExecStatus.COMMAND_OK:
                    del self._prepared_names[consumer]
            self._libpq.exit_pipeline_mode()
        except BaseException:
            self.close()  # the state of the pipeline is unknown
            if not errors:
                raise
        if errors:
            raise errors[0]

    def close(self) -> None:
        self.driver_connection.close()

    def _send_statement(
        self, query: bytes, values: list[Any], cursor: DeferredCursor
    ) -> Iterator[DeferredCursor | tuple[bytes, tuple[int, ...]]]:
        """Buffer a statement in libpq, and yield the consumer of each result that it will have."""
        libpq, transformer, names = self._libpq, self._transformer, self._prepared_names
        data = transformer.dump_sequence(values, [PyFormat.AUTO] * len(values))
        types, formats = tuple(transformer.types or ()), transformer.formats
        key = query, types
        is_preparable = len(values) <= _MAX_PREPARED_PARAMETERS
        if key not in names and is_preparable and len(names) < _MAX_PREPARED_STATEMENTS:
            names[key] = b"dejarun_%d" % next(self._statement_numbers)
            libpq.send_prepare(names[key], query, types)
            yield key
        if key in names:
            libpq.send_query_prepared(names[key], data, formats, Format.BINARY)
        else:
            libpq.send_query_params(query, data, types, formats, Format.BINARY)
        yield cursor

    def _iter_results(self) -> Iterator[PGresult]:
        libpq, poller = self._libpq, select.poll()
        while True:
            while (has_output := libpq.flush()) or libpq.is_busy():
                poller.register(libpq.socket, select.POLLIN | (select.POLLOUT if has_output else 0))
                if not poller.poll(RESPONSE_TIMEOUT_SECONDS * 1000):
                    message = f"the server did not respond for {RESPONSE_TIMEOUT_SECONDS} s"
                    raise psycopg.OperationalError(message)
                libpq.consume_input()
            if (result := libpq.get_result()) is None:
                _ = libpq.socket  # raises OperationalError if the connection is lost
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return
            else:
                yield result
