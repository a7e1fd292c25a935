"""Content-addressed payloads: their references, a read cache and a write buffer.

A reference is `#` followed by a hash or, for a small payload, `=` followed by the payload.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import Any, TypeAlias, TypeVar, cast

from cachetools import LRUCache

from dejarun.common.errors import HistoryError
from dejarun.records.entries import PayloadRef
from dejarun.storage.codec import decode_stored, get_decompressed_size
from dejarun.storage.sql.payloads import PayloadStore

T = TypeVar("T")
_CacheKey: TypeAlias = tuple[PayloadRef, object]

_MAX_INLINE_BYTES = 200
_MIN_RETAINED_BYTES = 2**20
_MAX_CACHE_BYTES = 16 * 2**20
_MAX_LARGE_PAYLOADS = 3
_MAX_PREFETCH_COUNT = 900
_MAX_PREFETCH_PAYLOAD_BYTES = 2**16
_MAX_BATCH_VALUE_BYTES = 2**14


def compute_ref(data: bytes) -> PayloadRef:
    return b"=" + data if len(data) <= _MAX_INLINE_BYTES else b"#" + sha256(data).digest()[:20]


class PayloadCache:
    """Loads payloads and caches the parsed values, which callers must not mutate."""

    def __init__(self, store: PayloadStore) -> None:
        self.decoded_bytes = 0
        """The total size of the payloads that were decoded so far."""
        self._store = store
        self._prefetched: dict[PayloadRef, bytes] = {}
        self._prefetched_values: dict[_CacheKey, Any] = {}
        self._load_lock = asyncio.Lock()
        self._small_values: LRUCache[_CacheKey, tuple[Any, int]] = LRUCache(
            _MAX_CACHE_BYTES, getsizeof=lambda entry: entry[1]
        )
        self._large_values: LRUCache[_CacheKey, Any] = LRUCache(_MAX_LARGE_PAYLOADS)

    async def load_payload(self, ref: PayloadRef, parse: Callable[[bytes], T]) -> T:
        if ref[0] == ord("="):
            return parse(ref[1:])
        key = ref, parse
        if key in self._large_values:
            return cast(T, self._large_values[key])
        if key in self._small_values:
            return cast(T, self._small_values[key][0])
        if key in self._prefetched_values:
            return cast(T, self._prefetched_values[key])
        if compressed := self._prefetched.get(ref):
            return self._decode_payload(key, compressed, parse)
        # Loads are serialized, so that concurrent requests for one payload decode it once.
        async with self._load_lock:
            if key not in self._large_values and key not in self._small_values:
                if (compressed := await self._store.get_payload(ref)) is None:
                    message = "The history lacks a payload of this run. Was it pruned just now?"
                    raise HistoryError(message)
                return self._decode_payload(key, compressed, parse)
        return await self.load_payload(ref, parse)

    async def prefetch_payloads(self, refs: Iterable[PayloadRef]) -> None:
        """Read the small payloads among `refs` in one query.

        This discards the previous prefetch and its parsed values of up to _MAX_BATCH_VALUE_BYTES,
        so that a scan of many runs or steps does not fill the cache.
        """
        stored_refs = [ref for ref in set(refs) if ref[:1] == b"#"][:_MAX_PREFETCH_COUNT]
        self._prefetched = await self._store.get_payloads(stored_refs, _MAX_PREFETCH_PAYLOAD_BYTES)
        self._prefetched_values = {}

    def _decode_payload(self, key: _CacheKey, compressed: bytes, parse: Callable[[bytes], T]) -> T:
        value = decode_stored(compressed, parse)
        self.decoded_bytes += (size := get_decompressed_size(compressed))
        if parse is not bytes:
            self._cache_value(key, value, size)
        return value

    def _cache_value(self, key: _CacheKey, value: object, size: int) -> None:
        # An editor reloads a step's input at each keystroke, so no size is excluded from caching.
        if size > _MAX_CACHE_BYTES // 4:
            self._large_values[key] = value
        elif size <= _MAX_BATCH_VALUE_BYTES and key[0] in self._prefetched:
            self._prefetched_values[key] = value
        else:
            self._small_values[key] = value, size


class PayloadBuffer:
    """The uncommitted payloads of one run or re-run. Other payloads are loaded from `cache`."""

    def __init__(self, cache: PayloadCache) -> None:
        self._cache = cache
        self._unsaved: dict[PayloadRef, bytes] = {}
        self._saving: dict[PayloadRef, bytes] = {}
        self.unsaved_bytes = 0
        self.retained: dict[PayloadRef, bytes] = {}
        """The last large payload other than items, such as a file that a later step will send.

        Reading it back from the database would take three copies."""

    def put_payload(self, data: bytes) -> PayloadRef:
        ref = compute_ref(data)
        if len(data) > _MAX_INLINE_BYTES:
            self._unsaved[ref] = data
            self.unsaved_bytes += len(data)
            if len(data) >= _MIN_RETAINED_BYTES and type(data) is bytes:
                self.retained = {ref: data}
        return ref

    async def load_payload(self, ref: PayloadRef, parse: Callable[[bytes], T]) -> T:
        data = self._unsaved.get(ref) or self._saving.get(ref) or self.retained.get(ref)
        # A large output is a bytearray (`engine/sizes.py`).
        return await self._cache.load_payload(ref, parse) if data is None else parse(bytes(data))

    def take_unsaved(self) -> dict[PayloadRef, bytes]:
        """Return the payloads to commit. They remain loadable until `mark_saved` is called."""
        payloads, self._unsaved, self.unsaved_bytes = self._unsaved, {}, 0
        self._saving.update(payloads)
        return payloads

    def mark_saved(self, payloads: Mapping[PayloadRef, bytes]) -> None:
        for ref in payloads:
            self._saving.pop(ref, None)
