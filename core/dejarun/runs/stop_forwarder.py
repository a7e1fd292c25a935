"""Passes the pause and cancel requests of other processes to the runs of this one."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from dejarun.common.errors import HistoryError
from dejarun.engine.services import Services
from dejarun.runs.leg import Leg

_POLL_SECONDS = 0.05


class StopRequestForwarder:
    def __init__(self, services: Services, active_runs: Mapping[str, Leg]) -> None:
        self._services = services
        self._active_runs = active_runs
        self._task: asyncio.Task[None] | None = None

    def start_polling(self) -> None:
        """Poll the history for requests until no run is active."""
        self._task = self._task or asyncio.create_task(self._forward_requests())

    async def stop_polling(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _forward_requests(self) -> None:
        try:
            while self._active_runs:
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(HistoryError):  # the runs themselves report that
                    for run_id, request in await self._services.history.runs.list_stop_requests():
                        if segment := self._active_runs.get(run_id):
                            segment.cancel() if request == "cancel" else segment.pause()
        finally:
            self._task = None
