"""Enforces a workflow's `max_concurrent_runs`, across all processes that share a history."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from dejarun.storage.batch import RequestSlot

if TYPE_CHECKING:
    from dejarun.engine.runner import Runner
    from dejarun.storage.store import History

_MIN_POLL_SECONDS = 0.005
_MAX_POLL_SECONDS = 0.1


async def wait_for_slot(
    history: History,
    runner: Runner,
    request: RequestSlot,
    recover_orphaned_runs: Callable[[], Awaitable[object]],
) -> None:
    """Return when the run has a slot, or when it is asked to pause."""
    await runner.recorder.commit(request)
    delay = _MIN_POLL_SECONDS
    while await history.run_slots.is_waiting(runner.run.id):
        if runner.pause_requested.is_set():  # the runner then pauses before its first step
            return
        if delay == _MAX_POLL_SECONDS:  # a slot's holder may have died
            await recover_orphaned_runs()
        await asyncio.sleep(delay)
        delay = min(delay * 2, _MAX_POLL_SECONDS)
