"""Read request bodies, with a size limit for each and a memory budget for all."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from dejarun.http import DecompressionError, decompress_body
from dejarun.serving import Overloaded
from dejarun_server.responses import HttpError

# The memory budget for all bodies, as a multiple of `max_bytes`.
_BUDGET_FACTOR = 2
_SMALL_BODY_BYTES = 64 * 2**10
_READ_TIMEOUT_SECONDS = 30
_MALFORMED_MESSAGE = "The body is cut short, or not encoded as its headers say."


class BodyReader:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._buffered_bytes = 0

    @asynccontextmanager
    async def read_body(self, request: web.Request) -> AsyncIterator[bytes]:
        """Read and yield the decompressed request body, which counts against the shared memory
        budget until the `async with` block exits."""
        size, chunks = 0, []
        try:
            self._check_size(request.content_length or 0)
            while chunk := await _read_chunk(request):
                size += len(chunk)
                self._buffered_bytes += len(chunk)
                self._check_size(size, counted_bytes=size)
                chunks.append(chunk)
            body = b"".join(chunks)
            chunks.clear()
            if content_encoding := request.headers.get("Content-Encoding"):
                try:
                    body = decompress_body(body, content_encoding, self.max_bytes)
                except DecompressionError:
                    raise HttpError(400, _MALFORMED_MESSAGE) from None
                self._buffered_bytes += len(body) - size
                size = len(body)
                self._check_size(size, counted_bytes=size)
            yield body
        finally:
            self._buffered_bytes -= size

    def _check_size(self, size: int, counted_bytes: int = 0) -> None:
        if size > self.max_bytes:
            message = f"The body is larger than {self.max_bytes:,} bytes (`limits.request_bytes`)."
            raise HttpError(413, message)
        # Accept small requests even when large ones have used up the budget.
        if (
            size > _SMALL_BODY_BYTES
            and self._buffered_bytes - counted_bytes + size > self.max_bytes * _BUDGET_FACTOR
        ):
            raise Overloaded("The server has no room for another large request now.")


async def _read_chunk(request: web.Request) -> bytes:
    try:
        if (chunk := request.content.read_nowait()) or request.content.at_eof():
            return chunk
        async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise HttpError(408, "The body stopped arriving.") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise HttpError(400, _MALFORMED_MESSAGE) from None
