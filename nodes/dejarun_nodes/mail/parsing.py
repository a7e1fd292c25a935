"""Converts a received message to an item."""

from __future__ import annotations

from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from typing import Any

from dejarun.nodes import Attachment, Item, Json

_ADDRESS_HEADERS = {"to": "to", "cc": "cc", "replyTo": "reply-to"}


def parse_message(data: bytes, fields: dict[str, Json]) -> Item:
    """Convert the raw e-mail `data` to an item, with `fields` added.

    Malformed `data` also gives an item, not an error.
    """
    try:
        content, binary = _parse_content(data)
    # The standard parser raises arbitrary exceptions for some malformed headers, and one such
    # message must not block the mailbox.
    except Exception:
        content, _ = _parse_content(b"")
        content["problem"] = "The message is malformed. `$binary.source` holds it."
        binary = {"source": Attachment(data, "message/rfc822", "message.eml")}
    return Item(content | fields, binary or None)


def _parse_content(data: bytes) -> tuple[dict[str, Json], dict[str, Json]]:
    message = message_from_bytes(data, policy=policy.default)
    text, html = message.get_body(("plain",)), message.get_body(("html",))
    parts = [part for part in _iter_leaf_parts(message) if part is not text and part is not html]
    binary = {f"attachment_{index}": _parse_attachment(part) for index, part in enumerate(parts)}
    headers: dict[str, str] = {}
    for name, value in message.items():
        headers.setdefault(name.lower(), _repair_text(value))
    content = {
        "messageId": headers.get("message-id"),
        "from": next(iter(_list_addresses(message, "from")), None),
        **{key: _list_addresses(message, name) for key, name in _ADDRESS_HEADERS.items()},
        "subject": headers.get("subject", ""),
        "text": _decode_body(text),
        "html": _decode_body(html),
        "headers": headers,
        "attachments": list(binary),
    }
    return content, binary


def _iter_leaf_parts(part: Any) -> Iterator[MIMEPart]:
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for child in part.iter_parts():
            yield from _iter_leaf_parts(child)
    else:
        yield part


def _parse_attachment(part: Any) -> Attachment:
    is_message = part.is_multipart()
    data = b"".join(map(bytes, part.get_payload())) if is_message else part.get_payload(decode=True)
    # The sender chooses the name, so directories are removed from it.
    file_name = _repair_text(part.get_filename("")).replace("\\", "/").rpartition("/")[2]
    return Attachment(data or b"", _repair_text(part.get_content_type()), file_name or None)


def _list_addresses(message: EmailMessage, name: str) -> list[Json]:
    return [
        {"name": _repair_text(entry.display_name), "address": _repair_text(entry.addr_spec)}
        for header in message.get_all(name, ())
        for entry in header.addresses
    ]


def _decode_body(part: Any) -> str | None:
    if part is None:
        return None
    data: bytes = part.get_payload(decode=True)
    try:
        text = data.decode(part.get_content_charset("utf-8"), "replace")
    except LookupError:  # an unknown charset
        text = data.decode(errors="replace")
    return _repair_text(text).replace("\r\n", "\n")


def _repair_text(text: str) -> str:
    """Decode as UTF-8 the raw bytes that the parser keeps as lone surrogates."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
