"""The `dejarun history` command."""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project, format_count
from dejarun.retention import copy_history
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import HistoryCopyJson

EXAMPLES = """\
examples:
  dejarun history copy .dejarun/history.db postgresql://dejarun@db.example.com/dejarun
  dejarun history copy .dejarun/history.db history      to the credential `history`

Stop everything that uses SOURCE first. TARGET must be empty. Stopped and waiting runs resume in
TARGET, and SOURCE becomes read-only, so that nothing is sent twice."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["copy"], help="move a SQLite history to PostgreSQL")
    parser.add_argument("source", metavar="SOURCE", help="a SQLite history file")
    parser.add_argument("target", metavar="TARGET", help="a PostgreSQL URL, or a credential's name")
    arguments.add_environment_option(parser)
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's waits for the copy to end
    async with Project(environment=args.env) as project:
        target, run_count = await copy_history(project, args.source, args.target)
    if args.json:
        report: HistoryCopyJson = {"source": args.source, "target": target, "runs": run_count}
        print_json(report)
    else:
        print_line(f"Copied {format_count(run_count, 'run')} to {target}.")
        print_line(
            f"{args.source} is now read-only. Select the new history with DEJARUN_HISTORY, or "
            "with [history] in dejarun.toml."
        )
    return EXIT_SUCCESS
