"""The outputs and parameters of n8n's Loop Over Items node."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NotConvertible
from dejarun_n8n.model import N8nNode, N8nWorkflow

_TYPE = "n8n-nodes-base.splitInBatches"
_RESET_WHEN_FINISHED = re.compile(
    r"""=\{\{\s*\$(?:node\[|\()(["'])(.+)\1[\])]\.context"""
    r"""(?:\.|\[["'])(?:done|noItemsLeft)(?:["']\])?\s*\}\}"""
)
_RESET_BY_SOURCE = re.compile(r"""=\{\{\s*\$prevNode\.name\s*([!=])==?\s*(["'])([^"']+)\2\s*\}\}""")


def normalize_resets(workflow: N8nWorkflow) -> N8nWorkflow:
    """Rewrite each `reset` that holds exactly when items enter the loop, as one on its end."""
    nodes = dict(workflow.nodes)
    for name, node in nodes.items():
        if _resets_on_entry(workflow, node):
            reset = f"={{{{ $('{name}').context.done }}}}"
            options = {**node.parameters["options"], "reset": reset}
            nodes[name] = replace(node, parameters={**node.parameters, "options": options})
    return replace(workflow, nodes=nodes)


def _resets_on_entry(workflow: N8nWorkflow, node: N8nNode) -> bool:
    if not (match := _RESET_BY_SOURCE.fullmatch(str(_get_reset_option(node)))):
        return False
    body_index, body_names = get_body_output_index(node), set[str]()
    pending = [c.target for c in workflow.outgoing[node.name] if c.output_index == body_index]
    while pending:
        if (name := pending.pop()) not in body_names and name != node.name:
            body_names.add(name)
            pending += (connection.target for connection in workflow.outgoing[name])
    is_equality, compared_name = match[1] == "=", match[3]
    sources = {connection.source for connection in workflow.incoming[node.name]}
    resetting_sources = {name for name in sources if (name == compared_name) == is_equality}
    return resetting_sources == sources - body_names


def is_batch_node(node: N8nNode | None) -> bool:
    """Return whether `node` is an enabled Loop Over Items node that can become a batch loop."""
    if node is None or node.type != _TYPE or node.is_disabled or node.version > 3:
        return False
    return not has_reset_option(node)


def has_reset_option(node: N8nNode) -> bool:
    """Return whether `node` can restart before it has finished, which a loop block cannot."""
    return bool(_get_reset_option(node)) and not resets_when_finished(node)


def resets_when_finished(node: N8nNode) -> bool:
    """Return whether `reset` reads the node's own end, which is how n8n nests batch loops."""
    match = _RESET_WHEN_FINISHED.fullmatch(str(_get_reset_option(node)))
    return match is not None and match[2] == node.name


def _get_reset_option(node: N8nNode) -> Any:
    options = node.parameters.get("options")
    return options.get("reset") if node.type == _TYPE and isinstance(options, dict) else None


def get_body_output_index(node: N8nNode) -> int:
    return 1 if node.version >= 3 else 0


def get_done_output_index(node: N8nNode) -> int:
    """Return the index of the `done` output. Version 1 has no output at that index."""
    return 1 - get_body_output_index(node)


def get_batch_size(node: N8nNode) -> Any:
    return node.parameters.get("batchSize", 1 if node.version >= 3 else 10)


def convert_batch_node(context: NodeContext, *, has_back_edge: bool) -> ConvertedNode:
    """Return a `loop`, or else a `limit`, since without a back edge n8n emits only one batch."""
    node = context.node
    size = context.parameters.get("batchSize", get_batch_size(node))
    if resets_when_finished(node):
        context.parameters.ignore("options.reset")
    ports: list[str | None] = [None, None]
    if has_back_edge:
        ports[get_done_output_index(node)] = "main"
        return ConvertedNode("loop", {"batch": size}, ports)
    if not isinstance(size, int | str):
        raise NotConvertible("`batchSize` is not a whole number")
    context.add_warning("Nothing returns to this node, so only its first batch is processed.")
    ports[get_body_output_index(node)] = "main"
    return ConvertedNode("limit", {"count": size}, ports)
