from __future__ import annotations

import asyncio
import csv
import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

from pydantic import Field

from dejarun import encode_json
from dejarun.common.durable_files import append_to_file, replace_file
from dejarun.formats import (
    Delimiter,
    Encoding,
    FormatError,
    infer_format,
    remove_formula_guard,
    writer,
)
from dejarun.formats.bodies import get_buffer_bytes
from dejarun.formats.xlsx_writer import ColumnType, Worksheet, build_worksheet, format_workbook
from dejarun.nodes import (
    Batch,
    BatchNode,
    Config,
    Item,
    Json,
    NodeError,
    StepContext,
    convert_to_text,
    get_binary_entry,
    load_binary,
)
from dejarun_nodes.files.paths import create_file_error, get_display_path, resolve_writable_path

Format = Literal["text", "json", "jsonl", "csv", "xlsx", "binary"]

_PREVIEW_CHARACTERS = 500
_HEADER_BYTES = 2**20
_XLSX_KEYS = {"sheet", "title", "types"}


class FileWriteConfig(Config):
    path: str
    """The file, relative to the workflow's. Missing directories are created. Items with the
    same path go
    into the same file."""
    format: Format | None = None
    """Default: `text` if `content` is text; else by the extension; else `binary`."""
    content: Any = None
    """What to write for each item, in place of its fields. For `json`: the whole file. A `Buffer`
    is written as its bytes."""
    binary: str = "data"
    """For `binary`: the name of the item's binary data."""
    append: bool = False
    """Add to the end of the file, in place of replacing it. For `text`, `jsonl` and `csv`."""
    encoding: Encoding = "utf-8"
    """With `utf-8-sig`, Excel shows accents correctly."""
    delimiter: Delimiter | None = None
    """CSV: what separates the cells. Default: `tab` for a `.tsv` file, else `,`."""
    columns: list[str] | None = Field(None, min_length=1)
    """CSV, xlsx: the fields to write, in order. Default: every field that any item has."""
    guard_formulas: bool = True
    """CSV: put `'` before text that a spreadsheet would run as a formula."""
    sheet: str = "Sheet1"
    """xlsx: the name of the item's sheet. Items with different names go into different sheets."""
    title: str | None = None
    """xlsx: text above the header."""
    types: dict[str, ColumnType] = {}
    """xlsx: the columns to convert, such as ISO 8601 text to `date`. Other text stays text."""
    into: str | None = None
    """Put `path` in this field of the item."""

    @property
    def has_content(self) -> bool:
        return "content" in self.model_fields_set


Parts = Sequence[tuple[FileWriteConfig, Item]]


