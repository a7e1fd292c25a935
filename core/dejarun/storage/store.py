"""The storage interface: one history, with a store for each kind of record."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from dejarun.records.entries import RunInfo
from dejarun.storage.backend import Database, LeaseManager
from dejarun.storage.batch import CommitResult, CreateRun, WriteBatch
from dejarun.storage.payloads import PayloadBuffer, PayloadCache
from dejarun.storage.recorder import UNCLAIMED, Recorder
from dejarun.storage.sql.batches import apply_batch
from dejarun.storage.sql.effects import EffectStore
from dejarun.storage.sql.failure_stops import UnhandledStopStore
from dejarun.storage.sql.idempotency import IdempotencyStore
from dejarun.storage.sql.journal import JournalStore
from dejarun.storage.sql.key_values import ExpiringKeyValueStore, ModuleValueStore
from dejarun.storage.sql.payloads import PayloadStore
from dejarun.storage.sql.pruning import PruneCandidate, PruningStore
from dejarun.storage.sql.rerun_reads import RerunReadStore
from dejarun.storage.sql.run_slots import RunSlotStore
from dejarun.storage.sql.runs import RunStore
from dejarun.storage.sql.schedules import ScheduleStore
from dejarun.storage.sql.shared_state import SharedStateStore
from dejarun.storage.sqlite.database import SqliteDatabase
from dejarun.storage.sqlite.leases import FileLeaseManager

if TYPE_CHECKING:
    from dejarun.storage.postgres.database import PostgresDatabase
    from dejarun.storage.postgres.job_queue import JobQueue as JobQueue
    from dejarun.storage.sql.alerts import AlertStore
    from dejarun.storage.sql.events import EventStore
    from dejarun.storage.sql.imports import ImportStore
    from dejarun.storage.sql.search import SearchStore

__all__ = ["ExpiringKeyValueStore", "History", "Location", "PruneCandidate", "copy_to_postgres"]

Location: TypeAlias = Path | Mapping[str, Any] | None
"""A SQLite file, libpq's options for a PostgreSQL database, or None for a history in memory."""


def _create_backend(location: Location) -> tuple[Database, LeaseManager]:
    if location is None or isinstance(location, Path):
        return SqliteDatabase(location), FileLeaseManager(location)
    from dejarun.storage.postgres.database import PostgresDatabase
    from dejarun.storage.postgres.leases import AdvisoryLeaseManager

    database = PostgresDatabase(location)
    return database, AdvisoryLeaseManager(database)


def copy_to_postgres(file: Path, options: Mapping[str, Any]) -> tuple[str, int]:
    """Move the SQLite history `file` to libpq's `options`. Return that URL and the run count."""
    from dejarun.storage.postgres import copying

    return copying.copy_to_postgres(file, options)


class History:
    """A project's recorded runs, accessed through one store for each kind of record.

    Methods of the history and its stores accept and return plain data only.
    """

    def __init__(self, location: Location) -> None:
        """Open the history at `location`. Nothing is created or connected before its first use."""
        self.location = location
        database, self.leases = _create_backend(location)
        self._database = database
        self.runs = RunStore(database)
        self.journal = JournalStore(database)
        self.effects = EffectStore(database)
        self.rerun_reads = RerunReadStore(database)
        self.payload_store = PayloadStore(database)
        self.payloads = PayloadCache(self.payload_store)
        self.idempotency_keys = IdempotencyStore(database)
        self.schedules = ScheduleStore(database)
        self.unhandled_stops = UnhandledStopStore(database)
        self.key_values = ExpiringKeyValueStore(database)
        self.module_values = ModuleValueStore(database)
        self.shared_state = SharedStateStore(database)
        self.run_slots = RunSlotStore(database)
        self.pruning = PruningStore(database)

    @cached_property
    def events(self) -> EventStore:
        from dejarun.storage.sql.events import EventStore

        return EventStore(self._database)

    @cached_property
    def alerts(self) -> AlertStore:
        from dejarun.storage.sql.alerts import AlertStore

        return AlertStore(self._database)

    @cached_property
    def imports(self) -> ImportStore:
        from dejarun.storage.sql.imports import ImportStore

        return ImportStore(self._database)

    @cached_property
    def search(self) -> SearchStore:
        from dejarun.storage.sql.search import SearchStore

        return SearchStore(self._database)

    @cached_property
    def job_queue(self) -> JobQueue | None:
        """The queue that delivers runs to workers, or None if the back end has none."""
        if self.location is None or isinstance(self.location, Path):
            return None
        from dejarun.storage.postgres.job_queue import JobQueue

        return JobQueue(cast("PostgresDatabase", self._database))

    @property
    def is_persistent(self) -> bool:
        return self._database.is_persistent

    async def is_writable(self) -> bool:
        """Return False if the database role may only read, or the history was moved."""
        return await self._database.is_writable()

    async def measure_size(self) -> int:
        """Return the disk space that the history occupies, in bytes."""
        return await self._database.measure_size()

    async def check_writable(self) -> None:
        """Raise HistoryError unless a transaction can be committed."""
        await self._database.submit_write(lambda transaction: None)

    async def commit_batch(self, batch: WriteBatch, *, durable: bool = False) -> CommitResult:
        """Apply `batch` atomically. A `durable` commit also survives a power failure."""
        return await self._database.submit_write(
            lambda transaction: apply_batch(transaction, batch), durable=durable
        )

    def create_recorder(self, run_id: str, new_run: RunInfo | None = None) -> Recorder:
        """Create the recorder that buffers and commits the journal of `run_id`.

        Its first commit creates `new_run`. Without `new_run`, it must commit a `ClaimRun`.
        """
        payloads = PayloadBuffer(self.payloads)
        if new_run is None:
            return Recorder(self._database, payloads, run_id, UNCLAIMED)
        creation = CreateRun(new_run, self.leases.get_owner_id())
        return Recorder(self._database, payloads, run_id, new_run.legs, creation)

    def create_rerun_recorder(self, run_id: str, payloads: PayloadBuffer) -> Recorder:
        """Create a recorder without a fencing token, for the writes of a re-run.

        A re-run writes to the ledger of a run that it does not own, so it is not fenced.
        """
        return Recorder(self._database, payloads, run_id, None)

    async def reclaim_space(self) -> bool:
        """Release a bounded amount of unused disk space. Return True if more remains."""
        return await self._database.reclaim_space()

    async def write_backup(self, destination: Path) -> int:
        """Write a consistent copy to `destination`, and return its size in bytes."""
        return await self._database.write_backup(destination)

    async def close(self) -> None:
        try:
            await self._database.close()
        finally:
            self.leases.close()
