"""Compression of stored values, and errors for values that cannot be decoded."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import msgspec
import zstandard

from dejarun.common.errors import HistoryError

T = TypeVar("T")

_MAX_COMPRESSION_RATIO = 2**15  # a zstd block of 128 KiB takes at least 4 bytes
_codecs = threading.local()  # zstandard's objects are not thread-safe


def build_damage_error(cause: Exception) -> HistoryError:
    return HistoryError(f"The history is damaged: {cause}. Restore it from a backup.")


@contextmanager
def report_damage() -> Iterator[None]:
    """Convert a failure to decode a row to a HistoryError. Also works as a decorator."""
    try:
        yield
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise build_damage_error(error) from error


def decode_json_column(data: bytes | str, value_type: type[T]) -> T:
    with report_damage():
        return msgspec.json.decode(data, type=value_type)


def compress_bytes(data: bytes) -> bytes:
    if not hasattr(_codecs, "compress"):
        _codecs.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
    return cast(bytes, _codecs.compress(data))


def decode_stored(compressed: bytes, parse: Callable[[bytes], T]) -> T:
    """Decompress and parse a stored value. Raises HistoryError if it is corrupt."""
    if not hasattr(_codecs, "decompress"):
        _codecs.decompress = zstandard.ZstdDecompressor().decompress
    try:
        return parse(_codecs.decompress(compressed))
    except (zstandard.ZstdError, msgspec.DecodeError, TypeError) as error:
        raise build_damage_error(error) from error
    except MemoryError as error:
        if get_decompressed_size(compressed) <= len(compressed) * _MAX_COMPRESSION_RATIO:
            raise
        raise build_damage_error(ValueError("a payload declares an impossible size")) from error


def get_decompressed_size(compressed: bytes) -> int:
    return zstandard.frame_content_size(compressed)
