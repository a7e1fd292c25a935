"""Finds installed node types by entry point. Each is imported on first use."""

from __future__ import annotations

from functools import cache
from typing import Any

from dejarun.common.errors import UsageError
from dejarun.common.plugins import list_plugin_names, load_plugin_class
from dejarun.nodes.base import NodeType

_ENTRY_POINT_GROUP = "dejarun.nodes"


def list_node_type_names() -> list[str]:
    return list_plugin_names(_ENTRY_POINT_GROUP)


@cache
def find_node_type(name: str) -> NodeType[Any] | None:
    node_class = load_plugin_class(_ENTRY_POINT_GROUP, name, NodeType, "node type")
    try:
        return node_class(name) if node_class else None
    except Exception as error:
        raise UsageError(f"The node type `{name}` cannot be loaded: {error}") from error
