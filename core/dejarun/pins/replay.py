"""Executes a node on the data of a pin, with all external effects blocked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from dejarun.common import addresses
from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.services import Services
from dejarun.engine.shared_state import SharedState, StatefulStep, StateSource, Values
from dejarun.engine.state import Ancestor, Frame, NodeOutputSource, RunContext
from dejarun.engine.step_index import StepIndex
from dejarun.engine.variables import Variables
from dejarun.pins.format import NodeSnapshot, Pin
from dejarun.records.entries import PayloadRef
from dejarun.rerun.evaluation import execute_target
from dejarun.rerun.result import RerunResult
from dejarun.rerun.target import RerunTarget
from dejarun.storage.payloads import PayloadBuffer, PayloadCache
from dejarun.storage.store import History
from dejarun.workflow.model import Workflow

T = TypeVar("T")


async def execute_pin(
    services: Services, workflow: Workflow, pin: Pin, recorded: StepExecution | None = None
) -> RerunResult:
    """Execute the pinned node on the data of `pin`.

    While a pin is being built, `recorded` is the recorded step. Node and state lookups then read
    from that step, and their results are stored in `pin`.
    """
    step = _PinnedStep(services, workflow, pin, recorded)
    return await execute_target(RerunTarget(workflow, step.node), step)


class _InlinePayloads(PayloadCache):
    def __init__(self) -> None:
        super().__init__(History(None).payload_store)

    async def load_payload(self, ref: PayloadRef, parse: Callable[[bytes], T]) -> T:
        if ref[0] != ord("="):
            raise _build_not_pinned_error("binary data")
        return await super().load_payload(ref, parse)


class _PinnedStep(StepExecution):
    def __init__(
        self, services: Services, workflow: Workflow, pin: Pin, recorded: StepExecution | None
    ) -> None:
        step_index = StepIndex(PayloadBuffer(_InlinePayloads()))
        variables = Variables({**workflow.variables, **pin.variables}, step_index.payloads)
        prefix = addresses.get_block_prefix(pin.step)
        frame = Frame(workflow, variables, prefix, pin.place or prefix, pin.loop)
        run_context = RunContext(services, step_index, BlockingPolicy(), pin.run)
        state_source = _PinnedStateSource(pin, recorded)
        run_context.create_shared_state = lambda: SharedState(state_source, step_index.payloads)
        node = workflow.by_id[pin.node]
        super().__init__(run_context, frame, node, 0, (), pin.input, pin.clock, pin.seed)
        self.has_own_input = False
        self.pin = pin
        self.recorded = recorded

    @property
    def input_sizes(self) -> list[int]:
        sizes = self.pin.input_sizes
        return self._limit_input_sizes(sizes) if sizes else super().input_sizes

    def get_item_key(self, index: int) -> str:
        return self.pin.item_keys[index] if self.pin.item_keys else super().get_item_key(index)

    def resolve_node_outputs(self, name: str) -> NodeOutputSource:
        if node := self.frame.workflow.by_name.get(name):
            return _PinnedOutputs(self, node.id, name)
        return super().resolve_node_outputs(name)  # raises the unknown-node error


class _PinnedOutputs:
    def __init__(self, step: _PinnedStep, node: str, name: str) -> None:
        self._node = node
        self._count = max(1, len(step.pin.input))
        self._recorded_outputs = step.recorded and step.recorded.resolve_node_outputs(name)
        nodes = step.pin.nodes
        self._snapshot = (
            nodes.setdefault(node, NodeSnapshot())
            if self._recorded_outputs
            else nodes.get(node, NodeSnapshot())
        )

    async def load_output(self, port: str | None) -> list[Item]:
        snapshot = self._snapshot
        if self._recorded_outputs and port is None:
            snapshot.items = await self._recorded_outputs.load_output(None)
        elif self._recorded_outputs and port is not None:
            snapshot.ports[port] = await self._recorded_outputs.load_output(port)
        items = snapshot.items if port is None else snapshot.ports.get(port)
        if items is None:
            raise _build_not_pinned_error(f"the output of `{self._node}`")
        return items

    async def load_run_output(self, port: str | None, run_index: int) -> list[Item]:
        key, ports = f"{port or ''}@{run_index}", self._snapshot.ports
        if self._recorded_outputs:
            ports[key] = await self._recorded_outputs.load_run_output(port, run_index)
        if key not in ports:
            raise _build_not_pinned_error(f"the output of `{self._node}`")
        return ports[key]

    async def query_runs(self, question: str) -> Json:
        answers = self._snapshot.runs
        if self._recorded_outputs:
            answers[question] = await self._recorded_outputs.query_runs(question)
        if question not in answers:
            raise _build_not_pinned_error(f"the runs of `{self._node}`")
        return answers[question]

    async def find_ancestors(self, indexes: Sequence[int]) -> list[Ancestor]:
        snapshot = self._snapshot
        if self._recorded_outputs:
            ancestors = await self._recorded_outputs.find_ancestors(range(self._count))
            snapshot.item = [
                ancestor.message if isinstance(ancestor, NodeError) else ancestor
                for ancestor in ancestors
            ]
        if snapshot.item is None:
            raise _build_not_pinned_error(f"`$('{self._node}').item`")
        return [
            NodeError(ancestor, kind="ambiguous-lookup") if isinstance(ancestor, str) else ancestor
            for ancestor in map(snapshot.item.__getitem__, indexes)
        ]


class _PinnedStateSource(StateSource):
    def __init__(self, pin: Pin, recorded: StepExecution | None) -> None:
        self._pin = pin
        self._recorded = recorded

    async def load_values(self, step: StatefulStep, namespace: str) -> Values:
        if recorded := self._recorded:
            state = recorded.run_context.get_shared_state()
            self._pin.state[namespace] = dict(await state.load_values(recorded, namespace))
        if namespace not in self._pin.state:
            raise _build_not_pinned_error("`$state`")
        return self._pin.state[namespace]

    async def claim_keys(
        self, step: StatefulStep, keys: Sequence[str], seconds: float
    ) -> Mapping[str, str]:
        holders = self._pin.claimed_keys
        if self._recorded:
            holders.update(await self._recorded.claim_keys(keys, seconds))
        return {key: holders[key] for key in keys if key in holders}


def _build_not_pinned_error(description: str) -> NodeError:
    message = f"The pin does not hold {description}, which the node now reads."
    return NodeError(message, kind="not-pinned", retryable=False)
