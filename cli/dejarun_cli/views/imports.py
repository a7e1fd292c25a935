"""Print the result of importing or pulling a run."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from dejarun import Project, reports
from dejarun.exports import ImportResult
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import format_shell_path, show_failure, show_next_command

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import ImportedRunJson

_OUTCOMES = {
    "imported": "was imported",
    "updated": "was brought up to date",
    "known": "is already here",
}


def show_imported(project: Project, imported: ImportResult, *, as_json: bool) -> int:
    run = imported.run
    if as_json:
        report: ImportedRunJson = {**reports.serialize_run_info(run), "outcome": imported.outcome}
        print_json(report)
        return EXIT_SUCCESS
    print_line(
        "Run ",
        (run.short_id, "cyan"),
        f" of {run.workflow} {_OUTCOMES[imported.outcome]}: {run.status}.",
    )
    if run.error:
        show_failure(run.error, None)  # the local file may differ, so quote no source line
    if run.error and run.error.step and (project.root / run.file).is_file():
        file, step = format_shell_path(project, run.file), shlex.quote(run.error.step)
        show_next_command(f"dejarun rerun {file} {step} --run {run.short_id}", "check a fix")
    else:
        show_next_command(f"dejarun show {run.short_id}")
    return EXIT_SUCCESS
