"""The `dejarun bot` command."""

from __future__ import annotations

import asyncio
import json
import logging
import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from dejarun import Project
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, EXIT_USAGE, print_line

EXAMPLES = """\
examples:
  dejarun bot --manifest      what to paste into Slack's "Create New App"
  dejarun bot --check
  dejarun bot

It needs SLACK_BOT_TOKEN and SLACK_APP_TOKEN, and [slack] in dejarun.toml."""

_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_environment_option(parser)
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--manifest", action="store_true", help="print the Slack app's manifest"
    )
    mode_group.add_argument(
        "--check", action="store_true", help="try the tokens, and post a test line in each channel"
    )


async def run_command(args: Namespace) -> int:
    async with Project(environment=args.env) as project:
        if args.manifest:
            from dejarun_bot.manifest import build_manifest
            from dejarun_bot.settings import read_settings

            print_line(json.dumps(build_manifest(read_settings(project)), indent=2))
            return EXIT_SUCCESS
        return await (_print_setup_checks(project) if args.check else _run_until_signal(project))


async def _print_setup_checks(project: Project) -> int:
    from dejarun_bot.check import check_setup

    status = EXIT_SUCCESS
    async for result in check_setup(project):
        print_line((f"{result.level:<8}", _STYLES[result.level]), result.text)
        if result.level == "error":
            status = EXIT_USAGE
    return status


async def _run_until_signal(project: Project) -> int:
    from dejarun_bot.service import run_bot

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    bot_task = asyncio.create_task(run_bot(project))
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, bot_task.cancel)
    with suppress(asyncio.CancelledError):
        await bot_task
    return EXIT_SUCCESS
