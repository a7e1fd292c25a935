"""Compares a node of a draft with its recorded version."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import lru_cache

from dejarun.expressions.missing_paths import get_path_value
from dejarun.workflow.model import Link, Node, Workflow
from dejarun.workflow.outline import compute_signature


def is_edited(node: Node, draft: Workflow, recorded: Workflow, *, with_body: bool = False) -> bool:
    """Whether `node` of `draft` is new, or its definition differs from that in `recorded`.

    Renaming an upstream node is not an edit of `node`. `with_body` also compares a block's nodes.
    """
    if (recorded_node := recorded.by_id.get(node.id)) is None:
        return True
    renames = find_renames(recorded, draft)
    return _list_definitions(recorded_node, renames, with_body) != _list_definitions(
        node, {}, with_body
    )


def is_changed(node: Node, draft: Workflow, old: Workflow) -> bool:
    """Return whether `node` of `draft` can behave differently than it did in `old`.

    That is so if it is new or edited, or if a variable default, workflow setting or node name that
    it reads has changed.
    """
    if is_edited(node, draft, old):
        return True
    if _get_execution_options(old.by_id[node.id]) != _get_execution_options(node):
        return True
    codes = [expression.code for expression in node.compiled_config.all_expressions]
    is_module = node.type in draft.modules
    if (codes or is_module) and _get_workflow_settings(draft) != _get_workflow_settings(old):
        return True
    reads_any_variable = is_module or any(code.vars_projection is None for code in codes)
    read = {name for code in codes for name in code.vars_projection or ()}
    for name in draft.variables | old.variables if reads_any_variable else read:
        if repr(get_path_value(draft.variables, (name,))) != repr(
            get_path_value(old.variables, (name,))
        ):
            return True
    names = {read.node or "" for code in codes for read in code.references.nodes}
    reads_any_node = is_module or any(code.references.has_dynamic_node for code in codes)
    return any(
        name not in draft.by_name or draft.by_name[name].id != old.by_name[name].id
        for name in (old.by_name if reads_any_node else names)
        if name in old.by_name
    )


def _get_execution_options(node: Node) -> tuple[object, ...]:
    return node.on_error, node.side_effects, node.timeout


def _get_workflow_settings(workflow: Workflow) -> tuple[object, ...]:
    return workflow.timezone, workflow.expressions, workflow.name


@lru_cache(maxsize=4)
def find_renames(recorded: Workflow, draft: Workflow) -> dict[str, str]:
    """Map the recorded id of each node that was renamed within its block to its id in `draft`."""
    old, new = (
        {id: (node.within, compute_signature(node)) for id, node in workflow.by_id.items()}
        for workflow in (recorded, draft)
    )
    added = {content: id for id, content in new.items() if old.get(id) != content}
    return {
        id: added.pop(content)
        for id, content in old.items()
        if new.get(id) != content and content in added
    }


def _list_definitions(
    node: Node, renames: Mapping[str, str], with_body: bool
) -> list[tuple[str, str]]:
    return [
        (renames.get(inner.id, inner.id), rename_links(inner, renames).definition)
        for inner in (node.walk() if with_body else [node])
    ]


def rename_links(node: Node, renames: Mapping[str, str]) -> Node:
    """Return a copy of `node` with `renames` applied to its links, or `node` if there are none."""
    if not renames:
        return node
    renamed = copy(node)
    vars(renamed).pop("definition", None)
    for attribute in ("inputs", "ends", "carry"):
        links = getattr(node, attribute)
        renamed_links = type(links)(Link(renames.get(id, id), port) for id, port in links)
        setattr(renamed, attribute, renamed_links)
    return renamed
