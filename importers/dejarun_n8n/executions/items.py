"""Converts n8n's items to dejarun's, with their binary data or its metadata."""

from __future__ import annotations

import base64
from collections.abc import Sequence

from dejarun.common.items import Item, Json, compute_fingerprint
from dejarun.nodes.binary import create_missing_content_id, is_content_missing
from dejarun.storage.payloads import PayloadBuffer
from dejarun_n8n.executions.format import N8nItem
from dejarun_n8n.executions.redaction import Redactor

_METADATA_KEYS = ("fileName", "fileExtension", "fileType", "fileSize", "directory")


class ItemConverter:
    def __init__(self, redactor: Redactor, payloads: PayloadBuffer) -> None:
        self._redactor = redactor
        self._payloads = payloads
        self._entries: dict[str, Json] = {}
        """Equal binary entries are one object, so that `restore_content` updates every item."""

    def convert_items(self, items: Sequence[N8nItem | None] | None) -> list[Item]:
        present = [item or N8nItem() for item in items or ()]
        values = self._redactor.mask_json([_convert_json(item.json) for item in present])
        return [
            Item(value, self._convert_binary(item.binary) if item.binary else None)
            for value, item in zip(values, present, strict=True)
        ]

    def _convert_binary(self, entries: dict[str, Json]) -> dict[str, Json] | None:
        converted = {}
        for name, entry in entries.items():
            if isinstance(entry, dict):
                masked = self._redactor.mask_json(self._convert_entry(entry))
                converted[name] = self._entries.setdefault(compute_fingerprint(masked), masked)
        return converted or None

    def _convert_entry(self, entry: dict[str, Json]) -> Json:
        converted: dict[str, Json]
        if (content := _decode_inline_content(entry)) is None:
            size = entry.get("bytes")
            identity = compute_fingerprint(entry.get("id") or entry)
            converted = {"id": create_missing_content_id(identity)}
            converted["size"] = size if isinstance(size, int) else 0
        else:
            masked = self._redactor.mask_bytes(content)
            converted = {"id": self._payloads.put_payload(masked).hex(), "size": len(masked)}
            if masked != content:
                converted["isMasked"] = True
        converted["mimeType"] = str(entry.get("mimeType") or "application/octet-stream")
        return converted | {k: entry[k] for k in _METADATA_KEYS if isinstance(entry.get(k), str)}


def list_missing_ids(items: Sequence[Item]) -> set[str]:
    """Return the ids of the binary data of `items` whose content n8n did not record."""
    ids = (entry["id"] for item in items for entry in (item.binary or {}).values())
    return set(filter(is_content_missing, ids))


def restore_content(recorded: Sequence[Item], recomputed: Sequence[Item]) -> bool:
    """Give `recorded` the binary data of `recomputed` where size, type and name are equal.

    Return whether an entry was replaced.
    """
    has_changed = False
    for item, other in zip(recorded, recomputed, strict=False):
        for name, entry in (item.binary or {}).items():
            new_entry = (other.binary or {}).get(name) or {}
            is_equal = all(
                entry.get(k) == new_entry.get(k) for k in ("size", "mimeType", "fileName")
            )
            if is_equal and is_content_missing(entry["id"]) and entry is not new_entry:
                entry.clear()
                entry.update(new_entry)
                has_changed = True
    return has_changed


def _convert_json(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {} if value is None else {"value": value}


def _decode_inline_content(entry: dict[str, Json]) -> bytes | None:
    """Return the content of a binary `entry`, which has it only if n8n kept it in memory."""
    if entry.get("id") or not isinstance(entry.get("data"), str):
        return None
    try:
        return base64.b64decode(entry["data"], validate=True)
    except ValueError:
        return None
