"""Builds the requests of a `batchUpdate`. Text is always a `stringValue`, so never a formula."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from dejarun.nodes import Json
from dejarun_nodes.sheets.table import Table, create_table_error, format_key

if TYPE_CHECKING:
    from dejarun_nodes.sheets.client import SheetProperties

Record = dict[str, Json]

_VALUE_KEYS = {str: "stringValue", bool: "boolValue", int: "numberValue", float: "numberValue"}
_VALUE_FIELD = "userEnteredValue"


class RowChanges(NamedTuple):
    changed: dict[int, Record]
    """The cells that differ from the sheet, by row number."""
    unmatched: list[Record]


def match_rows(table: Table, records: Sequence[Record], key: Sequence[str]) -> RowChanges:
    """Match `records` with rows by the columns `key`. Records with equal keys merge in order."""
    merged: dict[tuple[str, ...], Record] = {}
    for record in records:
        merged.setdefault(tuple(format_key(record[name]) for name in key), {}).update(record)
    matched_rows: dict[tuple[str, ...], int] = {}
    changed = {}
    key_columns = [
        [format_key(cells[index]) if index < len(cells) else "" for cells in table.rows]
        for index in (table.columns[name] for name in key)
    ]
    for offset, row_key in enumerate(zip(*key_columns, strict=True)):
        if row_key not in merged:
            continue
        number, row = table.header_row + 1 + offset, table.build_record(table.rows[offset])
        if (first := matched_rows.setdefault(row_key, number)) != number:
            raise create_table_error(
                f"Rows {first} and {number} of the sheet `{table.title}` both have "
                f"{describe_key(row, key)}, so this batch was not written.",
                "a key matches several rows",
                "key",
            )
        # Rewriting an unchanged cell would replace its formula or date with a constant.
        changed[number] = {
            name: value
            for name, value in merged[row_key].items()
            if name not in key and not _is_same_cell(value, row[name])
        }
    return RowChanges(changed, [r for row_key, r in merged.items() if row_key not in matched_rows])


def describe_key(record: Record, key: Sequence[str]) -> str:
    return " and ".join(f"`{name}` = `{format_key(record[name])}`" for name in key)


def _is_same_cell(value: Json, cell: Json) -> bool:
    if value is None or value == "":
        return cell is None
    return bool(value == cell) and (type(value) is bool) == (type(cell) is bool)


def add_columns(table: Table, sheet: SheetProperties, names: Sequence[str]) -> Iterator[Json]:
    """Add `names` to `table`, and yield the requests that add them to the sheet's header."""
    start = table.width
    table.columns |= {name: index for index, name in enumerate(names, start)}
    table.width += len(names)
    if (length := table.width - sheet.grid_properties.column_count) > 0:
        yield {
            "appendDimension": {"sheetId": sheet.sheet_id, "dimension": "COLUMNS", "length": length}
        }
    yield build_update_request(sheet, table.header_row, start, names)


def build_update_requests(
    table: Table, sheet: SheetProperties, changed: Mapping[int, Record]
) -> Iterator[Json]:
    """Yield one request for each run of adjacent cells in `changed`."""
    for number, record in changed.items():
        cells = {table.columns[name]: value for name, value in record.items()}
        for _, run in groupby(enumerate(sorted(cells)), key=lambda pair: pair[1] - pair[0]):
            indexes = [index for _, index in run]
            yield build_update_request(sheet, number, indexes[0], [cells[i] for i in indexes])


def build_append_request(table: Table, sheet: SheetProperties, records: Sequence[Record]) -> Json:
    names = {index: name for name, index in table.columns.items()}
    order = [names.get(index, "") for index in range(max(names) + 1)]
    return build_append_rows_request(sheet, [[r.get(name) for name in order] for r in records])


def build_append_rows_request(sheet: SheetProperties, values: Sequence[Sequence[Json]]) -> Json:
    rows = list(map(_build_row, values))
    return {"appendCells": {"sheetId": sheet.sheet_id, "rows": rows, "fields": _VALUE_FIELD}}


def build_update_request(
    sheet: SheetProperties, row_number: int, column_index: int, values: Sequence[Json]
) -> Json:
    start = {"sheetId": sheet.sheet_id, "rowIndex": row_number - 1, "columnIndex": column_index}
    return {"updateCells": {"start": start, "rows": [_build_row(values)], "fields": _VALUE_FIELD}}


def _build_row(values: Sequence[Json]) -> Json:
    return {
        "values": [
            {}
            if value is None or value == ""
            else {_VALUE_FIELD: {_VALUE_KEYS[type(value)]: value}}
            for value in values
        ]
    }
