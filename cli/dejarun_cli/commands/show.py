"""The `dejarun show` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from dejarun import Project, RecordedRun, Step, UsageError, format_count, format_duration, reports
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import show_failure
from dejarun_cli.views.runs import show_run, show_stop, show_user_actions
from dejarun_cli.views.tree import STATUS_STYLES
from dejarun_cli.views.values import show_items, show_step_messages, show_value

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import ShownRunJson

EXAMPLES = """\
examples:
  dejarun show last
  dejarun show last-failed each/3/title
  dejarun show 4cad0ebe --attempt 1
  dejarun show last publish --item 3 --trace --field title"""


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    parser.add_argument("step", metavar="STEP", nargs="?", help="a node's id, or a step's address")
    parser.add_argument(
        "--attempt",
        metavar="N",
        type=arguments.parse_positive_integer,
        help="show the run as it was at the end of attempt N",
    )
    parser.add_argument(
        "--trace", action="store_true", help="show one input item of STEP at each earlier node"
    )
    parser.add_argument(
        "--item",
        metavar="N",
        type=int,
        help="the input item to trace; default: the failed item, or 0",
    )
    parser.add_argument(
        "--field", metavar="PATH", help="trace this field, and name the step that last changed it"
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        record = await project.record(args.run, attempt=args.attempt)
        if args.trace or args.item is not None or args.field:
            await _print_trace(project, record, args)
        elif args.step:
            await _print_step(project, record, record.step(args.step), args.json)
        elif args.json:
            actions = await project.list_user_actions(record)
            report: ShownRunJson = {**reports.serialize_recorded_run(record), "actions": actions}
            print_json(report)
        else:
            show_run(record)
            await show_user_actions(project, record)
            await show_stop(project, record)
    return EXIT_SUCCESS


async def _print_trace(project: Project, record: RecordedRun, args: Namespace) -> None:
    if not args.step:
        raise UsageError("Name the step to trace.", hint=f"dejarun show {args.run} STEP --trace")
    from dejarun.analysis import trace
    from dejarun_cli.views.traces import show_trace

    item_trace = await trace(project, record, args.step, args.item, args.field)
    if args.json:
        print_json(item_trace.to_json())
    else:
        show_trace(item_trace)


async def _print_step(project: Project, record: RecordedRun, step: Step, as_json: bool) -> None:
    config = await project.resolved_config(record, step)
    report = await reports.serialize_recorded_step(record, step, config)
    if as_json:
        print_json(report)
        return
    summary = (
        f"{step.type}, {step.effects}, attempt {step.attempt}, {format_duration(step.seconds)}"
    )
    status = f"{step.status}: {step.reason}" if step.reason else step.status
    print_line(
        (step.address, "bold"),
        " ",
        (status, STATUS_STYLES[step.status][1]),
        (f"  {summary}", "dim"),
    )
    if report["usage"]:
        print_line((f"usage: {report['usage']}", "dim"))
    for label, items in {"input": report["input"], **report["outputs"]}.items():
        print_line((f"{label}: {format_count(len(items), 'item')}", "dim"))
        show_items(items)
    details = step.error and step.error.details
    for label, value in (
        ("config", config and config[0]),
        ("variables", report["variables"]),
        ("details", details),
    ):
        if value:
            print_line((f"{label}:", "dim"))
            show_value(value)
    failures = [f"a try failed: {failure.message}" for failure in report["tries"]] + [
        f"item {failure.item} continued with an error: {failure.message}"
        for failure in report["failed_items"]
    ]
    show_step_messages(report["logs"], report["warnings"] + failures, report["notes"])
    if error := step.error:
        source = (await record.load_workflow(step)).source
        show_failure(error, source.get_line(error.line or 0) if error.file == source.name else None)
