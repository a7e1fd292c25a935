"""The `dejarun runs` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project, RunStatus
from dejarun.incidents import RunMatch, search_runs, serialize_match
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.progress import show_status_line
from dejarun_cli.views.runs import format_local_time, format_run_flags
from dejarun_cli.views.tree import STATUS_STYLES

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import RunListJson

EXAMPLES = """\
examples:
  dejarun runs
  dejarun runs blog.flow.yaml --status failed --limit 100
  dejarun runs --contains ORD-1042 --since 2d
  dejarun runs --like last-failed"""

_DEFAULT_TEXT_LIMIT, _DEFAULT_JSON_LIMIT = 20, 1000
_CRITERIA = ("status", "since", "before", "contains", "like")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        type=arguments.parse_workflow_path,
        help="only the runs of this workflow file",
    )
    parser.add_argument(
        "--status",
        choices=[status.value for status in RunStatus],
        help="only runs with this status",
    )
    parser.add_argument(
        "--since",
        metavar="TIME",
        help="only runs started at or after TIME: 2h, 09:30 or 2027-01-08T09:30",
    )
    parser.add_argument("--before", metavar="TIME", help="only runs started before TIME")
    parser.add_argument(
        "--contains",
        metavar="TEXT",
        help="only runs with TEXT in their recorded data, ignoring case",
    )
    parser.add_argument(
        "--like",
        metavar="RUN",
        help="only stopped runs with this run's workflow, node and kind of error",
    )
    parser.add_argument(
        "--limit",
        metavar="N",
        type=arguments.parse_positive_integer,
        help=f"the maximum number of runs; default: {_DEFAULT_TEXT_LIMIT}, "
        f"or {_DEFAULT_JSON_LIMIT} with --json",
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    limit = args.limit or (_DEFAULT_JSON_LIMIT if args.json else _DEFAULT_TEXT_LIMIT)
    async with Project(args.file or ".") as project:
        name = (await project.load(args.file)).name if args.file else None
        criteria = {key: getattr(args, key) for key in _CRITERIA}
        with show_status_line(lambda: "searching"):
            matches = await search_runs(
                project, name, limit=limit + 1, or_called=bool(name), **criteria
            )
    has_more, matches = len(matches) > limit, matches[:limit]
    if args.json:
        report: RunListJson = {
            "runs": [serialize_match(match) for match in matches],
            "more": has_more,
        }
        print_json(report)
        return EXIT_SUCCESS
    width = max((len(match.run.workflow) for match in matches), default=0)
    for match in matches:
        _show_match(match, width)
    if has_more:
        print_line(("… raise --limit to see older runs", "dim"))
    elif not matches:
        print_line(("No run matches." if any(criteria.values()) else "No runs yet.", "dim"))
    return EXIT_SUCCESS


def _show_match(match: RunMatch, workflow_width: int) -> None:
    run = match.run
    stop_cause = run.error or run.waiting
    location = f"at {stop_cause.step}" if stop_cause and stop_cause.step else ""
    match_text = f"found in {match.step}" if match.step else ""
    details = ", ".join(filter(None, [location, format_run_flags(run), match_text]))
    status_text = run.format_status()
    print_line(
        (run.short_id, "cyan"),
        f"  {format_local_time(run.started)}  {run.workflow:<{workflow_width}}  ",
        (status_text, STATUS_STYLES[run.status][1] if status_text == run.status else "yellow"),
        (f"  {details}".rstrip(), "dim"),
    )
