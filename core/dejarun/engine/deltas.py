"""Delta encoding of the successive values of a variable.

These are skip deltas: version n is encoded against version `n & (n - 1)`. Loading a version thus
applies at most log2(n) deltas, and a list that grows by n elements takes O(n log n) bytes.
"""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

import msgspec

from dejarun.common.items import Json, decode_json
from dejarun.records.entries import PayloadRef, pack_value
from dejarun.storage.payloads import PayloadBuffer

DELTA_PREFIX = b"+"
"""Precedes the payload reference of a `Delta`, to distinguish it from that of a whole value."""

_MIN_VALUE_BYTES = 512
_ANCHOR_BYTES = 48
_MAX_SPLIT_DEPTH = 6

Part = bytes | tuple[int, int]
"""Literal bytes, or the start and end offsets of a range to copy from the base."""


class Delta(msgspec.Struct, array_like=True, frozen=True):
    base: PayloadRef
    parts: list[Part]

    def apply_to(self, base_data: bytes) -> bytes:
        return b"".join(p if isinstance(p, bytes) else base_data[p[0] : p[1]] for p in self.parts)


unpack_delta = msgspec.msgpack.Decoder(Delta).decode


class _Version(NamedTuple):
    number: int
    ref: PayloadRef
    data: bytes


class DeltaEncoder:
    """Stores successive versions of a variable's value, each as a delta or as a whole payload."""

    def __init__(self, payloads: PayloadBuffer) -> None:
        self._payloads = payloads
        self._chain: list[_Version] = []
        """The latest version, preceded by each base that it depends on."""

    def store_version(self, data: bytes) -> PayloadRef:
        """Store `data` as a delta if that halves its size, else whole. Return its reference."""
        chain = self._chain
        if chain and chain[-1].data == data:
            return chain[-1].ref
        if chain and len(data) >= _MIN_VALUE_BYTES:
            number = chain[-1].number + 1
            while chain[-1].number > number & (number - 1):
                chain.pop()
            base = chain[-1]
            delta = pack_value(Delta(base.ref, _compute_delta_parts(base.data, data, 0, 0)))
            if len(delta) <= len(data) // 2:
                ref = DELTA_PREFIX + self._payloads.put_payload(delta)
                chain.append(_Version(number, ref, data))
                return ref
        ref = self._payloads.put_payload(data)
        self._chain = [_Version(0, ref, data)]
        return ref


async def load_value(payloads: PayloadBuffer, ref: PayloadRef) -> Json:
    """Return the JSON value at `ref`, which names a whole payload or a delta."""
    deltas = []
    while ref.startswith(DELTA_PREFIX):
        deltas.append(await payloads.load_payload(ref[1:], unpack_delta))
        ref = deltas[-1].base
    if not deltas:
        return await payloads.load_payload(ref, decode_json)
    data = await payloads.load_payload(ref, bytes)
    for delta in reversed(deltas):
        data = delta.apply_to(data)
    return decode_json(data)


def _compute_delta_parts(old: bytes, new: bytes, offset: int, depth: int) -> list[Part]:
    """Return the copy ranges and literal bytes that build `new` from `old`.

    `old` starts at `offset` in the base version.

    The common prefix and suffix are copied. The remainder is split at a substring that both sides
    share, so that several separate changes, such as two growing lists, also encode compactly.
    """
    prefix_length = _compute_common_affix_length(old, new, at_end=False)
    old, new = old[prefix_length:], new[prefix_length:]
    suffix_length = _compute_common_affix_length(old, new, at_end=True)
    old, new = old[: len(old) - suffix_length], new[: len(new) - suffix_length]
    start, end = offset + prefix_length, offset + prefix_length + len(old)
    parts: list[Part] = [new] if new else []
    if len(old) >= 2 * _ANCHOR_BYTES and depth < _MAX_SPLIT_DEPTH:
        old_index = len(old) // 2
        if (new_index := new.find(old[old_index : old_index + _ANCHOR_BYTES])) >= 0:
            parts = _compute_delta_parts(old[:old_index], new[:new_index], start, depth + 1)
            parts += _compute_delta_parts(
                old[old_index:], new[new_index:], start + old_index, depth + 1
            )
    if prefix_length:
        parts.insert(0, (offset, start))
    if suffix_length:
        parts.append((end, end + suffix_length))
    return parts


def _compute_common_affix_length(old: bytes, new: bytes, *, at_end: bool) -> int:
    """Return the length of the common prefix, or suffix if `at_end`, by binary search."""
    view = memoryview(old)

    def is_mismatch(length: int) -> bool:
        return not (new.endswith(view[-length:]) if at_end else new.startswith(view[:length]))

    return bisect_left(range(1, min(len(old), len(new)) + 1), True, key=is_mismatch)
