"""Finds the errors that `expressions: n8n` swallowed on the way to a failure."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from dejarun.common.errors import Failure
from dejarun.engine.lineage import LineageResolver, iter_upstream_ports
from dejarun.engine.step_index import StepIndex
from dejarun.records.entries import Step

_MAX_TRACED_ITEMS = 100


def list_swallowed_errors(step_index: StepIndex, step: Step, item: int | None) -> list[Failure]:
    """Return the errors swallowed for the input `item` of `step` or its ancestors, nearest first.

    If `item` is None or its ancestry is unknown, the errors of all items are returned.
    """
    resolver = LineageResolver(
        step_index,
        stop=lambda other: bool(_get_errors(other)),
        enter=lambda block: all(id in step_index.by_id for id, _ in block.ends or ()),
    )
    errors: dict[tuple[int, int], Failure] = {}
    pending, visited = deque([(step, item)]), {(step.id, item)}
    while pending:
        step, item = pending.popleft()
        for position, error in enumerate(_get_errors(step)):
            if item in (None, error.item):
                errors.setdefault((step.id, position), error)
        for ancestor, index in _iter_ancestors(step_index, resolver, step, item):
            if (ancestor.id, index) not in visited:
                visited.add((ancestor.id, index))
                pending.append((ancestor, index))
    return list(errors.values())


def _get_errors(step: Step) -> list[Failure]:
    return step.messages.swallowed_errors if step.messages else []


def _iter_ancestors(
    step_index: StepIndex, resolver: LineageResolver, step: Step, item: int | None
) -> Iterator[tuple[Step, int | None]]:
    """Yield the steps at which `resolver` stops for `item`, with its index in their input."""
    indexes = range(sum(step_index.by_id[id].count_items(port) for id, port in step.inputs))
    is_unknown = item is None
    for index in indexes[:_MAX_TRACED_ITEMS] if item is None else indexes[item : item + 1]:
        for origin in resolver.find_origins(step.inputs, index):
            if origin is None:
                is_unknown = True
            elif _get_errors(ancestor := step_index.by_id[origin[0]]):
                parents = ancestor.outputs[origin[1]].parents
                parent = origin[2] if parents is None else parents[origin[2]]
                for parent_index in parent if isinstance(parent, list) else [parent]:
                    yield ancestor, parent_index
    for other, _ in iter_upstream_ports(step_index, step.inputs) if is_unknown else ():
        if _get_errors(other):
            yield other, None
