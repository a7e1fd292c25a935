"""Options that specify how to read an ambiguous data file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationError

from dejarun.common.errors import UsageError
from dejarun.nodes.base import Config
from dejarun.workflow.validation import iter_validation_issues

DataFormat = Literal["json", "jsonl", "csv", "xlsx", "xml", "feed"]
CellType = Literal["text", "number", "boolean", "date", "json"]

_FORMATS_BY_SUFFIX: dict[str, DataFormat] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


class FormatError(UsageError):
    """The data is not what its format requires. The message names the file, line and cause."""


def infer_format(file_name: str) -> DataFormat | None:
    return _FORMATS_BY_SUFFIX.get(PurePath(file_name).suffix.lower())


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("unknown encoding; use one like `utf-16` or `windows-1252`") from None
    return name


def _validate_delimiter(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n\0':
        raise ValueError("write one character, or `tab`")
    return text


Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Delimiter = Annotated[str, AfterValidator(_validate_delimiter)]


class ReadOptions(Config):
    encoding: Encoding = "utf-8"
    """The text's encoding, such as `utf-16` or `windows-1252`."""
    delimiter: Delimiter | None = None
    """CSV: what separates the cells. Default: the one of `,`, `;`, `tab` and `|` that fits."""
    header_line: int | None = Field(default=None, ge=1)
    """CSV, xlsx: the line with the names of the columns. Default: the first that is not a title."""
    columns: list[str] | None = Field(default=None, min_length=1)
    """CSV, xlsx: names for the columns. Without `header_line`, the file has no header."""
    footer_rows: int | None = Field(default=None, ge=0)
    """CSV, xlsx: how many rows at the end are not data. Needed if the last looks like totals."""
    types: dict[str, CellType] = {}
    """CSV, xlsx: the columns to convert. Other text stays text, so `007` survives. An empty cell
    of a converted column is null."""
    decimal: Literal[".", ","] | None = None
    """CSV, xlsx: the decimal mark in `number` columns. With it, thousands marks are read too."""
    guard_formulas: bool = True
    """CSV: remove the `'` that `file.write` puts before text that looks like a formula."""
    sheet: str | None = None
    """xlsx: the name of the sheet. Default: the first visible one that has data."""
    element: str | None = None
    """XML: give one item for each element of this name. Default: one item, the document."""
    lists: list[str] = []
    """XML: the elements that are always a list, even where there is only one."""


class InputOptions(ReadOptions):
    format: DataFormat | None = None


def parse_input_options(pairs: Sequence[str]) -> InputOptions:
    """Parse `NAME=VALUE` pairs, such as `delimiter=;`, `columns=id,name` or `types=n:number`."""
    raw: dict[str, object] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"Write an input option as NAME=VALUE, not `{pair}`.")
        if name == "types":
            raw[name] = dict(entry.rpartition(":")[::2] for entry in value.split(","))
        else:
            raw[name] = value.split(",") if name in ("columns", "lists") else value
    try:
        return InputOptions.model_validate(raw)
    except ValidationError as error:
        issue = next(iter_validation_issues(error, InputOptions, raw))
        raise UsageError(f"--input-option: {issue.message}") from None
