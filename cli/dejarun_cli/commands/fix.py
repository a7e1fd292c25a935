"""The `dejarun fix` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun import Project
from dejarun.fixes import VerifiedFix, find_verified_fix
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_FAILURE, EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import show_next_command
from dejarun_cli.views.n8n_edits import load_n8n_edits, serialize_n8n_edits, show_n8n_edits

EXAMPLES = """\
examples:
  dejarun fix last-failed              print a verified patch
  dejarun fix last-failed --apply      also write it to the workflow file"""

_DIFF_STYLES = {"+": "green", "-": "red"}


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    parser.add_argument("--apply", action="store_true", help="write the fix to the workflow file")
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        run = await project.find_run(args.run)
        search = await find_verified_fix(project, run.id)
        fix = search.fix
        edits = await load_n8n_edits(project, fix.file, fix.text) if fix else []
    if search.fix and args.apply:
        search.fix.write_file()
    if args.json:
        print_json(search.to_json() | serialize_n8n_edits(edits))
    elif search.fix:
        _show_fix(search.fix)
        show_n8n_edits(edits)
        if args.apply:
            print_line(f"Applied to {search.fix.name}.")
        if not args.apply:
            show_next_command(f"dejarun fix {run.short_id} --apply")
        elif run.origin != "imported":
            show_next_command(f"dejarun resume {run.short_id}")
    else:
        print_line(("No verified fix. ", "bold"), search.reason)
    return EXIT_SUCCESS if search.fix else EXIT_FAILURE


def _show_fix(fix: VerifiedFix) -> None:
    for description in fix.descriptions:
        print_line(description)
    for line in fix.patch.removesuffix("\n").split("\n"):
        print_line((line, _DIFF_STYLES.get(line[:1], "")))
    print_line(("Replayed: ", "bold"), fix.summary)
    for failure in fix.remaining_failures[:1]:
        print_line(("Still failing: ", "yellow"), f"{failure.step}: {failure.message}")
