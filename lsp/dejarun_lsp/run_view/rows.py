"""Serializes pages of items for the run view.

Values are sent as short text, because JavaScript would round large numbers and reorder keys.
"""

from collections.abc import Collection
from itertools import islice

from dejarun import Json as JsonValue
from dejarun.analysis import Trace
from dejarun.inspection import ItemTable
from dejarun_lsp.client.protocol import Json
from dejarun_lsp.formatting import format_value_preview

TablePath = tuple[str | int, ...]

PREVIEW_WIDTH = 120
_MAX_COLUMN_COUNT = 100
_MAX_ERROR_LENGTH = 500
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def serialize_table_page(table: ItemTable, offset: int, limit: int) -> Json:
    fields_by_index = {i: table.get_fields(i) for i in table.indexes[offset : offset + limit]}
    keys = dict.fromkeys(
        key for fields in fields_by_index.values() for key in islice(fields, _MAX_COLUMN_COUNT + 1)
    )
    columns = list(keys)[:_MAX_COLUMN_COUNT]
    rows = [
        {
            "path": [index],
            "error": _get_error(table, index),
            "cells": [_serialize_cell(fields[key]) if key in fields else None for key in columns],
        }
        for index, fields in fields_by_index.items()
    ]
    return {
        **_count_items(table),
        "rowCount": len(table.indexes),
        "columns": columns,
        "hasMoreColumns": len(keys) > len(columns),
        "rows": rows,
    }


def serialize_tree_page(
    table: ItemTable, expanded_paths: Collection[TablePath], offset: int, limit: int
) -> Json:
    rows = [
        {
            "path": path,
            "error": _get_error(table, int(path[0])) if len(path) == 1 else None,
            "cells": [_serialize_cell(value)],
            "isExpandable": isinstance(value, dict | list) and bool(value),
        }
        for path, value in table.list_tree_rows(expanded_paths, offset, limit)
    ]
    return {
        **_count_items(table),
        "rowCount": table.count_tree_rows(expanded_paths),
        "columns": [],
        "hasMoreColumns": False,
        "rows": rows,
    }


def serialize_trace(trace: Trace) -> Json:
    changed_entry = trace.changed_at
    entries = [
        {
            "link": {
                "step": entry.step,
                "port": entry.port,
                "path": [entry.index, *(trace.path or ())],
            },
            "value": format_value_preview(trace.get_value(entry), PREVIEW_WIDTH)
            if trace.has_field(entry)
            else None,
            "isLastChange": entry is changed_entry,
            "note": entry.note,
        }
        for entry in trace.entries
    ]
    return {"conclusion": trace.conclusion, "entries": entries}


def _count_items(table: ItemTable) -> Json:
    return {
        "itemCount": len(table.items),
        "matchCount": len(table.indexes),
        "failedCount": len(table.errors),
    }


def _get_error(table: ItemTable, index: int) -> str | None:
    return table.errors[index][:_MAX_ERROR_LENGTH] if index in table.errors else None


def _serialize_cell(value: JsonValue) -> Json:
    kind = _KINDS.get(type(value), "container")
    return {"text": format_value_preview(value, PREVIEW_WIDTH), "kind": kind}
