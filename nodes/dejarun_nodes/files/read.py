from __future__ import annotations

import asyncio
import errno
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dejarun.formats import FormatError, ReadContext, ReadOptions, infer_format
from dejarun.nodes import (
    ActionNode,
    Attachment,
    Config,
    Effects,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
    load_binary,
    store_binary,
)
from dejarun_nodes.files.n8n_xlsx import read_records
from dejarun_nodes.files.paths import create_file_error, get_display_path, resolve_allowed_path
from dejarun_nodes.output import OutputTemplate, check_output_config, evaluate_output

Format = Literal["text", "json", "jsonl", "csv", "xlsx", "xml", "feed", "base64", "binary"]

_FORMATS_BY_MIME_TYPE: dict[str, Format] = {
    "text/csv": "csv",
    "application/json": "json",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}


class _Source(Config):
    path: str | None = None
    """The file, relative to the workflow's."""
    binary: str | None = None
    """Read the item's binary data of this name instead, such as a download or an upload."""
    format: Format | None = None
    """Default: by the file's extension, else `text`. `xml` and `feed` (RSS, Atom) must be set."""
    into: str | None = None
    """Keep the item, and put the text, or the list of values, in this field. For `binary`: the
    name of the binary data, by default `data`."""
    compat: Literal["n8n"] | None = None
    """xlsx: read as n8n does. The first row has the names, and a date is its serial number."""
    output: OutputTemplate = None
    """The output items, built from `$response`: `text`, `values` or `binary`, by the format."""


class FileReadConfig(ReadOptions, _Source):
    pass


class FileRead(ActionNode[FileReadConfig]):
    """Reads a file for each item.

    A JSON array, JSON Lines, CSV, xlsx and a feed give one item for each element, line, row or
    entry. `text` and `base64` give `{text}`.
    `binary` keeps the item, and attaches the file to it.
    [Files](files.md) says which paths are allowed, and how each format is understood.
    """

    config = FileReadConfig
    example = "path: orders.csv\ntypes:\n  total: number"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def reads_only_input(self, config: RawConfig) -> bool:
        return "path" not in config

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if ("path" in config) == ("binary" in config):
            yield (), "A `file.read` takes either `path` or `binary`."
        yield from check_output_config(config)

    def build_read_request(self, config: FileReadConfig, item: Item, step: StepContext) -> Json:
        if config.output is None:
            return None
        request = config.model_dump(mode="json", exclude_unset=True, exclude={"output"})
        return {**request, "$binary": item.binary} if item.binary else request

    async def execute(self, config: FileReadConfig, item: Item, step: StepContext) -> Json:
        path = None if config.binary else resolve_allowed_path(config.path or "", step)
        name = get_display_path(path, step) if path else f"$binary.{config.binary}"
        row_errors: dict[int, FormatError] | None = None
        if step.is_error_handled(_build_format_error("", config)):
            row_errors = {}
        context = ReadContext(name, config, step.services.limits, step.warn, row_errors=row_errors)
        try:
            if path:
                file = Attachment(
                    await asyncio.to_thread(_read_file_bytes, path, context), None, path.name
                )
            else:
                file = await load_binary(step, item, config.binary or "", allow_masked=True)
            format = (
                config.format
                or infer_format(file.file_name or "")
                or _FORMATS_BY_MIME_TYPE.get(file.mime_type or "", "text")
            )
            if format == "binary":
                return {"binary": store_binary(step, file)}
            if format == "base64":
                masked = step.services.secrets.mask_bytes(file.data)
                return {"text": b64encode(masked).decode()}
            if format == "text":
                _check_no_table_options(config)
                return {"text": context.decode_text(file.data)}
            if format == "xlsx" and config.compat:
                return {"values": await asyncio.to_thread(read_records, file.data, context)}
            response: Json = {
                "values": await asyncio.to_thread(context.parse_values, file.data, format)
            }
            if row_errors:
                response["row_errors"] = [[n, row_errors[n].message] for n in sorted(row_errors)]
            return response
        except OSError as error:
            raise create_file_error("read", name, error) from None
        except FormatError as error:
            raise _build_format_error(error.message, config) from None

    def get_partial_failures(
        self, config: FileReadConfig, item: Item, response: Json
    ) -> list[tuple[Item, NodeError]]:
        return [
            (item, _build_format_error(message, config, line))
            for line, message in response.get("row_errors", ())
        ]

    async def build_items(
        self, config: FileReadConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.output is None:
            return self.parse_response(config, item, response, step)
        binary = {name: v for name, v in (item.binary or {}).items() if name != config.binary}
        if "binary" in response:
            binary["data"] = response["binary"]
        return await evaluate_output(step, response, binary or None)

    def parse_response(
        self, config: FileReadConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        content_key, value = next(entry for entry in response.items() if entry[0] != "row_errors")
        if content_key == "binary":
            return [Item(item.json, {**(item.binary or {}), config.into or "data": value})]
        if config.into:
            return [Item({**item.json, config.into: value}, item.binary)]
        return (
            [Item(response)]
            if content_key == "text"
            else super().parse_response(config, item, value, step)
        )


def _build_format_error(message: str, config: FileReadConfig, line: int | None = None) -> NodeError:
    return NodeError(
        message,
        kind="format",
        summary="the file cannot be understood",
        field=("binary" if config.binary else "path",),
        details={"line": line} if line else None,
    )


def _read_file_bytes(path: Path, context: ReadContext) -> bytes:
    if path.exists() and not path.is_file():  # opening a FIFO would block indefinitely
        raise OSError(errno.EINVAL, "it is not a regular file")
    with path.open("rb") as stream:
        return context.read_bytes(stream)


def _check_no_table_options(config: FileReadConfig) -> None:
    if csv_options := config.model_fields_set & ReadOptions.model_fields.keys() - {"encoding"}:
        key = min(csv_options)
        format = {"sheet": "xlsx", "element": "xml", "lists": "xml"}.get(key, "csv")
        message = (
            f"`{key}` is for {format.upper()}, and this file is read as text. "
            f"Set `format: {format}`."
        )
        raise NodeError(message, kind="bad-config", field=(key,), retryable=False)
