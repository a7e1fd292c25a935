"""A first-in, first-out rate limiter: the generic cell rate algorithm."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

_RATE = re.compile(r"\s*([1-9]\d*)\s*/\s*(\d*)\s*(s|m|h|d)\s*")


def parse_rate_interval(rate: object) -> float:
    """Return the seconds between two events at `rate`. Raises ValueError if it is invalid."""
    from dejarun.common.durations import to_seconds

    if not (match := _RATE.fullmatch(str(rate))):
        raise ValueError("write a rate like `5/s`, `100/m` or `30/15m`")
    return float(str(to_seconds(f"{match[2] or 1}{match[3]}"))) / int(match[1])


class RateLimiter:
    """Limits the rate of actions, granting slots to callers in first-in, first-out order.

    The rate is an argument of each acquisition, so an edited `rate_limit` applies at once.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._last_slot_time = self._blocked_until = float("-inf")

    @asynccontextmanager
    async def acquire_slot(
        self, seconds: float, burst: int = 1
    ) -> AsyncIterator[Callable[[], None]]:
        """Wait for a slot, at one per `seconds` with up to `burst` at once.

        Yields the function that consumes the slot. Other callers wait until it is called or the
        block exits. An unconsumed slot delays no later caller.
        """
        tolerance = seconds * (burst - 1)
        is_held: bool = await self._lock.acquire()

        def get_slot_time() -> float:
            return max(self._last_slot_time + seconds, self._blocked_until + tolerance)

        def consume_slot() -> None:
            nonlocal is_held
            if is_held:
                self._last_slot_time, is_held = max(get_slot_time(), time.monotonic()), False
                self._lock.release()

        try:
            # `block_for` may move the slot during the sleep.
            while (delay := get_slot_time() - tolerance - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            yield consume_slot
        finally:
            if is_held:
                self._lock.release()

    async def wait_for_slot(self, seconds: float, burst: int = 1) -> None:
        """Acquire a slot and consume it."""
        async with self.acquire_slot(seconds, burst) as consume_slot:
            consume_slot()

    def block_for(self, seconds: float) -> None:
        """Grant no slot in the next `seconds`, as for a `Retry-After` header."""
        self._blocked_until = max(self._blocked_until, time.monotonic() + seconds)
