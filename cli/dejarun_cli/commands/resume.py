"""The `dejarun resume` command."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial

from dejarun import CONFIRM, NeedsDecision, Project, ResumeOptions, UsageError
from dejarun_cli import arguments
from dejarun_cli.foreground_run import Progress, wait_and_report
from dejarun_cli.terminal import is_interactive, prompt_yes_no

EXAMPLES = """\
examples:
  dejarun resume last-failed
  dejarun resume 4cad0ebe --var site=https://blog.example.com
  dejarun resume 4cad0ebe --from each/3/title
  dejarun resume 4cad0ebe --in-doubt skip
  dejarun resume --like 4cad0ebe --dry-run
  dejarun resume --like 4cad0ebe --rate 10/s"""


def add_arguments(parser: ArgumentParser) -> None:
    run_group = parser.add_mutually_exclusive_group(required=True)
    run_group.add_argument("run", metavar="RUN", nargs="?", help=arguments.RUN_HELP)
    run_group.add_argument(
        "--like",
        metavar="RUN",
        help="resume every stopped run with this run's workflow, node and kind of error",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="with --like: replay the runs and show their pending writes; change nothing",
    )
    parser.add_argument(
        "--rate", help="with --like: the maximum rate of runs, such as 10/s or 100/m"
    )
    parser.add_argument(
        "--concurrency",
        metavar="N",
        type=arguments.parse_positive_integer,
        help="with --like: how many runs execute at once; default: 1",
    )
    start_group = parser.add_mutually_exclusive_group()
    start_group.add_argument(
        "--from", dest="start", metavar="STEP", help="run this step and all after it again"
    )
    start_group.add_argument(
        "--keep",
        action="store_true",
        help="keep finished steps and writes, even if their node was edited",
    )
    arguments.add_variable_option(parser)
    parser.add_argument(
        "--in-doubt",
        choices=("retry", "skip"),
        help="send again, or skip, the writes whose outcome is unknown",
    )
    parser.add_argument(
        "--yes",
        action="store_true",
        help="confirm the open questions, even if that repeats a write",
    )
    parser.add_argument(
        "--answer",
        action="append",
        default=[],
        type=_parse_answer,
        metavar="QUESTION=CHOICE",
        help="answer one question, by the ids that --json prints; needs --token",
    )
    parser.add_argument(
        "--token",
        help="the token of the questions; refuse if the files or the run have changed since",
    )
    arguments.add_environment_option(parser, "the run's; another is refused")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    _check_option_conflicts(args)
    if args.like is not None:
        from dejarun_cli.bulk_resume import resume_similar_runs

        async with Project(environment=args.env) as project:
            return await resume_similar_runs(project, args)
    options = ResumeOptions(
        args.start, args.keep, args.in_doubt, args.yes, dict(args.answer), args.token
    )
    async with Project(environment=args.env) as project:
        progress = Progress()
        resume = partial(
            project.resume, args.run, variables=arguments.get_variables(args), on_step=progress
        )
        try:
            handle = await resume(**options.to_arguments())
        except NeedsDecision as error:
            is_yes_or_no = all(question.choices == [CONFIRM] for question in error.questions)
            if args.json or not (
                is_yes_or_no and is_interactive() and prompt_yes_no(f"{error.message} Continue?")
            ):
                raise
            answers = {question.id: CONFIRM.id for question in error.questions}
            handle = await resume(**options.add_answers(answers, error.token).to_arguments())
        return await wait_and_report(project, handle, progress, as_json=args.json)


def _check_option_conflicts(args: Namespace) -> None:
    if args.like is None and (args.rate is not None or args.concurrency or args.dry_run):
        raise UsageError("--dry-run, --rate and --concurrency require --like.")
    decisions = args.start, args.in_doubt, args.yes, args.answer, args.token
    if args.like is not None and any(decisions):
        raise UsageError(
            "--from, --in-doubt, --yes, --answer and --token decide for one run, so they cannot "
            "be used with --like. Runs that need a decision are listed and skipped."
        )


def _parse_answer(text: str) -> tuple[str, str]:
    question_id, _, choice_id = text.rpartition("=")
    if not (question_id and choice_id):
        raise ArgumentTypeError(f"`{text}` is not of the form QUESTION=CHOICE")
    return question_id, choice_id
