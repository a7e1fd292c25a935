"""Builds and connects the body of a block with `tools`: the model, the approvals and the tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dejarun.common.items import Json, KeyPath
from dejarun.expressions.compiler import CompiledConfig
from dejarun.nodes.base import NodeType
from dejarun.nodes.tools import TOOL_PORT_PREFIX, ToolBlockNode, ToolProvider
from dejarun.workflow.model import FEED, Link, Node, NodeKeys

_TOOL_KEYS = ("description", "parameters", "approval")


def create_model_node(block: Node, block_type: ToolBlockNode[Any], order: int) -> Node:
    """Create the node that calls the model. It shares the source position of `block`."""
    node_type = block_type.model_type(f"{block.type}.model")
    node = _create_implicit_node(f"{block.id}_model", node_type, block.path, block, order)
    node.retry = block.retry
    return node


def create_approval_node(
    block: Node, block_type: ToolBlockNode[Any], tool_id: str, order: int
) -> Node:
    node_type = block_type.approval_type(f"{block.type}.approval")
    path = (*block.path, "tools", tool_id, "approval")
    node = _create_implicit_node(f"{tool_id}_approval", node_type, path, block, order)
    node.config, node.on_error, node.ports = {"tool": tool_id}, "route", ("main", "error")
    return node


def _create_implicit_node(
    id: str, node_type: NodeType[Any], path: KeyPath, block: Node, order: int
) -> Node:
    return Node.from_fields(
        **vars(NodeKeys(type=node_type.name)),  # type: ignore[call-arg]
        id=id,
        path=path,
        within=(*block.within, block.id),
        order=order,
        source=block.source,
        node_type=node_type,
        compiled_config=CompiledConfig({}, (), {}),
        ports=("main",),
        inputs=(),
        body=(),
        ends=(),
        carry=(),
        implicit_id=id,
    )


def move_config_to_model(block: Node) -> None:
    """Move the checked config of `block` to its model node, which resolves it in every turn."""
    model = block.body[0]
    tools = [_describe_tool(node) for node in block.body if node.is_tool and not node.disabled]
    model.config = {**block.config, "tools": tools}
    model.compiled_config = block.compiled_config
    model.ports = ("main", *(TOOL_PORT_PREFIX + node.id for node in block.body if node.is_tool))
    block.config, block.compiled_config = {}, CompiledConfig({}, (), {})


def _is_tool_provider(node: Node) -> bool:
    return isinstance(node.node_type, ToolProvider) and node.node_type.provides_tools(node.config)


def _describe_tool(node: Node) -> dict[str, Json]:
    if _is_tool_provider(node):
        return {"id": node.id, "type": node.type, "config": node.config}
    parameters = {"type": "object", "properties": {}, **(node.parameters or {})}
    return {"id": node.id, "description": node.description, "parameters": parameters}


def check_tool_keys(node: Node, block_type: ToolBlockNode[Any] | None) -> None:
    """Check the keys that only a tool has. `block_type` is None if `node` is not a tool."""

    def report_problem(key: str, code: str, message: str) -> None:
        span = node.source.get_key_span((*node.path, key) if key else node.path)
        node.source.report_problem(span, code, message, node=node.id)

    if block_type is None:
        for key in _TOOL_KEYS:
            if getattr(node, key) is not None:
                report_problem(key, "unknown-key", f"Only a node under `tools` has `{key}`.")
        if _is_tool_provider(node):
            message = f"Outside the `tools` of an agent, `{node.type}` must name one `tool`."
            report_problem("", "missing-key", message)
        return
    if node.is_trigger:
        report_problem("type", "wiring", "A trigger cannot be a tool.")
    if node.from_ is not None:
        report_problem("from", "wiring", "A tool's input is its arguments, so it has no `from`.")
    if node.node_type and not (node.description or _is_tool_provider(node)):
        report_problem("", "missing-key", "A tool needs a `description`, which the model reads.")
    for key, message in block_type.check_tool(node.id, node.parameters):
        report_problem(key, "bad-value", message)


def connect_tools(block: Node, body: Sequence[Node]) -> None:
    """Connect each tool to its port of the model node, through its approval if it has one."""
    model, *others = body
    model.inputs, block.ends = (Link(block.id, FEED),), (Link(model.id, "main"),)
    for previous, node in zip(body, others, strict=False):
        if node.is_implicit:
            node.inputs = (Link(model.id, TOOL_PORT_PREFIX + node.config["tool"]),)
        elif previous.is_implicit and previous is not model:
            node.inputs = (Link(previous.id, "main"),)
        else:
            node.inputs = (Link(model.id, TOOL_PORT_PREFIX + node.id),)
