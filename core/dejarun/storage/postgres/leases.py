"""Leases as session advisory locks, which the server releases when their session ends."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from dejarun.storage.postgres.connection import Connection
from dejarun.storage.postgres.database import PostgresDatabase
from dejarun.storage.postgres.schema import LOCK_CLASS
from dejarun.storage.postgres.writer import compute_lease_key

RESTART_GRACE_SECONDS = 10.0
_ALERT_LOCK = 2

# A standby does not see the primary's locks. A restart releases all locks, so an owner from before
# it has time to reconnect.
_IS_ALIVE = """
    SELECT pg_is_in_recovery() OR EXISTS (
        SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::bigint << 32 | objid::bigint) = ?
    ) OR EXISTS (
        SELECT FROM writers WHERE owner = ? AND server_started_at != pg_postmaster_start_time()
        AND now() < pg_postmaster_start_time() + make_interval(secs => ?)
    )"""


class AdvisoryLeaseManager:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._alert_lock_connection: Connection | None = None

    def get_owner_id(self) -> str:
        return self._database.writer.owner_id

    async def is_alive(self, owner_id: str) -> bool:
        return owner_id == self.get_owner_id() or await self.is_another_alive(owner_id)

    async def is_another_alive(self, owner_id: str) -> bool:
        if owner_id == self.get_owner_id():
            return False
        parameters = compute_lease_key(owner_id), owner_id, RESTART_GRACE_SECONDS
        return bool((await self._database.fetch_rows(_IS_ALIVE, *parameters))[0][0])

    def lock_alert_consumer(self) -> AbstractContextManager[None]:
        return nullcontext()  # a second consumer stands by

    async def acquire_alert_lease(self) -> bool:
        def try_lock(connection: Connection) -> bool:
            query = f"SELECT pg_try_advisory_lock({LOCK_CLASS}, {_ALERT_LOCK})"
            if is_locked := bool(connection.execute(query).fetchone()[0]):
                self._alert_lock_connection = connection
            return is_locked

        return await self._database.call_on_writer(lambda writer: writer.call_function(try_lock))

    async def has_alert_lease(self) -> bool:
        def check_session(connection: Connection) -> bool:
            connection.execute("SELECT 1").fetchone()  # reconnects if the session is lost
            return connection is self._alert_lock_connection

        return await self._database.call_on_writer(
            lambda writer: writer.call_function(check_session)
        )

    def close(self) -> None:
        """Do nothing: closing the database has ended the session that held the locks."""
