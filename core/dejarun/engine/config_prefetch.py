"""Resolves the configs of many independent steps of one node with a single sandbox request.

It changes no result. A step gets its configs only if they depend on its items alone, and resolving
them gave no error, warning or log line. Any other step resolves its config when it is executed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from dejarun.common.errors import NodeError
from dejarun.common.items import Item
from dejarun.engine.context import StepExecution
from dejarun.engine.evaluation import evaluate_expressions
from dejarun.engine.state import Ancestor, NodeOutputSource
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.missing_paths import find_missing_path
from dejarun.expressions.references import Reference
from dejarun.workflow.model import Node

_MAX_ITEMS_PER_STEP = 20
"""A step with more items already amortizes the cost of its own request."""


class ConfigPrefetcher:
    def __init__(self) -> None:
        self._excluded_nodes: set[Node] = set()
        """The nodes for which a shared request was discarded. Another would probably be too."""

    async def prefetch_configs(self, steps: Iterable[StepExecution]) -> None:
        """Set `prefetched_configs` on those of `steps` that can share a request."""
        steps_by_node = defaultdict[Node, list[StepExecution]](list)
        for step in steps:
            if 0 < len(step.items) <= _MAX_ITEMS_PER_STEP:
                steps_by_node[step.node].append(step)
        for node, node_steps in steps_by_node.items():
            if len(node_steps) == 1 or node in self._excluded_nodes or not _is_shareable(node):
                continue
            if not await _CombinedStep(node_steps[0]).resolve_configs(node_steps):
                self._excluded_nodes.add(node)


def _is_shareable(node: Node) -> bool:
    config = node.compiled_config
    return (
        bool(config.expressions)
        and not (config.is_n8n or node.disabled)
        and all(_reads_item_alone(expression.code) for expression in config.expressions)
    )


def _reads_item_alone(code: ScriptSource) -> bool:
    """Whether `code` reads no data but `$json` and `$('x').item`.

    The sandbox reports a read of the clock or the seed, which no static analysis can rule out.
    """
    return not code.references.needs_items and all(
        reference.root == "$json" or (reference.node and reference.pick == "item")
        for reference in code.references.references
    )


class _KnownAncestors:
    """The `$('x').item` of each item of a `_CombinedStep`."""

    def __init__(self) -> None:
        self.items: list[Ancestor] = []

    async def find_ancestors(self, indexes: Sequence[int]) -> list[Ancestor]:
        return [self.items[index] for index in indexes]


class _CombinedStep(StepExecution):
    """A step whose items are those of several steps. It evaluates, and is never executed."""

    is_combined = True

    def __init__(self, first: StepExecution) -> None:
        super().__init__(
            first.run_context, first.frame, first.node, first.id, (), [], first.clock, first.seed
        )
        codes = [expression.code for expression in first.node.compiled_config.expressions]
        self._paths = [reference for code in codes for reference in code.references.paths]
        names = {reference.node for code in codes for reference in code.references.nodes}
        self._ancestors = {name: _KnownAncestors() for name in names if name}

    @property
    def continues_after_errors(self) -> bool:
        return True  # so that the evaluation reports every failed item

    def resolve_node_outputs(self, name: str) -> NodeOutputSource:
        return cast(NodeOutputSource, self._ancestors[name])

    async def resolve_configs(self, steps: Sequence[StepExecution]) -> bool:
        """Prefetch the configs of `steps`. Return False if the response had to be discarded."""
        members = [step for step in steps if await self._add_step(step)]
        if not members:
            return True
        config, item_count = self.node.compiled_config, len(self.items)
        try:
            columns, failures = await evaluate_expressions(
                self, config.expressions, range(item_count)
            )
        except NodeError:  # the combined request passed a time or memory limit
            return False
        if self.messages:  # a warning or a log line does not identify its step
            return False
        configs, failed_rows = config.fill_values(columns, item_count), {f[1] for f in failures}
        stop = 0
        for step in members:
            start, stop = stop, stop + len(step.items)
            if failed_rows.isdisjoint(range(start, stop)):
                step.prefetched_configs = configs[start:stop]
        return True

    async def _add_step(self, step: StepExecution) -> bool:
        """Append the items of `step`, unless one lacks a path, which may cause a warning."""
        items_by_node: dict[str | None, Sequence[Ancestor]] = {None: step.items}
        try:
            for name in self._ancestors:
                lookup = step.resolve_node_outputs(name)
                items_by_node[name] = await lookup.find_ancestors(range(len(step.items)))
        except NodeError:
            return False
        if not _has_all_paths(items_by_node, self._paths):
            return False
        self.items += step.items
        for name, known in self._ancestors.items():
            known.items += items_by_node[name]
        return True


def _has_all_paths(
    items_by_node: Mapping[str | None, Sequence[Ancestor]], references: Sequence[Reference]
) -> bool:
    for reference in references:
        for item in items_by_node[reference.node]:
            if type(item) is not Item or find_missing_path(reference, item.json):
                return False
    return True
