"""Print the result of importing n8n workflows."""

from __future__ import annotations

from collections.abc import Sequence

from dejarun import Problem, Project, format_count
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import format_shell_path, show_next_command
from dejarun_n8n.workflow_files import ImportedWorkflow, list_problems, serialize_import


async def show_imported_workflows(
    project: Project, workflows: Sequence[ImportedWorkflow], *, as_json: bool
) -> int:
    results = list(zip(workflows, await list_problems(project, workflows), strict=True))
    if as_json:
        reports = [serialize_import(project, *result) for result in results]
        print_json(reports[0] if len(reports) == 1 else {"workflows": reports})
        return EXIT_SUCCESS
    for imported, problems in results:
        show_imported_workflow(project, imported, problems)
    paths = [format_shell_path(project, str(imported.file)) for imported in workflows]
    show_next_command(f"dejarun check {paths[0]}" if len(paths) == 1 else "dejarun check")
    return EXIT_SUCCESS


def show_imported_workflow(
    project: Project, imported: ImportedWorkflow, problems: Sequence[Problem]
) -> None:
    conversion = imported.conversion
    for problem in problems:
        print_line(
            (f"{problem.file}:{problem.line}: ", "bold"),
            (f"{problem.severity}: ", "red" if problem.severity == "error" else "yellow"),
            problem.message,
        )
    print_line(
        "Wrote ",
        (format_shell_path(project, str(imported.file)), "cyan"),
        f": {format_count(len(conversion.nodes), 'node')}, "
        f"{len(conversion.opaque_names) or 'none'} opaque.",
    )
    for name, keys in conversion.credentials.items():
        location = f"set {keys['env']}" if "env" in keys else f"create {keys['file']}"
        print_line(f"Declared the credential `{name}` in dejarun.toml: {location}.")
