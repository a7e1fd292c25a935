"""The `dejarun test` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun import NotFound, Project, UsageError
from dejarun.pins import SUFFIX, find_pins, run_pin
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_SUCCESS, EXIT_USAGE, print_json
from dejarun_cli.views.pins import render_junit_xml, show_result, show_totals

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import TestResultsJson

EXAMPLES = """\
examples:
  dejarun test                      every pin of the project
  dejarun test blog.flow.yaml       the pins of one workflow
  dejarun test --update             accept the results that have changed
  dejarun test --junit report.xml"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        type=arguments.parse_workflow_path,
        help="a pin, a workflow or a directory; default: the whole project",
    )
    parser.add_argument(
        "--update", action="store_true", help="store the current results as expected"
    )
    parser.add_argument("--junit", metavar="FILE", type=Path, help="write JUnit XML to this file")
    arguments.add_environment_option(parser)
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    results = []
    async with Project(args.paths[0] if args.paths else ".", environment=args.env) as project:
        if not (files := find_pins(project, args.paths)):
            message = f"There is no *{SUFFIX} file to test."
            raise NotFound(message, hint="dejarun pin FILE STEP")
        for file in files:
            results.append(result := await run_pin(project, file, update=args.update))
            if not args.json:
                show_result(project, result)
    if args.junit:
        try:
            args.junit.parent.mkdir(parents=True, exist_ok=True)
            args.junit.write_bytes(render_junit_xml(results))
        except OSError as error:
            raise UsageError(f"Cannot write {args.junit}: {error.strerror}.") from None
    ok = all(result.ok for result in results)
    if args.json:
        report: TestResultsJson = {"ok": ok, "tests": [result.to_json() for result in results]}
        print_json(report)
    else:
        show_totals(results)
    if any(result.status == "unreadable" for result in results):
        return EXIT_USAGE
    return EXIT_SUCCESS if ok else EXIT_FAILURE
