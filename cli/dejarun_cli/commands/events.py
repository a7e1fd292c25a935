"""The `dejarun events` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun import Project
from dejarun_cli.terminal import EXIT_SUCCESS, print_json

EXAMPLES = """\
examples:
  dejarun events --follow
  dejarun events --after 120003 --run last

Each line has a `cursor`; pass the last one to --after to continue from there."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--follow", action="store_true", help="keep waiting for new events")
    parser.add_argument(
        "--after", metavar="CURSOR", type=int, default=0, help="only the events after this cursor"
    )
    parser.add_argument("--run", metavar="RUN", help="only the events of this run")
    parser.add_argument("--json", action="store_true", help="the output is JSON Lines either way")


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        after = min(max(args.after, 0), 2**62)
        async for event in project.events(after, run=args.run, follow=args.follow):
            print_json(event)
    return EXIT_SUCCESS
