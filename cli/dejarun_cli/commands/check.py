"""The `dejarun check` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dejarun import NotFound, Problem, Project, UsageError, format_count, reports
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_SUCCESS, EXIT_USAGE, print_json, print_line
from dejarun_cli.views.annotations import print_annotation
from dejarun_cli.views.errors import show_problem
from dejarun_cli.views.values import show_step_messages

EXAMPLES = """\
examples:
  dejarun check                 every workflow of the project
  dejarun check blog.flow.yaml
  dejarun check --runs 20       and replay the last 20 runs of each
  dejarun check --runs 20 --strict"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        type=arguments.parse_workflow_path,
        help="a workflow file; default: all of the project",
    )
    parser.add_argument(
        "--runs",
        metavar="N",
        type=arguments.parse_positive_integer,
        help="replay the last N runs against the files, sending nothing",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="with --runs, also fail on changed connections, removed nodes and changed writes",
    )
    parser.add_argument(
        "--format",
        choices=("text", "github"),
        default="text",
        help="github prints the problems as GitHub Actions annotations",
    )
    arguments.add_environment_option(parser)
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    if args.strict and not args.runs:
        raise UsageError("`--strict` applies to a replay, so it needs `--runs N`.")
    async with Project(args.files[0] if args.files else ".", environment=args.env) as project:
        files = args.files or project.list_workflow_files()
        if not files:
            raise NotFound(f"There is no *.flow.yaml file in {project.root}.", hint="dejarun init")
        if args.runs:
            return await _check_against_runs(project, files, args)
        problems = await project.check(files)
    if args.json:
        print_json(reports.serialize_problems(problems))
    else:
        _show_problems(project, files, problems, args.format)
    return EXIT_USAGE if any(problem.severity == "error" for problem in problems) else EXIT_SUCCESS


async def _check_against_runs(project: Project, files: list[Path], args: Namespace) -> int:
    from dejarun.analysis import check_against_runs
    from dejarun_cli.views.replays import show_replay_headline, show_request_groups
    from dejarun_cli.views.rerun_summaries import show_rerun_progress

    with show_rerun_progress() as on_progress:
        check = await check_against_runs(project, files, args.runs, on_progress, strict=args.strict)
    if args.json:
        print_json(check.to_json())
    else:
        for report in check.replays:
            show_replay_headline(report)
            # The examples contain recorded data, which must not appear in a CI log.
            if args.format == "text" and report.request_groups:
                show_request_groups(report, has_many_runs=True)
        show_step_messages([], [], check.notes)
        _show_problems(project, files, check.problems, args.format)
    return EXIT_USAGE if check.is_invalid else EXIT_SUCCESS if check.ok else EXIT_FAILURE


def _show_problems(
    project: Project, files: list[Path], problems: list[Problem], output_format: str
) -> None:
    for problem in problems:
        if output_format == "github":
            print_annotation(project, problem)
        else:
            show_problem(problem)
    problem_count_text = format_count(len(problems), "problem") if problems else "no problems"
    print_line(f"{format_count(len(files), 'workflow')} checked: {problem_count_text}.")
