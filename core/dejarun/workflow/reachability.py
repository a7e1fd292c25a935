"""Computes which nodes a run can execute, from the workflows alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dejarun.workflow.loader import resolve_callee_file
from dejarun.workflow.model import Node, Workflow


def collect_reachable_ids(workflow: Workflow, trigger: Node) -> set[str]:
    """Return the ids of `trigger` and of the top-level nodes downstream of it."""
    reachable_ids = {trigger.id}
    for node in workflow.nodes:
        if any(link.node in reachable_ids for link in node.inputs):
            reachable_ids.add(node.id)
    return reachable_ids


def list_reachable_nodes(workflow: Workflow, trigger: Node) -> list[Node]:
    """Return the nodes downstream of `trigger`, with the bodies of the enabled ones."""
    reachable_ids = collect_reachable_ids(workflow, trigger) - {trigger.id}
    top_level = (node for node in workflow.nodes if node.id in reachable_ids and not node.disabled)
    return [inner for node in top_level for inner in node.walk()]


def expand_calls(
    workflows: Mapping[Path, Workflow], workflow: Workflow, nodes: Iterable[Node]
) -> Iterator[tuple[str, Node]]:
    """Yield the enabled `nodes` of `workflow`, then the reachable nodes of each callee, once.

    Each node comes with its name: its id, or `call/id` in a called workflow.
    """
    queue = [("", workflow, node) for node in nodes]
    visited_files = set[Path]()
    for prefix, owner, node in queue:
        if node.disabled:
            continue
        name = prefix + node.id
        yield name, node
        if node.callee and (file := resolve_callee_file(owner, node.callee)) not in visited_files:
            visited_files.add(file)
            callee = workflows[file]
            reachable = list_reachable_nodes(callee, callee.get_trigger())
            queue += [(f"{name}/", callee, inner) for inner in reachable]
