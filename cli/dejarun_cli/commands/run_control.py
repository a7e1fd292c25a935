"""The commands pause, step, continue, cancel, approve and reject."""

from __future__ import annotations

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from dejarun import Project, reports
from dejarun_cli import arguments
from dejarun_cli.foreground_run import Progress, wait_and_report
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.runs import show_stop

EXAMPLES = """\
examples:
  dejarun pause last && dejarun step last && dejarun continue last
  dejarun approve 4cad0ebe --comment "prices checked\""""

_STOP_TIMEOUT_SECONDS = 2


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    if parser.get_default("command") in ("approve", "reject"):
        parser.add_argument("--comment", metavar="TEXT", help="a reason, which the history records")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        if args.command in ("pause", "cancel"):
            return await _stop_run(project, args)
        progress, is_single_step = Progress(), args.command == "step"
        if args.command in ("approve", "reject"):
            approved = args.command == "approve"
            handle = await project.decide(
                args.run, approved, comment=args.comment, on_step=progress
            )
        else:
            handle = await project.carry_on(
                args.run, steps=1 if is_single_step else None, on_step=progress
            )
        return await wait_and_report(
            project, handle, progress, as_json=args.json, pause_expected=is_single_step
        )


async def _stop_run(project: Project, args: Namespace) -> int:
    info = await (project.pause if args.command == "pause" else project.cancel)(args.run)
    with suppress(TimeoutError):
        await asyncio.wait_for(project.settled(info.id), _STOP_TIMEOUT_SECONDS)
    record = await project.record(info.id)
    if args.json:
        print_json(reports.serialize_run_info(record.info))
    elif record.info.status == "running":
        print_line(f"Run {info.short_id} will stop when its current operation has finished.")
    else:
        print_line(f"Run {info.short_id} is {record.info.status}.")
        await show_stop(project, record)
    return EXIT_SUCCESS
