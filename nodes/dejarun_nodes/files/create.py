from __future__ import annotations

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from dejarun import encode_json
from dejarun.formats import Delimiter, FormatError, writer
from dejarun.formats.xlsx_writer import build_worksheet, format_workbook
from dejarun.nodes import (
    Attachment,
    Config,
    FieldOption,
    Item,
    Json,
    KeyPath,
    ListNode,
    NodeError,
    Output,
    RawConfig,
    StepContext,
    convert_to_text,
    store_binary,
)

_FILE_TYPES = {
    "text": ("file.txt", "text/plain"),
    "base64": ("file", None),
    "json": ("file.json", "application/json"),
    "csv": ("file.csv", "text/csv"),
    "xlsx": ("file.xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
}
"""The default file name and MIME type of each format."""
_DATA_URL_PREFIX = re.compile(r"\s*data:[^,]*,")


class FileCreateConfig(Config):
    format: Annotated[Literal["text", "base64", "json", "csv", "xlsx"], FieldOption.STATIC]
    """`text` and `base64` need `content`, and `csv` and `xlsx` have a row for each item."""
    content: Annotated[Any, FieldOption.DEFERRED] = None
    """The content of one file for each item. Without it, all items go into one file."""
    name: Annotated[str | None, FieldOption.DEFERRED] = None
    """The file's name. Default: `file`, with the format's extension."""
    mime_type: Annotated[str | None, FieldOption.DEFERRED] = None
    """Default: that of the format, or for `base64` that of the name's extension."""
    binary: str = "data"
    """The name of the binary data."""
    indent: bool = False
    """`json`: indent by two spaces."""
    delimiter: Delimiter = ","
    """`csv`: what separates the cells."""
    guard_formulas: bool = True
    """`csv`: put `'` before text that a spreadsheet would run as a formula."""
    sheet: str = "Sheet1"
    """`xlsx`: the name of the sheet."""


class FileCreate(ListNode[FileCreateConfig]):
    """Makes a file as binary data, to attach or upload. It writes nothing to disk.

    Each output item has no fields. In `csv` and `xlsx`, a nested field becomes a column such as
    `address.city`. CSV is UTF-8 with a byte-order mark, and has a line feed between rows.
    """

    config = FileCreateConfig
    example = "format: csv\nname: orders.csv"

    def is_item_wise(self, config: RawConfig) -> bool:
        return "content" in config

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        format = config.get("format")
        if format in ("text", "base64") and "content" not in config:
            yield ("format",), f"`format: {format}` needs `content`."
        if format in ("csv", "xlsx") and "content" in config:
            yield ("content",), f"`format: {format}` takes its rows from the items, not `content`."

    async def execute(
        self, config: FileCreateConfig, items: list[Item], step: StepContext
    ) -> Output:
        if config.content is None:
            item = await _create_item(config, [item.json for item in items], 0, step)
            return Output.from_items([item], [list(range(len(items)))])
        output = Output()
        for index in range(len(items)):
            try:
                content = await step.evaluate_field("content", item=index)
                output.add(await _create_item(config, content, index, step), index)
            except NodeError as error:
                step.handle_item_error(output, index, error)
        return output


async def _create_item(
    config: FileCreateConfig, content: Json, index: int, step: StepContext
) -> Item:
    if content is None:
        raise _build_content_error("`content` is null or missing.")
    name, mime_type = _FILE_TYPES[config.format]
    if config.name:
        name = convert_to_text(await step.evaluate_field("name", item=index)) or name
    if config.mime_type:
        mime_type = convert_to_text(await step.evaluate_field("mime_type", item=index)) or mime_type
    file = Attachment(_encode_content(config, content), mime_type, name)
    return Item({}, {config.binary: store_binary(step, file)})


def _encode_content(config: FileCreateConfig, content: Json) -> bytes:
    if config.format == "text":
        return convert_to_text(content).encode()
    if config.format == "json":
        return (
            writer.format_json(content).rstrip().encode() if config.indent else encode_json(content)
        )
    if config.format == "base64":
        text = convert_to_text(content)
        text = text[match.end() :] if (match := _DATA_URL_PREFIX.match(text)) else text
        try:
            return b64decode(f"{text}==", altchars=b"-_")
        except (binascii.Error, ValueError):
            raise _build_content_error("`content` is not Base64 text.") from None
    records = [dict(_flatten_fields(fields)) for fields in content]
    columns = list({name: None for record in records for name in record})
    if config.format == "csv":
        rows: list[list[Json]] = [
            columns,
            *([record.get(name) for name in columns] for record in records),
        ]
        return _encode_csv(config, rows)
    try:
        return format_workbook([build_worksheet(config.sheet, None, columns, records, {})])
    except FormatError as error:
        raise _build_content_error(error.message) from None


def _encode_csv(config: FileCreateConfig, rows: list[list[Json]]) -> bytes:
    cells = [[str(cell).upper() if type(cell) is bool else cell for cell in row] for row in rows]
    text = writer.format_csv(cells, config.delimiter, guard_formulas=config.guard_formulas)
    if text.endswith("\r\n"):  # then no cell has a carriage return
        text = text.replace("\r\n", "\n")
    return text.removesuffix("\n").encode("utf-8-sig")


def _flatten_fields(value: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            yield from _flatten_fields(child, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", child


def _build_content_error(message: str) -> NodeError:
    summary = "the file cannot be made"
    return NodeError(message, kind="format", summary=summary, field=("content",), retryable=False)
