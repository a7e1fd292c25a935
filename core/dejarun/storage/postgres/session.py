"""A session with the server: its settings, and reconnecting after it is lost."""

from __future__ import annotations

import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import psycopg

from dejarun.common.errors import HistoryError
from dejarun.storage.postgres import schema
from dejarun.storage.postgres.connection import RESPONSE_TIMEOUT_SECONDS, Connection
from dejarun.storage.postgres.location import CLIENT_OPTIONS, format_location

T = TypeVar("T")

MIN_SERVER_VERSION = 14  # for idle_session_timeout
RECONNECT_TIMEOUT_SECONDS = 30.0
IDLE_TRANSACTION_TIMEOUT_SECONDS = 10.0
_RECONNECT_INTERVAL_SECONDS = 0.2

_APPLY_SETTINGS = (
    "SELECT set_config(name, value, FALSE) FROM unnest(?::text[], ?::text[]) AS s (name, value)"
    " WHERE current_setting(name, TRUE) IS NOT NULL"
)


def _build_settings() -> dict[str, str]:
    return {
        "search_path": schema.SCHEMA,
        # The queries lock a row, and expect the next statement to see its last committed change.
        "default_transaction_isolation": "read committed",
        # These two release the row locks of a client that is paused. The second needs version 17.
        "idle_in_transaction_session_timeout": f"{IDLE_TRANSACTION_TIMEOUT_SECONDS}s",
        "transaction_timeout": f"{RESPONSE_TIMEOUT_SECONDS}s",
        "tcp_keepalives_idle": "2",
        "tcp_keepalives_interval": "1",
        "tcp_keepalives_count": "3",
        "tcp_user_timeout": "10s",
        "jit": "off",
    }


class Session:
    """One connection, which is opened on first use and again after it is lost. Not thread-safe."""

    def __init__(
        self,
        options: Mapping[str, Any],
        on_connect: Callable[[Connection], None] | None = None,
        has_connected: threading.Event | None = None,
    ) -> None:
        """Create a session for libpq's `options`. `on_connect` prepares each new connection.

        Sessions that share `has_connected` all wait out an outage once one of them has connected.
        """
        self.has_connected = has_connected or threading.Event()
        self.name = format_location(options)
        self.is_writable = False
        """Whether the role could write when the session last connected."""
        self._options: dict[str, Any] = CLIENT_OPTIONS | dict(options)
        self._on_connect = on_connect
        self._connection: Connection | None = None
        self._outage_start_time = self._last_failure_time = -math.inf

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and not self._connection.is_closed

    def call_function(self, function: Callable[[Connection], T], *, wait: bool = True) -> T:
        """Return `function(connection)`. If the connection is lost, call it again on a new one.

        Raises the driver's error once an outage has lasted RECONNECT_TIMEOUT_SECONDS, or at once if
        the session has never connected or `wait` is False.
        """
        while True:
            was_connected = self.is_connected
            try:
                result = function(self._get_connection())
            except psycopg.Error as error:
                is_refusal = not was_connected and not isinstance(error, psycopg.OperationalError)
                if self.is_connected or not self.has_connected.is_set() or is_refusal:
                    raise
                now = time.monotonic()
                if now - self._last_failure_time > RECONNECT_TIMEOUT_SECONDS:
                    self._outage_start_time = now
                self._last_failure_time = now
                if not was_connected:
                    if not wait or now - self._outage_start_time >= RECONNECT_TIMEOUT_SECONDS:
                        raise
                    time.sleep(_RECONNECT_INTERVAL_SECONDS)
            else:
                self._last_failure_time = -math.inf
                return result

    def check_writable(self) -> None:
        if not self.is_writable:
            raise HistoryError(
                f"The history {self.name} cannot be written: the connection is read-only. "
                "Use a database role that can write, on the primary server."
            )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def convert_error(self, error: psycopg.Error, verb: str) -> HistoryError:
        """Return the error "The history cannot be `verb`: ...", without the password."""
        reason = error.diag.message_primary or str(error).strip().partition("\n")[0]
        reason = " ".join(reason.split()).removesuffix(".")
        if password := self._options.get("password"):
            reason = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", reason)
        return HistoryError(f"The history {self.name} cannot be {verb}: {reason}.")

    def _get_connection(self) -> Connection:
        if self._connection is None or self._connection.is_closed:
            connection = Connection(self._options)
            try:
                self._prepare_connection(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            self.has_connected.set()
        return self._connection

    def _prepare_connection(self, connection: Connection) -> None:
        info = connection.driver_connection.info
        if info.server_version < MIN_SERVER_VERSION * 10_000:
            raise HistoryError(f"{self.name} must be PostgreSQL {MIN_SERVER_VERSION} or later.")
        if (encoding := info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise HistoryError(f"{self.name} has the encoding {encoding}. A history needs UTF8.")
        settings = _build_settings()
        connection.execute(_APPLY_SETTINGS, (list(settings), list(settings.values())))
        connection.execute(  # an intent that a crash loses would permit a second send
            "SELECT set_config('synchronous_commit', 'on', FALSE)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.flush_statements()
        schema.prepare_schema(connection, self.name)
        (self.is_writable,) = connection.execute(
            f"SELECT has_table_privilege('{schema.SCHEMA}.runs', 'UPDATE')"
            " AND NOT current_setting('transaction_read_only')::boolean"
        ).fetchone()
        if self.is_writable:
            schema.detect_restore(connection)
        if self._on_connect:
            self._on_connect(connection)
