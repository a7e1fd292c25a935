"""Execution of loops, calls, waits, approvals and responses in a replay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from dejarun.common.items import Item, Json
from dejarun.engine.control import RunController, StepControl
from dejarun.engine.control_exceptions import StepFailed
from dejarun.engine.loops import Loop
from dejarun.engine.loops import _Iteration as Iteration
from dejarun.engine.loops import _IterationResult as IterationResult
from dejarun.engine.runner import Runner
from dejarun.engine.state import Frame
from dejarun.nodes.context import LoopPlan, TurnResult
from dejarun.nodes.results import Output
from dejarun.records.entries import Decision, Step, StepStatus
from dejarun.replay.state import get_full_index
from dejarun.replay.step import ReplayExecution
from dejarun.workflow.loader import resolve_callee_file


class ReplayControl(StepControl):
    """The control flow of a replayed step: it skips waits, reuses approvals and sends nothing."""

    _step: ReplayExecution

    async def run_loop(self, plan: LoopPlan) -> Output:
        step = self._step
        is_per_item = plan.batch == 1 and (plan.sizes, plan.times, plan.condition) == (None,) * 3
        if step.has_partial_input and (plan.only_last or not is_per_item):
            raise step.mark_unverified()
        return await _ReplayLoop(self._runner, step, replace(plan, concurrency=1)).run()

    async def run_turn(self, item: int, conversation: Item) -> TurnResult:
        step, replay = self._step, self._step.replay
        if step.has_partial_input or step.is_unverified:  # the recorded turn number is unknown
            raise step.mark_unverified()
        number, uncertainty_count = self._get_turn_runner().next_number, replay.uncertainty_count
        replay.recorded_prefixes[f"{step.address}/{number}/"] = f"{step.recorded_address}/{number}/"
        try:
            result = await super().run_turn(item, conversation)
        finally:
            if replay.uncertainty_count != uncertainty_count:
                step.mark_unverified()
        if step.is_unverified:
            raise step.mark_unverified()
        return result

    async def call_workflow(self, variables: Mapping[str, Json], items: list[Item]) -> Output:
        step, replay = self._step, self._step.replay
        prefix = f"{step.address}/"
        replay.recorded_prefixes[prefix] = f"{step.recorded_address}/"
        uncertainty_count = replay.uncertainty_count
        try:
            output = await super().call_workflow(variables, items)
        finally:
            # If an unverified step failed, `on_error` would replace the call's whole output.
            if step.continues_after_errors and replay.uncertainty_count != uncertainty_count:
                step.mark_unverified()
        callee_file = resolve_callee_file(step.frame.workflow, step.node.callee or "")
        for node in reversed(self._runner.get_workflow(callee_file).nodes):
            inner = replay.step_index.by_address[prefix + node.id]
            if inner.id in replay.partial_steps:
                step.block_gaps = list(replay.partial_steps[inner.id])
                # Without known items, it is not known which step gives the call's output.
                return output if inner.status is StepStatus.COMPLETED else Output()
            if inner.status is StepStatus.COMPLETED:
                break
        return output

    async def sleep_until(self, until: float) -> None:
        pass

    def wait_for_approval(self, message: str | None, until: float | None) -> Decision | None:
        step = self._step
        decision = step.replay.source.find_decision(step.recorded_address)
        if decision is None:
            raise step.mark_unverified()
        return None if decision == "expired" else decision

    def send_response(self, response: Json) -> None:
        self._step.response = response


class ReplayController(RunController):
    def create_step_control(self, runner: Runner, step: ReplayExecution) -> StepControl:  # type: ignore[override]
        return ReplayControl(self, runner, step)


class _ReplayLoop(Loop):
    """Runs the iterations in sequence, each against the recorded one with the same items."""

    _step: ReplayExecution
    _uncertainty_count = 0

    def _iter_iterations(self, first: int, seen: Counter[str]) -> Iterator[Iteration]:
        for iteration in super()._iter_iterations(first, seen):
            yield iteration._replace(number=get_full_index(iteration.number, self._step.input_gaps))

    async def _run_and_collect(self, iteration: Iteration) -> None:
        step, replay = self._step, self._step.replay
        if step.has_partial_input:
            replay.renumbered_prefixes.add(f"{self._prefix}{iteration.number}/")
            replay.unknown_variables[step.frame.variables] |= step.dependencies.assigned_variables
            self._add_missing_item_indexes([0] * (iteration.number - self._next_to_collect))
        self._next_to_collect = iteration.number
        self._uncertainty_count = replay.uncertainty_count
        await super()._run_and_collect(iteration)

    async def _execute_body(self, iteration: Iteration, frame: Frame) -> Step:
        step, replay = self._step, self._step.replay
        recorded = self._find_recorded_iteration(iteration)
        address = recorded.address if recorded else f"{step.recorded_address}/{iteration.number}"
        replay.recorded_prefixes[frame.prefix] = f"{address}/"
        is_same_input = step.has_same_input and self._plan.condition is None
        if is_same_input and recorded and recorded.digest == iteration.digest:
            replay.unchanged_feeds.add(self._runner.next_id)
        return await super()._execute_body(iteration, frame)

    def _find_recorded_iteration(self, iteration: Iteration) -> Step | None:
        step = self._step
        recorded = step.replay.find_recorded_step(f"{step.recorded_address}/{iteration.number}")
        if recorded and recorded.key == iteration.key:
            return recorded
        return self._recorded_by_key.get(iteration.key, recorded)

    @cached_property
    def _recorded_by_key(self) -> dict[str | None, Step]:
        record = self._step.replay.source.record
        iterations = (
            record.step_table.list_iterations(self._step.recorded_address) if record else ()
        )
        return {iteration.key: iteration for iteration in iterations}

    @property
    def _is_outcome_unknown(self) -> bool:
        """Whether the current iteration's output is unknown.

        It is if a step is unverified and the loop's `on_error` would handle that step's failure.
        """
        step = self._step
        is_uncertain = step.replay.uncertainty_count != self._uncertainty_count
        return is_uncertain and step.continues_after_errors

    def _collect_result(self, result: IterationResult) -> None:
        replay = self._step.replay
        if self._is_outcome_unknown:
            self._add_missing_item_indexes([0])
            if self._plan.condition:
                self._truncate_loop()
            result = IterationResult(result.record, [], [], [])
        elif replay.is_partial(result.ends):
            self._add_missing_item_indexes(replay.collect_missing_item_indexes(result.ends))
        super()._collect_result(result)

    async def _build_next_iteration(
        self, number: int, record: Step, frame: Frame
    ) -> Iteration | None:
        step, replay = self._step, self._step.replay
        if replay.is_partial(record.carry or ()) or replay.reads_unknown_variable(
            frame, step.dependencies
        ):
            self._truncate_loop()
            return None
        recorded = replay.find_recorded_step(replay.recorded_prefixes[frame.prefix][:-1])
        if step.recorded and recorded:
            # The condition's clock is not recorded. It was read when the iteration ended.
            microseconds = recorded.started + recorded.elapsed - step.recorded.started
            replay.clock = step.recorded.clock + microseconds // 1000
        uncertainty_count = replay.uncertainty_count
        try:
            next_iteration = await super()._build_next_iteration(number, record, frame)
        except StepFailed:
            if replay.uncertainty_count == uncertainty_count:
                raise
        if replay.uncertainty_count != uncertainty_count:
            self._truncate_loop()
            return None
        return next_iteration

    def _truncate_loop(self) -> None:
        self._next = None
        self._step.is_truncated = True
        self._add_missing_item_indexes([])
        if self._plan.only_last:
            self._step.mark_unverified()

    def _add_missing_item_indexes(self, gaps: list[int]) -> None:
        step = self._step
        offset = 0 if self._plan.only_last else len(self._output.ports.get("main", ((),))[0])
        if step.block_gaps is None or self._plan.only_last:
            step.block_gaps = []
        step.block_gaps += [offset + gap for gap in gaps]
