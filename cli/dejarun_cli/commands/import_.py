"""The `dejarun import` command."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dejarun import Project, UsageError
from dejarun.exports import has_export_header, import_run, read_export
from dejarun_cli import arguments
from dejarun_cli.views.imports import show_imported

EXAMPLES = """\
examples:
  dejarun import failure.dejarun
  ssh flows 'cd project && dejarun export last-failed -o -' | dejarun import -
  dejarun import n8n-workflow.json -o orders.flow.yaml
  dejarun import n8n-execution.json"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="an export, or an n8n workflow or execution; - for standard input",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="WORKFLOW_FILE",
        type=arguments.parse_workflow_path,
        help="the workflow file to create for n8n's JSON (default: named after the workflow)",
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    name = "Standard input" if args.file == "-" else args.file
    async with _open_project(args.output) as project:
        try:
            with sys.stdin.buffer if args.file == "-" else Path(args.file).open("rb") as file:
                data = read_export(project, file, name)
        except OSError as error:
            raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
        if not has_export_header(data):
            return await _import_n8n_file(project, data, name, args)
        if args.output:
            raise UsageError(f"{name} is a dejarun export, and `-o` applies only to n8n's JSON.")
        return show_imported(project, await import_run(project, data, name), as_json=args.json)


def _open_project(output_file: Path | None) -> Project:
    """Open the project of the working directory, unless `output_file` belongs to another."""
    project = Project()
    if output_file is None:
        return project
    other = Project(output_file)
    is_inside = output_file.resolve().is_relative_to(project.root)
    return project if is_inside and not other.settings.file.exists() else other


async def _import_n8n_file(project: Project, data: bytes, name: str, args: Namespace) -> int:
    from dejarun_cli.views.n8n_executions import show_imported_executions
    from dejarun_cli.views.n8n_imports import show_imported_workflows
    from dejarun_n8n.documents import read_workflows
    from dejarun_n8n.executions import import_executions, is_execution
    from dejarun_n8n.model import InvalidN8nData
    from dejarun_n8n.workflow_files import import_workflows

    if is_execution(data):
        executions = await import_executions(
            project, [(name, data)], args.output, directory=Path.cwd()
        )
        return await show_imported_executions(project, executions, as_json=args.json)
    workflows = read_workflows(data, name)
    default_name = None if args.file == "-" else Path(args.file).stem
    try:
        imported = import_workflows(
            project, workflows, args.output, directory=Path.cwd(), default_name=default_name
        )
    except InvalidN8nData as error:
        raise UsageError(f"{name}: {error.message} Nothing was imported.") from None
    return await show_imported_workflows(project, imported, as_json=args.json)
