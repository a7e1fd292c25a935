"""Items, the values that flow between nodes."""

from __future__ import annotations

from hashlib import sha256
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
KeyPath: TypeAlias = tuple[str | int, ...]


class Item(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One item. Its dictionaries are shared between steps, so copy them instead of editing them."""

    json: dict[str, Json]
    binary: dict[str, Json] | None = None


encode_json = msgspec.json.Encoder().encode
decode_json = msgspec.json.Decoder().decode
decode_items = msgspec.json.Decoder(list[Item]).decode
split_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
"""Splits a JSON array into its elements without decoding them."""
_syntax_checker = msgspec.json.Decoder(msgspec.Raw)
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def is_json_text(text: str, *, lines: bool = False) -> bool:
    """Whether `text` is valid JSON syntax. `lines` also accepts JSON Lines."""
    try:
        (_syntax_checker.decode_lines if lines else _syntax_checker.decode)(text)
    except (ValueError, RecursionError):
        return False
    return True


def compute_fingerprint(value: Json) -> str:
    """Return a 24-digit hexadecimal hash of `value` that does not depend on key order."""
    return sha256(_encode_sorted(value)).hexdigest()[:24]


def format_path(path: KeyPath) -> str:
    """Format `path` in JavaScript notation, such as `topic.tags[0]`."""
    parts = (
        f".{key}"
        if isinstance(key, str) and key.isidentifier()
        else f"[{encode_json(key).decode()}]"
        for key in path
    )
    return "".join(parts).removeprefix(".")
