"""Code actions: quick fixes, tracing the origin of a value, and every command."""

from dejarun import Node
from dejarun.analysis import list_traceable_references
from dejarun.editing import find_node_at_offset
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.features.actions import list_file_actions, list_node_actions
from dejarun_lsp.features.diagnostics import build_diagnostic
from dejarun_lsp.features.verified_fix import find_verified_edit
from dejarun_lsp.positions import Point
from dejarun_lsp.session import Session
from dejarun_lsp.snapshot import Snapshot

_TRACE_TITLE = "Where did this come from?"
_QUOTING_CODES = ("unquoted-expression", "lossy-number", "comment-in-value")


async def list_code_actions(
    session: Session, snapshot: Snapshot, start: Point, end: Point
) -> list[Json]:
    """List the code actions for the lines from `start` to `end`.

    Whole lines are matched, because the cursor is seldom exactly on the error.
    """

    def is_selected(range: Json) -> bool:
        return bool(range["start"]["line"] <= end.line and start.line <= range["end"]["line"])

    actions = []
    for problem in snapshot.draft.problems:
        if problem.suggestion and is_selected(range := snapshot.get_problem_range(problem)):
            quoting = problem.code in _QUOTING_CODES
            title = "Put the value in quotes" if quoting else f"Change to `{problem.suggestion}`"
            edit = {"changes": {snapshot.uri: [{"range": range, "newText": problem.suggestion}]}}
            diagnostic = build_diagnostic(range, problem.severity, problem.code, problem.message)
            actions.append(_build_quick_fix(title, edit, diagnostic, preferred=True))
    workflow = snapshot.workflow
    node = _find_node_on_line(snapshot, start.line)
    if node and (previews := snapshot.previews):
        await previews.replay.wait_within_budget(snapshot.draft.written)
        if preview := previews.get_preview(workflow, node):
            await preview.ensure_started()
        verified = None
        for data_diagnostic in previews.list_diagnostics(workflow, node, preview):
            if is_selected(range := snapshot.to_range(data_diagnostic.get_span(node))):
                diagnostic = build_diagnostic(
                    range, data_diagnostic.severity, data_diagnostic.code, data_diagnostic.message
                )
                is_first_error = data_diagnostic.severity == "error" and not verified
                if is_first_error and (verified := await find_verified_edit(session, snapshot)):
                    actions.append(_build_quick_fix(*verified, diagnostic, preferred=True))
                actions += [
                    _build_quick_fix(
                        fix.title,
                        snapshot.build_workspace_edit(fix.edits),
                        diagnostic,
                        preferred=index == 0 and not verified,
                    )
                    for index, fix in enumerate(data_diagnostic.list_quick_fixes(node))
                ]
        offset = snapshot.to_offset(start)
        references = list_traceable_references(node) if preview else ()
        if any(first <= offset <= last for first, last, _ in references):
            arguments = [{"uri": snapshot.uri, "position": snapshot.to_position(offset)}]
            command = {"title": _TRACE_TITLE, "command": "dejarun.trace", "arguments": arguments}
            actions.append({"title": _TRACE_TITLE, "command": command})
    return actions


def list_command_actions(session: Session, snapshot: Snapshot, point: Point) -> list[Json]:
    """List the actions of the node at `point` and of the file, for editors without lenses."""
    node = _find_node_on_line(snapshot, point.line)
    actions = [
        *(list_node_actions(snapshot.run_selection, node) if node else ()),
        *list_file_actions(session, snapshot),
    ]
    return [{"title": a.title, "command": a.to_command(snapshot.uri)} for a in actions]


def _find_node_on_line(snapshot: Snapshot, line: int) -> Node | None:
    line_end = Point(line, len(snapshot.text.get_line(line).rstrip()))
    return find_node_at_offset(snapshot.workflow, snapshot.to_offset(line_end))


def _build_quick_fix(title: str, edit: Json, diagnostic: Json, *, preferred: bool) -> Json:
    action = {"title": title, "kind": "quickfix", "edit": edit, "diagnostics": [diagnostic]}
    return action | {"isPreferred": preferred}
