"""Paged, read-only views of a recorded run: its graph, its items, and a re-run's changes."""

from dejarun.inspection.field_changes import ChangeSummary, FieldChange, summarize_rerun
from dejarun.inspection.item_table import (
    BINARY_KEY,
    ItemTable,
    TreeRow,
    load_item_table,
    load_section_table,
    trace_item,
)
from dejarun.inspection.run_graph import GraphEdge, GraphNode, build_run_graph
from dejarun.inspection.values import (
    ValuePreview,
    format_expression,
    format_variable_expression,
    load_value_preview,
)

__all__ = [
    "BINARY_KEY",
    "ChangeSummary",
    "FieldChange",
    "GraphEdge",
    "GraphNode",
    "ItemTable",
    "TreeRow",
    "ValuePreview",
    "build_run_graph",
    "format_expression",
    "format_variable_expression",
    "load_item_table",
    "load_section_table",
    "load_value_preview",
    "summarize_rerun",
    "trace_item",
]
