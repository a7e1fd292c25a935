"""Builds the `opaque` node that stands for an n8n node without an equivalent."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode
from dejarun_n8n.model import MAIN, N8nNode, N8nWorkflow

OPAQUE = "opaque"


def build_opaque_node(
    node: N8nNode, workflow: N8nWorkflow, *, is_trigger: bool = False, output_count: int = 0
) -> ConvertedNode:
    """`output_count` is the least number of outputs, the error output included."""
    connected = [c.output_index for c in workflow.outgoing[node.name] if c.kind == MAIN]
    output_count = max(output_count, max(connected, default=0) + 1)
    output_count = max(1, output_count - node.has_error_output)
    config = _describe_node(node)
    config["trigger"] = is_trigger or None
    config["outputs"] = output_count if output_count > 1 else None
    config["sub_nodes"] = _describe_sub_nodes(node, workflow) or None
    ports = ["main", *(f"output_{index}" for index in range(1, output_count))]
    return ConvertedNode(OPAQUE, config, ports)


def _describe_node(node: N8nNode) -> dict[str, Any]:
    return {"n8n_type": node.type, "version": node.version, "parameters": node.parameters or None}


def _describe_sub_nodes(root: N8nNode, workflow: N8nWorkflow) -> dict[str, Any]:
    descriptions: dict[str, Any] = {}
    pending = [root.name]
    while pending:
        for connection in workflow.incoming[pending.pop()]:
            if connection.kind != MAIN and connection.source not in descriptions:
                description = _describe_node(workflow.nodes[connection.source])
                description = {key: v for key, v in description.items() if v is not None}
                descriptions[connection.source] = {"kind": connection.kind, **description}
                pending.append(connection.source)
    return descriptions
