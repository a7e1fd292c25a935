"""The `dejarun replay` command."""

from __future__ import annotations

import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from typing import TYPE_CHECKING

from dejarun import Project
from dejarun_cli import arguments
from dejarun_cli.terminal import (
    EXIT_FAILURE,
    EXIT_SUCCESS,
    EXIT_WAITING,
    is_interactive,
    print_json,
    print_stderr,
    prompt_yes_no,
)
from dejarun_cli.views.errors import show_next_command
from dejarun_cli.views.n8n_edits import load_n8n_edits, serialize_n8n_edits, show_n8n_edits

if TYPE_CHECKING:
    from dejarun.replay import LiveCallEstimate

EXAMPLES = """\
examples:
  dejarun replay blog.flow.yaml                   the last run
  dejarun replay blog.flow.yaml --run 4cad0ebe
  dejarun replay blog.flow.yaml --runs 20         the last 20 runs
  dejarun replay blog.flow.yaml --live topics     `topics` sends real requests
  dejarun replay blog.flow.yaml --runs 20 --live summarize
                                                  compare the answers to an edited prompt

exit status: 1 if a run is broken or still failing; 3 if model calls were not confirmed"""


class _CallsNotConfirmed(Exception):
    pass


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_file_argument(parser)
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument(
        "--run", metavar="RUN", help="the recorded run; default: the file's latest"
    )
    selection.add_argument(
        "--runs", metavar="N", type=arguments.parse_positive_integer, help="the last N runs"
    )
    parser.add_argument(
        "--live",
        metavar="NODE",
        action="append",
        default=[],
        help="let this node, which must not write, make real requests; can be repeated",
    )
    parser.add_argument("--yes", action="store_true", help="confirm the model calls of --live")
    arguments.add_environment_option(parser, "each run's")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    try:
        return await _replay_file(args)
    except _CallsNotConfirmed:
        return EXIT_WAITING


def _require_confirmation(estimate: LiveCallEstimate, args: Namespace) -> None:
    """Print the estimated number of live calls, and require the user's confirmation.

    Raises _CallsNotConfirmed without `--yes` or a yes at the prompt.
    """
    if args.yes:
        print_stderr(estimate.description)
        return
    if args.json:
        print_json({"scratch": True, "runs": [], "confirmation": estimate.to_json()})
    elif not is_interactive():
        print_stderr(f"{estimate.description} Nothing was sent.")
        show_next_command(shlex.join(["dejarun", *sys.argv[1:], "--yes"]), to=sys.stderr)
    elif prompt_yes_no(f"{estimate.description} Continue?"):
        return
    else:
        print_stderr("Nothing was sent.")
    raise _CallsNotConfirmed


async def _replay_file(args: Namespace) -> int:
    async with Project(args.file, environment=args.env) as project:
        project.prestart_worker()
        from dejarun.replay import ReplayResult
        from dejarun_cli.views.json_spool import JsonSpool
        from dejarun_cli.views.replays import RunList, show_replay_report
        from dejarun_cli.views.rerun_summaries import show_rerun_progress

        run_list = RunList()
        with JsonSpool.open_spool() as spool:

            def add_result(result: ReplayResult) -> None:
                if args.json:
                    spool.add_value(result.to_json())
                else:
                    run_list.add_result(result)
                    if result.answers:
                        from dejarun_cli.views.answers import show_answers

                        show_answers(result)

            def confirm_calls(estimate: LiveCallEstimate) -> None:
                status_line.close()  # it would overwrite the question and the answers
                _require_confirmation(estimate, args)

            with ExitStack() as status_line:
                on_progress = status_line.enter_context(show_rerun_progress())
                report = await project.replay(
                    args.file,
                    run=args.run,
                    runs=args.runs,
                    live=args.live,
                    confirm_calls=confirm_calls,
                    keep=False,
                    on_result=add_result,
                    on_progress=on_progress,
                )
            edits = await load_n8n_edits(project, args.file)
            if args.json:
                spool.print_object(report.to_json() | serialize_n8n_edits(edits), "runs")
            else:
                await show_replay_report(project, report, run_list)
                show_n8n_edits(edits)
    return EXIT_SUCCESS if report.ok else EXIT_FAILURE
