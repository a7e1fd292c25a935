"""Serialization of tables as an xlsx workbook. No cell is ever a formula."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from dejarun.common.extras import require_extra
from dejarun.common.items import Json
from dejarun.expressions.compiler import convert_to_text
from dejarun.formats.options import FormatError

ColumnType = Literal["text", "number", "date"]
CellValue: TypeAlias = str | bool | int | float | date | None

_MAX_ROW_COUNT = 1_048_576
_MAX_COLUMN_COUNT = 16_384
_MAX_TEXT_LENGTH = 32_767
_MAX_SIGNIFICANT_DIGITS = 15
_MAX_COLUMN_WIDTH = 60
_WIDTH_SAMPLE_SIZE = 200
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\\0-\x1f]{1,31}(?<!')")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# A constant creation time makes equal tables give equal bytes.
_CREATION_TIME = datetime(2000, 1, 1)


class Worksheet(NamedTuple):
    name: str
    title: str | None
    columns: Sequence[str]
    rows: Sequence[Sequence[CellValue]]


def convert_spreadsheet_value(value: Json) -> str | bool | int | float | None:
    """Return `value` as a cell. Lists, mappings and integers that would lose digits become text."""
    if type(value) is int and abs(value) >= 10**_MAX_SIGNIFICANT_DIGITS:
        return str(value)
    return convert_to_text(value) if isinstance(value, dict | list) else value


def build_worksheet(
    name: str,
    title: str | None,
    columns: Sequence[str],
    records: Sequence[Mapping[str, Json]],
    types: Mapping[str, ColumnType],
) -> Worksheet:
    """Convert `records` to cells. Raises FormatError if the format cannot hold them."""
    if not _SHEET_NAME.fullmatch(name):
        raise FormatError(
            f"`{name}` is not a valid sheet name: use 1 to 31 characters, none of "
            "`[ ] : * ? / \\`, and no `'` at either end."
        )
    if len(records) + (3 if title else 1) > _MAX_ROW_COUNT or len(columns) > _MAX_COLUMN_COUNT:
        raise FormatError(
            f"The sheet `{name}` would exceed {_MAX_ROW_COUNT:,} rows or "
            f"{_MAX_COLUMN_COUNT:,} columns. Split the items with `sheet` or `path`."
        )
    if any(len(text) > _MAX_TEXT_LENGTH for text in (title or "", *columns)):
        raise FormatError(f"`title` or a column name is over {_MAX_TEXT_LENGTH:,} characters.")
    rows = []
    for number, record in enumerate(records, 1):
        row = []
        for column in columns:
            try:
                row.append(_convert_cell(record.get(column), types.get(column)))
            except ValueError as error:
                raise FormatError(
                    f"In data row {number} of the sheet `{name}`, `{column}` {error}."
                ) from None
        rows.append(row)
    return Worksheet(name, title, columns, rows)


def _convert_cell(value: Json, column_type: ColumnType | None) -> CellValue:
    if value is None or (column_type and value == ""):
        return None
    if column_type == "date":
        return _parse_date(convert_to_text(value))
    if column_type == "number" and type(value) is not float:
        if not _DECIMAL.fullmatch(text := convert_to_text(value)):
            raise ValueError("is not a number such as `1234.5`")
        if len("".join(map(str, Decimal(text).as_tuple().digits)).strip("0")) > (
            _MAX_SIGNIFICANT_DIGITS
        ):
            raise ValueError(f"has over {_MAX_SIGNIFICANT_DIGITS} digits, so it must be `text`")
        return float(text)
    cell = convert_to_text(value) if column_type == "text" else convert_spreadsheet_value(value)
    if isinstance(cell, str) and len(cell) > _MAX_TEXT_LENGTH:
        raise ValueError(f"has {len(cell):,} characters, and a cell holds {_MAX_TEXT_LENGTH:,}")
    return cell


def _parse_date(text: str) -> date:
    """Parse ISO 8601 `text`. A cell has no time zone, so the local time is kept as written."""
    try:
        if not _ISO_DATE.match(text):
            raise ValueError
        parsed = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise ValueError("is not a date such as `2024-03-10` or `2024-03-10T14:30:00`") from None
    if parsed < datetime(1900, 3, 1):
        raise ValueError("is before March 1900, which a date cell cannot hold")
    return parsed.date() if _ISO_DATE.fullmatch(text) else parsed


def format_workbook(worksheets: Sequence[Worksheet]) -> bytes:
    with require_extra("xlsx"):
        import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": _CREATION_TIME})
        bold = workbook.add_format({"bold": True})
        date_formats: dict[type, Json] = {
            date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        for name, title, columns, rows in worksheets:
            sheet, header_index = workbook.add_worksheet(name), 2 if title else 0
            sheet.add_write_handler(str, _write_text)
            if title:
                sheet.write(0, 0, title, bold)
            sheet.write_row(header_index, 0, columns, bold)
            sheet.freeze_panes(header_index + 1, 0)
            for index, cells in enumerate(zip(columns, *rows[:_WIDTH_SAMPLE_SIZE], strict=True)):
                width = max(len(str(cell)) for cell in cells) + 2
                sheet.set_column(index, index, min(width, _MAX_COLUMN_WIDTH))
            for row_index, row in enumerate(rows, header_index + 1):
                for index, cell in enumerate(row):
                    sheet.write(row_index, index, cell, date_formats.get(type(cell)))
    return buffer.getvalue()


def _write_text(sheet: Json, row: int, column: int, text: str, style: Json = None) -> Json:
    """Write `text` as a string cell, where XlsxWriter's default would detect formulas and URLs."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for rich text markup, and would not escape it.
        return sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, column, text, style)
