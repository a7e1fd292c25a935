"""Runs that a worker executes for another process, which follows them through the history."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dejarun.common.errors import Conflict
from dejarun.engine.answers import StepAnswers
from dejarun.engine.options import RunOptions, RunResult
from dejarun.records.entries import RunInfo, RunStatus
from dejarun.runs.leg import Leg
from dejarun.runs.reader import RunReader
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.repeats import RepeatCounter
from dejarun.runs.step_warnings import WarningCollector
from dejarun.runs.stop_requests import cancel_run, pause_run
from dejarun.storage.store import History

_POLL_SECONDS = 0.05


class RemoteLeg(Leg):
    """The handle of a segment that this process has enqueued, and that a worker executes."""

    def follow_run(self, reader: RunReader, options: RunOptions) -> Leg:
        self._reader, self._options = reader, options
        self._first_step_id = self._next_step_id = self.runner.next_id
        self._requests: list[asyncio.Future[None]] = []
        return self

    async def result(self) -> RunResult:
        """Wait until the run stops. Canceling the wait leaves the run to its worker."""
        longest_sleep = self._options.longest_sleep
        while not (stopped := await list_stopped_runs(self._history, [self.id], longest_sleep)):
            if self._options.on_step:
                await self._report_new_steps()
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.gather(*self._requests)
        await self._report_new_steps()
        return await load_result(await self._reader.load_record(stopped[0]), self._first_step_id)

    def pause(self) -> None:
        self._send_request(pause_run)

    def cancel(self) -> None:
        self._send_request(cancel_run)

    def _send_request(self, request: Callable[[RunReader, str], Awaitable[object]]) -> None:
        async def send_request() -> None:
            with suppress(Conflict):  # the run has already stopped
                await request(self._reader, self.id)

        self._requests.append(asyncio.create_task(send_request()))

    async def _report_new_steps(self) -> None:
        if on_step := self._options.on_step:
            for step in (await self.load_record()).step_table.iter_steps_from(self._next_step_id):
                self._next_step_id = step.id + 1
                on_step(step)


async def list_stopped_runs(
    history: History, run_ids: list[str], longest_sleep: float | None
) -> list[RunInfo]:
    """Return those of `run_ids` that have stopped.

    A paused run has not stopped if it continues within `longest_sleep` seconds without a decision.
    """
    horizon = float("inf") if longest_sleep is None else time.time() + longest_sleep
    return [
        run
        for run, wake_time in await history.runs.list_idle_runs(run_ids)
        if wake_time is None
        or wake_time > horizon
        or (run.waiting and run.waiting.reason == "approval")
    ]


async def load_result(record: RecordedRun, first_step_id: int = 0) -> RunResult:
    """Build the result of a stopped run, with the warnings of the steps from `first_step_id` on."""
    run, ended = record.info, record.endings[-1]
    last = None if ended.last_step is None else record.step_index.by_id[ended.last_step]
    output = await record.step_index.load_items(
        [(last.id, port) for port in last.outputs] if last else []
    )
    warnings = WarningCollector(run.attempt)
    if run.steps_with_warnings or run.steps_with_failed_items or run.status != RunStatus.COMPLETED:
        for step in record.step_table.iter_steps_from(first_step_id):
            warnings.add_step(step)
    segments = [segment for segment in record.legs if segment.first_step >= first_step_id]
    notes = [note for s in segments if s.attempt == run.attempt for note in s.notes] + ended.notes
    return RunResult(
        run.id, run.status, output, run.error, run.waiting, notes, warnings.format_lines()
    )


async def restore_resume_decisions(segment: Leg, record: RecordedRun, history: History) -> None:
    """Give `segment` the decisions of the resume that enqueued the run's current attempt."""
    first = next(started for started in record.legs if started.attempt == record.info.attempt)
    if first.handover is None:
        return
    segment.policy.answers = StepAnswers(first.handover.answers, keep=first.handover.keep)
    segment.discards_state_updates = first.handover.discards_state_updates
    if (released_ids := first.handover.released_effects) and first is record.legs[-1]:
        ledger = await history.effects.list_all_effects([record.id])
        released = [effect for effect in ledger if effect.id in released_ids]
        segment.repeat_counter = RepeatCounter([*await record.effects(), *released], released_ids)
