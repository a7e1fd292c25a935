"""Locates the step to re-run, and rebuilds its execution context from the record."""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from dejarun.common import addresses
from dejarun.common.errors import Command, InvalidWorkflow, NoRecord, UsageError
from dejarun.common.items import Item, Json
from dejarun.engine.context import StepExecution
from dejarun.engine.seeds import generate_seed
from dejarun.engine.services import Services
from dejarun.engine.state import EffectPolicy, Frame, RunContext
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variables import Variables
from dejarun.nodes.results import Effects
from dejarun.records.entries import PortRef, Step
from dejarun.rerun.addressing import select_address
from dejarun.runs.inputs import get_attachments
from dejarun.runs.recorded import RecordedRun
from dejarun.storage.payloads import PayloadBuffer
from dejarun.workflow.loader import resolve_callee_file
from dejarun.workflow.model import FEED, Link, Node, Workflow

if TYPE_CHECKING:
    from dejarun.engine.shared_state import SharedState


@dataclass
class RerunTarget:
    """The step to re-run: a node of the draft, and its position in a recorded run."""

    workflow: Workflow
    node: Node
    record: RecordedRun | None = None
    step: Step | None = None
    """The recorded step, or None if the node has none at this address."""
    prefix: str = ""
    inputs: tuple[PortRef, ...] = ()
    supplied: list[Item] | None = None
    """Items supplied by the user, which replace the recorded input."""
    variables: Mapping[str, Json] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    create_replayed: Callable[[EffectPolicy, Node], Awaitable[StepExecution]] | None = None
    """Creates the context of the step in a replay, which then replaces the recorded one."""

    @classmethod
    def from_step(cls, workflow: Workflow, record: RecordedRun, step: Step) -> RerunTarget:
        prefix = addresses.get_block_prefix(step.address)
        return cls(workflow, workflow.by_id[step.node], record, step, prefix, step.inputs)

    @property
    def address(self) -> str:
        return self.prefix + self.node.id

    async def create_step_context(
        self, services: Services, policy: EffectPolicy, *, load_input: bool = True
    ) -> StepExecution:
        """Create an executable context with the recorded input, variables, clock and seed.

        If `load_input` is false, the caller must set the context's `items` before using them.
        """
        if self.create_replayed:
            return self._apply_overrides(await self.create_replayed(policy, self.node))
        record, step, defaults = self.record, self.step, self.workflow.variables
        if (
            record
            and (selected := services.select_for_rerun(record.info.environment)) is not services
        ):
            services = selected
            defaults = services.loader.apply_project_variables(self.workflow).variables
        step_index = StepIndex(PayloadBuffer(services.history.payloads))
        run: dict[str, Json] = {"id": None, "trigger": None}
        variables = Variables(defaults, step_index.payloads)
        frame = Frame(self.workflow, variables, self.prefix, self.prefix)
        if record:
            step_index.by_id, step_index.by_address = (
                record.step_index.by_id,
                record.step_index.by_address,
            )
            run = record.get_run_variable()
            await variables.restore_snapshot(self._find_variables_snapshot(record))
            if self.prefix:
                frame.effect_scope = step_index.get_effect_scope(self.prefix[:-1]) + "/"
                if (parent := record.find_step_at(self.prefix[:-1])) and parent.key is not None:
                    frame.loop = {
                        "index": addresses.list_iterations(self.prefix)[-1],
                        "count": parent.total,
                    }
        if frame.loop is None and self.node.within:
            frame.loop = {"index": 0, "count": 1}
        items = self.supplied if load_input else []
        if items is None:
            items = await (
                record.input(step) if record and step else step_index.load_items(self.inputs)
            )
        clock, seed = (step.clock, step.seed) if step and step.seed else create_clock_and_seed()
        id = step.id if step else sys.maxsize
        run_context = RunContext(services, step_index, policy, run)
        run_context.create_shared_state = partial(self._create_shared_state, step_index.payloads)
        context = StepExecution(run_context, frame, self.node, id, self.inputs, items, clock, seed)
        if step and step.effects != Effects.PURE and not self.node.disabled:
            context.minimum_effects = Effects(step.effects)
        return self._apply_overrides(context)

    def _apply_overrides(self, context: StepExecution) -> StepExecution:
        if self.variables:
            context.frame.variables.assign_values(self.variables)
        if self.supplied is not None:
            context.items, context.has_own_input = self.supplied, False
            for data in get_attachments(self.supplied):
                context.run_context.step_index.payloads.put_payload(data)
        return context

    def _create_shared_state(self, payloads: PayloadBuffer) -> SharedState:
        from dejarun.engine.shared_state import SharedState
        from dejarun.runs.state_sources import RecordedStateSource

        return SharedState(RecordedStateSource(self.record, self.step), payloads)

    def _find_variables_snapshot(self, record: RecordedRun) -> bytes:
        if self.step:
            return self.step.variables
        # A node without a step gets the variables left by the nearest preceding node.
        preceding_nodes = [n for n in self.workflow.by_id.values() if n.order < self.node.order]
        for node in reversed(preceding_nodes):
            if node.within == self.node.within and (
                step := record.find_step_at(self.prefix + node.id)
            ):
                return step.variables_after or step.variables
        parent = record.find_step_at(self.prefix[:-1])
        return parent.variables if parent else b""


