"""Suspends a live run at a debugger stop.

History records the run as paused with no owner, so it survives a crash of this process. The
segment stays in memory, with its live handles, and reclaims the run to continue.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.errors import Conflict
from dejarun.engine.runner import Runner
from dejarun.records.entries import (
    PayloadRef,
    RunInfo,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    StepStatus,
    WaitCondition,
)
from dejarun.storage.batch import ClaimRun


class RunDetached(BaseException):
    """Unwinds a segment that has released its run. Nothing is recorded during the unwinding."""


class Suspension:
    def __init__(self, runner: Runner, waiting: WaitCondition) -> None:
        self.runner = runner
        self._waiting = waiting
        self._history = runner.run_context.services.history
        self._paused_run: RunInfo | None = None
        """The run's state when it was paused; None while this segment owns it."""
        enclosing_steps = map(
            runner.step_index.by_address.get,
            [*addresses.list_ancestors(waiting.step), waiting.step],
        )
        self._open_steps = [
            replace(step, announced=True)
            for step in enclosing_steps
            if step and step.status is StepStatus.RUNNING
        ]

    async def pause_run(self) -> None:
        recorder = self.runner.recorder
        await recorder.flush()
        owned = await self._history.runs.find_run(recorder.run)
        for step in reversed(self._open_steps):
            recorder.add_entry(replace(step, status=StepStatus.WAITING))
        recorder.add_entry(
            SegmentEnded(owned.attempt, RunStatus.PAUSED, time.time(), None, self._waiting)
        )
        await recorder.flush()
        self._paused_run = replace(owned, status=RunStatus.PAUSED)

    async def is_lost(self) -> bool:
        """Return whether another process has continued or canceled the run."""
        if (paused_run := self._paused_run) is None:
            return False
        current_run = await self._history.runs.find_run(paused_run.id)
        return self._paused_run is paused_run and (current_run.status, current_run.legs) != (
            paused_run.status,
            paused_run.legs,
        )

    async def reclaim_run(
        self,
        actor: str,
        notes: Sequence[str] = (),
        variables: Mapping[str, PayloadRef] | None = None,
    ) -> bool:
        """Take ownership of the paused run again, and commit the pending journal entries.

        Returns False and writes nothing if another process has continued or canceled the run.
        """
        runner, paused_run, owner = (
            self.runner,
            self._paused_run,
            self._history.leases.get_owner_id(),
        )
        assert paused_run is not None
        segment_started = SegmentStarted(
            paused_run.attempt, "debug", time.time(), runner.next_id, actor, notes=list(notes)
        )
        if variables:
            segment_started = replace(
                segment_started, variables=dict(variables), set_before=self._waiting.step
            )
        runner.recorder.add_entry(segment_started)
        for entry in self._open_steps:
            runner.recorder.add_entry(entry)
        self._paused_run = None
        claim = ClaimRun(paused_run, paused_run.attempt, owner, on_failure=paused_run.on_failure)
        if (await runner.recorder.commit(precondition=claim)).is_committed:
            return True
        self._paused_run = paused_run
        return False

    def detach_run(self) -> RunDetached:
        self.runner.recorder.failure = Conflict("The debugger has left this run.")
        return RunDetached()

    @contextmanager
    def suspend_timeouts(self) -> Iterator[None]:
        """Suspend the active `timeout` deadlines, so that time spent at a stop does not count."""
        now = asyncio.get_running_loop().time
        remaining_seconds = {
            deadline: when - now()
            for deadline in self.runner.run_context.deadlines
            if (when := deadline.when()) is not None and not deadline.expired()
        }
        for deadline in remaining_seconds:
            deadline.reschedule(None)
        yield
        for deadline, seconds in remaining_seconds.items():
            deadline.reschedule(now() + seconds)
