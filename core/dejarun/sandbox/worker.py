"""The worker process: passes messages between its parent's socket and a runtime."""

from __future__ import annotations

import _thread
import os

from dejarun.sandbox.polling import SpinPoller
from dejarun.sandbox.runtime import Runtime, decode_message

RESPONSE, HOST_CALL, OUT_OF_MEMORY = b"R", b"C", b"M"


def _exit_with_parent() -> None:
    """Block until the parent dies, which closes standard input, and then exit the process."""
    os.read(0, 1)
    os._exit(0)


def serve_requests(descriptor: int, memory_bytes: int) -> None:
    _thread.start_new_thread(_exit_with_parent, ())
    reader, writer = open(descriptor, "rb"), open(os.dup(descriptor), "wb")  # noqa: PTH123, SIM115
    poller = SpinPoller(descriptor)

    def send_message(message_type: bytes, parts: list[bytes]) -> None:
        writer.write(sum(map(len, parts)).to_bytes(4) + message_type)
        writer.writelines(parts)
        writer.flush()

    def receive_message() -> bytes:
        poller.wait_for_message()
        return reader.read(int.from_bytes(reader.read(4))) or os._exit(0)

    def call_parent(text: str) -> str:
        send_message(HOST_CALL, [text.encode()])
        return decode_message(receive_message())

    runtime = Runtime(memory_bytes, call_parent)
    try:
        while True:
            send_message(RESPONSE, runtime.compute_response_parts(receive_message()))
    except MemoryError:
        send_message(OUT_OF_MEMORY, [])
