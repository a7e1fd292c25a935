"""Inlay hints that show each expression's value in the selected step."""

from dejarun.editing import get_code_span, get_node_span
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import (
    format_code_block,
    format_json,
    format_value_preview,
    truncate_value,
)
from dejarun_lsp.positions import Point
from dejarun_lsp.snapshot import Snapshot

_PREVIEW_WIDTH = 40


async def list_inlay_hints(snapshot: Snapshot, start: Point, end: Point) -> list[Json]:
    workflow, previews = snapshot.workflow, snapshot.previews
    first, last = snapshot.to_offset(start), snapshot.to_offset(end)
    text = workflow.source.text
    hints = []
    if previews:
        await previews.replay.wait_within_budget(snapshot.draft.written)
    for node in workflow.by_id.values() if previews else ():
        node_span = get_node_span(node)
        if not node.compiled_config.expressions or node_span.end < first or last < node_span.start:
            continue
        if not (preview := previews and previews.get_preview(workflow, node)):
            continue
        await preview.ensure_started()
        for expression, value in preview.values.items():
            offset = get_code_span(node, expression).end
            if not node_span.start <= offset <= node_span.end:
                continue  # defined once under a YAML anchor, with a different value for each node
            if expression.code.offset > 1:
                offset = text.index("}}", offset) + 2
            hints.append(
                {
                    "position": snapshot.to_position(offset),
                    "label": f"→ {format_value_preview(value, _PREVIEW_WIDTH)}",
                    "paddingLeft": True,
                    "tooltip": {
                        "kind": "markdown",
                        "value": format_code_block(format_json(truncate_value(value))),
                    },
                }
            )
    return hints
