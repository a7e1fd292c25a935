"""The runner of a replay. It records in memory, and continues past failures."""

from __future__ import annotations

import time
from collections.abc import Container
from typing import Any, cast

from msgspec.structs import replace

from dejarun.common.errors import Failure, NodeError
from dejarun.common.items import Item
from dejarun.engine.control_exceptions import StepFailed
from dejarun.engine.effect_policies import LivePolicy
from dejarun.engine.execute import execute, get_skip_reason
from dejarun.engine.options import RunOptions
from dejarun.engine.resume_state import ResumeState
from dejarun.engine.runner import Runner, RunnerOptions, TriggerInput
from dejarun.engine.seeds import derive_seed
from dejarun.engine.services import Services
from dejarun.engine.shared_state import SharedState
from dejarun.engine.state import Frame
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.nodes.results import Effects, Output
from dejarun.records.entries import Entry, PortRef, RunInfo, SegmentStarted, Step, StepStatus
from dejarun.replay.control import ReplayController
from dejarun.replay.draft import Draft
from dejarun.replay.policy import ReplayPolicy, has_recorded_config
from dejarun.replay.result import ReplayedStep
from dejarun.replay.reuse import ReuseTracker
from dejarun.replay.shared_state import has_same_state
from dejarun.replay.state import Gaps, ReplayState, get_full_index, map_missing_item_indexes
from dejarun.replay.step import ReplayExecution
from dejarun.secrets.dry_run import is_dry_run
from dejarun.storage.payloads import PayloadBuffer
from dejarun.storage.recorder import Recorder
from dejarun.workflow.model import Node

_NO_OUTPUT_REASON = "its output is unknown in this replay"
_NEW_RUN = ResumeState()
_DEFAULT_OPTIONS = RunOptions()


class ReplayStopped(BaseException):
    """Raised to end a replay early: at its deadline, or after the step `stop_after`."""


class _DiscardingRecorder:
    """A no-op replacement for `Recorder`, so that a replay writes nothing to the history."""

    is_full = False
    failure = None

    def __init__(self, payloads: PayloadBuffer) -> None:
        self.payloads = payloads

    def add_entry(self, entry: Entry) -> None:
        pass

    def remove_pending_entry(self, step: Step) -> bool:
        return True

    def commit(self, *operations: object) -> None:
        pass


