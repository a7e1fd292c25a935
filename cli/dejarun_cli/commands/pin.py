"""The `dejarun pin` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun import Project
from dejarun.pins import make_pin, make_run_pin
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import format_shell_path, show_next_command
from dejarun_cli.views.values import show_step_messages

EXAMPLES = """\
examples:
  dejarun pin blog.flow.yaml                        the whole latest run
  dejarun pin blog.flow.yaml title                  the failed step, else the last
  dejarun pin blog.flow.yaml each/3/title --run 4cad0ebe"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_file_argument(parser)
    parser.add_argument(
        "step",
        metavar="STEP",
        nargs="?",
        help="a node's id or a step's address; default: the whole run",
    )
    parser.add_argument("--run", metavar="RUN", help="the recorded run; default: the file's latest")
    parser.add_argument(
        "--all-fields", action="store_true", help="also keep the fields that the node does not read"
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project(args.file) as project:
        if args.step is None:
            pin = await make_run_pin(project, args.file, run=args.run)
        else:
            pin = await make_pin(
                project, args.file, args.step, run=args.run, all_fields=args.all_fields
            )
    pin.write_file()
    if args.json:
        print_json(pin.to_json())
    else:
        print_line(("Pinned ", "bold"), f"{pin.step}.")
        show_step_messages([], [pin.notice], pin.notes)
        show_next_command(f"dejarun test {format_shell_path(project, pin.display_path)}")
    return EXIT_SUCCESS
