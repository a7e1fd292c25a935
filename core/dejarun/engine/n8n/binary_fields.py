"""The fields that n8n has in a binary entry, derived from dejarun's entry."""

from __future__ import annotations

import mimetypes
from pathlib import PurePosixPath

from dejarun.common.items import Item, Json

_DERIVED_FIELDS = ("fileExtension", "fileType", "fileSize")
_FILE_TYPES = {
    "application/json": "json",
    "text/html": "html",
    "application/javascript": "text",
    "application/pdf": "pdf",
    **{f"{name}/": name for name in ("image", "audio", "video", "text")},
}
"""By MIME type prefix. The first match applies."""


def add_binary_fields(item: Item) -> Item:
    if not item.binary:
        return item
    return Item(item.json, {name: _extend_entry(entry) for name, entry in item.binary.items()})


def remove_binary_fields(binary: dict[str, Json]) -> dict[str, Json]:
    return {
        name: {key: value for key, value in entry.items() if key not in _DERIVED_FIELDS}
        if isinstance(entry, dict)
        else entry
        for name, entry in binary.items()
    }


def _extend_entry(entry: Json) -> Json:
    if not isinstance(entry, dict) or not isinstance(size := entry.get("size"), int):
        return entry
    mime_type = str(entry.get("mimeType", ""))
    suffix = PurePosixPath(str(entry.get("fileName", ""))).suffix
    fields = {
        "fileExtension": (suffix or mimetypes.guess_extension(mime_type) or "")[1:],
        "fileType": next((v for k, v in _FILE_TYPES.items() if mime_type.startswith(k)), None),
        "fileSize": _format_size(size),
    }
    return {key: value for key, value in fields.items() if value} | entry


def _format_size(size: int) -> str:
    """Format `size` bytes with a decimal unit and three significant digits."""
    exponent = min((len(str(size)) - 1) // 3, 3)
    return f"{float(f'{size / 1000**exponent:.3g}'):g} {('B', 'kB', 'MB', 'GB')[exponent]}"
