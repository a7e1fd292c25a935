"""The `dejarun graph` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project
from dejarun.analysis import render_mermaid
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import GraphJson

EXAMPLES = """\
examples:
  dejarun graph blog.flow.yaml
  dejarun graph blog.flow.yaml --run last-failed > failure.mmd"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_file_argument(parser)
    parser.add_argument(
        "--run", metavar="RUN", help="add each node's status, item count and time in this run"
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project(args.file) as project:
        chart = await render_mermaid(project, args.file, args.run)
    if args.json:
        report: GraphJson = {"mermaid": chart}
        print_json(report)
    else:
        print_line(chart, end="")
    return EXIT_SUCCESS
