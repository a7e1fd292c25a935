"""The `dejarun lsp` command."""

import os
import stat
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from dejarun import UsageError

EXAMPLES = "An editor starts this command; docs/editors.md has the setup."


def add_arguments(parser: ArgumentParser) -> None:
    # Many clients pass this flag automatically. Standard I/O is the only transport.
    parser.add_argument("--stdio", action="store_true", help=SUPPRESS)


async def run_command(args: Namespace) -> int:
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        raise UsageError(f"`dejarun lsp` needs a pipe on standard input. {EXAMPLES}")
    from dejarun_lsp.server import serve_stdio

    return await serve_stdio()
