"""The response of a `respond` node, in the form in which it is relayed and stored."""

from __future__ import annotations

from typing import Self

import msgspec
from multidict import CIMultiDict

from dejarun.common.items import Json, encode_json


class WebhookResponse(msgspec.Struct, array_like=True):
    status: int
    headers: dict[str, str]
    body: bytes

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        if "json" in fields:
            content_type, body = "application/json", encode_json(fields["json"])
        elif "binary" in fields:
            content_type, body = fields["binary"].mime_type, fields["binary"].data
        else:
            content_type, body = "text/plain; charset=utf-8", fields.get("body", "").encode()
        # The body may contain a caller's text, which must not run as a script on this origin.
        defaults = {"Content-Type": content_type, "X-Content-Type-Options": "nosniff"}
        headers = CIMultiDict(defaults, **{"Content-Security-Policy": "sandbox allow-forms"})
        headers.update(fields["headers"])
        return cls(fields["status"], dict(headers), body)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls)

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)
