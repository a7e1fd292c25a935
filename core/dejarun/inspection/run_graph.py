"""The nodes and edges of a run, with one iteration of each loop selected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dejarun.common import addresses
from dejarun.editing import has_failure
from dejarun.records.entries import Step, StepStatus
from dejarun.rerun.selection import load_block_workflow
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import FEED, Node, Workflow

# Beyond this many nodes, a call is expanded only if it contains a selected step.
_MAX_EXPANDED_NODE_COUNT = 500


@dataclass(frozen=True)
class GraphEdge:
    source: str | None
    """The address of a step in the same block, or None for the items of the enclosing loop."""
    port: str
    item_count: int | None
    """None if the source step has no output."""


@dataclass(frozen=True)
class Iterations:
    selected: int
    count: int
    """Includes the iterations that have not started, if their number is known."""
    started_count: int
    failed_ranges: list[tuple[int, int]]
    """Sorted, inclusive ranges of the iterations that failed or have failed items."""


@dataclass
class GraphNode:
    address: str
    node: Node
    step: Step | None
    """None if the run has not reached the node in the selected iteration."""
    edges: list[GraphEdge]
    iterations: Iterations | None = None
    children: list[GraphNode] = field(default_factory=list)


async def build_run_graph(
    record: RecordedRun, selected_addresses: Sequence[str] = ()
) -> list[GraphNode]:
    """Return the top-level nodes of the run's main workflow.

    A loop shows the iteration that contains the last of `selected_addresses` inside it. The default
    is the iteration in which the run stopped, else the first failed one, else the last.
    """
    stop = record.info.error or record.info.waiting
    builder = _GraphBuilder(record, [*([stop.step] if stop else []), *selected_addresses])
    workflow = await record.load_workflow()
    return await builder.build_block(workflow, workflow.nodes, "")


class _GraphBuilder:
    def __init__(self, record: RecordedRun, selected_addresses: Sequence[str]) -> None:
        self._record = record
        self._selected_addresses = selected_addresses
        self._node_count = 0

    async def build_block(
        self, workflow: Workflow, nodes: Sequence[Node], prefix: str
    ) -> list[GraphNode]:
        self._node_count += len(nodes)
        return [await self._build_node(workflow, node, prefix) for node in nodes]

    async def _build_node(self, workflow: Workflow, node: Node, prefix: str) -> GraphNode:
        address = prefix + node.id
        edges = [self._build_edge(prefix, source, port) for source, port in node.inputs]
        result = GraphNode(address, node, self._record.find_step_at(address), edges)
        if not node.is_block:
            return result
        result.iterations = self._select_iteration(address)
        if node.body:
            number = result.iterations.selected if result.iterations else 0
            workflow = await load_block_workflow(self._record, workflow, f"{address}/{number}")
            body = workflow.by_id.get(node.id, node).body
            result.children = await self.build_block(workflow, body, f"{address}/{number}/")
        elif self._node_count < _MAX_EXPANDED_NODE_COUNT or self._list_selected_children(address):
            block = f"{address}/{result.iterations.selected}" if result.iterations else address
            if steps := self._record.step_table.list_children(block):
                callee = await self._record.load_workflow(max(steps, key=lambda step: step.id))
                result.children = await self.build_block(callee, callee.nodes, f"{block}/")
        return result

    def _build_edge(self, prefix: str, source: str, port: str) -> GraphEdge:
        if port == FEED:
            iteration = self._record.find_step_at(prefix[:-1])
            return GraphEdge(None, "main", iteration.count_items(FEED) if iteration else None)
        step = self._record.find_step_at(prefix + source)
        item_count = step.count_items(port) if step and step.finished else None
        return GraphEdge(prefix + source, port, item_count)

    def _list_selected_children(self, address: str) -> list[str]:
        return _list_child_names(address, self._selected_addresses)

    def _select_iteration(self, address: str) -> Iterations | None:
        groups = self._record.step_table.group_iterations(address)
        if not groups:
            return None
        failed = [(g.first, g.last) for g in groups if g.status is StepStatus.FAILED]
        handled = _list_child_names(address, self._addresses_with_failed_items)
        failed_ranges = _merge_ranges([*failed, *((int(name), int(name)) for name in handled)])
        last = groups[-1].last
        numbers = [int(name) for name in self._list_selected_children(address) if name.isdecimal()]
        is_running = self._record.info.status == "running"
        default = failed_ranges[0][0] if failed_ranges and not is_running else last
        last_step = self._record.find_step_at(f"{address}/{last}")
        count = max(last + 1, (last_step.total or 0) if last_step else 0)
        selected = min(numbers[-1], count - 1) if numbers else default
        return Iterations(selected, count, last + 1, failed_ranges)

    @cached_property
    def _addresses_with_failed_items(self) -> list[str]:
        steps = self._record.step_table.list_steps_with_remarks()
        return [s.address for s in steps if has_failure(s) and addresses.list_iterations(s.address)]


def _list_child_names(block: str, step_addresses: Sequence[str]) -> list[str]:
    """Return the address segment that follows `block` in each of `step_addresses` inside it."""
    prefix = f"{block}/"
    inside = (address for address in step_addresses if address.startswith(prefix))
    return [address.removeprefix(prefix).partition("/")[0] for address in inside]


def _merge_ranges(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
