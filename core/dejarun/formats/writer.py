"""Serialization of values as JSON, JSON Lines or CSV text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence

import msgspec

from dejarun.common.items import Json, encode_json
from dejarun.expressions.compiler import convert_to_text
from dejarun.formats.formulas import add_formula_guard

# Unquoted in a header or a single column, these would be read as a delimiter or a code fence.
_LAYOUT_CHARACTERS = re.compile(r"[,;\t|`]")


def format_json(value: Json) -> str:
    return msgspec.json.format(encode_json(value), indent=2).decode() + "\n"


def format_json_lines(values: Iterable[Json]) -> str:
    return b"".join([encode_json(value) + b"\n" for value in values]).decode()


def format_csv(rows: Iterable[Sequence[Json]], delimiter: str, *, guard_formulas: bool) -> str:
    """Return `rows` as CSV that `read_table` reads back with equal text in every cell.

    With `guard_formulas`, text that a spreadsheet would execute gets a `'` before it.
    """
    format_cell = _format_guarded_cell if guard_formulas else convert_to_text
    table = [list(map(format_cell, row)) for row in rows]
    # The reader keeps a CR inside a cell only if the file's rows end with LF.
    has_carriage_return = any("\r" in "".join(cells) for cells in table)
    line_end = "\n" if has_carriage_return else "\r\n"
    text = io.StringIO()
    write_plain, write_quoted = (
        csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting).writerow
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    for index, cells in enumerate(table):
        content = "".join(cells)
        if cells and not content:
            # Quoting only the first cell distinguishes an item from a spreadsheet's empty row.
            text.write('""' + delimiter * (len(cells) - 1) + line_end)
        elif (
            content.isspace()
            or "\r" in content
            or ((index == 0 or len(cells) == 1) and _LAYOUT_CHARACTERS.search(content))
        ):
            write_quoted(cells)
        else:
            write_plain(cells)
    return text.getvalue()


def _format_guarded_cell(value: Json) -> str:
    return add_formula_guard(value) if type(value) is str else convert_to_text(value)
