"""The `dejarun diff` command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from dejarun import Project
from dejarun.analysis import Comparison, compare_runs
from dejarun_cli import arguments
from dejarun_cli.terminal import EXIT_SUCCESS, print_json, print_line
from dejarun_cli.views.errors import show_next_command
from dejarun_cli.views.n8n_edits import load_n8n_edits, serialize_n8n_edits, show_n8n_edits
from dejarun_cli.views.values import show_changes

EXAMPLES = """\
examples:
  dejarun diff last-failed          against the last completed run
  dejarun diff 4cad0ebe 91f3c2d7    from the first run to the second"""

_DIFF_STYLES = {"-": "red", "+": "green", "@": "dim"}


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run_argument(parser)
    parser.add_argument(
        "other",
        metavar="RUN",
        nargs="?",
        help="a later run; without it, the first RUN is compared with the last completed run",
    )
    arguments.add_json_option(parser)


async def run_command(args: Namespace) -> int:
    async with Project() as project:
        comparison = await compare_runs(project, args.run, args.other)
        edits = await load_n8n_edits(project, project.root / comparison.after.file)
    if args.json:
        print_json(comparison.to_json() | serialize_n8n_edits(edits))
    else:
        _show_comparison(comparison)
        show_n8n_edits(edits)
    return EXIT_SUCCESS


def _show_comparison(comparison: Comparison) -> None:
    before, after = comparison.before, comparison.after
    runs = f"from run {before.short_id} ({before.status}) to {after.short_id} ({after.status})"
    print_line((after.workflow, "bold"), f": {runs}")
    if not comparison.differs:
        print_line("The runs have the same workflow text, variables, branches and shape of data.")
        return
    print_line(("workflow text:" if comparison.text else "workflow text: same", "dim"))
    for line in comparison.text:
        print_line((line, _DIFF_STYLES.get(line[0], "")))
    print_line(("variables:" if comparison.variables else "variables at the start: same", "dim"))
    show_changes(comparison.variables)
    if comparison.variables_set:
        print_line(("variables at the end:", "dim"))
        show_changes(comparison.variables_set)
    if first := comparison.first_divergence:
        print_line(("The runs diverge at ", "bold"), first.node, (":", "bold"))
        width = max(len(divergence.node) for divergence in comparison.divergences)
        for divergence in comparison.divergences:
            print_line(
                f"  {divergence.node:{width}}  ",
                (f"{divergence.kind:8}", "yellow"),
                divergence.message,
            )
    if comparison.cause:
        print_line(("Probable cause: ", "bold"), f"{comparison.cause}.")
    if after.error and after.error.step:
        show_next_command(f"dejarun show {after.short_id} {after.error.step} --trace")
