"""The `runs` table: lookups and status transitions."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from dejarun.common.errors import Command, Failure, NotFound, UsageError
from dejarun.common.items import encode_json
from dejarun.records.entries import RunInfo, RunStatus, SegmentEnded, WaitCondition
from dejarun.records.jobs import JOB_OWNER_PREFIX, QueueStatistics
from dejarun.storage.backend import Database, Transaction
from dejarun.storage.batch import ClaimRun
from dejarun.storage.codec import report_damage
from dejarun.storage.sql.run_slots import IS_NOT_WAITING_FOR_SLOT, release_slot
from dejarun.storage.sql.syntax import NO_LIMIT, build_filter, format_placeholders
from dejarun.storage.sql.warning_counts import store_warning_counts

RESTORED_OWNER = "restored"
"""The owner id of the runs that a restore interrupts. It has no lease, so recovery ends them."""

RUN_COLUMNS = (
    "id, workflow, file, trigger, until, origin, status, attempt, legs, started, ended,"
    " error, waiting, steps_with_failed_items, steps_with_warnings,"
    " environment, on_failure, failed_run"
)
_QUALIFIED_COLUMNS = ", ".join(f"runs.{column}" for column in RUN_COLUMNS.split(", "))


class RunRow(NamedTuple):
    """The columns of a `runs` row that are needed to fence and apply a write batch."""

    row_id: int
    status: str
    attempt: int
    segment_number: int
    owner_id: str | None

    def is_running(self, segment_number: int) -> bool:
        """The fencing check: whether `segment_number` is the run's current, unfinished segment."""
        return (
            self.segment_number == segment_number
            and self.status == RunStatus.RUNNING
            and self.owner_id != RESTORED_OWNER
        )


MISSING_RUN = RunRow(0, "", 0, 0, None)


@report_damage()
def decode_run(row: Sequence[Any]) -> RunInfo:
    error = row[11] and msgspec.json.decode(row[11], type=Failure)
    waiting = row[12] and msgspec.json.decode(row[12], type=WaitCondition)
    fields: tuple[Any, ...] = (*row[:6], RunStatus(row[6]), *row[7:11], error, waiting, *row[13:18])
    return RunInfo(*fields)


def lock_run(transaction: Transaction, run_id: str) -> RunRow:
    """Lock the run's row until the commit and return it, or return `MISSING_RUN`."""
    query = "SELECT seq, status, attempt, legs, owner FROM runs WHERE id = ?"
    row = transaction.execute(query + transaction.row_lock_clause, (run_id,)).fetchone()
    return RunRow(*row) if row else MISSING_RUN


def insert_run(
    transaction: Transaction, run: RunInfo, owner_id: str | None, *, enqueue: bool = False
) -> RunRow:
    """Insert `run`. With `enqueue`, it is pending and due, and has no owner."""
    wake_time = None
    if enqueue:
        run = msgspec.structs.replace(run, status=RunStatus.PENDING)
        owner_id, wake_time = None, run.started
    fields = msgspec.structs.astuple(run)
    values = (*fields[:11], None, None, 0, 0, *fields[15:18], owner_id, wake_time)
    query = (
        f"INSERT INTO runs ({RUN_COLUMNS}, owner, wake_at) VALUES ({format_placeholders(values)})"
    )
    row_id = transaction.insert_row(query, values, "seq")
    return RunRow(row_id, run.status, run.attempt, run.legs, owner_id)


def record_call(transaction: Transaction, run_row_id: int, workflow: str) -> None:
    query = "INSERT INTO called_workflows (workflow, run) VALUES (?, ?) ON CONFLICT DO NOTHING"
    transaction.execute(query, (workflow, run_row_id))


def claim_run(transaction: Transaction, run: RunRow, claim: ClaimRun) -> RunRow:
    """Start the next segment of the locked `run`, and return its new row."""
    transaction.execute(
        "UPDATE runs SET status = 'running', attempt = ?, legs = legs + 1, owner = ?,"
        " file = coalesce(?, file), ended = NULL, error = NULL, waiting = NULL, wake_at = NULL,"
        " request = NULL, steps_with_failed_items = 0, steps_with_warnings = 0, on_failure = ?"
        " WHERE seq = ?",
        (claim.attempt, claim.owner_id, claim.file, claim.on_failure, run.row_id),
    )
    segment_number = run.segment_number + 1
    return RunRow(run.row_id, RunStatus.RUNNING, claim.attempt, segment_number, claim.owner_id)


