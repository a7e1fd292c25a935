"""The `dejarun nodes` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import UsageError
from dejarun.formats import format_json
from dejarun.reference import build_workflow_schema, get_type_reference, list_type_references
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.reference import render_markdown, show_type, show_types

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import NodeTypesJson

EXAMPLES = """\
examples:
  dejarun nodes
  dejarun nodes http
  dejarun nodes --schema > workflow.schema.json"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("type", metavar="TYPE", nargs="?", help="the type to describe")
    format_group = parser.add_mutually_exclusive_group()
    format_group.add_argument(
        "--markdown", action="store_true", help="print the reference of all types as Markdown"
    )
    format_group.add_argument(
        "--schema", action="store_true", help="print a JSON Schema for workflows"
    )
    arguments.add_json_option(parser)


def run_command(args: Namespace) -> int:
    if args.type and (args.markdown or args.schema):
        raise UsageError("--markdown and --schema cover every type, so they take no TYPE.")
    if args.schema:
        print_line(format_json(build_workflow_schema()), end="")
    elif args.json and args.type:
        print_json(get_type_reference(args.type))
    elif args.json:
        report: NodeTypesJson = {"nodes": list_type_references()}
        print_json(report)
    elif args.markdown:
        print_line(render_markdown(list_type_references()), end="")
    elif args.type:
        show_type(get_type_reference(args.type))
    else:
        show_types(list_type_references())
    return EXIT_SUCCESS