class FileWrite(BatchNode[FileWriteConfig]):
    """Writes the items to a file, and passes them on.

    `json` is an array of the items, `jsonl`, `csv` and `xlsx` have a line or row for each, and
    `text` has each item's `content` on a line. A file is replaced in one step, so nobody sees half
    of it. [Files](files.md) says which paths are allowed.
    """

    config = FileWriteConfig
    example = "path: reports/{{ $json.region }}.csv\ncolumns: [id, total]"

    def build_item(self, config: FileWriteConfig, item: Item) -> Item:
        return Item({**item.json, config.into: config.path}, item.binary) if config.into else item

    def get_target(self, config: FileWriteConfig, step: StepContext) -> Path:
        if config.path not in step.cache:
            step.cache[config.path] = resolve_writable_path(config.path, step)
        return cast(Path, step.cache[config.path])

    def batch(self, parts: Parts, step: StepContext) -> Batch:
        config, first = parts[0]
        path, secrets = self.get_target(config, step), step.services.secrets
        name, format = get_display_path(path, step), _select_format(config, first)
        request = {"path": name, "format": format, "append": config.append, "items": len(parts)}
        if any(get_buffer_bytes(part_config.content) is not None for part_config, _ in parts):
            _check_single_item(parts, "`Buffer`")
            data = get_buffer_bytes(config.content) or b""
            secrets.reject_markers(data, "The file")
            request |= {"bytes": len(data), "sha256": sha256(data).hexdigest()}
        elif format == "binary":
            _check_single_item(parts, "binary data")
            request["binary"] = get_binary_entry(first, config.binary)
            data = None
        elif format == "xlsx":
            worksheets = _build_worksheets(parts, step)
            content = encode_json(worksheets)
            secrets.reject_markers(content, "The file")
            request |= {
                "sha256": sha256(content).hexdigest(),
                "start": secrets.mask_text(content.decode())[:_PREVIEW_CHARACTERS],
            }
            data = None
        else:
            text = _serialize_parts(parts, format, step)
            secrets.reject_markers(text.encode(), "The file")
            data = _encode_text(text, config)
            request |= {
                "bytes": len(data),
                "sha256": sha256(data).hexdigest(),
                "start": secrets.mask_text(text)[:_PREVIEW_CHARACTERS],
            }

        def build_data(file: BinaryIO) -> bytes:
            return _build_appended_bytes(file, parts, format, data or b"", step)

        async def write_file() -> None:
            try:
                if config.append:
                    await asyncio.to_thread(append_to_file, path, build_data)
                elif format == "xlsx":
                    workbook = await asyncio.to_thread(format_workbook, worksheets)
                    await asyncio.to_thread(replace_file, path, workbook)
                elif data is None:
                    attachment = await load_binary(step, first, config.binary)
                    await asyncio.to_thread(replace_file, path, attachment.data)
                else:
                    await asyncio.to_thread(replace_file, path, data)
            except OSError as error:
                raise create_file_error("written", name, error) from None

        return Batch(request, write_file)


def _select_format(config: FileWriteConfig, item: Item) -> Format:
    path_format = cast(Format | None, infer_format(config.path))
    format = config.format or ("text" if isinstance(config.content, str) else None)
    if get_buffer_bytes(config.content) is not None:
        format = "binary"
    if not format and item.binary and not config.has_content:
        # A download that is saved as x.csv is meant to be that file, not a table of its fields.
        entry = item.binary.get(config.binary)
        source_format = infer_format(entry.get("fileName", "")) if isinstance(entry, dict) else None
        is_workbook_copy = path_format == "xlsx" and entry and not source_format
        is_copy = is_workbook_copy or path_format in (None, source_format)
        if "binary" in config.model_fields_set or (
            is_copy and not _XLSX_KEYS & config.model_fields_set
        ):
            format = "binary"
    format = format or path_format or ("text" if config.has_content else None)
    if format is None:
        raise _build_config_error(
            "The extension does not tell the format. Set `format`, or `content`."
        )
    if format == "text" and not config.has_content:
        raise _build_config_error("`format: text` needs `content`, the text to write.", "format")
    if format != "xlsx" and (keys := _XLSX_KEYS & config.model_fields_set):
        message = f"`{min(keys)}` is for xlsx, and this file is `{format}`. Set `format: xlsx`."
        raise _build_config_error(message, min(keys))
    if config.append and format in ("json", "xlsx", "binary"):
        raise _build_config_error(
            f"`append` is for `text`, `jsonl` and `csv`, not `{format}`.", "append"
        )
    return format


def _list_values(parts: Parts, step: StepContext) -> list[Json]:
    if not (step.has_own_input or parts[0][0].has_content or parts[0][1].json or parts[1:]):
        return []  # the placeholder item of `when_empty: run` is not a row
    return [config.content if config.has_content else item.json for config, item in parts]


