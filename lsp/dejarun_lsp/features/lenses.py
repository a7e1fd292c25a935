"""The lenses above the file, and at most three above each node."""

from collections.abc import Iterator

from dejarun import Node
from dejarun.editing import RunSelection, Span, format_location
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.features.actions import RERUN_TITLE, Action, build_step_argument, list_file_actions
from dejarun_lsp.formatting import summarize_step
from dejarun_lsp.session import Session
from dejarun_lsp.snapshot import Snapshot


def list_code_lenses(session: Session, snapshot: Snapshot) -> list[Json]:
    rows: list[tuple[Span, Iterator[Action]]] = [
        (Span(0, 0), (a for a in list_file_actions(session, snapshot) if a.has_lens))
    ]
    rows += [
        (node.get_span(), _list_node_lenses(snapshot.run_selection, node))
        for node in snapshot.workflow.by_id.values()
        if not node.model_node  # an agent's line has the lenses of its model node
    ]
    lenses = []
    for span, actions in rows:
        range = snapshot.to_range(span)
        lenses += [{"range": range, "command": a.to_command(snapshot.uri)} for a in actions]
    return lenses


def _list_node_lenses(selection: RunSelection | None, node: Node) -> Iterator[Action]:
    argument = build_step_argument(selection, node)
    location = format_location(argument["step"])
    if selection and (step := selection.find_step(node)):
        # The location replaces the duration, so that the row fits in a split editor.
        summary = summarize_step(step)
        title = f"{summary.partition(' · ')[0]} · {location}" if location else summary
        yield Action(title, "showStep", argument)
    elif selection and selection.list_steps(node):
        yield Action(f"○ no step · {location}".removesuffix(" · "), "chooseIteration", argument)
    yield Action(RERUN_TITLE, "rerun", argument)
    yield Action("More…", "showMenu", argument)
