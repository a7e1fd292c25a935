"""The session that commits a process's transactions, each exactly once, and holds its locks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar

import psycopg

from dejarun.common.errors import HistoryError
from dejarun.storage.backend import TransactionFunction
from dejarun.storage.group_commit import GroupRolledBack
from dejarun.storage.postgres.connection import Connection
from dejarun.storage.postgres.session import Session

T = TypeVar("T")

IDLE_SESSION_TIMEOUT_SECONDS = 15.0
_PING_INTERVAL_SECONDS = 1.0
_MAX_DEADLOCK_RETRIES = 10

# Changes no row if the commit number is already stored. It waits for an undecided transaction.
_RECORD_COMMIT = (
    "INSERT INTO writers VALUES (?, ?, now(), pg_postmaster_start_time())"
    " ON CONFLICT (owner) DO UPDATE SET commit_number = excluded.commit_number,"
    " committed_at = now() WHERE writers.commit_number < excluded.commit_number"
)


def compute_lease_key(owner_id: str) -> int:
    """Return the key of the advisory lock that is the lease of `owner_id`."""
    return int.from_bytes(sha256(owner_id.encode()).digest()[:8]) >> 1


class Writer:
    """Commits transactions on one session, which also holds the lease of `owner_id`.

    So no row names an owner before its lease exists. A thread pings the session, which restores
    the lease after a database restart. The server ends the session of a process that is paused.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.owner_id = f"{os.getpid()}-{os.urandom(6).hex()}"
        self.session = Session(options, self._acquire_lease)
        self._session_lock = threading.Lock()
        self._stop_pinging: threading.Event | None = None
        self._commit_number = 0

    def call_function(self, function: Callable[[Connection], T], *, wait: bool = True) -> T:
        """Like `Session.call_function`, but thread-safe. Raises HistoryError."""
        with self._session_lock:
            try:
                return self.session.call_function(function, wait=wait)
            except psycopg.Error as error:
                raise self.session.convert_error(error, "written") from None

    def commit_functions(self, functions: Sequence[TransactionFunction[Any]]) -> list[Any]:
        """Run `functions` in one transaction, again after a deadlock or a lost connection.

        Raises GroupRolledBack if one of several functions fails.
        """
        self._commit_number += 1
        undecided_results: list[Any] | None = None
        callbacks: list[Callable[[], None]] = []

        def undo_functions() -> None:
            while callbacks:
                callbacks.pop()()

        def run_transaction(connection: Connection) -> list[Any]:
            nonlocal undecided_results
            connection.execute("BEGIN")
            marker = connection.execute(_RECORD_COMMIT, (self.owner_id, self._commit_number))
            if undecided_results is not None:
                if not marker.rowcount:  # only the response to the COMMIT was lost
                    connection.roll_back()
                    return undecided_results
                undecided_results = None
            undo_functions()
            connection.rollback_callbacks = callbacks
            results = [function(connection) for function in functions]
            # COMMIT is sent only while the marker's row is locked, so it cannot overtake a retry.
            connection.flush_statements()
            undecided_results = results
            connection.execute("COMMIT")
            connection.flush_statements()
            return results

        def retry_deadlocks(connection: Connection) -> list[Any]:
            retry_count = 0
            while True:
                try:
                    return run_transaction(connection)
                except Exception as error:
                    if connection.is_closed and isinstance(error, psycopg.Error):
                        raise
                    connection.roll_back()
                    if undecided_results is not None:
                        raise
                    undo_functions()
                    # Separate transactions hold fewer locks, which also resolves a deadlock.
                    if len(functions) > 1:
                        raise GroupRolledBack from None
                    retry_count += 1
                    is_deadlock = isinstance(error, psycopg.errors.DeadlockDetected)
                    if not is_deadlock or retry_count > _MAX_DEADLOCK_RETRIES:
                        raise

        try:
            return self.call_function(retry_deadlocks)
        except HistoryError as error:
            if undecided_results is None:
                raise
            message = f"{error.message} It is unknown whether the last change was committed."
            raise HistoryError(message) from None

    def close(self) -> None:
        def release_locks(connection: Connection) -> None:
            connection.execute(
                "DELETE FROM writers WHERE owner IN (SELECT owner FROM writers"
                " WHERE owner = ? OR committed_at < now() - interval '30 days'"
                " FOR UPDATE SKIP LOCKED)",
                (self.owner_id,),
            )
            # The server would release them some time after the connection closes.
            connection.execute("SELECT pg_advisory_unlock_all()")
            connection.flush_statements()

        with self._session_lock:
            if self.session.is_connected:
                with suppress(psycopg.Error, HistoryError):
                    self.session.call_function(release_locks, wait=False)
            self.session.close()
            if self._stop_pinging:
                self._stop_pinging.set()
                self._stop_pinging = None

    def _acquire_lease(self, connection: Connection) -> None:
        self.session.check_writable()
        connection.execute(f"SET idle_session_timeout = '{IDLE_SESSION_TIMEOUT_SECONDS}s'")
        # Shared, because the server may not have noticed yet that the previous session is lost.
        connection.execute("SELECT pg_advisory_lock_shared(?)", (compute_lease_key(self.owner_id),))
        connection.execute(
            "UPDATE writers SET server_started_at = pg_postmaster_start_time()"
            " WHERE owner = ? AND server_started_at != pg_postmaster_start_time()",
            (self.owner_id,),
        )
        connection.flush_statements()
        if self._stop_pinging is None:
            self._stop_pinging = threading.Event()
            threading.Thread(
                target=self._ping_session,
                args=(self._stop_pinging,),
                name="dejarun-lease",
                daemon=True,
            ).start()

    def _ping_session(self, stop: threading.Event) -> None:
        while not stop.wait(_PING_INTERVAL_SECONDS):
            with self._session_lock, suppress(psycopg.Error, HistoryError):
                if not stop.is_set():
                    self.session.call_function(
                        lambda connection: connection.execute("SELECT 1").fetchone(), wait=False
                    )
