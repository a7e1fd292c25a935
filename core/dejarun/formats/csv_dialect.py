"""Detection of a CSV file's delimiter and header line."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from dejarun.formats.options import FormatError

if TYPE_CHECKING:
    from dejarun.formats.parser_context import ParserContext

NUMERAL = re.compile(r"\s*[-+]?\d[\d.,/:-]*\s*")
_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=([^\n\"\0])\n")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_IDENTIFIER = re.compile(r"[a-z_][\w.-]*")
_COLUMN_NAME = re.compile(r"[^\W\d][^@\d]*\d*|\s*")
_MAX_RESCAN_FACTOR = 10
_SAMPLE_ROW_COUNT = 100

# `limits.input_bytes` bounds a cell; the module's own limit of 128 KB would refuse real files.
csv.field_size_limit(2**31 - 1)


class Row(NamedTuple):
    line: int
    cells: list[str]


class CsvDialect(NamedTuple):
    delimiter: str
    spaced: bool
    """Whether a space follows each delimiter."""
    first: Row
    """The header or, in a file that has none, the first row."""
    titles: int
    """The number of title rows above `first`."""
    fit: float
    """The fraction of sampled rows that have as many cells as `first`."""
    sample: list[Row]
    """The first rows of the file, including the titles."""


def iter_rows(
    text: str, delimiter: str, spaced: bool, first_line: int, context: ParserContext
) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-empty rows, each with the line on which it starts.

    A row with invalid quoting goes to `context.reject_row`, and parsing resumes on the next line.
    """
    line, row_start, position, rescanned = first_line, 0, 0, 0
    for skipped in islice(_LINE.finditer(text), first_line - 1):
        row_start = skipped.end()

    def iterate_lines(start: int) -> Iterator[str]:
        nonlocal position
        for match in _LINE.finditer(text, start):
            position = match.end()
            yield match[0]

    while True:
        lines = iterate_lines(row_start)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        try:
            for cells in reader:
                if cells and (
                    cells[0].strip()
                    or "".join(cells).strip()
                    or _is_blank_item(text[row_start:position], cells)
                ):
                    yield line, cells
                line, row_start = first_line + reader.line_num, position
            return
        except csv.Error as error:
            cause = 'text follows a closing quote. Inside quotes, write a quote twice: "".'
            if "end of data" in str(error):
                cause = "a quote is opened in this row and never closed."
        rescanned += position - row_start
        if rescanned > _MAX_RESCAN_FACTOR * len(text):  # keeps the total time linear
            raise context.create_error(line, cause)
        context.reject_row(line, context.create_error(line, cause))
        row_start += len(next(iterate_lines(row_start)))
        line = first_line = line + 1


def _is_blank_item(row_text: str, cells: list[str]) -> bool:
    """Return whether a blank row is an item that `format_csv` wrote, not a spreadsheet's empty row.

    `format_csv` quotes whitespace, and only the first of several empty cells.
    """
    return row_text[0] == '"' and (len(cells) == 1 or any(cells) or row_text.count('"') == 2)


def detect_dialect(text: str, context: ParserContext) -> CsvDialect | None:
    """Detect the delimiter and header of `text`. Return None if it has only empty rows."""
    options = context.options
    context = replace(context, row_errors=None)  # a rejected delimiter must leave no row errors
    hint = _EXCEL_HINT.match(text)
    start = options.header_line or (2 if hint else 1)
    candidates = options.delimiter or (hint[1] if hint else _DELIMITERS)
    dialects, errors = [], []
    for delimiter in candidates:
        try:
            if delimiter == candidates[0] or delimiter in text:
                dialects.append(_build_dialect(text, delimiter, start, context))
        except FormatError as error:
            errors.append(error)
    if None in dialects:
        return None
    ranked = sorted(filter(None, dialects), key=_rank_dialect, reverse=True)
    if errors and (not ranked or len(ranked[0].first.cells) == 1):
        raise errors[0]
    best = ranked[0]
    if (
        len(best.first.cells) > 1
        and len(ranked) > 1
        and _rank_dialect(ranked[1]) == _rank_dialect(best)
    ):
        one, other = (dialect.delimiter.replace("\t", "tab") for dialect in ranked[:2])
        cause = f"both `{one}` and `{other}` could separate the cells. Specify one"
        raise context.create_error(
            best.first.line, f"{cause}: {context.format_option('delimiter', repr(other))}."
        )
    if best.titles == 1 and not _has_typed_column(best):
        single = next((dialect for dialect in ranked if _is_single_column(dialect)), None)
        return _resolve_title(best, single, context)
    return best


def _is_single_column(dialect: CsvDialect) -> bool:
    return len(dialect.first.cells) == 1 and dialect.fit == 1


