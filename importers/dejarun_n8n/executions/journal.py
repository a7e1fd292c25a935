"""Collects the steps, payloads and ledger entries of an imported run in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from dejarun.common.items import Item, Json, encode_json
from dejarun.engine.seeds import derive_seed
from dejarun.engine.state import Frame
from dejarun.engine.step_index import StepIndex
from dejarun.nodes.results import Parents
from dejarun.records.effects import Effect
from dejarun.records.entries import PayloadRef, Port, PortRef, Step, StepStatus
from dejarun.storage.payloads import PayloadBuffer
from dejarun.workflow.model import FEED, Link, Node
from dejarun_n8n.executions.node_runs import NO_ITEMS, ItemList, NodeRun
from dejarun_n8n.executions.redaction import Redactor


class PortItems(NamedTuple):
    items: list[Item]
    keys: Sequence[int]
    parents: list[Parents]


class Journal:
    def __init__(
        self, run_id: str, payloads: PayloadBuffer, redactor: Redactor, start_milliseconds: float
    ) -> None:
        self.run_id = run_id
        self.payloads = payloads
        self.redactor = redactor
        self.step_index = StepIndex(payloads)
        self.effects: list[Effect] = []
        self._lists: dict[PortRef, ItemList] = {}
        self._clock = start_milliseconds
        """When the latest node run ended. It is the time of the steps that n8n has no run for."""

    @property
    def steps(self) -> list[Step]:
        return list(self.step_index.by_id.values())

    def put_json(self, value: Json) -> PayloadRef:
        return self.payloads.put_payload(encode_json(value))

    def start_step(
        self,
        address: str,
        node_id: str,
        node_type: str,
        inputs: Sequence[PortRef],
        runs: Sequence[NodeRun] = (),
        **fields: Any,
    ) -> Step:
        """Add a completed step that has no output yet, with the times of `runs`."""
        start = min((run.task.start_time for run in runs), default=self._clock)
        elapsed = sum(min(max(0, run.task.execution_time or 0), 2**40) for run in runs)
        self._clock = start + elapsed
        step = Step(
            id=len(self.step_index.by_id),
            address=address,
            node=node_id,
            type=node_type,
            status=StepStatus.COMPLETED,
            attempt=1,
            source=0,
            started=int(start * 1000),
            inputs=tuple(inputs),
            variables=b"",
            elapsed=int(elapsed * 1000),
        )
        return self.update_step(step, **fields)

    def start_node_step(
        self, frame: Frame, node: Node, inputs: Sequence[PortRef], runs: Sequence[NodeRun] = ()
    ) -> Step:
        step = self.start_step(frame.prefix + node.id, node.id, node.type, inputs, runs)
        seed = derive_seed(self.run_id, step.address)
        return self.update_step(step, clock=step.started // 1000, seed=seed, effects=node.effects)

    def update_step(self, step: Step, **fields: Any) -> Step:
        updated = replace(self.step_index.by_id.get(step.id, step), **fields)
        self.step_index.add_step(updated)
        return updated

    def end_block(self, step: Step, **fields: Any) -> Step:
        """Update the step of a loop, iteration or turn, which lasted until the latest node run."""
        elapsed = max(0, int(self._clock * 1000) - step.started)
        return self.update_step(step, elapsed=elapsed, **fields)

    def set_outputs(
        self, step: Step, ports: Sequence[str], outputs: Mapping[str, PortItems]
    ) -> Step:
        stored = dict.fromkeys(ports, Port(0, b""))
        for name, (items, keys, parents) in outputs.items():
            if items:
                is_in_order = parents == list(range(len(items)))
                stored[name] = Port(
                    len(items), self.put_json(items), None if is_in_order else parents
                )
                self.set_items((step.id, name), ItemList(items, keys))
        return self.update_step(step, outputs=stored)

    def set_items(self, port: PortRef, items: ItemList) -> None:
        self._lists[port] = items
        self.step_index.cached_outputs.setdefault(port[0], {})[port[1]] = items.items

    def get_items(self, *ports: PortRef) -> ItemList:
        """Return the concatenated items of `ports`."""
        lists = [self._lists.get(port, NO_ITEMS) for port in ports]
        if len(lists) == 1:
            return lists[0]
        return ItemList(
            [item for items, _ in lists for item in items], [k for _, keys in lists for k in keys]
        )

    def resolve_links(self, frame: Frame, links: Sequence[Link]) -> list[PortRef]:
        """Return the ports of `links`, without those of nodes that have no finished step."""
        ports = []
        for node_id, port in links:
            address = frame.prefix[:-1] if port == FEED else frame.prefix + node_id
            if (step := self.step_index.by_address.get(address)) and step.finished:
                ports.append((step.id, port))
        return ports
