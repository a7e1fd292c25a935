"""The `dejarun dap` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

EXAMPLES = """\
An editor starts this command. It serves the Debug Adapter Protocol on standard input and output.
In VS Code, press F5 in a workflow. docs/debugging.md has the setup for Neovim."""


def add_arguments(parser: ArgumentParser) -> None:
    pass


async def run_command(args: Namespace) -> int:
    from dejarun_dap.adapter import serve_adapter

    await serve_adapter()
    return 0