def _serialize_parts(
    parts: Parts, format: Format, step: StepContext, header: list[str] | None = None
) -> str:
    """Serialize `parts` in `format`. `header` is that of the CSV file being appended to."""
    config, values = parts[0][0], _list_values(parts, step)
    if format == "text":
        texts = [convert_to_text(value) for value in values]
        if len(texts) == 1 and not config.append:
            return texts[0]
        return "".join([text if text.endswith("\n") else f"{text}\n" for text in texts])
    if format == "jsonl":
        return writer.format_json_lines(values)
    if format == "json":
        if config.has_content:
            _check_single_item(parts, "`content`")
        return writer.format_json(values[0] if config.has_content else values)
    columns = _select_columns(config, values, format, step)
    if header and (extra := [name for name in columns if name not in header]):
        raise _build_config_error(
            f"The file has no column `{extra[0]}`, so nothing was added. Set `columns`."
        )
    selected = set(columns)
    order = [name if name in selected else None for name in header or columns]
    rows = [[value.get(name) for name in order] for value in values]
    rows = rows if header or not columns else [columns, *rows]
    return writer.format_csv(rows, _select_delimiter(config), guard_formulas=config.guard_formulas)


def _select_columns(
    config: FileWriteConfig, values: list[Json], format: Format, step: StepContext
) -> list[str]:
    if not all(isinstance(value, dict) for value in values):
        raise _build_config_error(
            f"For `{format}`, `content` must be a mapping of columns to cells.", "content"
        )
    fields = dict.fromkeys([name for value in values for name in value])
    columns = config.columns or list(fields)
    if missing := [name for name in columns if values and name not in fields]:
        step.warn(f"No item has the field `{missing[0]}`, so that column is empty.")
    return columns


def _build_worksheets(parts: Parts, step: StepContext) -> list[Worksheet]:
    groups: dict[str, list[tuple[FileWriteConfig, Item]]] = {}
    for part in parts:
        groups.setdefault(part[0].sheet.lower(), []).append(part)  # sheet names ignore case
    worksheets = []
    for group in groups.values():
        config, values = group[0][0], _list_values(group, step)
        columns = _select_columns(config, values, "xlsx", step)
        if values and (unknown := config.types.keys() - set(columns)):
            step.warn(f"`types` names `{min(unknown)}`, which is not a column of `{config.sheet}`.")
        try:
            worksheets.append(
                build_worksheet(config.sheet, config.title, columns, values, config.types)
            )
        except FormatError as error:
            raise _build_config_error(error.message) from None
    return worksheets


def _build_appended_bytes(
    file: BinaryIO, parts: Parts, format: Format, data: bytes, step: StepContext
) -> bytes:
    """Return the bytes to append to `file`, matching its CSV header and last line ending."""
    config = parts[0][0]
    start = file.read(_HEADER_BYTES).decode(config.encoding, "replace").removeprefix("\ufeff")
    if not start:
        return data
    bom = "".encode(config.encoding)  # only the start of a file has a byte-order mark
    if format == "csv":
        rows = csv.reader(start.splitlines(keepends=True), delimiter=_select_delimiter(config))
        header = next(filter(None, rows), None)
        if header and config.guard_formulas:
            header = list(map(remove_formula_guard, header))
        data = _encode_text(_serialize_parts(parts, format, step, header), config)
    line_end = "\n".encode(config.encoding).removeprefix(bom)
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(line_end)))
    return (b"" if file.read() == line_end else line_end) + data.removeprefix(bom)


def _select_delimiter(config: FileWriteConfig) -> str:
    return config.delimiter or ("\t" if config.path.lower().endswith(".tsv") else ",")


def _encode_text(text: str, config: FileWriteConfig) -> bytes:
    try:
        return text.encode(config.encoding)
    except UnicodeEncodeError as error:
        line, character = text.count("\n", 0, error.start) + 1, text[error.start]
        message = f"Line {line} would hold `{character}`, which {config.encoding} does not have."
        raise _build_config_error(message, "encoding") from None


def _check_single_item(parts: Parts, description: str) -> None:
    if len(parts) > 1:
        raise _build_config_error(
            f"{len(parts):,} items would each write their {description} to this one file. "
            "Give each its own `path`, or `aggregate` them first."
        )


def _build_config_error(message: str, key: str = "path") -> NodeError:
    summary = "the file cannot be made"
    return NodeError(message, kind="bad-config", summary=summary, field=(key,), retryable=False)
