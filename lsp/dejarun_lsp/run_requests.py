"""Merges duplicate Run commands, so that a double click starts one run."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from dejarun import Conflict

# The default double-click interval of the common desktop systems.
_DOUBLE_CLICK_SECONDS = 0.5


@dataclass
class RunRequest:
    source: str
    """The text of the draft."""
    task: asyncio.Task[Any]
    received_at: float = field(default_factory=time.monotonic)
    is_executing: bool = False
    """False while the request is still prompting."""


class RunRequests:
    """The latest Run command for each file and target node."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, RunRequest] = {}

    async def submit_request(
        self, key: Hashable, source: str, start_run: Callable[[RunRequest], Awaitable[Any]]
    ) -> Any:
        """Call `start_run`, unless this is the second click of a double click: that returns None.

        Raises Conflict while the previous run is executing. A previous request that is still
        prompting is canceled, because its prompt may have left the screen.
        """
        if previous := self._latest.get(key):
            is_recent = time.monotonic() - previous.received_at < _DOUBLE_CLICK_SECONDS
            if is_recent and previous.source == source:
                return None
            if previous.is_executing and not previous.task.done():
                raise Conflict("The previous run is still executing, so no other was started.")
            previous.task.cancel()
        task = asyncio.current_task()
        assert task is not None
        request = self._latest[key] = RunRequest(source, task)
        return await start_run(request)
