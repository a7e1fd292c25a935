"""Builds the preview (text or image) of one value in an item table, and the expression that reads
the value."""

from __future__ import annotations

import re
from base64 import b64encode
from dataclasses import dataclass

import msgspec

from dejarun.common.items import Json, KeyPath, encode_json, format_path
from dejarun.inspection.item_table import ItemTable
from dejarun.runs.recorded import RecordedRun

_MAX_TEXT_LENGTH = 2 * 2**20
_MAX_BINARY_BYTES = 16 * 2**20
_IMAGE_TYPE = r"image/(png|jpeg|gif|webp|avif|bmp|svg\+xml)"
_TEXT_TYPE = r"text/.*|application/(.*\+)?(json|xml|yaml|x-ndjson)"


@dataclass(frozen=True)
class ValuePreview:
    text: str
    omitted_length: int = 0
    """How many characters were cut from the end of `text`."""
    image: str | None = None
    """A `data:` URL. An image is never fetched from an address that the data names."""


def format_expression(table: ItemTable, path: KeyPath, node: str | None = None) -> str:
    """Return the expression that reads `path` from the output of `node`, else from the input."""
    root, keys = ("binary", path[2:]) if table.is_binary_path(path) else ("json", path[1:])
    return (f"$('{node}').item." if node else "$") + format_path((root, *keys))


def format_variable_expression(path: KeyPath) -> str:
    """Return the expression that reads `path` of the `variables` section."""
    return "$" + format_path(("vars", *path[1:]))


async def load_value_preview(
    record: RecordedRun | None, table: ItemTable, path: KeyPath
) -> ValuePreview:
    """Return the preview of the value at `path` in `table`.

    Without `record`, binary data is described but not loaded.
    """
    value = table.get_value(path)
    if isinstance(value, str):
        is_image = len(value) <= _MAX_BINARY_BYTES and re.match(f"data:{_IMAGE_TYPE}[;,]", value)
        return _build_preview(value, value if is_image else None)
    description = msgspec.json.format(encode_json(value), indent=2).decode()
    if record and table.is_binary_path(path) and len(path) <= 3:
        entry = value if len(path) == 3 else next(iter(value.values()))
        if _is_loadable(entry):
            mime_type = entry["mimeType"].partition(";")[0].strip().lower()
            if re.fullmatch(_IMAGE_TYPE, mime_type):
                encoded = b64encode(await record.load_bytes(entry["id"])).decode()
                return _build_preview(description, f"data:{mime_type};base64,{encoded}")
            if re.fullmatch(_TEXT_TYPE, mime_type):
                content = (await record.load_bytes(entry["id"])).decode(errors="replace")
                return _build_preview(f"{description}\n\n{content}")
    return _build_preview(description)


def _is_loadable(entry: Json) -> bool:
    """Return whether `entry` is a valid binary entry of at most `_MAX_BINARY_BYTES`.

    A script can put any JSON in `Item.binary`, so check the entry's shape.
    """
    match entry:
        case {"id": str(id), "size": int(size), "mimeType": str()}:
            return size <= _MAX_BINARY_BYTES and bool(re.fullmatch("([0-9a-f]{2})+", id))
    return False


def _build_preview(text: str, image: str | None = None) -> ValuePreview:
    return ValuePreview(text[:_MAX_TEXT_LENGTH], max(0, len(text) - _MAX_TEXT_LENGTH), image)
