"""The only module that uses PGQueuer, which delivers jobs, sends heartbeats and redelivers."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

import psycopg
from pgqueuer import Queries, QueueManager, models
from pgqueuer.adapters.persistence.qb import QueryBuilderEnvironment
from pgqueuer.domain.settings import DBSettings, Durability
from pgqueuer.errors import RetryRequested
from pgqueuer.ports.repository import EntrypointExecutionParameter
from pgqueuer.types import Channel, JobId, QueueEntrypoint, QueueManagerId
from psycopg.rows import dict_row

from dejarun.common.errors import HistoryError
from dejarun.records.jobs import BACKGROUND_ENTRYPOINT, CALLER_ENTRYPOINT, Job
from dejarun.storage.postgres.connection import Connection
from dejarun.storage.postgres.notifications import receive_notifications
from dejarun.storage.postgres.schema import SCHEMA
from dejarun.storage.postgres.session import Session

log = logging.getLogger(__name__)

_ENTRYPOINTS = BACKGROUND_ENTRYPOINT, CALLER_ENTRYPOINT
_MAX_BATCH_SIZE = 16
_POLL_INTERVAL = timedelta(seconds=1)
_SATURATED_POLL_SECONDS = 0.05
_RETRY_INTERVAL_SECONDS = 0.25


def _build_settings() -> DBSettings:
    return DBSettings(
        prefix="", db_schema=SCHEMA, channel=Channel("dejarun_jobs"), durability=Durability.durable
    )


def build_queue_ddl() -> str:
    return QueryBuilderEnvironment(_build_settings()).build_install_query(create_schema=False)


class _Driver:
    """PGQueuer's database driver. A query is retried until it succeeds or `shutdown` is set.

    Queries block the consumer's event loop, which has no work that does not need the database.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.shutdown = asyncio.Event()
        self.is_failing = False
        self._options = options
        self._session = Session(options, self._enable_prepared_statements)
        self._listeners: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._session.close()

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        def fetch_rows(connection: Connection) -> list[dict[str, object]]:
            cursor = psycopg.RawCursor(connection.driver_connection, row_factory=dict_row)
            cursor.execute(query.encode(), args or None)
            return cursor.fetchall() if cursor.rownumber is not None else []

        await asyncio.sleep(0)  # starts the jobs that the previous query returned
        while True:
            try:
                rows = self._session.call_function(fetch_rows, wait=False)
            except psycopg.Error as error:
                history_error = self._session.convert_error(error, "polled for jobs")
                if self.shutdown.is_set():
                    raise history_error from None
                if not self.is_failing:
                    log.error("%s", history_error.message)
                self.is_failing = True
                await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
            else:
                self.is_failing = False
                return rows

    async def execute(self, query: str, *args: object) -> str:
        await self.fetch(query, *args)
        return ""

    async def notify(self, channel: str, payload: str) -> None:
        await self.fetch("SELECT pg_notify($1, $2)", channel, payload)

    async def add_listener(self, channel: str, callback: Callable[[str], None]) -> None:
        listener = receive_notifications(self._options, channel, callback)
        self._listeners[channel] = asyncio.create_task(listener)

    async def remove_listener(self, channel: str, callback: Callable[[str], None]) -> None:
        (listener := self._listeners.pop(channel)).cancel()
        await asyncio.wait([listener])

    @staticmethod
    def _enable_prepared_statements(connection: Connection) -> None:
        connection.driver_connection.prepare_threshold = 1


