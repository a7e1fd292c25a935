"""The rules of `compat: n8n` for reading a workbook."""

from __future__ import annotations

from collections import Counter
from itertools import dropwhile

from dejarun.formats import ReadContext
from dejarun.nodes import Json, convert_to_text, require_extra


def read_records(data: bytes, context: ReadContext) -> list[Json]:
    """Return an object for each row below the first, with None for an empty cell."""
    with require_extra("xlsx"):
        from dejarun.formats.xlsx_reader import read_stored_values

    rows = [row for row in read_stored_values(data, context) if row.count(None) < len(row)]
    if not rows:
        return []
    end = max(map(len, rows))
    start = min(len(row) - len(list(dropwhile(lambda cell: cell is None, row))) for row in rows)
    header, *records = ((row + [None] * (end - len(row)))[start:] for row in rows)
    names = _name_columns(header)
    return [dict(zip(names, record, strict=True)) for record in records]


def _name_columns(header: list[Json]) -> list[str]:
    """Name an empty header cell `__EMPTY`, and add `_1`, `_2` and so on to a repeated name."""
    names: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for cell in header:
        name = base = "__EMPTY" if cell is None else convert_to_text(cell)
        while name in names:
            counts[base] += 1
            name = f"{base}_{counts[base]}"
        names[name] = None
    return list(names)
