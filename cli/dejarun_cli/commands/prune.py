"""The `dejarun prune` command."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from dejarun import Project, format_count, retention
from dejarun_cli import arguments
from dejarun_cli.terminal import (
    EXIT_SUCCESS,
    EXIT_WAITING,
    is_interactive,
    print_json,
    print_line,
    print_stderr,
    prompt_yes_no,
)

if TYPE_CHECKING:
    from dejarun_cli.json_shapes import PruneJson

EXAMPLES = """\
examples:
  dejarun prune --older-than 30d --dry-run
  dejarun prune --status completed --keep 1000 --yes
  dejarun prune                  by the [retention] table of dejarun.toml

A run is deleted if it meets every condition. A run that is executing or awaits a decision is
kept."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        help="only runs that ended over AGE ago, such as 30d",
    )
    parser.add_argument(
        "--keep", metavar="N", type=_parse_run_count, help="keep the newest N runs of each workflow"
    )
    parser.add_argument(
        "--status",
        action="append",
        choices=["completed", "failed", "canceled"],
        help="only runs with this status; can be repeated",
    )
    parser.add_argument("--workflow", metavar="NAME", help="only this workflow's runs")
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--dry-run", action="store_true", help="only show what would be deleted"
    )
    mode_group.add_argument("--yes", action="store_true", help="delete without asking")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    policy = retention.RetentionPolicy(
        args.older_than, args.keep, tuple(args.status or ()), args.workflow
    )
    async with Project() as project:
        if policy == retention.RetentionPolicy():
            policy = retention.get_retention_policy(project) or policy
        selection, bytes_before = (
            await retention.select_runs(project, policy),
            await retention.get_history_size(project),
        )
        if not args.json:
            _show_selection(selection)
        needs_confirmation = bool(selection.total) and not (args.yes or args.dry_run)
        cannot_prompt = needs_confirmation and (args.json or not is_interactive())
        should_delete = args.yes or (
            needs_confirmation and not cannot_prompt and prompt_yes_no("Delete them permanently?")
        )
        if should_delete:
            selection = await retention.prune_runs(project, selection)
        bytes_after = await retention.get_history_size(project)
    if args.json:
        report: PruneJson = {**selection.to_json(), "deleted": should_delete, "bytes": bytes_after}
        print_json(report)
    elif should_delete and selection.total:
        print_line(
            f"Deleted {format_count(selection.total, 'run')}: "
            f"{bytes_before / 1e6:,.1f} MB is now {bytes_after / 1e6:,.1f} MB."
        )
    elif selection.total:
        print_stderr("Nothing was deleted.", " To delete them, add --yes." if cannot_prompt else "")
    return EXIT_WAITING if cannot_prompt else EXIT_SUCCESS


def _show_selection(selection: retention.PruneSelection) -> None:
    print_line(
        (
            f"{format_count(selection.total, 'run')} to delete:"
            if selection.total
            else "No runs to delete.",
            "bold",
        )
    )
    for workflow, status, count in selection.counts:
        print_line(f"{count:>10,}  {workflow}  {status}")
    if selection.spared:
        print_line(
            (
                f"Kept: {format_count(selection.spared, 'run')} still executing "
                "or awaiting a decision.",
                "dim",
            )
        )


def _parse_run_count(text: str) -> int:
    if not text.isdecimal() or len(text) > 15:
        raise ArgumentTypeError(f"`{text}` is not a number of runs")
    return int(text)
