"""Builders of the records that the storage contract tests write."""

import os
import time

from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import RunInfo, RunStatus, SegmentEnded, SegmentStarted
from dejarun.storage.batch import ClaimRun, RequireUnchanged, WriteBatch

LARGE_PAYLOAD = b'"' + b"x" * 1000 + b'"'


def build_run(workflow="orders"):
    run_id = os.urandom(10).hex()
    fields = workflow, f"{workflow}.yaml", "start", None, "local", RunStatus.RUNNING
    return RunInfo(run_id, *fields, attempt=1, legs=1, started=time.time())


def build_intent(run_id, key="item.0.0", scope="send"):
    fields = scope, key, scope, 0, EffectState.SENDING, b"={}", None, None, False
    return Effect(0, run_id, *fields, time.time_ns() // 10**6, "seed", time.time(), "owner", "hash")


async def start_run(history, *operations, workflow="orders", precondition=None):
    """Return the recorder of a new run, or None if `precondition` fails."""
    run = build_run(workflow)
    recorder = history.create_recorder(run.id, run)
    recorder.add_entry(SegmentStarted(1, "run", run.started, 0))
    result = await recorder.commit(*operations, precondition=precondition)
    return recorder if result.is_committed else None


async def end_run(history, run_id, status=RunStatus.FAILED, error=None):
    """End a run without owning it, as recovery does."""
    run = await history.runs.find_run(run_id)
    entries = [SegmentEnded(run.attempt, status, time.time(), error)]
    await history.commit_batch(
        WriteBatch(run_id, None, entries, precondition=RequireUnchanged(run))
    )
    return await history.runs.find_run(run_id)


async def claim_run(history, run):
    """Return the recorder of the next attempt, and whether its claim succeeded."""
    recorder = history.create_recorder(run.id)
    recorder.add_entry(SegmentStarted(run.attempt + 1, "resume", time.time(), 0))
    claim = ClaimRun(run, run.attempt + 1, history.leases.get_owner_id())
    return recorder, (await recorder.commit(precondition=claim)).is_committed
