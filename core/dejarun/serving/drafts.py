"""Resolves a re-run or replay request that names a run instead of a file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.common.errors import UsageError
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Workflow

if TYPE_CHECKING:
    from dejarun.project import Project


async def load_current_workflow(project: Project, record: RecordedRun) -> Workflow:
    """Load the run's workflow from its file as it is now, or from the recorded snapshot if the file
    no longer exists."""
    file = record.locate_draft_file()
    return await (project.load(file) if file.is_file() else record.load_workflow())


async def resolve_rerun_draft(
    project: Project, record: RecordedRun, node: str, step: str | None
) -> tuple[Workflow, str]:
    """Return the run's current workflow and the step to re-run."""
    workflow = await load_current_workflow(project, record)
    id = workflow.by_name[node].id if node in workflow.by_name else node
    if step is not None and step.strip("/").rpartition("/")[2] != id:
        raise UsageError(f"`{step}` is not a step of the node `{node}`.")
    if step is None and id not in workflow.by_id:  # it may be in a called workflow
        chosen = record.select_default_step(record.list_node_steps(id))
        step = chosen.address if chosen else None
    return workflow, step or id
