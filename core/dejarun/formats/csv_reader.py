"""Conversion of CSV rows to objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dejarun.common.items import Json
from dejarun.formats.csv_dialect import (
    NUMERAL,
    CsvDialect,
    build_title_error,
    detect_dialect,
    iter_rows,
)
from dejarun.formats.csv_types import convert_columns
from dejarun.formats.formulas import remove_formula_guard
from dejarun.formats.totals import detect_totals_row

if TYPE_CHECKING:
    from dejarun.formats.parser_context import ParserContext

_UNITS_SAMPLE_SIZE = 10


def read_table(text: str, context: ParserContext) -> list[Json]:
    options = context.options
    if text.startswith("```"):
        raise context.create_error(1, "a Markdown code fence is not part of CSV. Remove it.")
    dialect = detect_dialect(text, context)
    if dialect is None:
        context.warn(f"{context.name} has no header, so it gave no items.")
        return []
    source = iter_rows(text, dialect.delimiter, dialect.spaced, dialect.first.line, context)
    if options.guard_formulas and "'" in text:
        source = ((line, list(map(remove_formula_guard, cells))) for line, cells in source)
    return build_objects(source, dialect, context)


def build_objects(
    source: Iterator[tuple[int, list[str]]], dialect: CsvDialect, context: ParserContext
) -> list[Json]:
    """Convert the (line, cells) rows of `source`, which starts at `dialect.first`, to objects."""
    options = context.options
    if options.columns and not options.header_line:
        header = options.columns
    else:
        file_header = next(source)[1]
        header = options.columns or file_header
    lines: list[int] = []
    rows: list[list[str]] = []
    max_rows = context.limits.items + (options.footer_rows or 0)
    for line, cells in source:
        if len(rows) == max_rows:
            raise context.create_item_limit_error()
        lines.append(line)
        rows.append(cells)
    if options.footer_rows:
        _drop_footer(rows, lines, options.footer_rows, context)
    names = _resolve_column_names(header, rows, dialect, context)
    width = len(names)
    for line, cells in zip(lines, rows, strict=True):
        if len(cells) != width:
            _check_width(cells, width, line, line == lines[-1], dialect, context)
    if rejected := context.row_errors:
        rows = [cells for line, cells in zip(lines, rows, strict=True) if line not in rejected]
        lines = [line for line in lines if line not in rejected]
    if options.footer_rows is None and rows:
        _check_for_totals_row(rows, lines[-1], width, context)
    _warn_of_leading_rows(names, rows, lines, dialect, context)
    objects = [dict(zip(names, cells, strict=False)) for cells in rows]
    if "" in names:
        for record in objects:
            del record[""]
    convert_columns(objects, lines, names, dialect, context)
    if rejected := context.row_errors:
        return [record for line, record in zip(lines, objects, strict=True) if line not in rejected]
    return objects


def _warn_of_leading_rows(
    names: list[str],
    rows: list[list[str]],
    lines: list[int],
    dialect: CsvDialect,
    context: ParserContext,
) -> None:
    """Warn of a title above a single column, or a row of units, which cannot be told from data."""
    if len(rows) < 2:
        return
    first, *following = rows[:_UNITS_SAMPLE_SIZE]
    if len(names) == 1 and not (context.options.header_line or context.options.columns):
        is_separated = lines[0] > dialect.first.line + 1 or not first[0].strip()
        if names[0].startswith("# ") or (is_separated and " " in names[0]):
            context.warn(
                f"{context.name}:{dialect.first.line}: this line was read as the header of the "
                "only column. If it is a title, set `header_line` to the line of the header."
            )
    filled = [index for index, cell in enumerate(first[: len(names)]) if cell.strip()]
    if (
        len(names) > 1
        and len(following) > 1
        and filled
        and all(
            not NUMERAL.fullmatch(first[index])
            and all(NUMERAL.fullmatch(row[index]) for row in following)
            for index in filled
        )
    ):
        context.warn(
            f"{context.name}:{lines[0]}: this row has text only above numbers, and was read as "
            f"data. If it holds units, set"
            f" {context.format_option('header_line', lines[0])} and `columns`."
        )


def _drop_footer(
    rows: list[list[str]], lines: list[int], count: int, context: ParserContext
) -> None:
    """Remove the last `count` rows, which include those rejected for invalid quoting."""
    rejected = context.row_errors or {}
    for line in sorted([*lines[-count:], *rejected], reverse=True)[:count]:
        if not rejected.pop(line, None):
            del rows[-1], lines[-1]


def _resolve_column_names(
    header: list[str], rows: list[list[str]], dialect: CsvDialect, context: ParserContext
) -> list[str]:
    """Return the column names from `header`. A column with no name and no values gets ""."""
    line, options = dialect.first.line, context.options
    is_header_detected = not (options.header_line or options.columns)
    header_advice = f"Specify the header line, such as {context.format_option('header_line', line)}"
    names = [cell.strip() for cell in header]
    unnamed = {index for index, name in enumerate(names) if not name}
    used = {index for cells in rows if unnamed for index, cell in enumerate(cells) if cell.strip()}
    for index in sorted(unnamed & used):
        if index and is_header_detected:  # a first one is the index that pandas and R write
            raise context.create_error(
                line, f"column {index + 1} has values but no name. {header_advice}."
            )
        names[index] = f"column_{index + 1}"
    while names and not names[-1]:
        names.pop()
    if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
        cause = f"two columns are called `{duplicates[0][:200]}`. Rename one, or name them all"
        raise context.create_error(line, f"{cause}: {_format_columns_option(context)}.")
    if is_header_detected and dialect.titles:
        is_prose = dialect.spaced and len(names) == 2
        if is_prose or any(map(NUMERAL.fullmatch, names)):
            raise build_title_error(dialect, context)
        context.warn(f"{context.name}:{line}: this is the header; what is above it was left out.")
    elif is_header_detected and names and NUMERAL.fullmatch(names[0]):
        cause = "this looks like data, not like the names of the columns"
        raise context.create_error(
            line, f"{cause}. {header_advice}, or name them: {_format_columns_option(context)}."
        )
    return names


def _format_columns_option(context: ParserContext) -> str:
    return context.format_option("columns", "[a, b]" if ":" in context.option_form else "a,b")


def _check_width(
    cells: list[str],
    width: int,
    line: int,
    is_last: bool,
    dialect: CsvDialect,
    context: ParserContext,
) -> None:
    if len(cells) > width and not "".join(cells[width:]).strip():
        return
    delimiter = dialect.delimiter.replace("\t", "tab")
    if len(cells) > width:
        advice = f"Put a cell that holds `{delimiter}` in quotes"
    elif is_last:
        advice = (
            f"If the file is whole and this is a footer,"
            f" set {context.format_option('footer_rows', 1)}"
        )
    else:
        advice = f"Write `{delimiter}` for empty cells too"
    if not (context.options.header_line or context.options.columns):
        advice += (
            f". If line {dialect.first.line} is not the header, specify the header line, such as "
            f"{context.format_option('header_line', line)}"
        )
    count = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
    cause = f"this row has {count}, and the header has {width:,}. {advice}."
    context.reject_row(line, context.create_error(line, cause))


def _check_for_totals_row(
    rows: list[list[str]], line: int, width: int, context: ParserContext
) -> None:
    if not (confidence := detect_totals_row(rows, width)):
        return
    drop, keep = (context.format_option("footer_rows", count) for count in (1, 0))
    advice = f"Set {drop} to leave it out, or {keep} to keep it."
    if confidence == "likely":
        raise context.create_error(line, f"this looks like a row of totals. {advice}")
    context.warn(
        f"{context.name}:{line}: a number in this row is the sum of those above it, and the row "
        f"was read as data. {advice}"
    )
