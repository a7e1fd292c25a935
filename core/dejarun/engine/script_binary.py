"""Stores the new binary data that JavaScript returns as `{data, mimeType, fileName}`."""

from __future__ import annotations

import re
from base64 import b64decode
from typing import TYPE_CHECKING, cast

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.nodes.binary import Attachment, store_binary

if TYPE_CHECKING:
    from dejarun.engine.state import StepState
    from dejarun.nodes.context import StepContext

_DATA_URL_PREFIX = re.compile(r"data:([^;,]*)[^,]*;base64,")


class _NewEntry(msgspec.Struct, rename="camel"):
    data: str
    """Base64, which is also how a `Buffer` leaves the sandbox."""
    mime_type: str | None = None
    file_name: str | None = None


def store_new_entries(step: StepState, binary: Json) -> Json:
    """Return the `binary` of a returned item, with each entry that has `data` stored."""
    if not isinstance(binary, dict):
        raise _create_error("`binary` must be an object, such as `{data: {data: BUFFER}}`.")
    return {
        name: _store_entry(step, name, entry)
        if isinstance(entry, dict) and "data" in entry
        else entry
        for name, entry in binary.items()
    }


def _store_entry(step: StepState, name: str, fields: Json) -> Json:
    try:
        entry = msgspec.convert(fields, _NewEntry)
        prefix = _DATA_URL_PREFIX.match(entry.data)
        text = "".join(entry.data[prefix.end() if prefix else 0 :].split()).rstrip("=")
        text = text.replace("-", "+").replace("_", "/")
        data = b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise _create_error(
            f"`binary.{name}` needs `data` as a `Buffer` or base64, and `mimeType` and `fileName` "
            "as text. For text data, use `Buffer.from(text)`."
        ) from None
    mime_type = entry.mime_type or (prefix[1] if prefix else None)
    return store_binary(cast("StepContext", step), Attachment(data, mime_type, entry.file_name))


def _create_error(message: str) -> NodeError:
    return NodeError(message, kind="code", summary="invalid binary data", retryable=False)
