"""Binary data. It is stored once by content, and items carry only a description of it.

`item.binary` maps a name, `data` unless a node's config names another, to
`{"id", "size", "mimeType", "fileName"?, "isMasked"?}`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json
from dejarun.common.suggestions import format_suggestion
from dejarun.nodes.context import StepContext

if TYPE_CHECKING:
    from dejarun.secrets import Secrets

DEFAULT_NAME = "data"
_MISSING_CONTENT_PREFIX = b"?".hex()


@dataclass(frozen=True)
class Attachment:
    """Binary data with its metadata. A run's input may contain one as a value of `Item.binary`."""

    data: bytes
    mime_type: str | None = None
    """Default: guessed from `file_name`."""
    file_name: str | None = None
    is_masked: bool = False
    """Whether a marker has replaced a secret in `data`, so that it differs from the original."""


class _Entry(msgspec.Struct, rename="camel", omit_defaults=True):
    id: str
    size: int
    mime_type: str
    file_name: str | None = None
    is_masked: bool = False


def create_missing_content_id(digest: str) -> str:
    """Return the id for data that was not recorded. `digest` is hexadecimal, and identifies it."""
    return _MISSING_CONTENT_PREFIX + digest


def is_content_missing(id: str) -> bool:
    return id.startswith(_MISSING_CONTENT_PREFIX)


def prepare_attachment(attachment: Attachment, secrets: Secrets) -> tuple[Json, bytes]:
    """Return the `Item.binary` entry of `attachment` and the bytes to store, both masked."""
    import mimetypes

    from dejarun.storage.payloads import compute_ref

    data = secrets.mask_bytes(attachment.data)
    name = attachment.file_name
    mime_type = attachment.mime_type or mimetypes.guess_type(name or "")[0]
    entry = _Entry(
        compute_ref(data).hex(), len(data), mime_type or "application/octet-stream", name
    )
    entry.is_masked = attachment.is_masked or data != attachment.data
    return secrets.mask_json(msgspec.to_builtins(entry)), data


def store_binary(step: StepContext, attachment: Attachment) -> Json:
    """Store `attachment`, and return its entry for `Item.binary` or for a response."""
    entry, data = prepare_attachment(attachment, step.services.secrets)
    step.store_bytes(data)
    return entry


def get_binary_entry(item: Item, name: str = DEFAULT_NAME) -> Json:
    """Return the entry `name` of `item.binary`. Raise NodeError if it is missing or invalid."""
    entries = item.binary or {}
    if name not in entries:
        message = f"The item has no binary data named `{name}`{format_suggestion(name, entries)}"
        raise NodeError(message, kind="no-binary", summary="no binary data", retryable=False)
    try:
        bytes.fromhex(msgspec.convert(entries[name], _Entry).id)[0]
    except (ValueError, IndexError, msgspec.ValidationError):
        message = (
            f"`$binary.{name}` is not binary data that a node gave: pass such entries on whole."
        )
        raise NodeError(message, kind="no-binary", retryable=False) from None
    return entries[name]


async def load_binary(
    step: StepContext, item: Item, name: str = DEFAULT_NAME, *, allow_masked: bool = False
) -> Attachment:
    """Load the binary data `name` of `item`. Raise NodeError if there is none.

    Data in which a secret was masked is refused too, unless `allow_masked`, which is for parsing.
    """
    entry = msgspec.convert(get_binary_entry(item, name), _Entry)
    data = await step.load_bytes(entry.id)
    # An entry of format 1, or one that a script rebuilt, has no `isMasked`.
    if not allow_masked and (entry.is_masked or step.services.secrets.find_marker(data)):
        raise NodeError(
            f"`$binary.{name}` held a secret, which was masked, so a copy would be corrupt. "
            "Nothing was written or sent. To copy the original, use a `command`.",
            kind="marker",
            summary="the binary data holds a masked secret",
            retryable=False,
        )
    return Attachment(data, entry.mime_type, entry.file_name, entry.is_masked)
