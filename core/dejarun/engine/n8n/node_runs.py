"""A node's runs as n8n counts them: each execution so far, in every iteration of its loops."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import ITERATION, Step, StepStatus
from dejarun.workflow.model import FEED, Link, Node, Workflow

if TYPE_CHECKING:
    from dejarun.engine.state import StepState


class _RunCount(NamedTuple):
    """A node's number of runs before and after one iteration."""

    iteration: int
    before: int
    after: int


_run_counts: WeakKeyDictionary[StepIndex, dict[tuple[str, str], _RunCount]] = WeakKeyDictionary()
"""By loop address and node id. It saves reading the whole journal in each iteration."""

_loop_histories: WeakKeyDictionary[StepIndex, dict[tuple[int, str], _LoopHistory]] = (
    WeakKeyDictionary()
)
"""By the id of the loop's step, and node id."""


@lru_cache(maxsize=256)
def find_upstream_ports(workflow: Workflow, reader_id: str) -> dict[str, str]:
    """Map the id of each node upstream of `reader_id` to its port on the shortest path there."""
    reader = workflow.by_id[reader_id]
    ports: dict[str, str] = {}
    pending = deque([*reader.inputs, *(Link(block, FEED) for block in reader.within)])
    bodies = [workflow.by_id[reader_id]]
    while pending or bodies:
        if not pending:  # a body is upstream of its loop, through the connections back to it
            pending += (Link(inner.id, inner.ports[0]) for inner in bodies.pop().body)
        elif (link := pending.popleft()).node not in ports:
            ports[link.node] = link.port
            node = workflow.by_id[link.node]
            pending += (*node.inputs, *node.ends, *node.carry)
            bodies.append(node)
    return ports


class NodeRuns:
    """The runs of `node` before the step `reader`, to which `visible_step` is visible."""

    def __init__(self, reader: StepState, node: Node, visible_step: Step | None) -> None:
        self._reader = reader
        self._node = node
        self._visible_run = visible_step if visible_step and _has_run(visible_step) else None

    async def load_output(self, port: str | None, run_index: int) -> list[Item]:
        """Return the items of `port`, by default the one that leads to the reader, in a run.

        `run_index` is -1 for the last run.
        """
        node, step_index = self._node, self._reader.run_context.step_index
        step = self._visible_run
        if step is None or run_index != -1:
            step_index, runs = await self._list_runs()
            if not runs:
                raise build_not_run_error(node)
            if not -1 <= run_index < len(runs):
                message = f"`{node.id}` has no run {run_index}: it has run {len(runs)} times."
                raise NodeError(message, kind="node-not-run", retryable=False)
            step = runs[run_index]
        if step.type == ITERATION:
            port = FEED
        elif port is None:
            upstream_ports = find_upstream_ports(self._reader.frame.workflow, self._reader.node.id)
            port = upstream_ports.get(node.id, node.ports[0])
        return await step_index.load_port_items(step, port)

    async def answer_query(self, question: str) -> Json:
        """Return the value of `isExecuted`, `count` or `context`."""
        if question == "context":
            return self._get_loop_context()
        if question == "isExecuted":
            return self._visible_run is not None or await self._count_runs() > 0
        return await self._count_runs()

    def _get_loop_context(self) -> Json:
        step = self._visible_run
        if step is None or not self._node.body:
            return {}
        if step.type != ITERATION:
            return {"noItemsLeft": True, "done": True}
        index = int(step.address.rpartition("/")[2])
        return {"currentRunIndex": index, "noItemsLeft": index + 1 == step.total, "done": False}

    async def _count_runs(self) -> int:
        node, reader, step = self._node, self._reader, self._visible_run
        if step and step.type == ITERATION and not node.within:
            return int(step.address.rpartition("/")[2]) + 1
        if not node.within or node.within != reader.node.within or node.order > reader.node.order:
            return len((await self._list_runs())[1])
        loop_address, _, number = reader.frame.prefix[:-1].rpartition("/")
        counts = _run_counts.setdefault(reader.run_context.step_index, {})
        known, iteration = counts.get((loop_address, node.id)), int(number)
        own_count = int(self._visible_run is not None)
        if known and iteration - known.iteration in (0, 1) and not node.body:
            before = known.before if known.iteration == iteration else known.after
        else:
            before = len((await self._list_runs())[1]) - own_count
        after = before + (1 if node.id == reader.node.id else own_count)
        counts[loop_address, node.id] = _RunCount(iteration, before, after)
        return before + own_count

    async def _list_runs(self) -> tuple[StepIndex, list[Step]]:
        """Return the runs, oldest first, and an index that can load their items."""
        node, reader = self._node, self._reader
        step_index = reader.run_context.step_index
        parts = reader.frame.prefix.split("/")[:-1]
        while parts and parts[-1].isdecimal():
            del parts[-2:]
        path = (*node.within, node.id)
        outermost = step_index.by_address.get("/".join([*parts, path[0]]))
        runs: list[Step] = []
        if outermost and (node.within or _is_loop(node)):
            histories = _loop_histories.setdefault(step_index, {})
            history = histories.setdefault((outermost.id, node.id), _LoopHistory())
            step_index = await history.load_index(step_index, outermost)
            runs = history.list_runs(step_index, outermost, node)
        if outermost and not node.within and outermost.finished and _has_run(outermost):
            runs.append(outermost)
        while runs and runs[-1].id >= reader.id:
            runs.pop()
        return step_index, runs


