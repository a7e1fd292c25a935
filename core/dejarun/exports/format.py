"""The export file format: a header line with the version, then one zstd frame of MessagePack."""

from __future__ import annotations

import re
from pathlib import Path

import msgspec
import zstandard

from dejarun.common.errors import UsageError
from dejarun.records.effects import Effect
from dejarun.records.entries import Entry, RunInfo

FORMAT = 2
"""The export format version, incremented when an older dejarun would misread a file."""

_HEADER_PATTERN = re.compile(rb"dejarun export ([1-9]\d{0,8})\n")


class Export(msgspec.Struct):
    run: RunInfo
    entries: list[Entry]
    effects: list[Effect]
    payloads: list[bytes]
    """The content of each payload. An import recomputes references, so they cannot be forged."""


class CorruptExportError(Exception):
    """An export file is truncated, malformed or inconsistent. The message gives the cause."""


def encode_export(export: Export) -> bytes:
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(msgspec.msgpack.encode(export))
    return b"dejarun export %d\n%b" % (FORMAT, frame)


def decode_export(data: bytes, name: str, max_bytes: int) -> Export:
    """Decode `data`, the export file `name`, whose uncompressed size is limited to `max_bytes`.

    Raises UsageError if it is no export, too new or too large, and CorruptExportError if damaged.
    """
    if not (header := _HEADER_PATTERN.match(data)):
        raise UsageError(f"{name} is not a dejarun export.", hint="dejarun export RUN -o FILE")
    if (number := int(header[1])) > FORMAT:
        raise UsageError(
            f"{name} has format {number}, from a newer dejarun; this one reads up to {FORMAT}. "
            "Upgrade dejarun to import it."
        )
    frame = memoryview(data)[header.end() :]
    try:
        # A frame states its size, and is not decompressed beyond that.
        if (size := zstandard.frame_content_size(frame)) > max_bytes:
            raise create_size_error(name, max_bytes)
        if size <= 0:
            raise CorruptExportError("it states no size")
        content = zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError:
        raise CorruptExportError("it is cut short, or its checksum is wrong") from None
    try:
        return msgspec.msgpack.decode(content, type=Export)
    except (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError):
        raise CorruptExportError("it does not hold a run") from None


def has_export_header(data: bytes) -> bool:
    return bool(_HEADER_PATTERN.match(data))


def is_export(file: Path) -> bool:
    with file.open("rb") as opened:
        return has_export_header(opened.read(32))


def create_size_error(name: str, max_bytes: int) -> UsageError:
    return UsageError(f"{name} holds more than {max_bytes:,} bytes (`limits.import_bytes`).")
