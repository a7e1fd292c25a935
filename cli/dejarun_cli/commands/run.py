"""The `dejarun run` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun import Project
from dejarun_cli import arguments

EXAMPLES = """\
examples:
  dejarun run blog.flow.yaml --var site=https://staging.example.com
  dejarun run report.flow.yaml --input orders.csv --json
  dejarun run blog.flow.yaml --until title"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_file_argument(parser)
    arguments.add_input_options(parser)
    arguments.add_variable_option(parser)
    parser.add_argument(
        "--trigger",
        metavar="ID",
        help="the trigger node to start at; default: the first manual trigger",
    )
    parser.add_argument("--until", metavar="NODE", help="run this node and only what it depends on")
    parser.add_argument("--no-history", action="store_true", help="do not record the run")
    parser.add_argument("--paused", action="store_true", help="stop before the first step")
    arguments.add_environment_option(parser)
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project(args.file, environment=args.env) as project:
        workflow = await project.load(args.file)
        from dejarun_cli.foreground_run import Progress, wait_and_report

        handle = await project.start(
            workflow,
            arguments.read_input_items(args, project),
            variables=arguments.get_variables(args),
            trigger=args.trigger,
            until=args.until,
            history=not args.no_history,
            paused=args.paused,
            on_step=(progress := Progress()),
        )
        return await wait_and_report(
            project, handle, progress, as_json=args.json, pause_expected=args.paused
        )
