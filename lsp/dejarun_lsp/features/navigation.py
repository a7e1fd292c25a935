"""Definition, references, rename and the outline."""

from lsprotocol import types

from dejarun import Node, UsageError
from dejarun.editing import (
    Span,
    SymbolReference,
    find_all_references,
    find_symbol_at_offset,
    get_node_span,
    rename_node,
)
from dejarun.pins import list_pin_edits
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.positions import Point
from dejarun_lsp.snapshot import Snapshot

_FILE_START = {"line": 0, "character": 0}


def find_definition(snapshot: Snapshot, point: Point) -> list[Json]:
    reference = _find_symbol(snapshot, point)
    if reference and reference.kind == "file":
        file = snapshot.workflow.file.parent / reference.name
        location = (
            {"uri": file.resolve().as_uri(), "range": {"start": _FILE_START, "end": _FILE_START}}
            if "\0" not in reference.name and file.is_file()
            else None
        )
        return [location] if location else []
    return _build_lsp_locations(
        snapshot, [m for m in _list_references(snapshot, reference) if m.defines]
    )


def find_references(snapshot: Snapshot, point: Point, *, with_definition: bool) -> list[Json]:
    references = _list_references(snapshot, _find_symbol(snapshot, point))
    return _build_lsp_locations(
        snapshot, [m for m in references if with_definition or not m.defines]
    )


def prepare_rename(snapshot: Snapshot, point: Point) -> Json | None:
    reference = _find_renamable_symbol(snapshot, point)
    return snapshot.to_range(reference.span) if reference else None


def rename_symbol(snapshot: Snapshot, point: Point, name: str) -> Json:
    if not (reference := _find_renamable_symbol(snapshot, point)):
        raise UsageError("Only a node's id can be renamed.")
    if not snapshot.draft.written.source.complete:
        raise UsageError("Fix the YAML first: a line that cannot be parsed may name this node.")
    edit = snapshot.build_workspace_edit(rename_node(snapshot.workflow, reference.name, name))
    pins = list_pin_edits(snapshot.project, snapshot.workflow.file, reference.name, name)
    for file, source, edits in pins:
        text = snapshot.text.with_source(source.text)
        edit["changes"][file.as_uri()] = [
            {"range": text.to_range(*span), "newText": new_text} for span, new_text in edits
        ]
    return edit


def list_document_symbols(snapshot: Snapshot) -> list[Json]:
    def build_symbol(name: str, kind: types.SymbolKind, full_span: Span, name_span: Span) -> Json:
        ranges = {
            "range": snapshot.to_range(full_span),
            "selectionRange": snapshot.to_range(name_span),
        }
        return {"name": name.strip() or "?", "kind": kind.value, **ranges}

    def build_node_symbol(node: Node) -> Json:
        kind = types.SymbolKind.Namespace if node.body else types.SymbolKind.Function
        detail = f"{node.type} · {node.name}" if node.name else node.type
        children = [build_node_symbol(child) for child in node.body]
        return build_symbol(node.id, kind, get_node_span(node), node.get_span()) | {
            "detail": detail,
            "children": children,
        }

    workflow = snapshot.workflow
    spans = {
        name: workflow.source.get_key_span(("variables", name))
        for name in workflow.declared_variables
    }
    variables = [
        build_symbol(name, types.SymbolKind.Variable, span, span) for name, span in spans.items()
    ]
    return variables + [build_node_symbol(node) for node in workflow.nodes]


def _find_symbol(snapshot: Snapshot, point: Point) -> SymbolReference | None:
    return find_symbol_at_offset(snapshot.workflow, snapshot.to_offset(point))


def _find_renamable_symbol(snapshot: Snapshot, point: Point) -> SymbolReference | None:
    reference = _find_symbol(snapshot, point)
    is_id = reference and reference.kind == "node" and not reference.by_name
    return reference if is_id and reference and reference.name in snapshot.workflow.by_id else None


def _list_references(
    snapshot: Snapshot, reference: SymbolReference | None
) -> list[SymbolReference]:
    return find_all_references(snapshot.workflow, reference) if reference else []


def _build_lsp_locations(snapshot: Snapshot, references: list[SymbolReference]) -> list[Json]:
    return [
        {"uri": snapshot.uri, "range": snapshot.to_range(reference.span)}
        for reference in references
    ]
