"""Collects, from replays, the item that failed and the items on which its node succeeded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from dejarun.analysis.schema_inference import InferredSchema
from dejarun.common.errors import NodeError
from dejarun.common.items import Item
from dejarun.fixes.candidates import SchemaDrift
from dejarun.replay import ReplayedStep, ReplayResult

_MAX_BASELINE_STEPS_PER_RUN = 50


async def find_schema_drifts(
    failed_step: ReplayedStep, item_index: int | None, results: Sequence[ReplayResult]
) -> list[SchemaDrift]:
    """Find how the data that `failed_step` read differs in schema from the data on which its node
    succeeded in `results`. This covers its input and each node that it looks up.

    `item_index` is None if the step failed as a whole, so that any of its items can be the cause.
    """
    node = failed_step.node
    lookups = {
        (reference.node, reference.pick == "item"): None
        for expression in node.compiled_config.all_expressions
        for reference in expression.code.references.nodes
    }
    baseline_steps = [
        step
        for result in results
        for step in islice(
            (step for step in result.steps.values() if step.node is node),
            _MAX_BASELINE_STEPS_PER_RUN,
        )
    ]
    drifts: list[SchemaDrift] = []
    for name, by_item in [(None, True), *lookups]:
        baseline = InferredSchema()
        for step in baseline_steps:
            failed_indexes = {failure.item for failure in (*step.failures, *step.swallowed_errors)}
            if None not in failed_indexes and (by_item or not failed_indexes):
                items = await _load_items(step, name, by_item)
                baseline.add_items(_filter_items(items, failed_indexes))
        items = await _load_items(failed_step, name, by_item)
        if by_item and item_index is not None:
            items = items[item_index : item_index + 1]
        candidates = (SchemaDrift(baseline, item) for item in _filter_items(items, set()))
        drifts += islice((drift for drift in candidates if drift.list_changed_paths()), 1)
    return drifts


async def _load_items(step: ReplayedStep, name: str | None, by_item: bool) -> Sequence[object]:
    """Load the input items of `step` or, if `name` is given, the output items of that node.

    With `name` and `by_item`, load each input item's ancestor at that node instead.
    """
    if name is None:
        return await step.load_input()
    context = await step.create_step_context()
    try:
        lookup = context.resolve_node_outputs(name)
        if by_item:
            return await lookup.find_ancestors(range(len(context.items)))
        return await lookup.load_output(None)
    except NodeError:
        return []


def _filter_items(values: Sequence[object], excluded_indexes: set[int | None]) -> Iterable[Item]:
    return (
        value
        for index, value in enumerate(values)
        if isinstance(value, Item) and index not in excluded_indexes
    )