def enqueue_run(transaction: Transaction, run_row_id: int) -> None:
    transaction.execute(
        "UPDATE runs SET status = 'pending', owner = NULL,"
        " wake_at = CASE WHEN legs = 1 THEN started ELSE ? END WHERE seq = ?",
        (time.time(), run_row_id),
    )


def end_segment(transaction: Transaction, run_row_id: int, ended: SegmentEnded) -> None:
    error, waiting = ended.error, ended.waiting
    ((had_warnings, slot_scope),) = transaction.execute(
        "UPDATE runs SET status = ?, ended = ?, error = ?, waiting = ?, wake_at = ?,"
        " owner = NULL, request = NULL WHERE seq = ?"
        " RETURNING had_warnings, (SELECT scope FROM run_slots WHERE run_slots.run = runs.seq)",
        (
            ended.status,
            ended.at,
            error and encode_json(error),
            waiting and encode_json(waiting),
            waiting and waiting.until,
            run_row_id,
        ),
    ).fetchall()
    if slot_scope is not None and ended.status is not RunStatus.PAUSED:
        release_slot(transaction, run_row_id, slot_scope)
    if had_warnings and ended.status is RunStatus.COMPLETED:
        store_warning_counts(transaction, run_row_id)


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def list_runs(
        self,
        workflow: str | None = None,
        status: str | None = None,
        limit: int = 20,
        before: str | None = None,
        *,
        or_called: bool = False,
        include_handlers: bool = True,
    ) -> list[RunInfo]:
        """Return runs, newest first. `or_called` includes the runs that called `workflow`."""
        condition, values = build_filter(
            {
                "workflow = ?": workflow or None,
                "seq < (SELECT seq FROM runs WHERE id = ?)": before or None,
            }
        )
        if status:  # a literal, so that the planner can use the partial index of failed runs
            condition += f" AND status = '{RunStatus(status)}'"
        if not include_handlers:
            condition += " AND failed_run IS NULL"
        parameters = [*values, limit]
        query = f"SELECT {RUN_COLUMNS}, seq FROM runs WHERE {condition} ORDER BY seq DESC LIMIT ?"
        if or_called:
            # CROSS JOIN makes SQLite scan `called_workflows` first.
            query = (
                f"SELECT * FROM ({query}) AS own_runs UNION SELECT * FROM ("
                f"SELECT {_QUALIFIED_COLUMNS}, seq FROM called_workflows AS called CROSS JOIN runs"
                f" WHERE seq = called.run AND {condition.replace('workflow', 'called.workflow')}"
                " ORDER BY called.run DESC LIMIT ?) AS calling_runs ORDER BY seq DESC LIMIT ?"
            )
            parameters = [*parameters, *parameters, limit]
        return [decode_run(row) for row in await self._database.fetch_rows(query, *parameters)]

    async def find_run(self, name: str, workflow: str | None = None) -> RunInfo:
        """Return the run that `name` identifies. Raises UsageError if none or several match.

        `name` is an id, an id prefix, or `last` or `last-failed` (of `workflow`, if given).
        Without `workflow`, both aliases skip the runs of failure handlers.
        """
        if name in ("last", "last-failed"):
            status = RunStatus.FAILED if name == "last-failed" else None
            latest_runs = await self.list_runs(
                workflow, status, 1, or_called=bool(workflow), include_handlers=bool(workflow)
            )
            if not latest_runs:
                subject = "failed run" if status else "run"
                qualifier = f" of `{workflow}`" if workflow else ""
                raise NotFound(f"There is no {subject}{qualifier} yet.")
            return latest_runs[0]
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE id >= ? AND id < ? LIMIT 2"
        bounds = name.lower(), f"{name.lower()}~"
        rows = await self._database.fetch_rows(query, *bounds) if name.isalnum() else []
        if not rows:
            raise NotFound(f"There is no run `{name}`.", hint=Command("runs"))
        if len(rows) > 1:
            raise UsageError(f"Several runs start with `{name}`. Give more of the id.")
        return decode_run(rows[0])

    async def list_owned_runs(self) -> list[tuple[str, str, str | None]]:
        """Return the run id, owner id and pending stop request of each run that a lease owns.

        A run that a job owns is omitted: only the queue decides that its worker is lost.
        """
        return await self._database.fetch_rows(
            "SELECT id, owner, request FROM runs WHERE owner IS NOT NULL AND status = 'running'"
            f" AND substr(owner, 1, {len(JOB_OWNER_PREFIX)}) != '{JOB_OWNER_PREFIX}'"
        )

    async def list_stop_requests(self) -> list[tuple[str, str]]:
        """Return the run id and the request of each running run that is asked to stop."""
        query = "SELECT id, request FROM runs WHERE owner IS NOT NULL AND request IS NOT NULL"
        return await self._database.fetch_rows(query)

    async def list_idle_runs(self, run_ids: Sequence[str]) -> list[tuple[RunInfo, float | None]]:
        """Return those of `run_ids` that are neither pending nor running, with their wake times."""
        rows = await self._database.fetch_rows(
            f"SELECT wake_at, {RUN_COLUMNS} FROM runs WHERE id IN ({format_placeholders(run_ids)})"
            " AND status NOT IN ('pending', 'running')",
            *run_ids,
        )
        return [(decode_run(row[1:]), row[0]) for row in rows]

    async def measure_queue(self) -> QueueStatistics:
        now = time.time()
        rows = await self._database.fetch_rows(
            "SELECT count(*), min(wake_at) FROM runs"
            f" WHERE wake_at <= ? AND {IS_NOT_WAITING_FOR_SLOT}",
            now,
        )
        depth, oldest_wake_time = rows[0] if rows else (0, now)
        return QueueStatistics(depth, now - oldest_wake_time if depth else 0)

    async def is_interrupted_by_restore(self, run_id: str) -> bool:
        query = "SELECT 1 FROM runs WHERE id = ? AND owner = ?"
        return bool(await self._database.fetch_rows(query, run_id, RESTORED_OWNER))

    async def list_due_runs(self, now: float, limit: int = NO_LIMIT) -> list[RunInfo]:
        """Return the pending and paused runs whose wake time is at most `now`, earliest first.

        A run that waits for a slot of `max_concurrent_runs` is not due.
        """
        query = (
            f"SELECT {RUN_COLUMNS} FROM runs WHERE wake_at <= ? AND {IS_NOT_WAITING_FOR_SLOT}"
            " ORDER BY wake_at LIMIT ?"
        )
        return [decode_run(row) for row in await self._database.fetch_rows(query, now, limit)]

    async def count_pending_runs(self) -> dict[str | None, int]:
        """Count pending runs by workflow. Runs without `max_concurrent_runs` are under None."""
        query = (
            "SELECT CASE WHEN run_slots.run IS NOT NULL THEN workflow END, count(*) FROM runs"
            " LEFT JOIN run_slots ON run_slots.run = runs.seq WHERE status = 'pending' GROUP BY 1"
        )
        return dict(await self._database.fetch_rows(query))

    async def request_stop(self, run_id: str, request: str) -> bool:
        """Store a `pause` or `cancel` request for the run. Return False if it is not running.

        A pending `cancel` is never overwritten.
        """
        query = (
            "UPDATE runs SET request = CASE WHEN request = 'cancel' THEN request ELSE ? END"
            " WHERE id = ? AND status = 'running'"
        )
        return await self._database.execute_write(query, request, run_id) > 0

    async def set_wake_time(self, run_ids: Iterable[str], delay_seconds: float) -> None:
        """Make the runs due after `delay_seconds`, if they are still paused or pending."""
        query = "UPDATE runs SET wake_at = ? WHERE id = ? AND status IN ('paused', 'pending')"
        if rows := [(time.time() + delay_seconds, run_id) for run_id in run_ids]:
            await self._database.submit_write(
                lambda transaction: transaction.executemany(query, rows).rowcount
            )

    async def clear_wake_time(self, run_id: str) -> None:
        """Prevent a server from continuing a paused run."""
        query = "UPDATE runs SET wake_at = NULL WHERE id = ? AND status = 'paused'"
        await self._database.execute_write(query, run_id)
