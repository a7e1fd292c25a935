"""A pool of JavaScript worker processes, with time and memory limits."""

from __future__ import annotations

import asyncio
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, decode_json, encode_json
from dejarun.config.settings import Limits
from dejarun.sandbox.in_process import InProcessRuntime
from dejarun.sandbox.polling import SpinPoller

_WORKER_ENTRY_CODE = (
    "import sys; sys.path[:] = sys.argv[3:]; from dejarun.sandbox.worker import serve_requests;"
    " serve_requests(int(sys.argv[1]), int(sys.argv[2]))"
)
# No secrets, and the same dates on every machine. Without the other two, glibc gives freed memory
# back after each large request, and faulting it in again takes a tenth of the next one's time.
_ENVIRONMENT = {
    "TZ": "UTC",
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
}
_MAX_WORKERS = 32
# Most responses arrive within microseconds, sooner than one event loop iteration.
_BLOCKING_MS = 1
_ACQUIRE_TIMEOUT_SECONDS = 0.03
_IDLE_SECONDS = 20
_LARGE_MESSAGE_BYTES = 2**20
_MAX_CACHE_BYTES = 8 * 2**20
_SLOT_BYTES = 200


class CachedValue:
    """A value that is sent to each worker once and cached there."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


class _Worker:
    def __init__(self, memory_bytes: int) -> None:
        self.socket, child_socket = socket.socketpair()
        arguments = [str(child_socket.fileno()), str(memory_bytes), *sys.path]
        with child_socket:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WORKER_ENTRY_CODE, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[child_socket.fileno()],
                env=_ENVIRONMENT,
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self.socket.setblocking(False)
        self._poller = SpinPoller(self.socket.fileno())
        self.last_used = time.monotonic()
        self.had_large_message = False
        self._encode = msgspec.json.Encoder(enc_hook=self._assign_cache_slot).encode
        self._slots: dict[int, int] = {}
        self._cached_values: list[object] = []
        self._unsent: list[bytes] = []
        self._cached_bytes = self._largest_value_bytes = 0

    def kill(self) -> None:
        self.socket.close()
        with self.process:
            self.process.kill()

    def encode_message(self, body: object, *, may_evict: bool) -> bytes:
        evict = may_evict and self._cached_bytes - self._largest_value_bytes > _MAX_CACHE_BYTES
        if evict:
            self._slots, self._cached_values, self._cached_bytes, self._largest_value_bytes = (
                {},
                [],
                0,
                0,
            )
        encoded = self._encode(body)
        data = b"[%b,[%b],%d]" % (encoded, b",".join(self._unsent), evict)
        self._unsent.clear()
        return len(data).to_bytes(4) + data

    async def exchange_messages(
        self, message: bytes, timeout_seconds: float
    ) -> tuple[bytes, bytes | memoryview]:
        """Send `message`, and return the type and body of the worker's next message."""
        received = b""
        sent = self.socket.send(message)
        if sent == len(message) and self._poller.wait_for_message(_BLOCKING_MS):
            received = self.socket.recv(65536)
            if len(received) == int.from_bytes(received[:4]) + 5:
                return received[4:5], received[5:]
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(timeout_seconds):
            await loop.sock_sendall(self.socket, memoryview(message)[sent:])
            buffer = bytearray(received)
            while len(buffer) < 5 or len(buffer) < int.from_bytes(buffer[:4]) + 5:
                if not (chunk := await loop.sock_recv(self.socket, 2**18)):
                    raise ConnectionResetError
                buffer += chunk
        self.had_large_message |= len(message) + len(buffer) > _LARGE_MESSAGE_BYTES
        return bytes(buffer[4:5]), memoryview(buffer)[5:]

    def _assign_cache_slot(self, cached: CachedValue) -> int:
        slot = self._slots.get(id(cached.value))
        if slot is None:
            slot = self._slots[id(cached.value)] = len(self._cached_values)
            self._cached_values.append(
                cached.value
            )  # a strong reference, so that its id is not reused
            self._unsent.append(data := encode_json(cached.value))
            self._cached_bytes += len(data) + _SLOT_BYTES
            self._largest_value_bytes = max(self._largest_value_bytes, len(data))
        return slot


