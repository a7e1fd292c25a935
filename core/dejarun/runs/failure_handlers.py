"""Starts the `on_failure` workflow of a run, once for each time that the run fails."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from dejarun.common.errors import HistoryError, UsageError
from dejarun.common.items import Json
from dejarun.engine.options import RunOptions
from dejarun.records.entries import RunInfo
from dejarun.records.triggers import UnhandledStop
from dejarun.runs.inputs import convert_input_items
from dejarun.storage.batch import ClaimStop, Precondition

if TYPE_CHECKING:
    from collections.abc import Callable

    from dejarun.engine.services import Services
    from dejarun.runs.leg import Leg

log = logging.getLogger(__name__)

# A longer `wait` pauses the handler, so that it does not keep a command from exiting.
_LONGEST_SLEEP_SECONDS = 60
_RELOAD_SECONDS = 5


class RunLauncher(Protocol):
    @property
    def prepare_run(self) -> Callable[..., Leg]: ...

    async def persist_run(
        self, segment: Leg, claim: Precondition | None, *, queue: bool
    ) -> bool: ...

    def launch_run(self, segment: Leg) -> Leg: ...


class FailureHandlers:
    def __init__(self, services: Services, launcher: RunLauncher) -> None:
        self.use_queue = False
        """Whether handler runs are left pending for a server, instead of executing here."""
        self._services = services
        self._launcher = launcher
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Future[object]] = set()
        self._started_runs: list[str] = []
        self._load_errors: dict[tuple[str, str | None], tuple[str, float]] = {}
        """The message and time of the last failed load, by handler file and environment."""

    def schedule_start(self) -> None:
        """Start the pending `on_failure` workflows in a background task."""
        self._track_task(asyncio.create_task(self._start_handlers_in_background()))

    async def start_pending(self) -> None:
        """Create a run of the `on_failure` workflow for each run failure that has none yet.

        A failure stays pending while its handler workflow is invalid.
        """
        async with self._lock:
            for stop in await self._services.history.unhandled_stops.list_stops():
                key = stop.handler, stop.environment
                last_message, failed_at = self._load_errors.get(key, ("", -_RELOAD_SECONDS))
                if self.use_queue and time.monotonic() - failed_at < _RELOAD_SECONDS:
                    continue
                try:
                    await self._start_handler(stop)
                    self._load_errors.pop(key, None)
                except UsageError as error:
                    self._load_errors[key] = error.message, time.monotonic()
                    if error.message != last_message:
                        message = "The failure handler %s starts once this is fixed:\n%s"
                        log.error(message, stop.handler, error.message)

    async def wait_until_finished(self) -> list[RunInfo]:
        """Wait for this process's `on_failure` runs. Return those started since the last call."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        run_ids, self._started_runs = self._started_runs, []
        return [await self._services.history.runs.find_run(run_id) for run_id in run_ids]

    async def _start_handlers_in_background(self) -> None:
        with suppress(HistoryError):  # the stop stays in the outbox for the next attempt
            await self.start_pending()

    async def _start_handler(self, stop: UnhandledStop) -> None:
        services, launcher = self._services.select_environment(stop.environment), self._launcher
        file = (services.settings.root / stop.handler).resolve()
        workflows = await services.loader.load_runnable(await services.loader.load_workflow(file))
        segment = launcher.prepare_run(
            workflows,
            convert_input_items(_build_item(stop), services),
            RunOptions(by="on_failure", longest_sleep=_LONGEST_SLEEP_SECONDS),
            None,
            reason="queue" if self.use_queue else "accept",
            services=services,
            failed_run=stop.run,
        )
        claim = ClaimStop(stop.run, stop.segment_number)
        if await launcher.persist_run(segment, claim, queue=self.use_queue) and not self.use_queue:
            self._started_runs.append(segment.id)
            result = launcher.launch_run(segment).result()
            self._track_task(asyncio.gather(result, return_exceptions=True))

    def _track_task(self, task: asyncio.Future[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _build_item(stop: UnhandledStop) -> dict[str, Json]:
    error = stop.error
    return {
        "run": stop.run,
        "workflow": stop.workflow,
        "step": error.step or None,
        "error": {
            "message": error.message,
            "kind": error.kind,
            "summary": error.summary,
            "item": error.item,
            "details": error.details,
        },
        "in_doubt": stop.in_doubt,
    }
