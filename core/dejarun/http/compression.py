"""Decompression of response bodies by `Content-Encoding`.

It replaces aiohttp's decompression, which accepts truncated gzip, Brotli and Zstandard.
"""

from __future__ import annotations

import gzip
import sys
import zlib
from io import BufferedIOBase, BytesIO

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK_BYTES = 2**18


class DecompressionError(Exception):
    """The body is truncated, or does not match its `Content-Encoding`."""


def decompress_body(data: bytes, content_encoding: str, max_bytes: int) -> bytes:
    """Decompress `data` according to `content_encoding`.

    Stops once the output exceeds `max_bytes`, so the caller must check the result's length.
    """
    try:
        for coding in reversed(content_encoding.lower().split(",")):
            if not data or len(data) > max_bytes:
                break
            match coding.strip():
                case "gzip" | "x-gzip":
                    data = _read_stream(gzip.GzipFile(fileobj=BytesIO(data)), max_bytes)
                case "zstd":
                    data = _read_stream(zstd.ZstdFile(BytesIO(data)), max_bytes)
                case "deflate":
                    data = _decompress_deflate(data, max_bytes)
                case "br":
                    data = _decompress_brotli(data, max_bytes)
    except (EOFError, OSError, zlib.error, zstd.ZstdError, brotli.error) as error:
        raise DecompressionError from error
    return data


def _read_stream(stream: BufferedIOBase, max_bytes: int) -> bytes:
    output = BytesIO()
    with stream:
        while output.tell() <= max_bytes and (chunk := stream.read(_CHUNK_BYTES)):
            output.write(chunk)
    return output.getvalue()


def _decompress_deflate(data: bytes, max_bytes: int) -> bytes:
    has_zlib_header = data[0] & 0x0F == zlib.DEFLATED  # some servers send raw deflate
    decompressor = zlib.decompressobj(zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS)
    output = decompressor.decompress(data, max_bytes + 1)
    if len(output) <= max_bytes and not decompressor.eof:
        raise EOFError
    return output


def _decompress_brotli(data: bytes, max_bytes: int) -> bytes:
    decompressor = brotli.Decompressor()
    output: bytes = decompressor.process(data, output_buffer_limit=max_bytes + 1)
    if len(output) <= max_bytes and not decompressor.is_finished():
        raise EOFError
    return output
