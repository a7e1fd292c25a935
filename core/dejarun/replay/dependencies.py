"""Static analysis of what the result of a node depends on besides its input items."""

from __future__ import annotations

import re
from typing import NamedTuple

from dejarun.expressions.references import find_module_reads
from dejarun.nodes.base import ActionNode, ControlNode, HandleNode, ItemNode, ScriptedNode
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.workflow.model import Node, Workflow

# A random value depends on the item's index, because the generator is seeded with it.
_POSITION_PATTERN = re.compile(
    r"\$(item|node|position|thisItemIndex|prevNode)|\$input(?!\.item\b)|[rR]andom|\buuid"
)
_LOOP_PATTERN = re.compile(r"\$loop|[rR]unIndex|noItemsLeft")
_STATE = "$state"
"""The pseudo-variable for `$state`, whose readers are unverified after an unverified update."""


class NodeDependencies(NamedTuple):
    variables: frozenset[str] | None
    """The variables that the node reads, or None if it can read any."""
    nodes: frozenset[str] | None
    """The ids of the nodes that it reads, or None if it can depend on any earlier step."""
    handles: tuple[str, ...]
    """The ids of the nodes whose handles it uses."""
    reads_loop: bool
    is_item_wise: bool
    """Whether each input item succeeds or fails by itself."""
    needs_all_items: bool
    """Whether the result for one item can change if another item is missing."""
    assigned_variables: frozenset[str]
    """The variables that the node or its body can assign."""


def analyze_node(workflow: Workflow, node: Node) -> NodeDependencies:
    codes = [expression.code for expression in node.compiled_config.all_expressions]
    module = workflow.modules.get(node.type)
    texts = [code.text for code in codes] + ([module] if module else [])
    roots = {root for code in codes for root in code.references.roots}
    is_dynamic = any(code.references.has_dynamic_node for code in codes)
    reads_any_variable = any(code.vars_projection is None for code in codes) or bool(
        module and find_module_reads(module).reads_variables
    )
    names = {read.node for code in codes for read in code.references.nodes}
    if isinstance(node.node_type, RecordedOnlyNode):
        names.update(node.node_type.find_referenced_nodes(node.config))
    handle_names = [node.config.get(key) for key in node.key_roles.handles]
    handles = tuple(
        workflow.by_name[name].id
        for name in handle_names
        if isinstance(name, str) and name in workflow.by_name
    )
    reads_any_node = is_dynamic or module is not None or bool(roots & {"$loop", "$step", "$run"})
    if workflow.is_n8n and codes:  # a look-up can read an earlier iteration
        referenced = (workflow.by_name[name] for name in names if name in workflow.by_name)
        reads_any_node = reads_any_node or any(other.within or other.body for other in referenced)
    is_item_wise = _is_item_wise(node)
    forwards_items = isinstance(node.node_type, ControlNode | HandleNode) and not any(
        root in ("$json", "$binary", "$input", "$") for root in roots
    )
    return NodeDependencies(
        variables=None
        if reads_any_variable
        else frozenset(name for code in codes for name in code.vars_projection or ())
        | (roots & {_STATE}),
        nodes=None
        if reads_any_node
        else frozenset(workflow.by_name[name].id for name in names if name in workflow.by_name),
        handles=handles,
        reads_loop=any(map(_LOOP_PATTERN.search, texts)),
        is_item_wise=is_item_wise,
        needs_all_items=not (node.disabled or is_item_wise or forwards_items)
        or any(code.references.reflects for code in codes)
        or any(map(_POSITION_PATTERN.search, texts)),
        assigned_variables=frozenset(
            name for inner in node.walk() for name in inner.assigned_variables
        )
        | {_STATE for inner in node.walk() if _assigns_state(inner)},
    )


def _assigns_state(node: Node) -> bool:
    config = node.compiled_config
    return bool(node.key_roles.assigned_state) or (
        config.is_n8n
        and any("getWorkflowStaticData" in entry.code.text for entry in config.all_expressions)
    )


def _is_item_wise(node: Node) -> bool:
    node_type = node.node_type
    return isinstance(node_type, ItemNode | ActionNode | ScriptedNode) or bool(
        node_type and node_type.is_item_wise(node.config)
    )
