"""Resolves `$('x').item` for an item on the `error` port of a loop that contains `x`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from weakref import WeakKeyDictionary

from dejarun.engine.lineage import LineageResolver, Origin, Origins
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import Step, StepStatus
from dejarun.workflow.model import FEED, Node

# By step index and loop step id: the iteration and feed index of each item on the `error` port.
_error_sources: WeakKeyDictionary[StepIndex, dict[int, list[tuple[Step, int]]]] = (
    WeakKeyDictionary()
)


class FailedIterationResolver:
    """Finds what `node` produced from an item before the item's iteration failed."""

    def __init__(self, step_index: StepIndex, node: Node) -> None:
        self._step_index = step_index
        self._node = node
        self._descendants: dict[int, dict[int | None, list[Origin]]] = {}

    def find_origins(self, loop: Step, error_index: int) -> Origins:
        """Return the items of `node` for item `error_index` of the `error` port of `loop`."""
        by_loop = _error_sources.setdefault(self._step_index, {})
        if loop.id not in by_loop:
            by_loop[loop.id] = [
                (iteration, index)
                for iteration in self._iter_iterations(loop.address)
                if iteration.status is StepStatus.FAILED
                for index in range(iteration.count_items(FEED))
            ]
        if error_index >= len(by_loop[loop.id]):  # the loop itself failed
            return ()
        iteration, feed_index = by_loop[loop.id][error_index]
        if iteration.id not in self._descendants:
            self._descendants[iteration.id] = self._group_by_feed_index(iteration)
        descendants = self._descendants[iteration.id]
        return (None,) if None in descendants else tuple(descendants.get(feed_index, ()))

    def _group_by_feed_index(self, iteration: Step) -> dict[int | None, list[Origin]]:
        """Group the output of `node` in `iteration` by the index of its source input item.

        Items of unknown lineage have the key None.
        """
        within = self._node.within
        resolver = LineageResolver(self._step_index, lambda s: s.address == iteration.address)
        has_one_item = iteration.count_items(FEED) == 1
        groups: dict[int | None, list[Origin]] = {}
        for step in self._iter_steps(iteration.address, within[within.index(iteration.node) + 1 :]):
            for port, output in step.outputs.items():
                port_refs = ((step.id, port),)
                for index in range(output.count):
                    sources = (
                        [0]
                        if has_one_item
                        else [o[2] if o else None for o in resolver.find_origins(port_refs, index)]
                    )
                    for source in sources:
                        groups.setdefault(source, []).append((step.id, port, index))
        return groups

    def _iter_steps(self, block: str, inner_loops: Sequence[str]) -> Iterator[Step]:
        """Yield the finished steps of `node` in `block`, which contains `inner_loops`."""
        if inner_loops:
            for iteration in self._iter_iterations(f"{block}/{inner_loops[0]}"):
                yield from self._iter_steps(iteration.address, inner_loops[1:])
        elif (
            step := self._step_index.by_address.get(f"{block}/{self._node.id}")
        ) and step.finished:
            yield step

    def _iter_iterations(self, loop_address: str) -> Iterator[Step]:
        steps = (self._step_index.by_address.get(f"{loop_address}/{n}") for n in count())
        return filter(None, takewhile(lambda step: step is not None, steps))
