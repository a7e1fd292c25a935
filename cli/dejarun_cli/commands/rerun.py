"""The `dejarun rerun` command."""

from __future__ import annotations

import shlex
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from dejarun import Project, RerunResult, UsageError, reports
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
from dejarun_cli.views.reruns import show_question, show_rerun

EXAMPLES = """\
examples:
  dejarun rerun blog.flow.yaml title                  the failed step, else the last
  dejarun rerun blog.flow.yaml each/3/title --run 4cad0ebe
  dejarun rerun blog.flow.yaml title --input topic.json
  dejarun rerun blog.flow.yaml title --all            every iteration; sends nothing
  dejarun rerun blog.flow.yaml title --runs 20        the same, in the last 20 runs"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_file_argument(parser)
    parser.add_argument(
        "step", metavar="STEP", help="a node's id, or an address such as each/3/title"
    )
    parser.add_argument("--run", metavar="RUN", help="the recorded run; default: the file's latest")
    parser.add_argument(
        "--all", action="store_true", help="re-run the node in every iteration, sending nothing"
    )
    parser.add_argument(
        "--runs",
        metavar="N",
        type=arguments.parse_positive_integer,
        help="re-run the node in the last N runs, sending nothing",
    )
    arguments.add_input_options(parser)
    arguments.add_variable_option(parser)
    parser.add_argument("--yes", action="store_true", help="confirm the node's writes")
    parser.add_argument(
        "--resend", action="store_true", help="also send the items that were already sent"
    )
    arguments.add_environment_option(parser, "the run's")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project(args.file, environment=args.env) as project:
        return await (_rerun_many_steps if args.all or args.runs else _rerun_one_step)(
            project, args
        )


async def _rerun_many_steps(project: Project, args: Namespace) -> int:
    for option in ("input", "resend"):
        if getattr(args, option):
            raise UsageError(f"`--{option}` is for one re-run, and not for `--all` or `--runs`.")
    project.prestart_worker()
    from dejarun.analysis import rerun_many
    from dejarun_cli.views.json_spool import JsonSpool
    from dejarun_cli.views.rerun_summaries import (
        show_rerun_progress,
        show_rerun_summary,
    )

    with JsonSpool.open_spool() as spool:

        def add_result(result: RerunResult) -> None:
            spool.add_value(reports.serialize_rerun_result(result))

        with show_rerun_progress() as on_progress:
            summary = await rerun_many(
                project,
                args.file,
                args.step,
                run=args.run,
                runs=args.runs,
                every=args.all,
                variables=arguments.get_variables(args),
                on_result=add_result if args.json else None,
                on_progress=on_progress,
            )
        edits = await load_n8n_edits(project, args.file)
        if args.json:
            spool.print_object(summary.to_json() | serialize_n8n_edits(edits), "results")
        else:
            show_rerun_summary(project, summary)
            show_n8n_edits(edits)
    return EXIT_SUCCESS if summary.ok else EXIT_FAILURE


async def _rerun_one_step(project: Project, args: Namespace) -> int:
    rerun = partial(
        project.rerun,
        await project.load(args.file),
        input=arguments.read_input_items(args, project),
        variables=arguments.get_variables(args),
        resend=args.resend,
    )
    result = await rerun(args.step, run=args.run)
    if confirmation := result.confirmation:
        if not args.json:
            show_question(result, confirmation)
        if args.yes or (
            not args.json and is_interactive() and prompt_yes_no(confirmation.question)
        ):
            result = await rerun(args.step, run=result.run, confirm=confirmation.token)
        else:
            await project.decline_confirmation(confirmation.token)
            return _report_unconfirmed(result, confirmation.question, args.json)
    edits = await load_n8n_edits(project, args.file)
    if args.json:
        print_json(reports.serialize_reruns(result) | serialize_n8n_edits(edits))
    else:
        show_rerun(project, result)
        show_n8n_edits(edits)
        if result.verdict == "fixed" and result.run:
            if (await project.find_run(result.run)).origin != "imported":
                show_next_command(f"dejarun resume {result.run[:8]}")
        elif not result.ok and result.run:
            show_next_command(f"dejarun show {result.run[:8]} {result.step}", "see its input")
    if result.error and result.error.needs_decision:
        return EXIT_WAITING
    return EXIT_SUCCESS if result.ok else EXIT_FAILURE


def _report_unconfirmed(result: RerunResult, question: str, as_json: bool) -> int:
    if as_json:
        print_json(reports.serialize_reruns(result))
    elif is_interactive():
        print_stderr("Nothing was sent.")
    else:
        print_stderr(f"{question} Nothing was sent.")
        show_next_command(shlex.join(["dejarun", *sys.argv[1:], "--yes"]), to=sys.stderr)
    return EXIT_WAITING
