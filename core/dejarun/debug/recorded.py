"""Steps through a recorded run in both directions. Only the user's expressions are executed."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dejarun.common import addresses
from dejarun.common.errors import Conflict, NoRecord
from dejarun.common.items import Json
from dejarun.debug.breakpoints import Breakpoint, Breakpoints, Match
from dejarun.debug.session import (
    Session,
    SessionListener,
    StepMode,
    StopEvent,
    StopReason,
    create_failure_stop,
)
from dejarun.debug.stack_frames import StackFrame, label_iterations
from dejarun.debug.timeline import Position, Timeline
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.nodes.results import Effects
from dejarun.records.entries import Step
from dejarun.records.page_index import has_own_failure
from dejarun.rerun.target import RerunTarget
from dejarun.runs.recorded import RecordedRun

if TYPE_CHECKING:
    from dejarun.project import File, Project

_YIELD_INTERVAL_SECONDS = 0.01


async def open_recorded_session(
    project: Project,
    listener: SessionListener,
    breakpoints: Breakpoints,
    run: str,
    *,
    file: File | None = None,
    stop_on_entry: bool = False,
) -> RecordedSession:
    """Open a debug session that steps through the recorded `run`.

    With `file`, the run names `last` and `last-failed` refer to that workflow's runs.
    """
    project.services.sandbox.prestart_worker()
    is_relative = file is not None and run in ("last", "last-failed")
    name = (await project.load(file)).name if file and is_relative else None
    record = await project.record(run, workflow=name)
    return RecordedSession(project, listener, breakpoints, record, stop_on_entry)


@dataclass
class _HitCounter:
    """A breakpoint's hits, numbered from the start of the run regardless of stepping direction."""

    hits: dict[int, int]
    """The hit number by step id, for the steps that have one."""
    last_counted: Position | None = None


class RecordedSession(Session):
    def __init__(
        self,
        project: Project,
        listener: SessionListener,
        breakpoints: Breakpoints,
        record: RecordedRun,
        stop_on_entry: bool,
    ) -> None:
        super().__init__(project, listener, breakpoints)
        self.title = f"recorded run {record.info.short_id}"
        self._record = record
        self._timeline = Timeline(record)
        if next(self._timeline.iter_positions(None, 1), None) is None:
            raise NoRecord(f"Run {record.info.short_id} has no step yet.")
        self._files = {
            number: record.get_snapshot_file(text) for number, text in record.snapshots.items()
        }
        self._stop_on_entry = stop_on_entry
        self._position: Position | None = None
        self._pause_requested = False
        self._next_yield_time = 0.0
        self._counts: WeakKeyDictionary[Breakpoint, _HitCounter] = WeakKeyDictionary()

    def start_execution(self) -> None:
        run = self._record.info
        self.listener.on_output(
            f"Walking run {run.short_id} of `{run.workflow}` ({run.status}). Nothing is executed."
        )
        mode = StepMode.INTO if self._stop_on_entry else StepMode.CONTINUE
        self._run_in_background(self._move_to_next_stop(mode.get_max_stop_depth(0), 1, "entry"))

    def continue_execution(self, mode: StepMode, *, backwards: bool = False) -> None:
        self.get_current_stop()
        self.stop, self._pause_requested = None, False
        max_depth = mode.get_max_stop_depth(self._position.depth if self._position else 0)
        self._run_in_background(self._move_to_next_stop(max_depth, -1 if backwards else 1, "step"))

    def request_pause(self) -> None:
        self._pause_requested = True

    async def close(self, *, cancel: bool = False) -> None:
        if self._task:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    async def set_variable(self, stack_frame: StackFrame, name: str, user_input: str) -> Json:
        raise Conflict("A recorded run cannot be changed.")

    async def _move_to_next_stop(self, max_depth: int, direction: int, reason: StopReason) -> None:
        timeline, breakpoints = self._timeline, self.breakpoints
        can_stop_anywhere = (
            breakpoints.before_write
            or self._pause_requested
            or any(map(breakpoints.has_node, self._record.step_table.list_node_ids()))
        )
        stop = None
        for position in timeline.iter_positions(
            self._position, direction, None if can_stop_anywhere else max_depth
        ):
            step = position.step
            if breakpoints.has_node(step.node):
                stop = await self._evaluate_breakpoints(position)
            if step.error and breakpoints.on_failure and has_own_failure(step):
                stop = create_failure_stop(step.error)
            elif stop:
                pass
            elif breakpoints.before_write and step.effects == Effects.WRITES:
                stop = StopEvent("write", f"`{step.address}` wrote here.")
            elif position.depth <= max_depth:
                stop = StopEvent(reason)
            elif self._pause_requested:
                stop = StopEvent("pause")
            else:
                continue
            break
        else:
            position = next(timeline.iter_positions(None, -direction))
            stop = StopEvent("end", f"This is the {'last' if direction > 0 else 'first'} step.")
        self._position = position
        stop.stack = await self._build_stack(position.step)
        self._publish_stop(stop)

    async def _evaluate_breakpoints(self, position: Position) -> StopEvent | None:
        step = position.step
        if not (
            node_breakpoints := self.breakpoints.list_for_node(self._files[step.source], step.node)
        ):
            return None
        context = await self._create_context(step)
        matches = [
            (breakpoint, match, await self._get_hit_number(breakpoint, position))
            for breakpoint in node_breakpoints
            if (match := await self._match_breakpoint(breakpoint, context))
        ]
        return await self._trigger_breakpoints(context, matches)

    async def _match_breakpoint(self, breakpoint: Breakpoint, step: StepExecution) -> Match | None:
        if time.monotonic() > self._next_yield_time:
            await asyncio.sleep(0)  # yield, so that a pause request can interrupt a long search
            self._next_yield_time = time.monotonic() + _YIELD_INTERVAL_SECONDS
        return await breakpoint.match_items(step, self._report_warning)

    async def _get_hit_number(self, breakpoint: Breakpoint, position: Position) -> int:
        if not breakpoint.hit_count:
            return 0
        counter = self._counts.setdefault(breakpoint, _HitCounter({}))
        file = self._files[position.step.source]
        for earlier in self._timeline.iter_positions(counter.last_counted, 1):
            if earlier.path > position.path:
                break
            step = earlier.step
            if (
                step.node == breakpoint.node
                and self._files[step.source] == file
                and (
                    not breakpoint.condition
                    or await self._match_breakpoint(breakpoint, await self._create_context(step))
                )
            ):
                counter.hits[step.id] = len(counter.hits) + 1
            counter.last_counted = earlier
        return counter.hits.get(position.step.id, 0)

    async def _create_context(self, step: Step, *, load_input: bool = True) -> StepExecution:
        target = RerunTarget.from_step(await self._record.load_workflow(step), self._record, step)
        return await target.create_step_context(
            self.project.services, BlockingPolicy(), load_input=load_input
        )

    async def _build_stack(self, step: Step) -> list[StackFrame]:
        ancestors = (
            self._record.find_step_at(address)
            for address in reversed(addresses.list_ancestors(step.address))
        )
        frames = [StackFrame(await self._create_context(step), step)]
        for block in ancestors:
            if block and block.key is None:
                context = await self._create_context(block, load_input=False)
                input_loader = partial(self._record.input, block)
                frames.append(StackFrame(context, block, input_loader=input_loader))
        return label_iterations(frames)
