"""Conversion of an xlsx worksheet to objects, with the header and footer rules of CSV."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import islice, pairwise
from typing import Any

import openpyxl
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import from_excel

from dejarun.common.items import Json
from dejarun.expressions.compiler import convert_to_text
from dejarun.formats.csv_dialect import CsvDialect, Row
from dejarun.formats.csv_reader import build_objects
from dejarun.formats.options import FormatError
from dejarun.formats.parser_context import ParserContext

_HEADER_SAMPLE_SIZE = 100
_MAX_ROW_COUNT = 1_048_576
_MAX_DATE_SERIAL = 2_950_000
_MAX_COVER_WIDTH = 2
_MAX_EXPANSION_FACTOR = 4
"""A workbook's XML may be this many times `limits.input_bytes`."""
_BYTES_PER_CELL = 8
"""Empty cells take no space in the file, so each counts as this much of `limits.input_bytes`."""
_ZERO_PADDED_FORMAT = re.compile(r"0{2,}")
_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_FORMULA_WITHOUT_VALUE = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v></v>)?</c>")


class _TypedCell(str):
    """The text of a number or boolean cell, which also carries the cell's value."""

    value: Json


@contextmanager
def _convert_errors(data: bytes, context: ParserContext) -> Iterator[None]:
    """Raise FormatError if `data` is not a workbook, is too large, or fails to load."""
    if not data.startswith(b"PK"):
        raise context.create_error(
            None,
            "this is not an .xlsx workbook. If it is an .xls file or has a password, save it as "
            f".xlsx without one; if it is text, set {context.format_option('format', 'csv')}.",
        )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about features that it drops
            _check_expanded_size(data, context)
            yield
    except FormatError:
        raise
    except Exception as error:  # openpyxl raises many types for a corrupt file
        cause = f"this is not a valid .xlsx workbook ({type(error).__name__}). Save it as .xlsx."
        raise context.create_error(None, cause) from None


def _check_expanded_size(data: bytes, context: ParserContext) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        max_bytes = _MAX_EXPANSION_FACTOR * context.limits.input_bytes
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            cause = f"it expands to more than {max_bytes:,} bytes (`limits.input_bytes`)."
            raise context.create_error(None, cause)


def read_stored_values(data: bytes, context: ParserContext) -> list[list[Json]]:
    """Return the rows of the named or first sheet. A date is a number, and an error None."""
    with _convert_errors(data, context), _open_workbook(data, data_only=True) as workbook:
        workbook._date_formats = workbook._timedelta_formats = set()  # has no public option
        sheets = workbook.worksheets
        sheet = _select_sheet(sheets if context.options.sheet else sheets[:1], context)
        rows, cell_count = [], 0
        for source in islice(sheet.rows, _MAX_ROW_COUNT):
            _check_cell_count(cell_count := cell_count + len(source), context)
            rows.append([None if cell.data_type == "e" else cell.value for cell in source])
        return rows


def read_workbook(data: bytes, context: ParserContext) -> list[Json]:
    with _convert_errors(data, context):
        rows, epoch = _load_rows(data, context)
    if not rows:
        context.warn(f"{context.name} has no header, so it gave no items.")
        return []
    title_count = _count_title_rows(rows, context)
    rows = _align_rows(rows[title_count:], context)
    _convert_date_serials(rows, epoch, context)
    dialect = CsvDialect(",", False, rows[0], title_count, 1, rows[:_HEADER_SAMPLE_SIZE])
    objects = build_objects(iter(rows), dialect, context)
    text_columns = context.options.types
    for record in objects:
        for name, cell in record.items():
            if type(cell) is _TypedCell:
                record[name] = str(cell) if name in text_columns else cell.value
            elif type(cell) is _EmptyCell:
                record[name] = None
    return objects


class _EmptyCell(str):
    """A cell without a value, as opposed to one that holds empty text."""


_EMPTY = _EmptyCell()


def _open_workbook(data: bytes, *, data_only: bool) -> closing[Any]:
    return closing(
        openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=data_only, keep_links=False
        )
    )


