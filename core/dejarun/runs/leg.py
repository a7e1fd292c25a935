"""One segment of a run, from its SegmentStarted entry to its SegmentEnded entry."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.errors import Failure, HistoryError
from dejarun.common.garbage_collection import defer_collections
from dejarun.common.items import Item, encode_json
from dejarun.engine.control import RunController
from dejarun.engine.control_exceptions import RunPaused, StepFailed
from dejarun.engine.effect_policies import LivePolicy
from dejarun.engine.options import RunOptions, RunResult
from dejarun.engine.resume_state import ResumeState
from dejarun.engine.runner import Runner, RunnerOptions
from dejarun.engine.services import Services
from dejarun.engine.state import Frame
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variables import Variables
from dejarun.records.entries import (
    Decision,
    PayloadRef,
    RunInfo,
    RunStatus,
    SegmentEnded,
    SegmentStarted,
    Step,
    WaitCondition,
    WorkflowSnapshot,
)
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.repeats import RepeatCounter
from dejarun.runs.step_warnings import WarningCollector
from dejarun.storage.batch import RequestSlot, WriteBatch
from dejarun.storage.recorder import Recorder
from dejarun.storage.store import History
from dejarun.workflow.model import Workflow

if TYPE_CHECKING:
    from dejarun.runs.state_commit import StateTransaction


class Leg:
    """Executes and records one segment of a run, from its start or resume until it stops."""

    def __init__(
        self,
        services: Services,
        history: History,
        recorder: Recorder,
        run: RunInfo,
        workflows: Mapping[Path, Workflow],
        options: RunOptions,
        items: list[Item],
        *,
        record: RecordedRun | None = None,
        decision: Decision | None = None,
        step_limit: int | None = None,
    ) -> None:
        """Set up the runner, effect policy and variables for one segment of `run`.

        `record` holds the run's earlier segments, and `decision` answers a waiting approval.
        """
        self.notes: list[str] = []
        self.repeat_counter: RepeatCounter | None = None
        self.discards_state_updates = False
        """Set by a resume that resolves a state conflict in favour of the stored values."""
        self.is_owned_by_job = False
        """Whether the queue redelivers the run if this segment's end is not recorded."""
        self._history = history
        self._items = items
        self._variables = Variables(next(iter(workflows.values())).variables, recorder.payloads)
        self._is_executing = self._is_over = False
        self._is_interrupted = self._is_handed_back = False
        self._stop_request: str | None = None
        self._task: asyncio.Task[RunResult] | None = None
        self._record: RecordedRun | None = None
        self._has_earlier_steps = bool(record and record.step_table.next_step_id)
        self._has_earlier_state_updates = False
        self._warnings = WarningCollector(run.attempt)
        step_index = StepIndex(recorder.payloads)
        step_index.load_full_index = self._load_full_index
        step_index.on_add = self._warnings.add_step
        self.policy = LivePolicy(history, recorder)
        if options.debugger:
            self.policy = options.debugger.wrap_policy(self.policy)
        self.policy.may_have_earlier_writes = record is not None
        source_numbers, self._new_snapshots = _build_snapshots(
            workflows.values(), record.snapshots if record else {}, recorder, services
        )
        self.runner = Runner(
            services,
            run,
            workflows,
            source_numbers=source_numbers,
            step_index=step_index,
            policy=self.policy,
            recorder=recorder,
            resume_state=(
                self._restore_state(record, step_index, decision) if record else ResumeState()
            ),
            options=RunnerOptions(
                options.clock, options.seed, options.on_step, options.debugger, step_limit
            ),
            create_control=RunController(options).create_step_control,
        )
        self.runner.run_context.create_shared_state = lambda: self._state_transaction.state

    @cached_property
    def _state_transaction(self) -> StateTransaction:
        from dejarun.runs.state_commit import StateTransaction

        return StateTransaction(self._history, self.runner, self.load_record)

    @property
    def slot_request(self) -> RequestSlot | None:
        """The request for one of the workflow's `max_concurrent_runs` slots; None if unlimited."""
        workflow = self.runner.main
        if workflow.max_concurrent_runs is None:
            return None
        scope = encode_json([self.runner.run.environment, workflow.name]).decode()
        return RequestSlot(scope, workflow.max_concurrent_runs)

    @property
    def id(self) -> str:
        return self.runner.run.id

    @property
    def is_recorded(self) -> bool:
        return self._history.is_persistent

    async def load_record(self) -> RecordedRun:
        """Flush the journal, and return the run's up-to-date record.

        This is the only way to read a run that has no persistent history.
        """
        if self._record is None:
            self._record = RecordedRun(
                self.runner.run_context.services, self._history, self.runner.run
            )
        elif self._is_over and not self.is_recorded:
            return self._record
        await self.runner.recorder.flush()
        await self._record.load_new_entries(await self._history.runs.find_run(self.id))
        return self._record

    def _restore_state(
        self, record: RecordedRun, step_index: StepIndex, decision: Decision | None
    ) -> ResumeState:
        """Restore the steps and variables of `record`, and return the runner's `ResumeState`."""
        record.step_table.attach_to_live_index(step_index)
        unfinished: dict[str, list[Step]] = {}
        for step in record.step_table.list_unfinished_steps():
            unfinished.setdefault(addresses.get_block_prefix(step.address), []).append(step)
        decisions: dict[str, Decision] = {}
        assignments: dict[str, list[SegmentStarted]] = {}
        for segment in record.legs:
            if segment.set_before:
                assignments.setdefault(segment.set_before, []).append(segment)
            else:
                self._variables.override_values(segment.variables, segment.first_step)
            waiting = segment.decision and record.find_step_at(segment.decision.step)
            if segment.decision and waiting and waiting.id < segment.first_step:
                decisions[waiting.address] = segment.decision  # not consumed by its own segment
        if decision:
            decisions[decision.step] = decision
        return ResumeState(
            True,
            record.step_table.next_step_id,
            unfinished,
            decisions,
            assignments,
            record.load_workflow,
        )

    def record_segment_start(self, started: SegmentStarted) -> None:
        """Record `started`, and each workflow snapshot that the run does not have yet."""
        self.runner.recorder.add_entry(started)
        for snapshot in self._new_snapshots:
            self.runner.recorder.add_entry(snapshot)
        self.notes += started.notes
        self._variables.override_values(started.variables, started.first_step)

    def start_task(
        self, on_done: Callable[[Leg], None], recover_runs: Callable[[], Awaitable[object]]
    ) -> None:
        """Start executing the segment in a background task.

        `recover_runs` fails orphaned runs, which may hold the slot that this run waits for.
        """
        self._task = asyncio.create_task(self._run_segment(recover_runs))
        self._task.add_done_callback(lambda _: on_done(self))

    async def flush_journal(self, *, durable: bool = True) -> None:
        """Wait until the journal would survive a crash and, if `durable`, a power failure."""
        await self.runner.recorder.flush(durable=durable)

    async def result(self) -> RunResult:
        """Wait for the segment's result. Canceling the wait cancels the run and awaits cleanup."""
        assert self._task is not None
        try:
            return await asyncio.shield(self._task)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait([self._task])
            raise

    def pause(self) -> None:
        """Ask the run to pause before its next step."""
        self._stop_request = self._stop_request or "pause"
        self.runner.pause_requested.set()

    def cancel(self) -> None:
        """Cancel the run now. Writes in flight still finish and are recorded."""
        self._stop_request = "cancel"
        self._interrupt_step()

    def hand_back(self, *, interrupt: bool = False) -> None:
        """Pause the run before its next step, due at once so that another worker continues it.

        `interrupt` cancels the current step, as `cancel` does. A user's request takes precedence.
        """
        self._is_handed_back = True
        self.runner.pause_requested.set()
        if interrupt:
            self._interrupt_step()

    def _interrupt_step(self) -> None:
        if self._is_executing and not self._is_interrupted and self._task:
            self._task.cancel()
        self._is_interrupted = True

    async def _run_segment(self, recover_runs: Callable[[], Awaitable[object]]) -> RunResult:
        runner = self.runner
        try:
            # Queried now, so that the last write's outcome and the segment's end share a commit.
            if self._has_earlier_steps:
                store = self._history.shared_state
                self._has_earlier_state_updates = await store.has_state_updates(self.id)
            with defer_collections():
                ended = await self._execute_workflow(recover_runs)
                ended = await self._add_repeated_write_messages(ended)
                output = await self._load_output()
            ended = await self._record_segment_end(ended)
            if not self.is_recorded:
                record = await self.load_record()  # now, because its history closes with it
                for text in record.snapshots.values():
                    await record.load_snapshot(text)
            self._is_over = True
        except Exception as error:
            if not (self.is_owned_by_job and isinstance(error, HistoryError)):
                await self._record_internal_failure(error)
            raise
        finally:
            # The runner is part of a cycle, so its data would stay until the next collection.
            runner.step_index.release_steps()
            self._items = []
            await runner.run_context.handles.close()
        warnings = self._warnings.format_lines()
        return RunResult(
            self.id, ended.status, output, ended.error, ended.waiting, self.notes, warnings
        )

    async def _execute_workflow(
        self, recover_runs: Callable[[], Awaitable[object]]
    ) -> SegmentEnded:
        runner = self.runner
        status, error, waiting = RunStatus.COMPLETED, None, None
        self._is_executing = True
        try:
            if self._is_interrupted:
                raise asyncio.CancelledError
            if request := self.slot_request:
                from dejarun.runs.run_slots import wait_for_slot

                await wait_for_slot(self._history, runner, request, recover_runs)
            trigger = runner.main.get_trigger(runner.run.trigger)
            await runner.run_workflow(Frame(runner.main, self._variables), trigger, (), self._items)
        except StepFailed as failed:
            status, error = RunStatus.FAILED, failed.failure
        except RunPaused as pause:
            status, waiting = RunStatus.PAUSED, pause.waiting
        except asyncio.CancelledError:
            status = RunStatus.CANCELED
        finally:
            self._is_executing = False
        now, last = time.time(), runner.last_step
        if self._is_handed_back and self._stop_request != "cancel":
            if status is RunStatus.CANCELED:
                step = last.address if last else runner.run.trigger
                status, waiting = RunStatus.PAUSED, WaitCondition("pause", step)
            if waiting and waiting.reason == "pause" and not self._stop_request:
                waiting = replace(waiting, until=now)
        return SegmentEnded(
            runner.run.attempt, status, now, error, waiting, last_step=last.id if last else None
        )

    async def _record_segment_end(self, ended: SegmentEnded) -> SegmentEnded:
        """Record `ended` and, if the run completed, commit its `$state` updates.

        Returns the recorded entry, which is a failure if those updates conflict with another run's.
        """
        runner = self.runner
        may_commit = ended.status is RunStatus.COMPLETED and not self.discards_state_updates
        has_used_state = runner.run_context.shared_state is not None
        if may_commit and (has_used_state or self._has_earlier_state_updates):
            return await self._state_transaction.commit_run(ended)
        runner.recorder.add_entry(ended)
        await runner.recorder.flush()
        return ended

    async def _add_repeated_write_messages(self, ended: SegmentEnded) -> SegmentEnded:
        if self.repeat_counter is None:
            return ended
        await self.runner.recorder.flush()
        notes = self.repeat_counter.build_notes(await self._history.effects.list_effects(self.id))
        self.notes += notes
        return replace(ended, notes=notes)

    async def _load_output(self) -> list[Item]:
        last = self.runner.last_step
        return await self.runner.step_index.load_items(
            [(last.id, port) for port in last.outputs] if last else []
        )

    async def _record_internal_failure(self, error: Exception) -> None:
        """Record `error` as the run's failure, bypassing the failed recorder; ignore storage
        errors."""
        kind = "history" if isinstance(error, HistoryError) else "internal-error"
        message = self.runner.run_context.services.secrets.mask_text(str(error) or repr(error))
        failure = Failure("", None, message, None, kind=kind, summary=kind.replace("-", " "))
        ended = SegmentEnded(self.runner.run.attempt, RunStatus.FAILED, time.time(), failure)
        with suppress(HistoryError):
            await self.runner.recorder.flush()
        with suppress(HistoryError):
            segment_number = self.runner.recorder.segment_number
            await self._history.commit_batch(WriteBatch(self.id, segment_number, [ended]))

    async def _load_full_index(self) -> StepIndex:
        return (await self.load_record()).step_index


def _build_snapshots(
    workflows: Iterable[Workflow],
    recorded: Mapping[int, WorkflowSnapshot],
    recorder: Recorder,
    services: Services,
) -> tuple[dict[Workflow, int], list[WorkflowSnapshot]]:
    """Return the snapshot number of each workflow, and the snapshots that `recorded` lacks."""

    def store_text(text: str) -> PayloadRef:
        return recorder.payloads.put_payload(services.secrets.mask_text(text).encode())

    latest = {snapshot.file: snapshot for snapshot in recorded.values()}
    numbers, new_snapshots = {}, []
    for number, workflow in enumerate(workflows, max(recorded, default=-1) + 1):
        file, text = workflow.source.name, store_text(workflow.source.text)
        modules = {path: store_text(source) for path, source in workflow.modules.items()}
        snapshot = latest.get(file)
        content = text, modules, encode_json(workflow.project_variables)
        if (
            snapshot is None
            or (snapshot.text, snapshot.modules, snapshot.project_variables) != content
        ):
            snapshot = WorkflowSnapshot(number, file, workflow.name, *content)
            new_snapshots.append(snapshot)
        numbers[workflow] = snapshot.number
    return numbers, new_snapshots
