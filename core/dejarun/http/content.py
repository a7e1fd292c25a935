"""Browser-compatible decoding of text and file names in responses and webhook requests."""

from __future__ import annotations

from collections.abc import Callable
from email.message import Message
from email.utils import collapse_rfc2231_value


def decode_body(data: bytes, content_type: str, name: str, warn: Callable[[str], None]) -> str:
    """Decode the HTTP body `data` to text by the WHATWG charset rules, keeping line endings.

    `name` identifies the body in the messages that are passed to `warn`.
    """
    if data.isascii() and b"\0" not in data and b"\x1b" not in data:  # not UTF-16 or ISO-2022-JP
        return data.decode()
    from w3lib import encoding as web_encoding

    mime_type = content_type.partition(";")[0].lower()
    in_header = web_encoding.http_content_type_encoding(content_type)
    in_body = web_encoding.html_body_declared_encoding(data)
    is_markup = "html" in mime_type or data.lstrip().startswith(b"<")
    # JSON and forms default to UTF-8, and a `<meta>` tag in other text is only data.
    if not in_header and (
        "json" in mime_type or "urlencoded" in mime_type or (in_body and not is_markup)
    ):
        content_type = "; charset=utf-8"
    encoding, text = web_encoding.html_to_unicode(content_type, data)
    if "\ufffd" in text and "\ufffd".encode() not in data:
        warn(f"{name} has bytes that are not valid {encoding}. Each was replaced by U+FFFD.")
    elif not (encoding.startswith("utf-") or in_header or in_body):
        warn(f"{name} declares no known charset and is not UTF-8. It was read as {encoding}.")
    return text


def parse_disposition(header: str) -> dict[str, str]:
    """Return the parameters of a `Content-Disposition` value. `filename*` overrides `filename`."""
    message = Message()
    message["Content-Disposition"] = header
    try:
        parameters = message.get_params([], "Content-Disposition")
        return {
            name: collapse_rfc2231_value(value) if isinstance(value, tuple) else value
            for name, value in parameters
        }
    except (TypeError, ValueError):  # malformed RFC 2231 continuations
        return {}
