"""The `dejarun pull` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dejarun import Project, UsageError
from dejarun_cli import arguments
from dejarun_cli.views.imports import show_imported

EXAMPLES = """\
examples:
  dejarun pull last-failed
  dejarun pull 4cad0ebe --server https://flows.example.com
  dejarun pull last-failed --n8n --server https://n8n.example.com
  dejarun pull last --workflow Orders --runs 20     from the n8n server under [n8n]

It needs the server's DEJARUN_READ_TOKEN or DEJARUN_API_TOKEN, or n8n's N8N_API_KEY, in the
environment or in .env."""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    parser.add_argument(
        "--server", metavar="URL", help="the server; default: `url` under [server] or [n8n]"
    )
    parser.add_argument(
        "--n8n", action="store_true", help="pull from n8n; the default if only [n8n] has a `url`"
    )
    parser.add_argument(
        "--workflow", metavar="WORKFLOW", help="for n8n: a workflow's name, id or imported file"
    )
    parser.add_argument(
        "--runs",
        metavar="N",
        type=arguments.parse_positive_integer,
        help="for n8n: the last N executions",
    )
    parser.add_argument(
        "--allow-http", action="store_true", help="allow plain HTTP to a host other than loopback"
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        if args.n8n or (not args.server and _is_n8n_default(project)):
            return await _pull_from_n8n(project, args)
        if args.workflow or args.runs:
            raise UsageError("`--workflow` and `--runs` apply only to n8n. Add `--n8n`.")
        from dejarun_server.client import pull_run

        imported = await pull_run(project, args.run, args.server, allow_http=args.allow_http)
        return show_imported(project, imported, as_json=args.json)


def _is_n8n_default(project: Project) -> bool:
    from dejarun.serving import ServerSettings

    settings = project.settings
    return "n8n" in settings.tables and not settings.parse_section("server", ServerSettings).url


async def _pull_from_n8n(project: Project, args: Namespace) -> int:
    from dejarun_cli.views.n8n_executions import show_pulled_executions
    from dejarun_n8n.server import N8nClient, pull_executions

    client = N8nClient(project, args.server, allow_http=args.allow_http)
    result = await pull_executions(
        project,
        client,
        args.run,
        workflow=args.workflow,
        count=args.runs or 1,
        directory=Path.cwd(),
    )
    return await show_pulled_executions(project, result, is_list=bool(args.runs), as_json=args.json)