def _load_rows(data: bytes, context: ParserContext) -> tuple[list[Row], datetime]:
    """Return the rows of the selected sheet, and the date from which serial numbers count."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        may_lack_values = any(
            _FORMULA_WITHOUT_VALUE.search(archive.read(name))
            for name in archive.namelist()
            if name.startswith("xl/worksheets/")
        )
    with _open_workbook(data, data_only=True) as workbook:
        sheet = _select_sheet(workbook.worksheets, context)
        if may_lack_values:
            _reject_uncomputed_formulas(data, sheet, context)
        return list(_iter_rows(sheet, context)), workbook.epoch


def _select_sheet(sheets: list[Any], context: ParserContext) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record wrong ones
    names = ", ".join(f"`{sheet.title}`" for sheet in sheets)
    if (name := context.options.sheet) is not None:
        for sheet in sheets:
            if sheet.title.casefold() == name.casefold():
                return sheet
        raise context.create_error(None, f"there is no sheet `{name}`. It has {names}.")
    widths = {sheet: _measure_width(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    first, *others = [sheet for sheet, width in widths.items() if width] or sheets[:1]
    if others:
        advice = f"Select one with {context.format_option('sheet', 'NAME')}."
        if widths[first] <= _MAX_COVER_WIDTH and widths[first] < max(widths.values()):
            cause = f"it has the sheets {names}, and `{first.title}` may be only a cover sheet."
            raise context.create_error(None, f"{cause} {advice}")
        context.warn(
            f"{context.name} has the sheets {names}, and only `{first.title}` was read. {advice}"
        )
    return first


def _measure_width(sheet: Any) -> int:
    """Return the maximum number of filled cells in the first non-empty rows of `sheet`."""
    counts = (len(row) - row.count(None) for row in islice(sheet.values, _MAX_ROW_COUNT))
    return max(islice(filter(None, counts), _HEADER_SAMPLE_SIZE), default=0)


def _reject_uncomputed_formulas(data: bytes, sheet: Any, context: ParserContext) -> None:
    with _open_workbook(data, data_only=False) as workbook:
        (formulas := workbook[sheet.title]).reset_dimensions()
        for formula_row, value_row in zip(formulas.rows, sheet.rows, strict=True):
            for formula, cell in zip(formula_row, value_row, strict=True):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    cause = (
                        f"the formula in {formula.coordinate} has no stored result. Open the "
                        "file in a spreadsheet program, and save it."
                    )
                    if formula.row >= (context.options.header_line or 1):
                        context.reject_row(formula.row, context.create_error(formula.row, cause))


def _iter_rows(sheet: Any, context: ParserContext) -> Iterator[Row]:
    """Yield the non-empty rows from `header_line` on, without their trailing empty cells."""
    cell_count, error_cell = 0, None
    for line, source in enumerate(sheet.rows, 1):
        _check_cell_count(cell_count := cell_count + len(source), context)
        if line > _MAX_ROW_COUNT:
            raise context.create_error(None, f"a sheet has at most {_MAX_ROW_COUNT:,} rows.")
        cells = [_convert_cell(cell, context.options.decimal) for cell in source]
        while cells and cells[-1] is _EMPTY:
            cells.pop()
        if line >= (context.options.header_line or 1) and "".join(cells).strip():
            error_cell = error_cell or next((c for c in source if c.data_type == "e"), None)
            yield Row(line, cells)
    if error_cell:
        context.warn(
            f"{context.name}:{error_cell.row}: {error_cell.coordinate} holds the error "
            f"`{error_cell.value}`. Error cells were read as text."
        )


def _check_cell_count(cell_count: int, context: ParserContext) -> None:
    if cell_count > (max_count := context.limits.input_bytes // _BYTES_PER_CELL):
        cause = f"the sheet spans more than {max_count:,} cells (`limits.input_bytes`)."
        raise context.create_error(None, cause)


def _convert_cell(cell: Any, decimal_mark: str | None) -> str:
    value = cell.value
    if value is None:
        return _EMPTY
    if isinstance(value, str):
        return _ESCAPED_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time():
        is_date = is_datetime(cell.number_format.lower()) == "date"
        return (value.date() if is_date else value).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{'-' * (value.days < 0)}PT{convert_to_text(abs(value.total_seconds()))}S"
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if type(value) is int and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return f"{value:0{len(cell.number_format)}}"  # a code such as 00501
    typed = _TypedCell(convert_to_text(value).replace(".", decimal_mark or "."))
    typed.value = value
    return typed


def _convert_date_serials(rows: list[Row], epoch: datetime, context: ParserContext) -> None:
    """Replace the plain numbers in each column of type `date` with ISO 8601 text."""
    for index, name in enumerate(context.options.columns or rows[0].cells):
        for _, cells in rows if context.options.types.get(name.strip()) == "date" else ():
            cell = cells[index]
            if type(cell) is _TypedCell and 1 < cell.value < _MAX_DATE_SERIAL:
                moment: Any = from_excel(cell.value, epoch)
                cells[index] = (moment.date() if type(cell.value) is int else moment).isoformat()


def _count_title_rows(rows: list[Row], context: ParserContext) -> int:
    """Count the title rows above the header: single cells, or short rows before an empty row."""
    if context.options.header_line or context.options.columns:
        return 0
    sample = rows[:_HEADER_SAMPLE_SIZE]
    filled_counts = [sum(bool(cell.strip()) for cell in row.cells) for row in sample]
    frequencies = Counter(filled_counts)
    width = max(frequencies, key=lambda count: (frequencies[count], count))
    if width == 1:  # a table of one or two rows can have as many title rows
        width = max(filled_counts[:3])
    title_count, end = 0, max(len(row.cells) for row in sample)
    for index, (row, following) in enumerate(pairwise(sample)):
        if filled_counts[index] >= width:
            break
        is_single = filled_counts[index] == 1 and len(row.cells) < end
        if following.line > row.line + 1 or (is_single and index == title_count):
            title_count = index + 1
    return title_count if any(count >= width for count in filled_counts[title_count:]) else 0


def _align_rows(rows: list[Row], context: ParserContext) -> list[Row]:
    """Remove the empty columns left of the table, and pad all `rows` to one width."""
    start = min(next(i for i, cell in enumerate(row.cells) if cell.strip()) for row in rows)
    end = max(len(row.cells) for row in rows)
    if columns := context.options.columns:
        for line, cells in rows:
            if "".join(cells[start + len(columns) :]).strip():
                cause = f"column {get_column_letter(len(cells))} has no name in `columns`."
                context.reject_row(line, context.create_error(line, cause))
        end = start + len(columns)
    _check_cell_count(end * len(rows), context)
    return [Row(line, (cells + [_EMPTY] * (end - len(cells)))[start:end]) for line, cells in rows]
