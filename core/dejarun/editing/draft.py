"""Loads the unsaved, possibly malformed, text of a workflow."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

from dejarun.common.errors import Problem
from dejarun.editing.error_recovery import recover_yaml
from dejarun.project import Project
from dejarun.workflow.model import Workflow
from dejarun.workflow.parse import MODULE_SUFFIXES

_MAX_RECOVERED_LINES = 4


@dataclass(frozen=True)
class Draft:
    written: Workflow
    """The workflow parsed from the unmodified text. Checks, runs and re-runs use this one."""
    problems: list[Problem]
    workflow: Workflow
    """The workflow with unparsable lines blanked, so that it includes the nodes after them."""
    module_versions: dict[Path, tuple[int, int] | None]
    """The version of each module file that the text names, existing or not."""

    def has_current_modules(self) -> bool:
        """Return whether no module was saved, created or deleted since the draft was read."""
        return all(_get_file_version(path) == old for path, old in self.module_versions.items())


async def read_draft(project: Project, file: Path, text: str) -> Draft:
    read_at = time.time_ns()
    written = workflow = await project.load(file, text)
    _, all_problems = await project.services.loader.load_with_callees(written)
    for _ in range(_MAX_RECOVERED_LINES):
        if workflow.source.complete or (repaired := recover_yaml(workflow.source)) is None:
            break
        workflow = await project.load(file, repaired)
    if len(workflow.by_id) < len(written.by_id):
        workflow = written
    problems = [problem for problem in all_problems if problem.file == written.source.name]
    types = {node.type for node in workflow.by_id.values()}
    module_files = [file.parent / name for name in types if name.endswith(MODULE_SUFFIXES)]
    versions = {path: _get_file_version(path) for path in module_files}
    # A module that was saved while it was being loaded must be loaded again.
    loading = range(read_at, time.time_ns())
    versions = {path: None if v and v[0] in loading else v for path, v in versions.items()}
    return Draft(written, problems, workflow, versions)


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the status change time in nanoseconds and the size, or None if there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_size


def find_name_conflicts(project: Project, workflow: Workflow) -> list[Problem]:
    """Report other workflow files that have the same name as `workflow`.

    This reads every workflow file, so it is too slow to call on each keystroke.
    """
    return project.services.loader.find_name_conflicts([workflow])
