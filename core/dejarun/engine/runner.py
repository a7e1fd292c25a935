"""Traverses a workflow. It reuses completed steps, and executes and records the others."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

from msgspec.structs import replace

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, encode_json
from dejarun.engine import control_exceptions
from dejarun.engine.context import StepExecution
from dejarun.engine.control_exceptions import RunPaused, StepFailed
from dejarun.engine.effect_policies import LivePolicy, find_rerun_clock_and_seed
from dejarun.engine.execute import execute, get_skip_reason
from dejarun.engine.read_log import get_inherited_reads
from dejarun.engine.replayed_clocks import ReplayedClocks
from dejarun.engine.resume_state import ResumeState
from dejarun.engine.seeds import derive_seed, generate_seed
from dejarun.engine.services import Services
from dejarun.engine.state import Frame, RunContext, StepState
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variable_replay import VariableReplayer
from dejarun.nodes.base import ControlNode
from dejarun.nodes.context import FlowControl
from dejarun.nodes.results import Effects, Output
from dejarun.records.entries import (
    SKIPPED_IN_DEBUGGER,
    Decision,
    Port,
    PortRef,
    RunInfo,
    Step,
    StepsDiscarded,
    StepStatus,
    WaitCondition,
    pack_value,
)
from dejarun.storage.recorder import Recorder
from dejarun.workflow.model import FEED, Link, Node, Workflow
from dejarun.workflow.reachability import collect_reachable_ids
from dejarun.workflow.references import collect_dependencies, iter_direct_dependencies

# Pure steps never suspend, so the runner yields to the event loop at this interval.
_YIELD_INTERVAL_SECONDS = 0.004
_EMPTY_PORT = Port(0, b"")

TriggerInput: TypeAlias = tuple[tuple[PortRef, ...], list[Item]] | None
"""The input of a trigger. It is None for other nodes, whose input comes from the step index."""


class StepInterceptor(Protocol):
    """The hooks through which a debugger controls a segment."""

    def wrap_policy(self, policy: LivePolicy) -> LivePolicy:
        """Return the effect policy to use instead of `policy`."""

    def attach_runner(self, runner: Runner) -> None:
        """Give the debugger the `runner` of a segment, once, before the segment's first step."""

    async def intercept_step(
        self, frame: Frame, node: Node, earlier: Step | None, trigger_input: TriggerInput
    ) -> None:
        """Execute `node` in place of `Runner.run_step`, stopping before it or after its failure."""


class RunnerOptions(NamedTuple):
    """The settings of a `Runner`. `RunOptions` documents all fields except `step_limit`."""

    clock: int | None = None
    seed: str | None = None
    on_step: Callable[[Step], None] | None = None
    debugger: StepInterceptor | None = None
    step_limit: int | None = None
    """The number of steps after which the run pauses."""