class _LoopHistory:
    """The runs of one node inside a top-level loop. Finished iterations are searched only once."""

    def __init__(self) -> None:
        self._runs: list[Step] = []
        self._iteration_count = 0
        self._final_index: StepIndex | None = None

    async def load_index(self, live_index: StepIndex, loop: Step) -> StepIndex:
        """Return an index that also has the steps of `loop` that `live_index` has evicted."""
        if live_index.load_full_index is None:
            return live_index
        index = self._final_index or await live_index.load_full_index()
        self._final_index = index if loop.finished else None
        return index

    def list_runs(self, step_index: StepIndex, loop: Step, node: Node) -> list[Step]:
        unsettled: list[Step] = []
        is_settled = True
        for iteration in _iter_iterations(step_index, loop.address, self._iteration_count):
            is_settled = is_settled and iteration.finished
            self._iteration_count += is_settled
            runs = self._runs if is_settled else unsettled
            runs += _iter_runs(step_index, iteration, (*node.within, node.id)[1:], _is_loop(node))
        return self._runs + unsettled


def _iter_runs(
    step_index: StepIndex, iteration: Step, path: tuple[str, ...], is_loop: bool
) -> Iterator[Step]:
    """Yield the runs of the node at `path` below `iteration`. A loop also runs once for each
    of its iterations."""
    if not path:
        yield iteration
        return
    address = f"{iteration.address}/{path[0]}"
    for inner in _iter_iterations(step_index, address) if path[1:] or is_loop else ():
        yield from _iter_runs(step_index, inner, path[1:], is_loop)
    if not path[1:] and (step := step_index.by_address.get(address)) and _has_run(step):
        yield step


def _is_loop(node: Node) -> bool:
    return bool(node.body) and node.model_node is None


def build_not_run_error(node: Node) -> NodeError:
    message = f"`{node.id}` has not run at this point. Test `$('{node.id}').isExecuted` first."
    return NodeError(
        message, kind="node-not-run", summary=f"`{node.id}` has not run", retryable=False
    )


def _has_run(step: Step) -> bool:
    """Whether n8n would have a run for `step`. It has one for a disabled node with input."""
    if step.type == ITERATION or step.status is StepStatus.COMPLETED:
        return True
    return step.finished and step.item_count > 0


def _iter_iterations(step_index: StepIndex, loop_address: str, start: int = 0) -> Iterator[Step]:
    for number in count(start):
        if (iteration := step_index.by_address.get(f"{loop_address}/{number}")) is None:
            return
        yield iteration