def create_clock_and_seed() -> tuple[int, str]:
    return time.time_ns() // 1_000_000, generate_seed()


async def find_node(services: Services, workflow: Workflow, name: str) -> tuple[Workflow, Node]:
    """Return the workflow and node for `name`, which is a node id, a node name or an address."""
    if name in workflow.by_name:
        node = workflow.by_name[name]
        return workflow, node.model_node or node  # an agent's config belongs to its model node
    *parents, last = name.strip("/").split("/")
    for part in parents:
        if (parent := workflow.by_id.get(part)) and parent.callee:
            workflow = await services.loader.load_workflow(
                resolve_callee_file(workflow, parent.callee)
            )
    if last not in workflow.by_name and not workflow.source.complete:
        raise InvalidWorkflow([problem for problem in workflow.errors if problem.node is None])
    node = workflow.get_node(last)
    if node.model_node:
        example = f"{name.strip('/')}/0/{node.model_node.id}"
        raise UsageError(f"`{name}` is an agent. Name a step of a turn, such as `{example}`.")
    return workflow, node


def check_node(workflow: Workflow, node: Node) -> None:
    """Raise InvalidWorkflow for errors in `node` or outside `nodes`. Other nodes are ignored."""
    source = workflow.source
    first = node.line
    last = source.get_position(max(0, source.get_span(node.path).end - 1))[0]
    errors = [
        problem
        for problem in workflow.errors
        if problem.node == node.id
        or (
            problem.node is None
            and (first <= problem.line <= last or _is_outside_nodes_section(workflow, problem.line))
        )
    ]
    if errors or node.node_type is None:
        raise InvalidWorkflow(errors or workflow.errors)


def _is_outside_nodes_section(workflow: Workflow, line: int) -> bool:
    source = workflow.source
    start, end = source.get_span(("nodes",))
    return not source.get_position(start)[0] <= line <= source.get_position(end)[0]


def resolve_address(workflow: Workflow, node: Node, name: str, record: RecordedRun) -> str:
    """Return `name` if it is an address, else the default address of `node` in `record`."""
    is_address = "/" in name and name not in workflow.by_name
    return name.strip("/") if is_address else select_address(record, workflow, node)


def locate_target(workflow: Workflow, node: Node, name: str, record: RecordedRun) -> RerunTarget:
    """Return the re-run target for `node` in `record`.

    Its input is that of the node's recorded step or, if there is none, the recorded output of the
    nodes that feed it. Raises NoRecord if neither exists.
    """
    address = resolve_address(workflow, node, name, record)
    step = record.find_step_at(address)
    if step and (step.seed or not step.finished):
        target = RerunTarget.from_step(workflow, record, step)
        if _list_recorded_links(record, step) != list(node.inputs) and not node.is_trigger:
            target.notes.append(
                "The draft wires this node differently; its input is the recorded one."
            )
        return target
    prefix = addresses.get_block_prefix(address)
    if prefix and record.find_step_at(prefix[:-1]) is None:
        run = record.info.short_id
        raise NoRecord(f"Run {run} has no `{prefix[:-1]}`.", hint=Command("show", [run]))
    sources = [
        record.find_step_at(prefix[:-1] if port == FEED else prefix + id)
        for id, port in node.inputs
    ]
    available_sources = [
        s
        for s, link in zip(sources, node.inputs, strict=True)
        if s and (s.finished or link.port == FEED)
    ]
    if not available_sources or len(available_sources) < len(sources):
        raise NoRecord(
            f"Run {record.info.short_id} did not reach `{node.id}`, or the node that feeds it.",
            hint=f"dejarun rerun {workflow.source.name} {node.id} --input FILE",
        )
    inputs = tuple(
        (source.id, link.port) for source, link in zip(available_sources, node.inputs, strict=True)
    )
    source_names = ", ".join(f"`{source.address}`" for source in available_sources)
    note = f"This node has no recorded step, so its input is the recorded output of {source_names}."
    return RerunTarget(workflow, node, record, None, prefix, inputs, notes=[note])


def _list_recorded_links(record: RecordedRun, step: Step) -> list[Link]:
    return [Link(record.step_index.by_id[id].node, port) for id, port in step.inputs]