class Runner:
    """Executes one segment of a run. The first of `workflows` is the entry point."""

    def __init__(
        self,
        services: Services,
        run: RunInfo,
        workflows: Mapping[Path, Workflow],
        *,
        source_numbers: Mapping[Workflow, int],
        step_index: StepIndex,
        policy: LivePolicy,
        recorder: Recorder,
        resume_state: ResumeState,
        options: RunnerOptions,
        create_control: Callable[[Runner, StepState], FlowControl],
    ) -> None:
        self.run: Final = run
        self.workflows: Final = workflows
        self.main: Final = next(iter(workflows.values()))
        self.step_index: Final = step_index
        self.policy: Final = policy
        self.recorder: Final = recorder
        self.options: Final = options
        self.is_continuation: Final = resume_state.is_continuation
        self.pause_requested: Final = asyncio.Event()
        run_variable = {"id": run.id, "trigger": run.trigger}
        self.run_context: Final = RunContext(
            services, step_index, policy, run_variable, partial(create_control, self)
        )
        self.replayed_clocks: ReplayedClocks | None = None
        """Set if a re-run has written at a step that the run has not reached."""
        self._source_numbers = source_numbers
        self._first_id = self._next_id = resume_state.next_step_id
        self._load_workflow = resume_state.load_workflow
        self._unfinished = dict(resume_state.unfinished_steps)
        self._decisions = dict(resume_state.decisions)
        self._debugger_assignments = resume_state.debugger_assignments
        self._applied_step_ids: set[int] = set()
        self._steps_remaining = options.step_limit
        self._last_step: Step | None = None
        self._root_seed = options.seed or generate_seed()
        """The seed from which each step's seed is derived. It is never recorded."""
        self._next_yield_time = time.monotonic() + _YIELD_INTERVAL_SECONDS
        self._until = self.main.get_node(run.until) if run.until else None
        self._required_ids = collect_dependencies(self.main, self._until) if self._until else None
        self._execute = options.debugger.intercept_step if options.debugger else self.run_step
        if options.debugger:
            options.debugger.attach_runner(self)

    @property
    def next_id(self) -> int:
        return self._next_id

    @property
    def last_step(self) -> Step | None:
        """The last top-level step that ran. Its output is the run's output."""
        return self._last_step

    @property
    def steps_allowed(self) -> int | None:
        """The number of further steps before the run pauses, or None if there is no limit."""
        return self._steps_remaining

    def pop_decision(self, address: str) -> Decision | None:
        """Consume the pending approval decision for the step at `address`."""
        return self._decisions.pop(address, None)

    def get_workflow(self, file: Path) -> Workflow:
        return self.workflows[file]

    async def run_workflow(
        self, frame: Frame, trigger: Node, inputs: tuple[PortRef, ...], items: list[Item]
    ) -> Step | None:
        """Run `frame.workflow` from `trigger`, and return the last completed step."""
        reached = collect_reachable_ids(frame.workflow, trigger)
        await self.run_block(frame, frame.workflow.nodes, reached, (inputs, items))
        steps = (
            self.step_index.by_address.get(frame.prefix + n.id) for n in frame.workflow.nodes[::-1]
        )
        return next((s for s in steps if s and s.status is StepStatus.COMPLETED), None)

    async def run_block(
        self,
        frame: Frame,
        nodes: Sequence[Node],
        reached: set[str] | None = None,
        trigger_input: tuple[tuple[PortRef, ...], list[Item]] = ((), []),
    ) -> None:
        """Run `nodes` in order, skipping those whose id is not in `reached`."""
        if frame.prefix in self._unfinished:
            self._discard_removed_nodes(frame, nodes)
        stopped: set[str] = set()
        failure: StepFailed | None = None
        required_ids = None if frame.depth else self._required_ids
        for node in nodes:
            if required_ids is not None and node.id not in required_ids:
                continue
            earlier = self.step_index.by_address.get(frame.prefix + node.id)
            if earlier and earlier.address in self._debugger_assignments:
                await frame.variables.replay_debugger_assignments(
                    earlier, self._debugger_assignments[earlier.address]
                )
            if earlier and _has_output(earlier):
                await self._reuse_step(frame, earlier)
            elif reached is not None and node.id not in reached:
                self._record_skip(frame, node, "another trigger started this run")
            elif stopped and _depends_on_stopped_node(frame.workflow, node, stopped):
                stopped.update(inner.id for inner in node.walk())
                self._record_skip(frame, node, "a node that it depends on failed")
            else:
                try:
                    await self._execute(
                        frame, node, earlier, trigger_input if node.is_trigger else None
                    )
                except StepFailed as error:
                    if not error.only_branch:
                        raise
                    stopped.update(inner.id for inner in node.walk())
                    failure = failure or error
        if failure:
            raise failure

    def _discard_removed_nodes(self, frame: Frame, nodes: Sequence[Node]) -> None:
        """Discard the unfinished steps of removed nodes, which would show as failures."""
        ids = {node.id for node in nodes}
        steps = self._unfinished.pop(frame.prefix)
        if removed_prefixes := tuple(f"{step.address}/" for step in steps if step.node not in ids):
            self.discard_steps(
                [a for a in self.step_index.by_address if f"{a}/".startswith(removed_prefixes)]
            )

    def resolve_links(self, frame: Frame, links: Sequence[Link]) -> tuple[PortRef, ...]:
        steps, prefix = self.step_index.by_address, frame.prefix
        return tuple([(steps[prefix[:-1] if p == FEED else prefix + n].id, p) for n, p in links])

    def is_body_included(self, loop: Node) -> bool:
        """Return whether the whole body of `loop` runs: False if `--until` names a node in it."""
        return not (
            self._until and loop.id in self._until.within and loop.source is self.main.source
        )

    def get_loop_output_links(self, loop: Node) -> Sequence[Link]:
        if self._until is None or self.is_body_included(loop):
            return loop.ends
        path = (*self._until.within, self._until.id)
        last = self.main.by_id[path[path.index(loop.id) + 1]]
        return [Link(last.id, port) for port in last.ports]

    def create_step_context(
        self, frame: Frame, node: Node, inputs: tuple[PortRef, ...], items: list[Item]
    ) -> StepExecution:
        clock = self.options.clock or time.time_ns() // 1_000_000
        seed = derive_seed(self._root_seed, frame.prefix + node.id)
        return StepExecution(
            self.run_context, frame, node, self._next_id, inputs, items, clock, seed
        )

    async def yield_to_event_loop(self) -> None:
        """Let other tasks run: flush the recorder if it is full, else yield once every few ms."""
        if self.recorder.is_full:
            await self.recorder.flush()
        elif time.monotonic() > self._next_yield_time:
            await asyncio.sleep(0)
        else:
            return
        self._next_yield_time = time.monotonic() + _YIELD_INTERVAL_SECONDS
        if self.recorder.failure:
            raise self.recorder.failure

    async def _reuse_step(self, frame: Frame, step: Step) -> None:
        self.step_index.cached_outputs.setdefault(step.id, {})
        await self.replay_variables(frame, step)
        if not frame.prefix:
            self._last_step = step

    async def replay_variables(self, frame: Frame, step: Step) -> None:
        """Apply the variable updates of a reused step, at most once in each segment.

        Applying them again in a retry would overwrite the updates made since.
        """
        if step.variables_after is not None and step.id not in self._applied_step_ids:
            self._applied_step_ids.add(step.id)
            replayer = VariableReplayer(self.run_context, self._load_workflow)
            await replayer.replay_step(frame, step)

    def release_steps(self, frame: Frame, outer: Frame) -> None:
        """Free the steps of a finished block, but keep their records while `outer` can retry."""
        if outer.is_retryable:
            outer.steps += frame.steps
            for step in frame.steps:
                self.step_index.cached_outputs.pop(step.id, None)
        else:
            self.step_index.evict_steps(frame.steps)
            self._applied_step_ids.difference_update([step.id for step in frame.steps])

    async def run_step(
        self, frame: Frame, node: Node, earlier: Step | None, trigger_input: TriggerInput
    ) -> None:
        """Execute a node, and record it."""
        await self.yield_to_event_loop()
        if trigger_input is None:
            inputs = self.resolve_links(frame, node.inputs)
            items = await self.step_index.load_items(inputs)
        else:
            inputs, items = trigger_input
        rerun_inputs = None
        if self.replayed_clocks:
            replayed = self.replayed_clocks.find_clock_and_seed(frame.prefix + node.id, earlier)
            rerun_inputs = replayed if node.effects is Effects.PURE else None
        if self.is_continuation and node.effects in (Effects.WRITES, Effects.UNDECLARED):
            rerun_inputs = find_rerun_clock_and_seed(
                await self.policy.list_effects(frame.effect_scope + node.id)
            )
        step = self.create_step_context(frame, node, inputs, items)
        if rerun_inputs:
            step.clock, step.seed = rerun_inputs
        reason = get_skip_reason(step)
        if earlier:
            if reason and (earlier.reason, earlier.inputs) == (reason, inputs):
                return
            step.previous_state = earlier.state or {}
            if node.is_billed and earlier.seed and not earlier.finished:
                step.clock, step.seed = earlier.clock, earlier.seed  # to repeat its requests
        if (self._steps_remaining is not None or self.pause_requested.is_set()) and not reason:
            self._check_pause_request(step)
        started = self.start_step(
            step.address,
            node.id,
            node.type,
            frame,
            inputs,
            step.effects,
            step.clock,
            step.seed,
            reads=get_inherited_reads(earlier),
        )
        try:
            output = await execute(step)
        except NodeError as error:
            inner_only = isinstance(error, StepFailed) and error.only_branch
            only_branch = (inner_only or node.on_error == "stop_branch") and not error.stops_run
            failed = StepFailed(step.build_failure(error), only_branch=only_branch)
            self.abort_step(started, frame, failed, **self._build_record_fields(step))
            raise failed from None
        except BaseException as error:
            self.abort_step(started, frame, error, **self._build_record_fields(step))
            raise
        if step.state_access:
            self.run_context.get_shared_state().apply_step(step)
        if step.assigned:
            frame.variables.assign_values(step.assigned, step.id)
        self.finish_step(
            started,
            frame,
            status=StepStatus.SKIPPED if reason else StepStatus.COMPLETED,
            reason=reason,
            outputs=self._store_output(started.id, node, output),
            ends=step.ends,
            **self._build_record_fields(step),
        )
        control_exceptions.mark_fault_point("after-step")
        if step.canceled:
            raise asyncio.CancelledError

    def _check_pause_request(self, step: StepExecution) -> None:
        if step.node.is_block:
            return  # single-stepping enters a block
        if self.pause_requested.is_set() or not self._steps_remaining:
            raise RunPaused(WaitCondition("pause", step.address))
        self._steps_remaining -= 1

    def _record_skip(self, frame: Frame, node: Node, reason: str) -> None:
        earlier = self.step_index.by_address.get(frame.prefix + node.id)
        if not (earlier and earlier.reason == reason):
            started = self.start_step(frame.prefix + node.id, node.id, node.type, frame, ())
            self.finish_step(started, frame, status=StepStatus.SKIPPED, reason=reason)

    def _store_output(self, id: int, node: Node, output: Output) -> dict[str, Port]:
        ports = dict.fromkeys(node.ports, _EMPTY_PORT)
        cached = self.step_index.cached_outputs[id] = {}
        for name, (items, parents) in output.ports.items():
            if count := len(items):
                cached[name] = items
                in_order = parents == [0] if count == 1 else parents == list(range(count))
                data = output.encoded_ports.get(name) or encode_json(items)
                ref = self.recorder.payloads.put_payload(data)
                ports[name] = Port(count, ref, None if in_order else parents)
        return ports

    def _build_record_fields(self, step: StepExecution) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if step.effects is not Effects.PURE or isinstance(step.node.node_type, ControlNode):
            fields = {"effects": step.effects, "state": step.state}
            if step.resolved is not None:
                fields["config"] = self.recorder.payloads.put_payload(encode_json(step.resolved))
        if step.read_log:
            fields["reads"] = step.read_log.flush_batch()
        if step.state_access:
            access = pack_value(step.state_access.record)
            fields["state_access"] = self.recorder.payloads.put_payload(access)
        if step.messages:
            fields["messages"] = step.messages
        return fields

    def start_step(
        self,
        address: str,
        node: str,
        type: str,
        frame: Frame,
        inputs: tuple[PortRef, ...],
        *more: Any,
        **fields: Any,
    ) -> Step:
        """Record that a step or an iteration has started."""
        variables = frame.variables.snapshot
        earlier = self.step_index.by_address.get(address) if frame.is_retryable else None
        if earlier and earlier.id >= self._first_id and earlier.variables_after is not None:
            variables = earlier.variables  # a retried block includes the earlier tries' assignments
        record = Step(
            self._next_id,
            address,
            node,
            type,
            StepStatus.RUNNING,
            self.run.attempt,
            self._source_numbers[frame.workflow],
            time.time_ns() // 1000,
            inputs,
            variables,
            *more,
            **fields,
        )
        self._next_id += 1
        self._record_step(record)
        return record

    def finish_step(self, started: Step, frame: Frame, **fields: Any) -> Step:
        snapshot = frame.variables.snapshot
        record = replace(
            started,
            elapsed=max(0, time.time_ns() // 1000 - started.started),
            announced=not self.recorder.remove_pending_entry(started),
            variables_after=None if snapshot == started.variables else snapshot,
            **fields,
        )
        frame.steps.append(record)
        if not frame.prefix and _has_output(record):
            self._last_step = record
        if frame.is_retryable and record.variables_after is not None:
            self._applied_step_ids.add(record.id)
        self._record_step(record)
        return record

    def abort_step(self, started: Step, frame: Frame, cause: BaseException, **fields: Any) -> None:
        if isinstance(cause, StepFailed):
            self.finish_step(
                started, frame, status=StepStatus.FAILED, error=cause.failure, **fields
            )
        else:
            status = StepStatus.WAITING if isinstance(cause, RunPaused) else StepStatus.CANCELED
            self.finish_step(started, frame, status=status, **fields)

    def save_step_state(self, step: StepState, state: dict[str, Json]) -> None:
        """Record a running step's state now, so that a crash does not lose it."""
        step.state = state
        running = self.step_index.by_id[step.id]
        self._record_step(
            replace(running, state=state, announced=not self.recorder.remove_pending_entry(running))
        )

    def reopen_step(self, step: Step) -> None:
        """Record a finished block as waiting in this attempt, so that it is entered again."""
        reopened = replace(
            step, id=self._next_id, attempt=self.run.attempt, status=StepStatus.WAITING
        )
        self._next_id += 1
        self.step_index.add_step(reopened)
        self.recorder.add_entry(reopened)

    def discard_steps(self, addresses: list[str]) -> None:
        if addresses:
            self.recorder.add_entry(StepsDiscarded(addresses))
            for address in addresses:
                del self.step_index.by_address[address]
            if self.run_context.shared_state:
                self.run_context.shared_state.discard_steps(addresses)
            if self.policy.matcher:
                self.policy.matcher.invalidate_candidates()

    def _record_step(self, record: Step) -> None:
        self.step_index.add_step(record)
        self.recorder.add_entry(record)
        if self.options.on_step:
            self.options.on_step(record)


def _has_output(step: Step) -> bool:
    """Return whether `step` completed, or was skipped by a user and so outputs its input."""
    return step.status is StepStatus.COMPLETED or step.reason == SKIPPED_IN_DEBUGGER


def _depends_on_stopped_node(workflow: Workflow, node: Node, stopped: set[str]) -> bool:
    return any(
        n.id in stopped for inner in node.walk() for n in iter_direct_dependencies(workflow, inner)
    )
