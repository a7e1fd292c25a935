"""Low-latency polling of the socket between a worker and its parent."""

from __future__ import annotations

import select
import time

_SPIN_SECONDS = 0.0006
_MAX_SKIPPED_SPINS = 64


class SpinPoller:
    """Busy-polls a socket for `_SPIN_SECONDS` before blocking, to avoid wake-up latency.

    When spinning finds no message, as on a busy or single core, it backs off exponentially.
    """

    def __init__(self, descriptor: int) -> None:
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        self._poll = poller.poll
        self._backoff = self._spins_to_skip = 0

    def wait_for_message(self, timeout_ms: int | None = None) -> bool:
        """Wait up to `timeout_ms` for the socket to become readable, and return whether it did."""
        if self._spins_to_skip:
            self._spins_to_skip -= 1
            return bool(self._poll(timeout_ms))
        deadline = time.monotonic() + _SPIN_SECONDS
        while time.monotonic() < deadline:
            if self._poll(0):
                self._backoff = 0
                return True
        self._spins_to_skip = self._backoff = min(2 * self._backoff + 1, _MAX_SKIPPED_SPINS)
        return bool(self._poll(timeout_ms))
