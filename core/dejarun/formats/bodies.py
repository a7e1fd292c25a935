"""Encoding of config values as the bytes of a request body, response body or file."""

from __future__ import annotations

import re
from contextlib import suppress

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, encode_json, is_json_text

_OPENS_DOCUMENT = re.compile(r"""\s*(\{|\[\s*[\[{"'])""")


def get_buffer_bytes(value: Json) -> bytes | None:
    """Return the bytes of a JavaScript `Buffer`, which leaves the sandbox as its `toJSON()`."""
    if type(value) is dict and len(value) == 2 and value.get("type") == "Buffer":
        with suppress(TypeError, ValueError):
            return bytes(data) if type(data := value.get("data")) is list else None
    return None


def encode_json_body(value: Json) -> bytes:
    """Encode the config value `json` as a body. A string of a JSON object or array is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        if is_json_text(value):
            return value.encode()
        if _OPENS_DOCUMENT.match(value):
            raise NodeError(
                "`json` is text that starts like JSON, but is not valid JSON. Write a mapping, or "
                "use `JSON.stringify`.",
                kind="bad-request",
                summary="the body is not valid JSON",
                field=("json",),
                retryable=False,
            )
    return encode_json(value)
