"""Finds the nodes that can write in a partial run."""

from __future__ import annotations

from dejarun.nodes.results import Effects
from dejarun.project import Project
from dejarun.workflow.model import Workflow
from dejarun.workflow.reachability import expand_calls
from dejarun.workflow.references import collect_dependencies


async def find_writing_nodes(project: Project, workflow: Workflow, until: str) -> list[str]:
    """Return the nodes that a run up to `until` executes and that write or declare no effects.

    A node of a called workflow is named `call/node`. Raises InvalidWorkflow.
    """
    workflows = await project.services.loader.load_runnable(workflow)
    needed_ids = collect_dependencies(workflow, workflow.get_node(until))
    nodes = (node for node in workflow.by_id.values() if node.id in needed_ids)
    return [
        name
        for name, node in expand_calls(workflows, workflow, nodes)
        if not node.callee and node.effects in (Effects.WRITES, Effects.UNDECLARED)
    ]
