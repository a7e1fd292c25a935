"""The `dejarun serve` command."""

from __future__ import annotations

import asyncio
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from dejarun import Project
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_line

_MAX_CONCURRENCY = 10_000

EXAMPLES = """\
examples:
  dejarun serve
  DEJARUN_API_TOKEN=... dejarun serve --port 8080 --bot"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_environment_option(parser)
    parser.add_argument("--host", help="the address to listen on; default: 127.0.0.1")
    parser.add_argument(
        "--port", type=parse_port, help="the port; default: 8750; 0 selects a free one"
    )
    parser.add_argument("--bot", action="store_true", help="run the Slack bot too")
    parser.add_argument(
        "--no-worker", action="store_true", help="only enqueue runs, for `dejarun worker`"
    )
    add_concurrency_option(parser)


def add_concurrency_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency",
        type=_parse_concurrency,
        metavar="N",
        help="the runs to execute at a time; default: server.max_running, or 64",
    )


def run_command(args: Namespace) -> int:
    return run_service(args, _run_server)


def run_service(args: Namespace, service: Callable[[Project, Namespace], Awaitable[None]]) -> int:
    project = Project(environment=args.env)
    project.prestart_worker()  # the worker starts in parallel with the imports
    import uvloop

    from dejarun_cli.logs import log_to_stderr

    async def run_with_project() -> None:
        async with project:
            log_to_stderr(project)
            await service(project, args)

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(run_with_project())
    return EXIT_SUCCESS


async def _run_server(project: Project, args: Namespace) -> None:
    from dejarun.serving import ServerSettings
    from dejarun_server.server import Server

    settings = project.settings.parse_section("server", ServerSettings)
    settings = replace(
        settings,
        host=args.host or settings.host,
        port=settings.port if args.port is None else args.port,
        max_running=args.concurrency or settings.max_running,
    )
    server = Server(project, settings, is_worker=not args.no_worker)
    await server.serve_forever(bot=args.bot, on_ready=_print_server_url)


def _parse_concurrency(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_CONCURRENCY):
        raise ArgumentTypeError(f"`{text}` is not a number from 1 to {_MAX_CONCURRENCY}")
    return int(text)


def _print_server_url(url: str | None) -> None:
    print_line("Serving on ", (url or "", "cyan"))
    sys.stdout.flush()


def parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"`{text}` is not a port")
    return int(text)
