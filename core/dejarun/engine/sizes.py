"""Encodes the output and resolved config of a step, within `limits.output_bytes`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, encode_json

_CHUNK_BYTES = 2**18
_MAX_CHUNK_LENGTH = 64
# Past this size the rest is measured before it is stored, so that a refusal takes little memory.
_MAX_UNCHECKED_BYTES = 2**26
_encode_into = msgspec.json.Encoder().encode_into


def encode_within_limit(values: Sequence[Json], max_bytes: int, subject: str) -> bytes:
    """Return `values` as a JSON array. Raises NodeError if it exceeds `max_bytes`.

    Values can share content in memory, so they are encoded in chunks of about `_CHUNK_BYTES`.
    """
    if len(values) == 1 and len(data := encode_json(values)) <= max_bytes:
        return data
    buffer, index, chunk_length = bytearray(b"[]"), 0, 1
    is_rest_counted = False
    while index < len(values):
        offset = len(buffer) - 1 if index else 0
        _encode_into(values[index : index + chunk_length], buffer, offset)
        if index:
            buffer[offset] = ord(",")  # in place of the brackets between two chunks
        index += chunk_length
        chunk_bytes = len(buffer) - offset
        chunk_length = min(_MAX_CHUNK_LENGTH, 1 + _CHUNK_BYTES * chunk_length // chunk_bytes)
        byte_count = len(buffer)
        if byte_count > _MAX_UNCHECKED_BYTES and not is_rest_counted:
            is_rest_counted = True
            byte_count += _count_bytes(values[index:], max_bytes - byte_count)
        if byte_count > max_bytes:
            raise NodeError(
                f"The node's {subject} is larger than {max_bytes:,} bytes as JSON "
                "(`limits.output_bytes`). Drop large fields before a node that copies them to "
                "many items, or process the items in a loop.",
                kind="limit",
                summary=f"the {subject} is too large",
                retryable=False,
            )
    # A large buffer is not copied. Payloads are only read, through the buffer protocol.
    return bytes(buffer) if len(buffer) < _CHUNK_BYTES else cast(bytes, buffer)


def _count_bytes(values: Sequence[Json], max_bytes: int) -> int:
    """Return the size of `values` as array elements, or a partial size over `max_bytes`."""
    byte_count = 0
    for value in values:
        byte_count += len(encode_json(value)) + 1
        if byte_count > max_bytes:
            break
    return byte_count
