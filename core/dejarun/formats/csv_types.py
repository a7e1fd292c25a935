"""Converts CSV cells from text to the column types that the option `types` declares."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from dejarun.common.items import Json
from dejarun.common.suggestions import format_suggestion
from dejarun.formats.json_text import read_json
from dejarun.formats.numbers import to_float
from dejarun.formats.options import FormatError

if TYPE_CHECKING:
    from dejarun.formats.csv_dialect import CsvDialect
    from dejarun.formats.parser_context import ParserContext

_INTEGER = re.compile(r"[-+]?\d{1,4000}")
_FRACTION = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d{1,4})?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:[.,' \xa0\u202f]\d{3})+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_QUOTED_LENGTH = 200


def convert_columns(
    objects: list[Json],
    lines: list[int],
    names: Sequence[str],
    dialect: CsvDialect,
    context: ParserContext,
) -> None:
    for name, cell_type in context.options.types.items():
        if not name or name not in names:
            cause = f"`types` names `{name}`, which is not a column{format_suggestion(name, names)}"
            raise context.create_error(dialect.first.line, cause)
        if cell_type == "text":
            continue
        rounded: list[str] = []
        converters: dict[str, Callable[[str], Json]] = {
            "number": partial(_parse_number, dialect=dialect, context=context, rounded=rounded),
            "boolean": _parse_boolean,
            "date": _parse_date,
            "json": partial(_parse_json_cell, context=context),
        }
        convert, first_rounded = converters[cell_type], None
        for line, record in zip(lines, objects, strict=True):
            cell = record[name].strip()
            try:
                record[name] = convert(cell) if cell else None
            except ValueError as error:
                # Never truncate the cell: a truncated secret would not be masked.
                cell_label = f"`{cell}`" if len(cell) <= _MAX_QUOTED_LENGTH else "the cell"
                cause = f"in the column `{name}`, {cell_label} {error}."
                context.reject_row(line, context.create_error(line, cause))
            if rounded and first_rounded is None:
                first_rounded = line
        if first_rounded:
            context.warn(
                f"{context.name}:{first_rounded}: a number in `{name}` has more digits than can be "
                "kept, and was rounded. Leave the column as text to keep them."
            )


def _parse_number(
    cell: str, dialect: CsvDialect, context: ParserContext, rounded: list[str]
) -> int | float:
    decimal_mark = context.options.decimal
    normalized = cell
    if decimal_mark:
        integer_part, point, fraction = cell.partition(decimal_mark)
        if _GROUPED.fullmatch(integer_part):
            integer_part = re.sub(r"[^-+\d]", "", integer_part)
        normalized = "" if "." in integer_part else integer_part + "." * len(point) + fraction
    if _INTEGER.fullmatch(normalized):
        return int(normalized)
    # In a semicolon-separated file, the point in 1.234 is usually a thousands separator.
    is_ambiguous = (
        not decimal_mark and dialect.delimiter == ";" and _MAYBE_THOUSANDS.fullmatch(normalized)
    )
    if _FRACTION.fullmatch(normalized) and not is_ambiguous:
        try:
            return to_float(normalized, rounded.append)
        except ValueError:
            raise ValueError("is out of range") from None
    if not decimal_mark and re.fullmatch(r"[-+]?\d[\d.,' \xa0\u202f]*", cell):
        point, comma = (context.format_option("decimal", repr(separator)) for separator in ".,")
        raise ValueError(f"can be read in two ways. Set the decimal mark: {point} or {comma}")
    raise ValueError("is not a number")


def _parse_boolean(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise ValueError("is not true, false, yes, no, 1 or 0")
    return _BOOLEANS[cell.lower()]


def _parse_date(cell: str) -> str:
    """Normalize the ISO 8601 date in `cell`. Raises ValueError for forms such as 01/02/2024."""
    with suppress(ValueError):
        if _ISO_DATE.match(cell):
            parsed = datetime.fromisoformat(cell)
            return cell if _ISO_DATE.fullmatch(cell) else parsed.isoformat()
    raise ValueError("is not a date cell, or text such as 2024-03-10")


def _parse_json_cell(cell: str, context: ParserContext) -> Json:
    try:
        (value,) = read_json(f"[{cell}]", context, lines=False)
    except (FormatError, ValueError):
        raise ValueError("is not JSON, or is nested too deep") from None
    return value
