"""DAP messages over standard input and output, with `Content-Length` framing as in LSP."""

from __future__ import annotations

import asyncio
import os
import threading
from contextlib import suppress
from itertools import count
from typing import BinaryIO

import msgspec

from dejarun import Json, encode_json


class Request(msgspec.Struct):
    seq: int
    type: str
    command: str = ""
    arguments: dict[str, Json] | None = None


class Transport:
    def __init__(self) -> None:
        # Duplicate the streams for the protocol, so that a node that prints cannot corrupt it.
        self._in = os.fdopen(os.dup(0), "rb")
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(null_descriptor := os.open(os.devnull, os.O_RDONLY), 0)
        os.close(null_descriptor)
        os.dup2(2, 1)
        self._sequence_numbers = count(1)
        self._requests: asyncio.Queue[Request | str | None] = asyncio.Queue()
        threading.Thread(
            target=self._read_requests, args=[asyncio.get_running_loop()], daemon=True
        ).start()

    async def receive_request(self) -> Request | str | None:
        """Return the next request, a decoding error message, or None after a disconnect."""
        return await self._requests.get()

    def close(self) -> None:
        self._requests.put_nowait(None)

    def send_event(self, name: str, **body: Json) -> None:
        self._send_message(type="event", event=name, body=body)

    def send_response(self, request: Request, **fields: Json) -> None:
        self._send_message(
            type="response", request_seq=request.seq, command=request.command, **fields
        )

    def _send_message(self, **message: Json) -> None:
        data = encode_json({"seq": next(self._sequence_numbers), **message})
        with suppress(OSError):  # the editor disconnected, which the reader thread reports
            self._out.write(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))
            self._out.flush()

    def _read_requests(self, loop: asyncio.AbstractEventLoop) -> None:
        def enqueue_request(message: Request | str | None) -> None:
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(self._requests.put_nowait, message)

        with suppress(OSError):
            while (body := _read_message_body(self._in)) is not None:
                try:
                    enqueue_request(msgspec.json.decode(body, type=Request))
                except (msgspec.DecodeError, UnicodeError) as error:
                    enqueue_request(f"A message from the editor cannot be read: {error}")
        enqueue_request(None)


def _read_message_body(stream: BinaryIO) -> bytes | None:
    length = 0
    for line in stream:
        name, _, value = line.strip().partition(b":")
        if not name:
            return stream.read(length)
        if name.lower() == b"content-length" and value.strip().isdigit():
            length = int(value)
    return None
