"""The `dejarun worker` command."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from dejarun import Project
from dejarun_cli import arguments
from dejarun_cli.commands.serve import add_concurrency_option, parse_port, run_service
from dejarun_cli.terminal import print_line

EXAMPLES = """\
examples:
  DEJARUN_HISTORY=postgresql://dejarun@db.example.com/flows dejarun worker
  dejarun worker --concurrency 200 --port 8751"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_environment_option(parser)
    add_concurrency_option(parser)
    parser.add_argument("--host", help="the address for --port; default: 127.0.0.1")
    parser.add_argument(
        "--port",
        type=parse_port,
        help="serve /healthz and /metrics on this port; 0 selects a free one",
    )


def run_command(args: Namespace) -> int:
    return run_service(args, _run_worker)


async def _run_worker(project: Project, args: Namespace) -> None:
    from dejarun.serving import ServerSettings
    from dejarun_server.worker_server import WorkerServer

    settings = project.settings.parse_section("server", ServerSettings)
    settings = replace(
        settings,
        host=args.host or "127.0.0.1",
        port=args.port or 0,
        max_running=args.concurrency or settings.max_running,
    )
    worker = WorkerServer(project, settings, listen=args.port is not None)
    await worker.serve_forever(bot=False, on_ready=_print_ready_line)


def _print_ready_line(url: str | None) -> None:
    print_line("Worker started", *((" on ", (url, "cyan")) if url else ()))
    sys.stdout.flush()
