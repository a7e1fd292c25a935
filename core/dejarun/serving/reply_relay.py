"""Relays responses and results from the worker of a run to the server whose caller waits for it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.common.errors import HistoryError
from dejarun.engine.options import RunOptions, RunResult
from dejarun.records.entries import RunStatus
from dejarun.runs.handover import list_stopped_runs, load_result
from dejarun.serving.dispatcher import CALLER_SLEEP_SECONDS, Respond
from dejarun.serving.webhook_responses import WebhookResponse
from dejarun.storage.batch import SendReply

if TYPE_CHECKING:
    from dejarun.project import Project
    from dejarun.runs.leg import Leg
    from dejarun.runs.recorded import RecordedRun
    from dejarun.storage.store import JobQueue

_POLL_SECONDS = 0.05
_DELETE_INTERVAL_SECONDS = 1


def build_segment_options(
    record: RecordedRun, longest_sleep: float, get_segment: Callable[[], Leg]
) -> RunOptions:
    """Return a worker's options for the next segment of `record`, which `get_segment` returns.

    If a caller may still be waiting, `respond` commits the response with the run's journal.
    """
    handover = record.legs[0].handover
    has_only_short_waits = all(
        (waiting := ended.waiting)
        and waiting.reason != "approval"
        and waiting.until is not None
        and waiting.until - ended.at <= CALLER_SLEEP_SECONDS + 1
        for ended in record.endings
    )
    if not (handover and handover.has_caller and has_only_short_waits):
        return RunOptions(longest_sleep=longest_sleep)

    def send_reply(fields: object) -> None:
        response = WebhookResponse.from_json(fields).to_bytes()
        get_segment().runner.recorder.add_operation(
            SendReply(response, handover.has_idempotency_key)
        )

    return RunOptions(respond=send_reply, longest_sleep=longest_sleep)


@dataclass(slots=True)
class _Caller:
    respond: Respond | None
    """None once it has been called."""
    ended: asyncio.Future[RunResult | None]


class ReplyRelay:
    """Holds this server's waiting callers, and polls for all of them in one query."""

    def __init__(self, project: Project, queue: JobQueue) -> None:
        self.callers: dict[str, _Caller] = {}
        self._project = project
        self._queue = queue
        self._wake_event = asyncio.Event()
        self._announced_ids: set[str] = set()
        self._collected_ids: list[str] = []

    def add_caller(self, run_id: str, respond: Respond) -> asyncio.Future[RunResult | None]:
        """Pass the run's response to `respond`, and return a future for the run's result.

        If `respond` returns True, the caller needs no result, and the future stays pending.
        """
        self.callers[run_id] = caller = _Caller(respond, asyncio.get_running_loop().create_future())
        if len(self.callers) == 1:
            self._wake_event.set()
        return caller.ended

    def release_callers(self) -> None:
        """Tell each caller that its run is pending, because this server stops."""
        while self.callers:
            run_id, caller = self.callers.popitem()
            caller.ended.set_result(RunResult(run_id, RunStatus.PENDING, []))

    async def relay_forever(self) -> None:
        await asyncio.gather(
            self._queue.watch_replies(self._on_reply), self._poll_forever(), self._delete_forever()
        )

    def _on_reply(self, run_id: str) -> None:
        if run_id in self.callers:
            self._announced_ids.add(run_id)
            self._wake_event.set()

    async def _poll_forever(self) -> None:
        next_poll_time = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self.callers else None):
                    await self._wake_event.wait()
            self._wake_event.clear()
            announced_ids, self._announced_ids = self._announced_ids, set()
            with suppress(HistoryError):  # the dispatcher logs history errors
                if self.callers and time.monotonic() >= next_poll_time:
                    await self._poll_all_runs()
                    next_poll_time = time.monotonic() + _POLL_SECONDS
                elif announced_ids:
                    await self._deliver_replies(list(announced_ids))

    async def _poll_all_runs(self) -> None:
        history, run_ids = self._project.services.history, list(self.callers)
        # A reply is committed before its run stops, so this order misses none.
        stopped = await list_stopped_runs(history, run_ids, CALLER_SLEEP_SECONDS)
        await self._deliver_replies(run_ids)
        for run in stopped:
            if run.id in self.callers:
                self._collected_ids.append(run.id)
                result = await load_result(await self._project.load_record(run))
                if caller := self.callers.pop(run.id, None):
                    caller.ended.set_result(result)

    async def _deliver_replies(self, run_ids: list[str]) -> None:
        for run_id, data in (await self._queue.read_replies(run_ids)).items():
            self._collected_ids.append(run_id)
            if (caller := self.callers.get(run_id)) and (respond := caller.respond):
                caller.respond = None
                if respond(WebhookResponse.from_bytes(data)):
                    del self.callers[run_id]

    async def _delete_forever(self) -> None:
        while True:
            await asyncio.sleep(_DELETE_INTERVAL_SECONDS)
            run_ids, self._collected_ids = self._collected_ids, []
            if run_ids:
                with suppress(HistoryError):
                    await self._queue.delete_callers(run_ids)