class Sandbox:
    def __init__(self, limits: Limits) -> None:
        self.in_process = InProcessRuntime()
        self.limits = limits
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._released = asyncio.Event()
        self._last_started = 0.0
        self._cleanup_timer: asyncio.TimerHandle | None = None

    def prestart_worker(self) -> None:
        """Start a worker if there is none, so that its startup overlaps other work."""
        if not self._workers:
            self._idle.append(self._start_worker())

    def close(self) -> None:
        if self._cleanup_timer:
            self._cleanup_timer.cancel()
        for worker in self._workers:
            worker.kill()
        self._workers.clear()
        self._idle.clear()

    async def run_request(
        self,
        request: list[Any],
        answer: Callable[[str, list[Json]], Awaitable[object]] | None = None,
        seconds: float | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> Json:
        """Run `request` on a worker and return the response.

        `answer` handles the script's host calls, and its time does not count against `seconds`.
        """
        remaining_seconds = timeout_seconds = seconds or self.limits.script_seconds
        worker = self._idle.pop() if self._idle else await self._acquire_worker()
        try:
            message = worker.encode_message(request, may_evict=True)
            while True:
                started_at = time.monotonic()
                try:
                    message_type, body = await worker.exchange_messages(message, remaining_seconds)
                except OSError as error:
                    raise self._build_worker_error(error, timeout_seconds) from None
                worker.last_used = time.monotonic()
                remaining_seconds -= worker.last_used - started_at
                if message_type == b"M":
                    raise self._build_memory_error()
                value = _decode_message(body, warn)
                if message_type == b"R":
                    break
                if remaining_seconds <= 0 or answer is None:
                    raise self._build_worker_error(TimeoutError(), timeout_seconds)
                message = worker.encode_message(await answer(value[0], value[1:]), may_evict=False)
        except BaseException:
            self._stop_worker(worker)
            raise
        self._idle.append(worker)
        self._released.set()
        if self._cleanup_timer is None:
            self._cleanup_timer = asyncio.get_running_loop().call_later(
                _IDLE_SECONDS, self._stop_idle_workers
            )
        return value

    async def _acquire_worker(self) -> _Worker:
        """Return an idle worker, or start one after waiting `_ACQUIRE_TIMEOUT_SECONDS`."""
        waiting_since = time.monotonic()
        while not self._idle:
            waited = time.monotonic() - max(waiting_since, self._last_started)
            if not self._workers or (
                waited >= _ACQUIRE_TIMEOUT_SECONDS and len(self._workers) < _MAX_WORKERS
            ):
                return self._start_worker()
            self._released.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_ACQUIRE_TIMEOUT_SECONDS):
                    await self._released.wait()
        return self._idle.pop()

    def _start_worker(self) -> _Worker:
        worker = _Worker(self.limits.script_bytes)
        self._workers.add(worker)
        self._last_started = time.monotonic()
        return worker

    def _stop_worker(self, worker: _Worker) -> None:
        worker.kill()
        self._workers.discard(worker)
        self._released.set()

    def _stop_idle_workers(self) -> None:
        """Stop the workers that have been idle for `_IDLE_SECONDS`.

        The last worker is kept, unless it handled a large message.
        """
        self._cleanup_timer = None
        for worker in list(self._idle):
            if len(self._workers) == 1 and not worker.had_large_message:
                break
            if time.monotonic() - worker.last_used >= _IDLE_SECONDS:
                self._idle.remove(worker)
                self._stop_worker(worker)
            elif self._cleanup_timer is None:
                self._cleanup_timer = asyncio.get_running_loop().call_later(
                    _IDLE_SECONDS, self._stop_idle_workers
                )
        self.prestart_worker()

    def _build_worker_error(self, error: OSError, timeout_seconds: float) -> NodeError:
        if isinstance(error, TimeoutError):
            return NodeError(
                f"JavaScript ran past its time limit of {timeout_seconds:.3g} s and was stopped. "
                "Look for an endless loop or a slow regular expression, or give the node a "
                "`timeout`.",
                kind="time-limit",
                retryable=False,
            )
        return NodeError("The JavaScript worker ended unexpectedly.", kind="worker-lost")

    def _build_memory_error(self) -> NodeError:
        return NodeError(
            f"JavaScript ran out of memory: its limit is {self.limits.script_bytes // 2**20} MB "
            "(`limits.script_bytes`).",
            kind="memory-limit",
            retryable=False,
        )


def _decode_message(body: bytes | memoryview, warn: Callable[[str], None] | None) -> Json:
    try:
        return decode_json(body)
    except msgspec.DecodeError:
        import json

        # JavaScript strings can contain lone surrogates, which are not valid Unicode.
        text = json.dumps(json.loads(bytes(body)), ensure_ascii=False)
        if warn:
            warn("A text was cut in the middle of a character, and U+FFFD stands for that half.")
        return decode_json(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