class _SlotLimitedQueries(Queries):
    """Dequeues at most `concurrency` jobs of each entrypoint at a time.

    PGQueuer has one limit for a whole worker, and its limit for an entrypoint spans all workers.
    """

    def __init__(self, driver: _Driver, concurrency: int) -> None:
        super().__init__(driver, settings=_build_settings())
        self.running_job_ids: Container[JobId] = ()
        self._concurrency = concurrency
        self._entrypoints_by_job: dict[JobId, QueueEntrypoint] = {}
        self._next_saturated_poll_time = 0.0

    async def dequeue(
        self,
        batch_size: int,
        entrypoints: dict[QueueEntrypoint, EntrypointExecutionParameter],
        queue_manager_id: QueueManagerId,
        global_concurrency_limit: int | None,
        heartbeat_timeout: timedelta,
    ) -> list[models.Job]:
        job_counts = self._count_running_jobs()
        available = {e: p for e, p in entrypoints.items() if job_counts[e] < self._concurrency}
        is_saturated = len(available) < len(entrypoints)
        # A worker with a backlog must not query the idle entrypoint after each notification.
        is_throttled = is_saturated and time.monotonic() < self._next_saturated_poll_time
        if not available or (is_throttled and not any(job_counts[e] for e in available)):
            return []
        jobs = await super().dequeue(
            min(batch_size, *(self._concurrency - job_counts[e] for e in available)),
            available,
            queue_manager_id,
            global_concurrency_limit,
            heartbeat_timeout,
        )
        if is_saturated and not jobs:
            self._next_saturated_poll_time = time.monotonic() + _SATURATED_POLL_SECONDS
        self._entrypoints_by_job.update((job.id, job.entrypoint) for job in jobs)
        return jobs

    async def eligible_queued_work(
        self, entrypoints: list[QueueEntrypoint], *, concurrency_limits: list[int] | None = None
    ) -> int:
        if self._concurrency in self._count_running_jobs().values():
            return 1  # selects the manager's shortest poll interval, without a query
        return await super().eligible_queued_work(
            entrypoints, concurrency_limits=concurrency_limits
        )

    def _count_running_jobs(self) -> Counter[QueueEntrypoint]:
        self._entrypoints_by_job = {
            job_id: entrypoint
            for job_id, entrypoint in self._entrypoints_by_job.items()
            if job_id in self.running_job_ids
        }
        return Counter(self._entrypoints_by_job.values())


class JobConsumer:
    """Receives jobs in its own thread, so that a busy event loop does not delay heartbeats."""

    def __init__(
        self,
        options: Mapping[str, Any],
        handle_job: Callable[[Job], Awaitable[float | None]],
        concurrency: int,
        heartbeat_timeout: float,
    ) -> None:
        """Create a consumer that calls `handle_job` on the current event loop.

        `handle_job` returns None to delete the job, or the seconds until its next delivery. It must
        not raise. A job is redelivered after `heartbeat_timeout` seconds without a heartbeat.
        """
        self._handle_job = handle_job
        self._concurrency = concurrency
        self._heartbeat_timeout = timedelta(seconds=heartbeat_timeout)
        self._handler_loop = asyncio.get_running_loop()
        self._consumer_loop = asyncio.new_event_loop()
        self._driver = _Driver(options)
        queries = _SlotLimitedQueries(self._driver, concurrency)
        self._manager = QueueManager(queries)
        queries.running_job_ids = self._manager.job_context
        for entrypoint in _ENTRYPOINTS:
            self._manager.entrypoint(entrypoint)(self._deliver_job)
        self._is_stopping = threading.Event()
        # Its messages have tracebacks, and repeat the errors that `_Driver` reports.
        logging.getLogger("pgqueuer").setLevel(logging.CRITICAL)

    @property
    def is_failing(self) -> bool:
        return self._driver.is_failing

    async def consume_jobs(self) -> None:
        """Deliver jobs until `stop_consuming` is called, then wait for their handlers."""
        try:
            await asyncio.to_thread(self._consumer_loop.run_until_complete, self._supervise())
        finally:
            if not self._consumer_loop.is_running():
                self._consumer_loop.close()

    def stop_consuming(self) -> None:
        self._is_stopping.set()
        with suppress(RuntimeError):  # the loop is closed
            for event in (self._manager.shutdown, self._driver.shutdown):
                self._consumer_loop.call_soon_threadsafe(event.set)

    async def _supervise(self) -> None:
        async with self._driver:
            while not self._is_stopping.is_set():
                try:
                    await self._manager.run(
                        dequeue_timeout=_POLL_INTERVAL,
                        batch_size=min(max(self._concurrency // 4, 1), _MAX_BATCH_SIZE),
                        max_concurrent_tasks=self._concurrency * len(_ENTRYPOINTS),
                        heartbeat_timeout=self._heartbeat_timeout,
                        log_aggregation_interval=timedelta(0),
                    )
                except (HistoryError, RuntimeError) as error:
                    if not self._is_stopping.is_set():
                        log.error("the job queue cannot be read: %s", error)
                        await asyncio.sleep(_POLL_INTERVAL.total_seconds())

    async def _deliver_job(self, delivery: models.Job) -> None:
        run_id = (delivery.payload or b"").decode()
        lost_count = int(str((delivery.headers or {}).get("lost_deliveries", 0)))
        job = Job(delivery.id, run_id, str(delivery.queue_manager_id), lost_count)

        async def call_handler() -> float | None:
            return await self._handle_job(job)

        future = asyncio.run_coroutine_threadsafe(call_handler(), self._handler_loop)
        if (delay := await asyncio.wrap_future(future)) is not None:
            raise RetryRequested(timedelta(seconds=delay))
