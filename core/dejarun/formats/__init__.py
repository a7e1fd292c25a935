"""Readers and writers for JSON, JSON Lines, CSV and xlsx, and readers for XML and feeds."""

from dejarun.formats.formulas import remove_formula_guard
from dejarun.formats.options import (
    Delimiter,
    Encoding,
    FormatError,
    ReadOptions,
    infer_format,
    parse_input_options,
)
from dejarun.formats.reader import ReadContext, read_input
from dejarun.formats.writer import format_json

__all__ = [
    "Delimiter",
    "Encoding",
    "FormatError",
    "ReadContext",
    "ReadOptions",
    "format_json",
    "infer_format",
    "parse_input_options",
    "read_input",
    "remove_formula_guard",
]
