"""Reconstructs the response to a request from the items that n8n made of it.

A candidate is accepted only if the node type converts it to exactly those items.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.engine.context import StepExecution
from dejarun.nodes.base import ActionNode, BatchNode
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.records.entries import Step
from dejarun_n8n.executions import model_runs
from dejarun_n8n.executions.evaluation import get_item_config
from dejarun_n8n.executions.journal import Journal
from dejarun_n8n.executions.node_runs import NodeRun


class ResponseFinder:
    """Finds the responses of one step."""

    def __init__(self, journal: Journal, step: Step, runs: Sequence[NodeRun]) -> None:
        self._ports = {
            name: (journal.get_items((step.id, name)).items, port.parents or range(port.count))
            for name, port in step.outputs.items()
            if port.count
        }
        self._step = step
        self._items_by_parent: defaultdict[int, list[Item]] | None = None
        self._model_runs = [r for run in runs for r in run.sub_runs if model_runs.is_model_run(r)]
        self._redact = journal.redactor.mask_json

    async def find_response(self, step: StepExecution, item: int) -> Json:
        node_type = step.node.node_type
        if not self._step.finished:
            return None
        if isinstance(node_type, RecordedOnlyNode):
            return {name: (items, list(parents)) for name, (items, parents) in self._ports.items()}
        if isinstance(node_type, BatchNode):
            return {"items": len(step.items)}
        if not isinstance(node_type, ActionNode):
            return None
        config, expected = get_item_config(step, node_type, item), self._get_items(step, item)
        if expected is None or node_type.is_paginated(config):
            return None
        for candidate in self._iter_candidates(step, item, expected):
            if await _build_items(step, node_type, config, item, candidate) == expected:
                return candidate
        return None

    def _get_items(self, step: StepExecution, item: int) -> list[Item] | None:
        """Return the output for the input item at index `item`, or None if that is unknown."""
        if self._items_by_parent is None:
            self._items_by_parent = defaultdict(list)
            for output, parent in zip(*self._ports.get("main", ((), ())), strict=True):
                index = 0 if len(step.items) == 1 else parent if isinstance(parent, int) else -1
                self._items_by_parent[index].append(output)
        return None if -1 in self._items_by_parent else self._items_by_parent.get(item, [])

    def _iter_candidates(self, step: StepExecution, item: int, items: list[Item]) -> Iterator[Json]:
        values = [output.json for output in items]
        bodies = [values[0], values, *values[0].values()] if len(values) == 1 else [values]
        if step.node.is_billed:
            if len(self._model_runs) == len(step.items):
                response = self._redact(model_runs.build_model_response(self._model_runs[item]))
                yield response
                yield from (response | {"value": body} for body in bodies)
        elif step.node.type == "http":
            yield from ([page] for page in _iter_pages(items, bodies))
        else:
            yield from bodies[:2]


def _iter_pages(items: list[Item], bodies: list[Json]) -> Iterator[Json]:
    """Yield possible HTTP responses. n8n records the status and headers only if asked to."""
    first = items[0] if len(items) == 1 else Item({})
    metadata = {"status": 200, "headers": {}}
    if first.json.keys() >= {"statusCode", "headers"}:
        status, headers = first.json["statusCode"], first.json["headers"]
        metadata = {"status": status, "headers": headers, "reason": first.json.get("statusMessage")}
    for entry in (first.binary or {}).values():
        yield metadata | {"body": None, "binary": entry}
    for body in bodies:
        content_type = "text/plain" if isinstance(body, str) else "application/json"
        headers = metadata["headers"] or {"content-type": content_type}
        yield metadata | {"headers": headers, "body": body}
    yield metadata | {"body": {"ok": True, "result": bodies[0]}}


async def _build_items(
    step: StepExecution, node_type: ActionNode[Any], config: Any, item: int, response: Json
) -> list[Item] | None:
    messages, step.messages = step.messages, None  # a wrong candidate must leave no warning
    try:
        with suppress(NodeError, LookupError, TypeError, AttributeError, ValueError):
            return await node_type.build_items(config, step.items[item], response, step)
    finally:
        step.messages = messages
    return None
