"""The `dejarun export` command."""

from __future__ import annotations

import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from dejarun import Project, UsageError
from dejarun.exports import export_run, is_export
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import show_next_command

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import ExportJson

EXAMPLES = """\
examples:
  dejarun export last-failed -o failure.dejarun
  ssh flows 'cd project && dejarun export last-failed -o -' | dejarun import -"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        required=True,
        help="the file to write; - for standard output",
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    if args.output == "-" and (args.json or sys.stdout.isatty()):
        raise UsageError("An export is binary. Give -o a file, or pipe `-o -` without --json.")
    async with Project() as project:
        info, data = await export_run(project, args.run)
    if args.output == "-":
        sys.stdout.buffer.write(data)
        return EXIT_SUCCESS
    _write_export(Path(args.output), data)
    if args.json:
        report: ExportJson = {"run": info.id, "file": args.output, "bytes": len(data)}
        print_json(report)
    else:
        print_line(f"Wrote run {info.short_id} to {args.output}. It holds all of the run's data.")
        show_next_command(f"dejarun import {shlex.quote(args.output)}", "in the other project")
    return EXIT_SUCCESS


def _write_export(file: Path, data: bytes) -> None:
    """Write `data` to `file` atomically with mode 0600, replacing only an export or empty file."""
    try:
        if file.exists() and not (file.is_file() and (is_export(file) or not file.stat().st_size)):
            raise UsageError(f"{file} exists, and is not an export. It was left as it is.")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".dejarun-") as directory:
            temporary_file = Path(directory, "export")
            temporary_file.touch(0o600)
            temporary_file.write_bytes(data)
            temporary_file.replace(file)
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}.") from None