def _has_typed_column(dialect: CsvDialect) -> bool:
    """Return whether a column has a non-numeric first cell above mostly numeric cells."""
    header = dialect.first.cells
    rows = [
        row.cells for row in dialect.sample[dialect.titles + 1 :] if len(row.cells) == len(header)
    ]
    return dialect.fit > 0.5 and any(
        not NUMERAL.fullmatch(name)
        and 2 * sum(bool(NUMERAL.fullmatch(c)) for c in cells) > len(cells)
        for name, *cells in zip(header, *rows, strict=True)
    )


def _resolve_title(
    table: CsvDialect, single: CsvDialect | None, context: ParserContext
) -> CsvDialect:
    """Decide if the line above `table` is its title, or the header of one column.

    `single` is the dialect that reads the file as one column, if there is one.
    """
    title, header, *rows = table.sample
    if len(title.cells) > 1 or _is_comment(title) or context.options.delimiter:
        return table
    is_separated = header.line > title.line + 1
    values = {cell for row in rows for cell in row.cells if cell.strip()}
    is_header_like = all(
        _COLUMN_NAME.fullmatch(cell.strip()) and cell not in values for cell in header.cells
    )
    # A table may have one footer row of another width.
    is_ragged = any(len(row.cells) != len(header.cells) for row in rows[:-1] or rows)
    is_identifier = _IDENTIFIER.fullmatch(title.cells[0])
    is_column_like = not rows or is_ragged or not is_header_like or is_identifier
    if is_separated and not (is_ragged and single):
        return table
    if is_column_like and single and table.delimiter != ",":
        context.warn(
            f"{context.name}:{title.line}: the file was read as one column. If this line is a "
            f"title, set {context.format_option('header_line', header.line)}."
        )
        return single
    if is_column_like or (single and " " not in title.cells[0].strip()):
        raise build_title_error(table, context)
    return table


def build_title_error(dialect: CsvDialect, context: ParserContext) -> FormatError:
    line, unused_delimiter = dialect.first.line, "tab" if dialect.delimiter != "\t" else "','"
    return context.create_error(
        line,
        "it is not clear whether this line is the header, below a title, or data. If it is the "
        f"header, set {context.format_option('header_line', line)};"
        f" if there is just one column, set "
        f"{context.format_option('delimiter', unused_delimiter)}.",
    )


def _rank_dialect(dialect: CsvDialect) -> tuple[bool, float, int]:
    return len(dialect.first.cells) > 1, dialect.fit, -dialect.first.line


def _build_dialect(
    text: str, delimiter: str, start: int, context: ParserContext
) -> CsvDialect | None:
    dialect = _sample_dialect(text, delimiter, start, context)
    if dialect is None:
        return None
    # Spaces after a delimiter are padding if the header has one after each, and data otherwise.
    line = next(islice(_LINE.finditer(text), dialect.first.line - 1, None))[0]
    if 0 < len(dialect.first.cells) - 1 <= _QUOTED_TEXT.sub("", line).count(f"{delimiter} "):
        return dialect
    return dialect._replace(spaced=False)


def _sample_dialect(
    text: str, delimiter: str, start: int, context: ParserContext
) -> CsvDialect | None:
    rows: list[Row] = []
    spaced = delimiter != " "
    try:
        for row in islice(iter_rows(text, delimiter, spaced, start, context), _SAMPLE_ROW_COUNT):
            rows.append(Row(*row))
    except FormatError:
        if not rows:
            raise
        rows.append(Row(0, []))  # lowers this delimiter's fit; the reader reports the error
    if not rows:
        return None
    titles = 0
    if not (context.options.header_line or context.options.columns):
        widths = Counter(len(row.cells) for row in rows if row.cells and not _is_comment(row))
        width = max(widths, key=lambda cell_count: (widths[cell_count], cell_count), default=1)
        while titles + 1 < len(rows) and _is_title(rows[titles], rows[titles + 1], width):
            titles += 1
    first, table = rows[titles], rows[titles:]
    fit = sum(len(row.cells) == len(first.cells) for row in table) / len(table)
    return CsvDialect(delimiter, spaced, first, titles, fit, rows)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def _is_title(row: Row, following: Row, width: int) -> bool:
    if not following.cells:
        return False
    filled = max((column for column, cell in enumerate(row.cells, 1) if cell.strip()), default=1)
    is_separated = _is_comment(row) or following.line > row.line + 1
    if len(row.cells) == 2 == width and not following.cells[-1].strip() and not is_separated:
        return False  # one column, and an empty one after it
    return filled == 1 < width or (is_separated and len(row.cells) < width)
