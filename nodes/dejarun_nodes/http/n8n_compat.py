"""The rules of `compat: n8n`: request encoding and output items as in n8n's HTTP Request node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlencode

import msgspec

from dejarun import decode_json, encode_json
from dejarun.nodes import Item, Json, NodeError, RawConfig, convert_to_text
from dejarun_nodes.http.config import HttpConfig

TIMEOUT_SECONDS = 300
RESPONSE_FORMATS = ("auto", "json", "text", "binary")

_RATE_LIMIT_MESSAGE = "Try spacing your requests out using the batching settings under 'Options'"
"""Workflows compare `error.message` with this text."""
_MARKUP_TYPES = "application/json,text/html,application/xhtml+xml,application/xml,text/*;q=0.9"
_ACCEPT_HEADERS = {
    "json": "application/json,text/*;q=0.99",
    "text": f"{_MARKUP_TYPES}, */*;q=0.1",
}
_BINARY_SUBTYPES = """
    epub+zip gzip msword octet-stream pdf vnd.amazon.ebook vnd.ms-excel vnd.ms-fontobject
    vnd.oasis.opendocument.presentation vnd.openxmlformats-officedocument.spreadsheetml.sheet
    vnd.openxmlformats-officedocument.wordprocessingml.document vnd.rar vnd.visio
    x-7z-compressed x-bzip x-cdf x-tar zip
"""
_BINARY_TYPES = (
    *("audio/", "image/", "video/"),
    *(f"application/{subtype}" for subtype in _BINARY_SUBTYPES.split()),
)


def get_accept_header(config: HttpConfig) -> str:
    return _ACCEPT_HEADERS.get(config.response, f"{_MARKUP_TYPES}, image/*;q=0.8, */*;q=0.7")


def infer_format(content_type: str) -> str:
    if "application/json" in content_type:
        return "json"
    return "binary" if any(prefix in content_type for prefix in _BINARY_TYPES) else "text"


def parse_json_text(value: Json) -> Json:
    """Return the config value `json`, parsed if it is text."""
    if not (value is None or isinstance(value, str)):
        return value
    try:
        return decode_json(value or "")
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise NodeError(
            f"`json` is not valid JSON ({error}). A quote or a line break in an interpolated value "
            "is not escaped: use `JSON.stringify`, or write a mapping.",
            kind="bad-request",
            summary="the body is not valid JSON",
            field=("json",),
            retryable=False,
        ) from None


def flatten_fields(fields: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of a query or form. Nested values get bracket keys, and null is empty."""
    for name, value in fields.items():
        if isinstance(value, dict | list):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            yield from flatten_fields({f"{name}[{key}]": child for key, child in entries})
        else:
            yield name, convert_to_text(value)


def encode_fields(value: Json, content_type: str) -> bytes:
    """Encode `json` or `form` as a URL-encoded form if `content_type` says so, else as JSON."""
    if "x-www-form-urlencoded" in content_type and isinstance(value, dict):
        return urlencode(list(flatten_fields(value))).encode()
    return encode_json(value)


def build_error(config: RawConfig, error_field: Json) -> Json:
    """Return the error object of a failed request, or None if n8n gives only a message."""
    details = error_field.get("details") or {}
    if not config.get("compat") or config.get("response") == "feed" or "request" not in details:
        return None
    if error_field["kind"] != "http-status":
        return {"message": error_field["message"], "name": "AxiosError"}
    status, body = details["reply"]["status"], details["reply"]["body"]
    if config.get("response") == "json":
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            body = decode_json(body)
    message = f"{status} - {encode_json(body).decode()}"
    return {
        "message": _RATE_LIMIT_MESSAGE if status == 429 else message,
        "name": "AxiosError",
        "code": "ERR_BAD_REQUEST" if 400 <= status < 500 else "ERR_BAD_RESPONSE",
        "status": status,
    }


def build_page_items(config: HttpConfig, item: Item, page: Json) -> list[Item]:
    name, body, metadata = config.field or "data", page["body"], {}
    if config.full_response:
        metadata = {
            "headers": page["headers"],
            "statusCode": page["status"],
            "statusMessage": page.get("reason", ""),
        }
    if "binary" in page:
        return [Item(metadata or item.json, {**(item.binary or {}), name: page["binary"]})]
    content_type = page["headers"].get("content-type", "")
    if (infer_format(content_type) if config.response == "auto" else config.response) == "text":
        is_absent = body is None and config.response == "auto"
        return [Item(({} if is_absent else {name: body or ""}) | metadata)]
    if metadata:
        return [Item({"body": {} if body is None else body} | metadata)]
    values = body if isinstance(body, list) else [body]
    return [Item({} if v is None else v if isinstance(v, dict) else {"value": v}) for v in values]
