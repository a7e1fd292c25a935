"""What a run of a draft depends on: its input, and the files that it loads."""

from __future__ import annotations

from pathlib import Path

from dejarun.nodes.results import Effects
from dejarun.project import Project
from dejarun.workflow.model import Workflow

_INPUT_ROOTS = ("$json", "$binary", "$input")


async def may_read_run_input(project: Project, workflow: Workflow) -> bool:
    """Return whether `workflow`, or a workflow that it calls, may read its trigger's items."""
    workflows, _ = await project.services.loader.load_with_callees(workflow)
    return any(map(_may_read_trigger_items, workflows.values()))


def _may_read_trigger_items(workflow: Workflow) -> bool:
    """Return whether any node of `workflow` may read the trigger's items.

    The items are followed through pure nodes and blocks. A module is assumed to read its input.
    """
    trigger_ids = {node.id for node in workflow.nodes if node.is_trigger}
    carrier_ids = set(trigger_ids)
    for node in workflow.by_id.values():
        references = [
            reference
            for expression in node.compiled_config.all_expressions
            for reference in expression.code.references.references
        ]
        read_nodes = (workflow.by_name.get(reference.node or "") for reference in references)
        if any(other and other.id in trigger_ids for other in read_nodes):
            return True
        if any(link.node in carrier_ids for link in node.inputs):
            if node.type in workflow.modules or any(r.root in _INPUT_ROOTS for r in references):
                return True
            if node.is_block or node.effects is Effects.PURE:
                carrier_ids.add(node.id)
    return False


async def list_source_files(project: Project, workflow: Workflow) -> list[Path]:
    """List the files of `workflow`, of the workflows that it calls, and of their modules."""
    workflows, _ = await project.services.loader.load_with_callees(workflow)
    files = [
        file.resolve()
        for each in workflows.values()
        for file in (
            each.file,
            *(each.file.parent / n.type for n in each.by_id.values() if n.type.startswith(".")),
        )
    ]
    return list(dict.fromkeys(files))
