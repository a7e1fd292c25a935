"""Services that the worker gives to JavaScript libraries. None reaches outside the installation.

Bytes are passed as base64. Each function imports its own dependencies, to keep startup fast.
"""

from __future__ import annotations

import json
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

_URL_PARTS = (
    *("href", "origin", "protocol", "username", "password"),
    *("host", "hostname", "port", "pathname", "search", "hash"),
)


def decode_bytes(data: str, encoding: str, errors: str) -> str | None:
    try:
        return a2b_base64(data).decode(encoding, errors)
    except UnicodeDecodeError:
        return None


def compute_digest(algorithm: str, parts: list[str], key: str | None) -> str:
    import hashlib
    import hmac

    data = b"".join(map(a2b_base64, parts))
    if key is None:
        return _encode_base64(hashlib.new(algorithm, data).digest())
    return _encode_base64(hmac.digest(a2b_base64(key), data, algorithm))


def generate_seeded_bytes(seed: str, count: int) -> str:
    import hashlib

    return _encode_base64(hashlib.shake_256(seed.encode()).digest(count))


def parse_url(text: str, base: str | None, change: tuple[str, str] | None) -> dict[str, str] | None:
    """Parse `text` with Ada, Node's URL parser, and return its components, or None if invalid.

    `change` is a (component, value) pair to set first.
    """
    from ada_url import URL

    try:
        url = URL(text, base)
    except ValueError:
        return None
    if change:
        with suppress(ValueError):  # the URL standard's setters ignore invalid values
            setattr(url, *change)
    return {part: getattr(url, part) for part in _URL_PARTS}


def _import_lazily(module_name: str, function_name: str) -> Callable[..., Any]:
    def call_function(*arguments: Any) -> Any:
        return getattr(import_module(f"dejarun.sandbox.{module_name}"), function_name)(*arguments)

    return call_function


def _encode_base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


HOST_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "decode": decode_bytes,
    "digest": compute_digest,
    "seededBytes": generate_seeded_bytes,
    "parseUrl": parse_url,
    "resolveZone": _import_lazily("time_zones", "resolve_zone"),
    "listZoneOffsets": _import_lazily("time_zones", "list_zone_offsets"),
    "formatNumber": _import_lazily("locales", "format_number"),
    "getSkeletonPattern": _import_lazily("locales", "get_skeleton_pattern"),
    "getStylePattern": _import_lazily("locales", "get_style_pattern"),
    "formatDate": _import_lazily("locales", "format_date"),
    "formatDateParts": _import_lazily("locales", "format_date_parts"),
    "formatDateRange": _import_lazily("locales", "format_date_range"),
    "formatRelativeTime": _import_lazily("locales", "format_relative_time"),
    "formatList": _import_lazily("locales", "format_list"),
    "getWeekInfo": _import_lazily("locales", "get_week_info"),
}


def call_host_function(name: str, arguments: str) -> str:
    """Call the host function `name` with the JSON `arguments`, and return JSON `[error, value]`.

    An exception would reach JavaScript without its message.
    """
    try:
        return json.dumps([None, HOST_FUNCTIONS[name](*json.loads(arguments))])
    except (ValueError, RuntimeError, OverflowError) as error:
        return json.dumps([str(error), None])
