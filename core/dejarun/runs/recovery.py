"""Ends a run that no process is executing: an orphaned run, or a paused run that is canceled."""

from __future__ import annotations

import time
from itertools import takewhile

from msgspec.structs import replace

from dejarun.common.errors import Failure
from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import (
    ITERATION,
    Entry,
    RunInfo,
    RunStatus,
    SegmentEnded,
    StepStatus,
    WaitCondition,
)
from dejarun.runs.recorded import RecordedRun
from dejarun.storage.batch import EnqueueRun, RequireUnchanged, WriteBatch
from dejarun.storage.store import History

MAX_LOST_SEGMENTS = 3
"""A run fails when this many of its segments in a row are lost. The last one runs in isolation."""
ISOLATED = "isolate"
"""The reason of a segment that has a process of its own."""

# Bounds the restarts of a run that crashes its process before any step is recorded.
_MAX_RESTARTS = 4
_DIED = "died", "its process died", "The process that was executing this run died."
_DIED_REPEATEDLY = (
    "died",
    f"its worker died {MAX_LOST_SEGMENTS} times",
    f"The worker that was executing this run died {MAX_LOST_SEGMENTS} times in a row, the last "
    "time while it executed no other run. The run may exhaust memory or crash the interpreter.",
)
_RESTORED = (
    "restored",
    "the history was restored from a copy",
    "The history was restored from a copy, and this run may have continued after the copy was "
    "made. Its remaining writes are in doubt: a resume stops before each one.",
)


def count_lost_segments(record: RecordedRun) -> int:
    """Return how many segments in a row a due run has lost with their workers."""
    if record.info.status is not RunStatus.PENDING or record.legs[-1].is_enqueued:
        return 0
    return 1 + len(list(takewhile(lambda leg: leg.reason == "takeover", reversed(record.legs))))


async def stop_run_if_required(
    history: History, record: RecordedRun, stop_request: str | None
) -> bool:
    """Stop a due run and return True, if it has a write in doubt or a `stop_request`."""
    if count_lost_segments(record) and await _fail_if_write_in_flight(history, record):
        return True
    if stop_request == "cancel":
        await cancel_paused_run(history, record)
    elif stop_request == "pause":
        await pause_pending_run(history, record)
    return stop_request in ("cancel", "pause")


async def fail_unloadable_run(history: History, run: RunInfo) -> None:
    """Fail a due run whose isolated process died before its claim, without reading its journal."""
    kind, summary, message = _DIED_REPEATEDLY
    failure = Failure("", None, message, None, file=run.file, kind=kind, summary=summary)
    ended = SegmentEnded(run.attempt, RunStatus.FAILED, time.time(), failure)
    await history.commit_batch(
        WriteBatch(run.id, None, [ended], precondition=RequireUnchanged(run))
    )


async def _fail_if_write_in_flight(history: History, record: RecordedRun) -> bool:
    """Fail the run and return True, if its lost segment had a write in flight.

    The writes of a node with `retry.in_doubt` do not count.
    """
    from dejarun.runs.resume import WorkflowSet

    effects = await record.effects()  # read once, because a fenced worker may still settle them
    steps = [e.step for e in effects if e.state is EffectState.SENDING and not e.by_rerun]
    if not steps:
        return False
    nodes = map(WorkflowSet(await record.load_workflows(record.info.attempt)).find_node, steps)
    if all(node and node.retry and node.retry.in_doubt for node in nodes):
        return False
    await _fail_lost_run(history, record, _DIED, effects)
    return True


async def fail_orphaned_run(history: History, record: RecordedRun) -> None:
    is_restored = await history.runs.is_interrupted_by_restore(record.id)
    was_accepted = bool(record.legs) and record.legs[0].reason in ("accept", "queue")
    may_restart = was_accepted and not is_restored and len(record.legs) <= _MAX_RESTARTS
    is_isolated = bool(record.legs) and record.legs[-1].reason == ISOLATED
    if may_restart and not (is_isolated or record.step_table.next_step_id):
        # Steps are on disk before any write is sent, so this run has not really started.
        precondition = RequireUnchanged(record.info)
        await history.commit_batch(
            WriteBatch(record.id, None, operations=[EnqueueRun()], precondition=precondition)
        )
        return
    cause = _RESTORED if is_restored else _DIED_REPEATEDLY if is_isolated else _DIED
    await _fail_lost_run(history, record, cause, await record.effects())


async def _fail_lost_run(
    history: History, record: RecordedRun, cause: tuple[str, str, str], effects: list[Effect]
) -> None:
    """Fail the run and its running steps. `cause` is the failure's kind, summary and message."""
    is_restored = cause is _RESTORED
    statuses = (StepStatus.RUNNING, StepStatus.WAITING) if is_restored else (StepStatus.RUNNING,)
    running = [s for s in record.step_table.list_unfinished_steps() if s.status in statuses]
    current_step = max(
        (s for s in running if s.type != ITERATION), key=lambda s: s.id, default=None
    )
    kind, summary, message = cause
    if in_doubt_count := sum(effect.in_doubt for effect in effects):
        message += f" {in_doubt_count} write{'s were' if in_doubt_count > 1 else ' was'} in flight."
    line = None
    if current_step and (
        node := (await record.load_workflow(current_step)).by_id.get(current_step.node)
    ):
        line = node.line
    failure = Failure(
        current_step.address if current_step else "",
        None,
        message,
        line,
        file=record.get_snapshot(current_step).file,
        kind=kind,
        summary=summary,
    )
    steps = [replace(s, status=StepStatus.FAILED, error=failure, announced=True) for s in running]
    ended = SegmentEnded(record.info.attempt, RunStatus.FAILED, time.time(), failure)
    await _append_final_entries(history, record, [*reversed(steps), ended])


async def cancel_paused_run(history: History, record: RecordedRun) -> bool:
    steps = [
        replace(step, status=StepStatus.CANCELED, announced=True)
        for step in record.step_table.list_unfinished_steps()
        if step.status in (StepStatus.WAITING, StepStatus.RUNNING)
    ]
    ended = SegmentEnded(record.info.attempt, RunStatus.CANCELED, time.time())
    return await _append_final_entries(history, record, [*reversed(steps), ended])


async def pause_pending_run(history: History, record: RecordedRun) -> bool:
    last_steps = record.list_last_steps(1)
    waiting = WaitCondition("pause", last_steps[0].address if last_steps else record.info.trigger)
    ended = SegmentEnded(record.info.attempt, RunStatus.PAUSED, time.time(), waiting=waiting)
    return await _append_final_entries(history, record, [ended])


async def _append_final_entries(
    history: History, record: RecordedRun, entries: list[Entry]
) -> bool:
    batch = WriteBatch(record.id, None, entries, precondition=RequireUnchanged(record.info))
    return (await history.commit_batch(batch)).is_committed