class ReplayRunner(Runner):
    def __init__(
        self,
        services: Services,
        run: RunInfo,
        draft: Draft,
        replay: ReplayState,
        reuse: ReuseTracker | None,
        *,
        live_nodes: Container[Node],
        deadline: float | None,
        stop_after: str | None,
    ) -> None:
        """Create a runner that replays `run` against `draft`.

        It stops at `deadline`, a value of `time.monotonic`, or after the step address `stop_after`.
        """
        self.replay_policy = ReplayPolicy(replay.source)
        # A confirmed write may contain a derived value, so the root is not the public run id.
        _, trigger_seed = replay.source.find_clock_and_seed(replay.source.run.trigger) or (0, "")
        super().__init__(
            services,
            run,
            draft.workflows,
            source_numbers=draft.source_numbers,
            step_index=replay.step_index,
            # A runner queries the ledger only when it continues a run.
            policy=cast(LivePolicy, self.replay_policy),
            recorder=cast(Recorder, _DiscardingRecorder(replay.step_index.payloads)),
            resume_state=_NEW_RUN,
            options=RunnerOptions(seed=trigger_seed or run.id or run.workflow),
            create_control=cast(Any, ReplayController(_DEFAULT_OPTIONS).create_step_control),
        )
        self.run_context.create_shared_state = lambda: SharedState(
            replay.source.create_state_source(), replay.step_index.payloads
        )
        self.steps: dict[str, ReplayedStep] = {}
        self.has_response_changed = False
        self._draft = draft
        self._replay = replay
        self._reuse = reuse
        self._live_nodes = live_nodes
        self._deadline = deadline
        self._stop_after = stop_after
        self._handler_count = 0
        """The number of enclosing blocks whose `on_error` handles a failure inside them."""
        record = replay.source.record
        if record and record.is_external:
            self.run_context.run = record.get_run_variable() | self.run_context.run
        self._pending_overrides: list[SegmentStarted] = [
            segment for segment in (record.legs[1:] if record else ()) if segment.variables
        ]

    def close(self) -> None:
        """Break the runner's reference cycles, so that a result is freed without a collection."""
        self.run_context.create_control = None
        del self._execute

    def release_steps(self, frame: Frame, outer: Frame) -> None:
        """Do nothing: a replay keeps the steps of a finished block as part of its result."""

    def create_step_context(
        self, frame: Frame, node: Node, inputs: tuple[PortRef, ...], items: list[Item]
    ) -> ReplayExecution:
        replay = self._replay
        address = self._get_recorded_address(frame, node)
        if clock_and_seed := replay.source.find_clock_and_seed(address):
            replay.clock, seed = clock_and_seed
        else:
            seed = derive_seed(self._root_seed, frame.prefix + node.id)
        step = ReplayExecution(
            self.run_context, frame, node, self._next_id, inputs, items, replay.clock, seed
        )
        step.replay, step.recorded_address = replay, address
        step.dependencies = self._draft.get_dependencies(frame.workflow, node)
        return step

    async def run_step(
        self, frame: Frame, node: Node, earlier: Step | None, trigger_input: TriggerInput
    ) -> None:
        await self.yield_to_event_loop()
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise ReplayStopped
        replay, reuse = self._replay, self._reuse
        inputs = trigger_input[0] if trigger_input else self.resolve_links(frame, node.inputs)
        recorded = replay.find_recorded_step(self._get_recorded_address(frame, node))
        if self._pending_overrides and recorded and not node.is_block:
            self._apply_overrides(frame, recorded)
        dependencies = self._draft.get_dependencies(frame.workflow, node)
        has_partial_input = replay.is_partial(inputs)
        is_blocked = bool(replay.uncertainty_count) and self._reads_unknown_value(frame, node)
        if reuse and isinstance(node.node_type, RecordedOnlyNode):
            is_blocked = is_blocked or reuse.has_changed_reference(dependencies)
        has_same_input = has_same_context = False
        if reuse and recorded and recorded.seed and not (has_partial_input or is_blocked):
            has_same_input = await reuse.has_same_input(inputs, recorded)
            if has_same_input and trigger_input and frame.depth:
                # The `fields` of the call can change the items of the same input.
                has_same_input = await reuse.has_output(recorded, trigger_input[1])
            has_same_context = has_same_input and reuse.has_same_context(
                frame, node, dependencies, recorded
            )
        if has_same_context and recorded and recorded.state_access:
            has_same_context = await has_same_state(self.run_context, recorded)
        is_live = node in self._live_nodes
        if has_same_context and recorded and recorded.finished and not (node.is_block or is_live):
            await self._copy_recorded_step(frame, node, inputs, recorded)
        else:
            items = trigger_input[1] if trigger_input else await self.step_index.load_items(inputs)
            step = self.create_step_context(frame, node, inputs, items)
            step.recorded, step.is_live = recorded, is_live
            step.has_same_input, step.has_partial_input = has_same_input, has_partial_input
            step.isolates_failures = dependencies.is_item_wise and not self._handler_count
            if has_partial_input:
                step.input_gaps = replay.collect_missing_item_indexes(inputs)
                is_blocked = is_blocked or not items or dependencies.needs_all_items
            if is_blocked and (has_partial_input or not get_skip_reason(step)):
                step.mark_unverified()
            await self._execute_step(step, has_same_context)
        if trigger_input:
            self.steps[frame.prefix + node.id].trigger_items = trigger_input[1]
        if self._stop_after == frame.prefix + node.id:
            raise ReplayStopped

    def _get_recorded_address(self, frame: Frame, node: Node) -> str:
        node_id = self._reuse.get_recorded_id(frame.workflow, node.id) if self._reuse else node.id
        return self._replay.recorded_prefixes[frame.prefix] + node_id

    def _apply_overrides(self, frame: Frame, recorded: Step) -> None:
        """Apply the variables that a resume or the debugger set before `recorded` ran."""
        while self._pending_overrides and self._pending_overrides[0].first_step <= recorded.id:
            segment = self._pending_overrides.pop(0)
            variables = frame.variables if segment.set_before else self._root_frame.variables
            variables.override_values(segment.variables)

    async def run_from_trigger(self, frame: Frame, items: list[Item]) -> None:
        self._root_frame = frame
        await self.run_workflow(frame, self.main.get_trigger(self.run.trigger), (), items)

    def _reads_unknown_value(self, frame: Frame, node: Node) -> bool:
        replay = self._replay
        dependencies = self._draft.get_dependencies(frame.workflow, node)
        if dependencies.reads_loop and frame.prefix in replay.renumbered_prefixes:
            return True
        if node not in self._live_nodes and any(
            (id(frame.workflow), handle) in replay.unknown_handles
            for handle in dependencies.handles
        ):
            return True
        return replay.reads_unknown_variable(frame, dependencies)

    async def _copy_recorded_step(
        self, frame: Frame, node: Node, inputs: tuple[PortRef, ...], recorded: Step
    ) -> None:
        variables = frame.variables
        step = replace(
            recorded,
            id=self._next_id,
            address=frame.prefix + node.id,
            node=node.id,
            inputs=inputs,
            variables=variables.snapshot,
        )
        self._next_id += 1
        if recorded.variables_after is not None:
            changes = await variables.load_changes(recorded.variables, recorded.variables_after)
            variables.replay_changes(changes, step.id)
        if node.assigned_variables and recorded.status is StepStatus.COMPLETED:
            self._replay.unknown_variables[variables] -= node.assigned_variables
        if recorded.effects != "pure":
            self.replay_policy.reused_steps.add(recorded.address)
        self._replay.clock = recorded.clock
        self.step_index.add_step(step)
        self.steps[step.address] = ReplayedStep(self.run_context, frame, node, step, recorded, True)

    async def _execute_step(self, step: ReplayExecution, has_same_context: bool) -> None:
        frame, node, recorded = step.frame, step.node, step.recorded
        if node.effects in (Effects.WRITES, Effects.UNDECLARED) and not (
            recorded and recorded.finished
        ):
            rerun = await self._replay.source.find_rerun_clock_and_seed(step.effect_scope)
            step.clock, step.seed = rerun or (step.clock, step.seed)
        reason = get_skip_reason(step)
        started = self.start_step(
            step.address,
            node.id,
            node.type,
            frame,
            step.inputs,
            step.effects,
            step.clock,
            step.seed,
        )
        if node.is_block and self._reuse:
            self._reuse.enter_block(frame, node, recorded, step.has_same_input)
        output, error = Output(), None
        is_handler = node.is_block and step.continues_after_errors
        uncertainty_count = self._replay.uncertainty_count
        self._handler_count += is_handler
        dry_run_token = is_dry_run.set(not step.is_live)
        try:
            if not step.is_unverified:
                output = await execute(step)
        except NodeError as cause:
            if not (step.is_unverified or cause.item in step.unverified_items):
                error = step.build_failure(cause)
        finally:
            is_dry_run.reset(dry_run_token)
            self._handler_count -= is_handler
        lacks_response = not node.is_block and (step.is_unverified or step.unverified_items)
        if (
            lacks_response
            and recorded
            and await self._is_recorded_result_valid(step, has_same_context)
        ):
            if recorded.finished:
                self._replay.uncertainty_count = uncertainty_count
                await self._copy_recorded_step(frame, node, step.inputs, recorded)
                return
            error = error or self._reuse_recorded_failure(step, recorded)
            if not (step.is_unverified or step.unverified_items):
                self._replay.uncertainty_count = uncertainty_count
        self._finish_execution(step, started, output, error, reason)

    async def _is_recorded_result_valid(
        self, step: ReplayExecution, has_same_context: bool
    ) -> bool:
        """Return whether the recorded result can be reused for `step`, which lacks a response.

        A run of format 1 has no reads, and no run has the response to a rejected write.
        """
        if step.is_live or not step.has_same_input:
            return False
        if has_same_context:
            return True
        node = step.node
        return (
            node.type not in step.frame.workflow.modules
            and not node.compiled_config.deferred_expressions
            and not node.assigned_variables
            and step.effects is Effects.READS
            and not (step.recorded and (step.recorded.reads or step.recorded.messages))
            and await has_recorded_config(step)
        )

    def _reuse_recorded_failure(self, step: ReplayExecution, recorded: Step) -> Failure | None:
        failure = recorded.error
        if failure is None or not (step.is_unverified or failure.item in step.unverified_items):
            return None
        step.requests[:] = [request for request in step.requests if request.item != failure.item]
        step.unverified_items.discard(failure.item or 0)
        step.is_unverified = False
        error = NodeError(
            failure.message, kind=failure.kind, summary=failure.summary, details=failure.details
        )
        error.item = failure.item
        if step.isolates_failures and failure.item is not None:
            step.item_errors[failure.item] = error
            return None
        return step.build_failure(error)

    def _finish_execution(
        self,
        step: ReplayExecution,
        started: Step,
        output: Output,
        error: Failure | None,
        reason: str | None,
    ) -> None:
        replay, frame, node = self._replay, step.frame, step.node
        failures = _list_failures(step, error)
        is_unverified = bool(
            step.is_unverified
            or step.unverified_items
            or step.has_partial_input
            or step.block_gaps is not None
        )
        is_handled = error is not None and self._handler_count > 0
        is_partial = is_unverified or bool(failures)
        output = Output() if error or step.is_unverified else step.remove_missing_items(output)
        status = StepStatus.SKIPPED if reason else StepStatus.COMPLETED
        if is_handled:
            status = StepStatus.FAILED
        elif is_partial and not any(items for items, _ in output.ports.values()):
            status, reason = StepStatus.SKIPPED, _NO_OUTPUT_REASON
        if is_partial:
            self._mark_partial(step, output, is_handled and not is_unverified, error is not None)
        elif step.assigned:
            frame.variables.assign_values(step.assigned)
            replay.unknown_variables[frame.variables] -= step.assigned.keys()
        if step.state_access and not is_partial:
            self.run_context.get_shared_state().apply_step(step)
        record = self.finish_step(
            started,
            frame,
            status=status,
            reason=reason,
            error=failures[0] if failures else None,
            outputs=self._store_output(started.id, node, output),
            ends=step.ends,
            **self._build_record_fields(step),
        )
        recorded = step.recorded
        is_changed = self._reuse is not None and not self._reuse.compare_outputs(
            record, recorded, is_partial=is_partial
        )
        if step.response is not None and self._reuse:
            self.has_response_changed |= not recorded or recorded.config != record.config
        self.steps[step.address] = ReplayedStep(
            self.run_context,
            frame,
            node,
            record,
            recorded,
            is_changed=is_changed,
            has_partial_input=step.has_partial_input,
            is_unverified=is_unverified,
            failures=() if is_handled else failures,
            requests=step.requests,
            resolved_config=step.resolved,
        )
        if error and is_handled:
            raise StepFailed(error, only_branch=node.on_error == "stop_branch")

    def _mark_partial(
        self, step: ReplayExecution, output: Output, is_handled: bool, has_failed: bool
    ) -> None:
        """Record that the output of `step` lacks items, unless `is_handled`.

        `is_handled` means that an enclosing block handles the failure, as in a real run.
        """
        replay, node = self._replay, step.node
        if is_handled:
            return
        replay.uncertainty_count += 1
        gaps: Gaps = step.block_gaps or ()
        if step.block_gaps is None and "main" in node.ports:
            missing = [*step.input_gaps, *step.unverified_items, *step.item_errors]
            if step.dependencies.is_item_wise and (step.is_unverified or has_failed):
                missing = [*step.input_gaps, *range(len(step.items))]
            if step.dependencies.is_item_wise or not step.dependencies.needs_all_items:
                gaps = map_missing_item_indexes(missing, output.ports.get("main", ((), ()))[1])
        replay.partial_steps[step.id] = gaps
        assigned_variables = node.assigned_variables
        is_body_complete = node.is_block and not (
            step.is_unverified or step.has_partial_input or step.is_truncated or has_failed
        )
        if not is_body_complete:
            assigned_variables = step.dependencies.assigned_variables
            replay.uncertain_addresses |= {step.recorded_address, step.effect_scope}
        replay.unknown_variables[step.frame.variables] |= assigned_variables
        if step.is_unverified or has_failed:
            replay.unknown_handles.add((id(step.frame.workflow), node.id))


def _list_failures(step: ReplayExecution, error: Failure | None) -> list[Failure]:
    """Return the step's failures, with the indexes that its items have if none is missing."""
    failures = [error] if error else []
    seen: set[int] = set()
    for index, item_error in sorted(step.item_errors.items()) if not step.is_unverified else ():
        if id(item_error) not in seen:  # an error of the whole step is attached to every item
            seen.add(id(item_error))
            item_error.item = index
            failures.append(step.build_failure(item_error))
    for failure in failures if step.input_gaps else ():
        if failure.item is not None and failure.step == step.address:
            present = f"item {failure.item}"
            failure.item = get_full_index(failure.item, step.input_gaps)
            failure.message = failure.message.replace(f"in {present}", f"in item {failure.item}", 1)
    return failures
