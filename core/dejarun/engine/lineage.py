"""Follows an item's lineage back through recorded steps, without loading payloads."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TypeAlias

from dejarun.engine.step_index import StepIndex
from dejarun.nodes.results import Parents
from dejarun.records.entries import ITERATION, PortRef, Step

Origin: TypeAlias = tuple[int, str, int]
"""A step's id, a port, and the index of an item there."""

Origins: TypeAlias = tuple[Origin | None, ...]
"""None represents an ancestor that is unknown."""


class LineageResolver:
    """Finds the ancestors of items at the steps for which the predicate `stop` is true.

    The body of a finished loop is skipped, unless the predicate `enter` is true for the loop.
    An item on the `error` port of such a loop is its own origin.
    """

    def __init__(
        self,
        step_index: StepIndex,
        stop: Callable[[Step], bool],
        enter: Callable[[Step], bool] | None = None,
    ) -> None:
        self._steps = step_index.by_id
        self._stop = stop
        self._enter = enter
        self._merged_origins: dict[Origin, Origins] = {}
        self._offsets: dict[int, list[int]] = {}

    def find_origins(self, port_refs: Sequence[PortRef], index: int) -> Origins:
        """Return the ancestors of item `index` of the concatenated outputs of `port_refs`."""
        while port_refs:
            if len(port_refs) == 1:
                id, port = port_refs[0]
            else:
                id, port, index = self._locate_item(port_refs, index)
            step = self._steps[id]
            if self._stop(step):
                return ((id, port, index),)
            if self._enter and step.ends is not None and port == "main" and self._enter(step):
                port_refs = step.ends
                continue
            if self._enter and port == "error" and self._enter(step):
                return ((id, port, index),)
            parents = step.outputs[port].parents
            parent = index if parents is None else parents[index]
            if parent is None:
                return (None,)
            if isinstance(parent, list):
                if (key := (id, port, index)) not in self._merged_origins:
                    origins = (
                        origin
                        for parent_index in parent
                        for origin in self.find_origins(step.inputs, parent_index)
                    )
                    self._merged_origins[key] = tuple(dict.fromkeys(origins))
                return self._merged_origins[key]
            port_refs, index = step.inputs, parent
        return ()

    def _locate_item(self, port_refs: Sequence[PortRef], index: int) -> Origin:
        if (offsets := self._offsets.get(id(port_refs))) is None:
            counts = (self._steps[step].count_items(port) for step, port in port_refs)
            offsets = self._offsets[id(port_refs)] = [0, *accumulate(counts)]
        position = bisect_right(offsets, index) - 1
        return *port_refs[position], index - offsets[position]


def iter_upstream_ports(
    step_index: StepIndex, port_refs: Sequence[PortRef]
) -> Iterator[tuple[Step, str]]:
    """Yield each of `port_refs` and every port upstream of them, as a step and a port name."""
    seen: set[PortRef] = set()
    pending = list(port_refs)
    while pending:
        if (port_ref := pending.pop()) not in seen:
            seen.add(port_ref)
            step = step_index.by_id[port_ref[0]]
            yield step, port_ref[1]
            pending += step.inputs


def is_fork(step: Step) -> bool:
    return len(step.outputs) > 1 and step.type != ITERATION


def compute_block_parents(
    step_index: StepIndex, port_refs: Sequence[PortRef], count: int, root: Step, port: str
) -> list[Parents]:
    """Return, for the `count` items that leave a block, their parents in the block's input.

    `port` of `root` is where that input entered the block.
    """
    entered = root.outputs[port]

    def get_outer_parents(index: int) -> Parents:
        return index if entered.parents is None else entered.parents[index]

    if entered.count == 1:
        return [get_outer_parents(0)] * count
    resolver = LineageResolver(step_index, lambda step: step.address == root.address)
    merged: dict[int, Parents] = {}

    def merge_parents(origins: Origins) -> Parents:
        joined: set[int] = set()
        for origin in origins:
            if origin is None or (found := get_outer_parents(origin[2])) is None:
                return None
            joined.update(found if isinstance(found, list) else [found])
        return sorted(joined)

    parents = []
    for index in range(count):
        origins = resolver.find_origins(port_refs, index)
        if len(origins) == 1:
            parents.append(origins[0] and get_outer_parents(origins[0][2]))
        else:
            if id(origins) not in merged:
                merged[id(origins)] = merge_parents(origins)
            parents.append(merged[id(origins)])
    return parents
