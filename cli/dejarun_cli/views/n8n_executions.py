"""Print the result of importing n8n executions."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dejarun import Json, Project
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import format_shell_path, show_failure, show_next_command
from dejarun_cli.views.n8n_imports import show_imported_workflow
from dejarun_cli.views.runs import show_swallowed_errors
from dejarun_n8n.executions import ImportedExecution, list_cause_problems
from dejarun_n8n.workflow_files import N8nImportJson, list_problems, serialize_import

if TYPE_CHECKING:
    from dejarun_n8n.server import PullResult


async def show_imported_executions(
    project: Project, executions: Sequence[ImportedExecution], *, as_json: bool
) -> int:
    if as_json:
        reports = await _serialize_executions(project, executions)
        print_json(reports[0] if len(reports) == 1 else {"executions": reports})
        return EXIT_SUCCESS
    await _show_executions(project, executions)
    return EXIT_SUCCESS


async def show_pulled_executions(
    project: Project, result: PullResult, *, is_list: bool, as_json: bool
) -> int:
    if as_json:
        reports, sub_reports = [
            [
                report | {"execution": each.execution_id, "outcome": each.outcome}
                for each, report in zip(
                    group, await _serialize_executions(project, group), strict=True
                )
            ]
            for group in (result.executions, result.sub_executions)
        ]
        report: dict[str, Json] = {"executions": reports} if is_list else reports[0]
        print_json(report | {"sub_executions": sub_reports, "skipped": result.skipped})
        return EXIT_SUCCESS
    for reason in result.skipped:
        print_line(("Skipped: ", "yellow"), reason)
    await _show_executions(project, [*result.sub_executions, *reversed(result.executions)])
    return EXIT_SUCCESS


async def _serialize_executions(
    project: Project, executions: Sequence[ImportedExecution]
) -> list[N8nImportJson]:
    workflows, reports = [imported.workflow for imported in executions], []
    for imported, problems in zip(executions, await list_problems(project, workflows), strict=True):
        record = await project.load_record(imported.run)
        problems += list_cause_problems(record)
        reports.append(serialize_import(project, imported.workflow, problems, record.id))
    return reports


async def _show_executions(project: Project, executions: Sequence[ImportedExecution]) -> None:
    written = [imported.workflow for imported in executions if imported.workflow.is_file_new]
    problems = iter(await list_problems(project, written))
    for imported in executions:
        if imported.workflow.is_file_new:
            show_imported_workflow(project, imported.workflow, next(problems))
        await _show_execution(project, imported)


async def _show_execution(project: Project, imported: ImportedExecution) -> None:
    run, workflow = imported.run, imported.workflow
    file = format_shell_path(project, str(workflow.file))
    if imported.has_different_file:
        print_line("Kept ", (file, "cyan"), ", which differs from the version that n8n executed.")
    outcome = "was imported as" if imported.outcome == "imported" else "is already here as"
    print_line(
        f"Execution {imported.execution_id} {outcome} run ",
        (run.short_id, "cyan"),
        f" of {run.workflow}: {run.format_status()}.",
    )
    record = await project.load_record(run)
    if run.error:
        show_failure(run.error, None)
        show_swallowed_errors(record)
    if run.error and run.error.step:
        step = shlex.quote([*record.list_swallowed_errors(), run.error][0].step)
        show_next_command(f"dejarun show {run.short_id} {step}", "see its input")
        show_next_command(f"dejarun replay {file} --run {run.short_id}", "check a fix")
    else:
        show_next_command(f"dejarun show {run.short_id}")
