"""Lists where a resume can start, so that no front end offers one that must fail again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.common.errors import Command, Conflict

if TYPE_CHECKING:
    from dejarun.project import Project
    from dejarun.records.entries import RunInfo
    from dejarun.runs.recorded import RecordedRun


@dataclass(frozen=True)
class ResumePoints:
    message: str
    """Why a choice is needed."""
    starts: dict[str, str | None]
    """Maps each choice's label to the `start` argument of `Project.resume`."""


async def find_resume_points(project: Project, record: RecordedRun) -> ResumePoints | None:
    """Return the steps from which to resume a run that stopped at a node that fails every item.

    The choices are the earlier failure that `on_error` handled and, if a workflow was edited, a
    plain resume.

    Returns None if a plain resume may succeed and there is no alternative. Raises Conflict if no
    resume can succeed until the workflow is edited.
    """
    error, run_id = record.info.error, record.info.short_id
    if not (error and error.is_unconditional):
        return None
    message = f"Run {run_id} stopped at `{error.step}`, which fails every item that reaches it."
    is_edited = await _is_any_workflow_edited(project, record)
    if cause := record.find_handled_failure():
        starts: dict[str, str | None] = {f"Resume from {cause.step}": cause.step}
        if is_edited:
            starts["Resume with the edited workflow"] = None
        return ResumePoints(f"{message} The step that failed first is `{cause.step}`.", starts)
    if is_edited:
        return None
    raise Conflict(
        f"{message} A resume would fail again. Edit the workflow, or resume with `--from STEP`.",
        hint=Command("show", [run_id, error.step]),
    )


async def must_fail_again(project: Project, run: RunInfo) -> bool:
    """Whether a plain resume of `run` would stop at the same unconditional error."""
    if not (run.error and run.error.is_unconditional):
        return False
    return not await _is_any_workflow_edited(project, await project.load_record(run))


async def _is_any_workflow_edited(project: Project, record: RecordedRun) -> bool:
    for file, recorded in (await record.load_workflows(record.info.attempt)).items():
        if not file.is_file():
            return True
        current = await project.load(file)
        if (current.source.text, current.modules) != (recorded.source.text, recorded.modules):
            return True
    return False
