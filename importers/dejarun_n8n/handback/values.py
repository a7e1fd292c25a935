"""Flattens a workflow file into its values, so that two versions can be compared."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from dejarun.common.items import KeyPath
from dejarun.config.settings import Limits
from dejarun.workflow.yaml_reader import read_yaml

_CHILD_GROUPS = ("nodes", "tools")
_LOCAL_KEYS = frozenset({("config", "credential"), ("config", "workflow"), ("id",), ("name",)})
"""Keys whose values have a meaning only in the dejarun project."""


class Location(NamedTuple):
    node: str
    """The node's `name`, which is its name in n8n, or else its id."""
    path: KeyPath
    """The path within the node. The empty path stands for the node itself."""


Values = dict[Location, Any]


def flatten_workflow(data: Any) -> Values:
    """Return the scalar values of the nodes in `data`, a parsed workflow file."""
    values: Values = {}

    def add_value(node: str, path: KeyPath, value: Any) -> None:
        if path in _LOCAL_KEYS:
            return
        if isinstance(value, dict | list):
            for key, child in value.items() if isinstance(value, dict) else enumerate(value):
                if path or key not in _CHILD_GROUPS:
                    add_value(node, (*path, key), child)
        else:
            values[Location(node, path)] = value

    def add_nodes(parent: Any) -> None:
        for group in _CHILD_GROUPS if isinstance(parent, dict) else ():
            children = parent.get(group)
            for node_id, node in children.items() if isinstance(children, dict) else ():
                if isinstance(node, dict):
                    name = str(node.get("name") or node_id)
                    values[Location(name, ())] = True
                    add_value(name, (), node)
                    add_nodes(node)

    add_nodes(data)
    return values


@lru_cache(maxsize=8)
def flatten_text(text: str) -> Values:
    return flatten_workflow(read_yaml(text, "", Limits()).data)


def list_differences(before: Values, after: Values) -> list[Location]:
    """Return the locations whose values differ. An added or removed node is one location."""

    def is_reported(location: Location) -> bool:
        node = Location(location.node, ())
        return not location.path or (node in before and node in after)

    return [
        location
        for location in after | before
        if before.get(location) != after.get(location) and is_reported(location)
    ]
