"""The items that `on_error` outputs under `expressions: n8n`, which have n8n's shape."""

from __future__ import annotations

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.nodes.base import ListNode
from dejarun.workflow.model import Node

_ERROR_PORT = "error"


def convert_failed_item(node: Node, item: Item, error_field: Json, error: NodeError) -> Item:
    """Return the output for the failed `item`. `error_field` is its usual, masked `error` field."""
    if node.node_type and node.node_type.n8n_failure != "message":
        return item
    value = node.node_type and node.node_type.build_n8n_error(node.config, error_field)
    value = value or _format_message(error_field, error)
    if node.ports[-1] == _ERROR_PORT:
        return Item({**item.json, "error": value}, item.binary)
    return Item({"error": value})


def select_failure_port(node: Node, index: int, first_input_size: int) -> str | None:
    """Return the port for the failed input item at `index`, or None if it has no output."""
    node_type = node.node_type
    assert node_type is not None
    ports = [port for port in node.ports if port != _ERROR_PORT]
    if node_type.n8n_failure == "drop":
        return None
    if node_type.n8n_failure == "pass_first_input" and index >= first_input_size:
        return None
    if node_type.n8n_failure != "message":
        return ports[-1]
    if index and isinstance(node_type, ListNode) and not node_type.is_item_wise(node.config):
        return None  # the node failed as a whole, which gives one item
    return _ERROR_PORT if _ERROR_PORT in node.ports else ports[0]


def _format_message(error_field: Json, error: NodeError) -> str:
    """Return the error's message, in n8n's wording where that is known."""
    message: str = error_field["message"]
    if error.kind == "unknown-node":
        return "Referenced node doesn't exist"
    if error.kind == "expression" and ": SyntaxError: " in message:
        return "invalid syntax"
    return f"{message} [item {error.item}]" if error.kind == "type-conversion" else message
