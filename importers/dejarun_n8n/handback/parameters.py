"""Finds the change of an n8n parameter that gives an edited value.

A candidate is accepted only if the n8n workflow, with that change, converts to the edited value.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from dejarun.common.items import KeyPath
from dejarun.expressions.missing_paths import get_path_value
from dejarun_n8n.conversion import Conversion, convert_workflow
from dejarun_n8n.conversion.origins import iterate_leaves, list_code_fragments
from dejarun_n8n.handback.values import Location, Values, flatten_text, list_differences
from dejarun_n8n.model import InvalidN8nData

_MAX_CANDIDATES = 8


class ParameterChange(NamedTuple):
    node: dict[str, Any]
    """The n8n node, without the change."""
    path: KeyPath
    value: Any


class ParameterFinder:
    def __init__(self, workflow: dict[str, Any], draft: Values) -> None:
        self._workflow = workflow
        self._nodes = {node["name"]: node for node in workflow["nodes"]}
        self._draft = draft

    @cached_property
    def _conversion(self) -> Conversion:
        return _convert_workflow(self._workflow)

    def find_change(self, location: Location) -> ParameterChange | None:
        before = flatten_text(self._conversion.text)
        if location not in before or location not in self._draft:
            return None
        candidates = self._iterate_candidates(location, before[location], self._draft[location])
        for change in islice(candidates, _MAX_CANDIDATES):
            try:
                after = flatten_text(_convert_workflow(self._apply_change(change)).text)
            except InvalidN8nData:
                continue
            differences = list_differences(before, after)
            if location in differences and all(
                after.get(each) == self._draft.get(each) for each in differences
            ):
                return change
        return None

    def _iterate_candidates(
        self, location: Location, old: Any, new: Any
    ) -> Iterator[ParameterChange]:
        placements = self._conversion.nodes
        placement = placements.get(location.node)
        origin = placement.origins.get(location.path[1:]) if placement else None
        if origin and origin.is_verbatim:
            yield ParameterChange(self._nodes[origin.node_name], origin.parameter_path, new)
        # A node that the conversion generated, such as a loop, takes code from any n8n node.
        names = [
            name
            for name, each in placements.items()
            if placement is None or location.node in (name, each.root_name)
        ]
        for node in (self._nodes[name] for name in names if name in self._nodes):
            for path, value in iterate_leaves(node["parameters"]):
                for candidate in _derive_values(path, value, old, new):
                    yield ParameterChange(node, path, candidate)

    def _apply_change(self, change: ParameterChange) -> dict[str, Any]:
        node = copy.deepcopy(change.node)
        get_path_value(node["parameters"], change.path[:-1])[change.path[-1]] = change.value
        return self._workflow | {"nodes": list((self._nodes | {node["name"]: node}).values())}


def _derive_values(path: KeyPath, value: Any, old: Any, new: Any) -> Iterator[Any]:
    """Yield replacements for the parameter `value` that may turn `old` into `new`."""
    if value == old and type(value) is type(old):
        yield new
    elif isinstance(value, str) and isinstance(old, str) and isinstance(new, str):
        fragments = list_code_fragments(value, path)
        for fragment in dict.fromkeys([*fragments, value.removeprefix("=")]):
            start = old.find(fragment) if fragment else -1
            while start >= 0:
                prefix, suffix = old[:start], old[start + len(fragment) :]
                if new.startswith(prefix) and new[start:].endswith(suffix):
                    yield value.replace(fragment, new[start : len(new) - len(suffix)])
                start = old.find(fragment, start + 1)


def _convert_workflow(workflow: dict[str, Any]) -> Conversion:
    return convert_workflow(workflow, resolve_workflow=lambda _: "callee.flow.yaml")
