"""The `dejarun backup` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project
from dejarun.retention import back_up_history
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import BackupJson

EXAMPLES = """\
examples:
  dejarun backup /backups/history.db

The copy is consistent while a server runs, and only its owner can read it. To restore it, stop
dejarun, delete .dejarun/history.db-wal and -shm, and copy it to .dejarun/history.db."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, or an earlier backup to replace")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        byte_count = await back_up_history(project, args.file)
    if args.json:
        report: BackupJson = {"file": args.file, "bytes": byte_count}
        print_json(report)
    else:
        print_line(
            f"Wrote {byte_count / 1e6:,.1f} MB to {args.file}. It holds the data of every run."
        )
    return EXIT_SUCCESS
