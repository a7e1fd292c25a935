"""The history's side of the job queue: the triggers that enqueue jobs, and the queries of workers.

A trigger enqueues a job in each transaction that gives a run a wake time or a concurrency slot,
whichever process commits it. A job is only a hint that names a run: the run's row decides what a
delivery does, so a duplicate or outdated job is harmless.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from dejarun.records.jobs import BACKGROUND_ENTRYPOINT, CALLER_ENTRYPOINT, DeliveryState, Job
from dejarun.storage.postgres.connection import Connection
from dejarun.storage.postgres.database import PostgresDatabase
from dejarun.storage.postgres.notifications import receive_notifications
from dejarun.storage.postgres.schema import LOCK_CLASS
from dejarun.storage.sql.run_slots import IS_NOT_WAITING_FOR_SLOT
from dejarun.storage.sql.runs import RUN_COLUMNS, decode_run

if TYPE_CHECKING:
    from dejarun.storage.postgres.job_consumer import JobConsumer

_REPLY_CHANNEL = "dejarun_replies"
_WORKER_APPLICATION_NAME = "dejarun worker"
_INSTALL_LOCK = 30
_REPLY_RETENTION = "10 minutes"

_INSERT_JOB = "INSERT INTO pgqueuer (priority, status, entrypoint, payload, execute_after)"
# A run that has started precedes new runs. A pending run is due whatever its host's clock said.
_JOB_VALUES = (
    "({run}.legs > 1)::int, 'queued', select_entrypoint({run}.id), convert_to({run}.id, 'UTF8'),"
    " CASE WHEN {run}.status = 'paused' THEN coalesce(to_timestamp(least({run}.wake_at, 2e11)),"
    " now()) ELSE now() END"
)
_TRIGGER_FUNCTION = "RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT"

_DDL = f"""
    CREATE TABLE run_callers (
        run TEXT COLLATE "C" PRIMARY KEY,
        created_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE FUNCTION select_entrypoint(run_id text) RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN
        RETURN CASE WHEN EXISTS (SELECT FROM run_callers WHERE run = run_id)
            THEN '{CALLER_ENTRYPOINT}' ELSE '{BACKGROUND_ENTRYPOINT}' END;
    END $$;

    CREATE FUNCTION enqueue_due_run() {_TRIGGER_FUNCTION} AS $$ BEGIN
        {_INSERT_JOB} VALUES ({_JOB_VALUES.format(run="NEW")});
        RETURN NULL;
    END $$;
    CREATE TRIGGER enqueue_due_run AFTER INSERT OR UPDATE OF wake_at ON runs
        FOR EACH ROW WHEN (NEW.wake_at IS NOT NULL) EXECUTE FUNCTION enqueue_due_run();
    {_INSERT_JOB} SELECT {_JOB_VALUES.format(run="runs")} FROM runs WHERE wake_at IS NOT NULL
        ORDER BY seq;

    -- It does not read `wake_at`, which a concurrent transaction may be setting.
    CREATE FUNCTION enqueue_granted_run() {_TRIGGER_FUNCTION} AS $$ BEGIN
        {_INSERT_JOB} SELECT 0, 'queued', select_entrypoint(id), convert_to(id, 'UTF8'), now()
            FROM runs WHERE seq = NEW.run;
        RETURN NULL;
    END $$;
    CREATE TRIGGER enqueue_granted_run AFTER UPDATE OF is_granted ON run_slots
        FOR EACH ROW EXECUTE FUNCTION enqueue_granted_run();

    -- PGQueuer does not count the redeliveries that follow a heartbeat timeout.
    CREATE FUNCTION count_lost_delivery() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.headers := jsonb_build_object(
            'lost_deliveries', coalesce((OLD.headers ->> 'lost_deliveries')::int, 0) + 1);
        RETURN NEW;
    END $$;
    CREATE TRIGGER count_lost_delivery BEFORE UPDATE OF queue_manager_id ON pgqueuer
        FOR EACH ROW WHEN (OLD.status = 'picked' AND OLD.queue_manager_id != NEW.queue_manager_id)
        EXECUTE FUNCTION count_lost_delivery();

    -- PGQueuer never prunes its log, and the journal has the same information.
    CREATE FUNCTION discard_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
    CREATE TRIGGER discard_row BEFORE INSERT ON pgqueuer_log
        FOR EACH ROW EXECUTE FUNCTION discard_row();

    CREATE TABLE run_replies (
        run TEXT COLLATE "C" PRIMARY KEY,
        response bytea NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE FUNCTION announce_reply() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_notify('{_REPLY_CHANNEL}', NEW.run);
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_reply AFTER INSERT ON run_replies
        FOR EACH ROW EXECUTE FUNCTION announce_reply();
"""


class JobQueue:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    async def install_schema(self) -> None:
        """Create the queue unless it exists, with a job for each run that has a wake time."""
        from dejarun.storage.postgres.job_consumer import build_queue_ddl

        def create_queue(connection: Connection) -> None:
            connection.execute("BEGIN")
            connection.execute(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, {_INSTALL_LOCK})")
            query = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
            if not connection.execute(query, ("run_replies",)).rowcount:
                connection.execute_script("LOCK TABLE runs, run_slots IN SHARE ROW EXCLUSIVE MODE")
                connection.execute_script(build_queue_ddl() + _DDL)
            connection.execute_script("COMMIT")

        await self._database.call_on_writer(lambda writer: writer.call_function(create_queue))

    def create_consumer(
        self,
        handle_job: Callable[[Job], Awaitable[float | None]],
        concurrency: int,
        heartbeat_timeout: float,
    ) -> JobConsumer:
        from dejarun.storage.postgres.job_consumer import JobConsumer

        options = {**self._database.options, "application_name": _WORKER_APPLICATION_NAME}
        return JobConsumer(options, handle_job, concurrency, heartbeat_timeout)

    async def has_workers(self) -> bool:
        query = (
            "SELECT 1 FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name = ? LIMIT 1"
        )
        return bool(await self._database.fetch_rows(query, _WORKER_APPLICATION_NAME))

    async def load_delivery_states(self, run_ids: Sequence[str]) -> dict[str, DeliveryState]:
        """Return the state of each of `run_ids` that exists. The database's clock applies."""
        rows = await self._database.fetch_rows(
            "SELECT wake_at IS NOT NULL"
            " AND (status = 'pending' OR wake_at <= extract(epoch FROM now()) + 0.001)"
            f" AND {IS_NOT_WAITING_FOR_SLOT}, owner, request, {RUN_COLUMNS}"
            " FROM runs WHERE id = ANY(?::text[])",
            list(run_ids),
        )
        return {row[3]: DeliveryState(decode_run(row[3:]), *row[:3]) for row in rows}

    async def take_over_run(self, job: Job) -> bool:
        """Fence the segment that an earlier delivery of `job` started, and make its run pending.

        Returns False if the segment has ended, or if another worker has received `job` since.
        """
        row_count = await self._database.execute_write(
            "UPDATE runs SET status = 'pending', owner = NULL, wake_at = ?"
            " WHERE id = ? AND owner = ? AND status = 'running'"
            " AND EXISTS (SELECT FROM pgqueuer WHERE id = ? AND queue_manager_id = ?::uuid)",
            *(time.time(), job.run_id, job.owner_id, job.id, job.consumer_id),
        )
        return row_count > 0

    async def watch_replies(self, on_reply: Callable[[str], None]) -> None:
        """Call `on_reply` with the run id of each new reply, until canceled. Some may be missed."""
        await receive_notifications(self._database.options, _REPLY_CHANNEL, on_reply)

    async def read_replies(self, run_ids: Sequence[str]) -> dict[str, bytes]:
        query = "SELECT run, response FROM run_replies WHERE run = ANY(?::text[])"
        return dict(await self._database.fetch_rows(query, list(run_ids)))

    async def delete_callers(self, run_ids: Sequence[str]) -> None:
        """Delete the callers and replies of `run_ids`, and those that a lost server has left."""
        for table in ("run_replies", "run_callers"):
            await self._database.execute_write(
                f"DELETE FROM {table} WHERE run IN (SELECT run FROM {table}"
                f" WHERE run = ANY(?::text[]) OR created_at < now() - interval '{_REPLY_RETENTION}'"
                " FOR UPDATE SKIP LOCKED)",
                list(run_ids),
            )
