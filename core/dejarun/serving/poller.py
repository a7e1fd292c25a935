"""Starts one run per polled event, across any number of servers and restarts.

A trigger's cursor is stored with the shared state, and advances by compare-and-set in the
transaction that creates the event's run.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dejarun.common.errors import DejarunError, NodeError
from dejarun.common.items import compute_fingerprint, decode_json, encode_json
from dejarun.nodes.event_sources import PolledEvent, PollSource
from dejarun.runs.inputs import convert_input_items
from dejarun.serving.catalog import DeployedWorkflow
from dejarun.serving.dispatcher import Dispatcher, Overloaded
from dejarun.storage.batch import CommitState, StateUpdate

if TYPE_CHECKING:
    from dejarun.project import Project

log = logging.getLogger(__name__)

# The line break separates this namespace from those of `$state`, which are workflow names.
_NAMESPACE = "\npoll-cursors"


@dataclass(frozen=True)
class PolledTrigger:
    deployed: DeployedWorkflow
    trigger: str
    source: PollSource


class Poller:
    def __init__(self, project: Project, dispatcher: Dispatcher) -> None:
        self._services = project.services
        self._store = project.services.history.shared_state
        self._dispatcher = dispatcher
        self._tasks: list[asyncio.Task[None]] = []
        self._admission_lock = asyncio.Lock()

    async def set_triggers(self, triggers: Iterable[PolledTrigger]) -> None:
        """Poll `triggers` from now on, and no others."""
        await self.stop_polling()
        for trigger in triggers:
            # The initial cursor is stored now, so that events count from now even if the source
            # is unreachable until after a restart. The first poll reports any error.
            with suppress(NodeError, DejarunError):
                await self._load_cursor(trigger)
            self._tasks.append(asyncio.create_task(self._poll_forever(trigger)))

    async def stop_polling(self) -> None:
        async with self._admission_lock:  # a run must not be canceled while it is being recorded
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    @property
    def _environment(self) -> str:
        return self._services.settings.environment or ""

    async def _poll_forever(self, trigger: PolledTrigger) -> None:
        name, previous_error = f"`{trigger.trigger}` of {trigger.deployed.main.name}", None
        while not self._dispatcher.draining:
            has_more = False
            try:
                has_more = await self._poll_once(trigger)
                if previous_error:
                    log.info("the trigger %s polls again", name)
                previous_error = None
            except Overloaded:
                pass  # the events stay at the source
            except Exception as error:
                message = self._services.secrets.mask_text(str(error) or repr(error))
                if message != previous_error:
                    log.error("the trigger %s cannot poll: %s", name, message)
                previous_error = message
            await asyncio.sleep(0 if has_more else trigger.source.every)

    async def _poll_once(self, trigger: PolledTrigger) -> bool:
        """Start the runs of one poll, and return whether more events may be waiting."""
        key, cursor = await self._load_cursor(trigger)
        result = await trigger.source.poll(self._services, decode_json(cursor))
        for event in result.events:
            next_cursor = encode_json(event.cursor)
            commit = self._build_commit(key, cursor, next_cursor)
            async with self._admission_lock:
                if not await self._admit_event(trigger, event, commit):
                    return False  # another server advanced the cursor
            cursor = next_cursor
        return result.has_more

    async def _admit_event(
        self, trigger: PolledTrigger, event: PolledEvent, commit: CommitState
    ) -> bool:
        if event.item is None:
            return await self._store.commit_values(commit)
        items = convert_input_items([event.item], self._services)
        accepted = await self._dispatcher.admit_run(
            trigger.deployed, trigger.trigger, items, "poll", commit, now=False
        )
        return accepted is not None

    async def _load_cursor(self, trigger: PolledTrigger) -> tuple[str, bytes]:
        """Return the key and the JSON of the trigger's cursor, which is created if absent."""
        identity = trigger.source.identify(self._services)
        key = compute_fingerprint([trigger.deployed.main.name, trigger.trigger, identity])
        while key not in (cursors := await self._store.load_values(self._environment, _NAMESPACE)):
            initial_cursor = encode_json(trigger.source.initial_cursor)
            await self._store.commit_values(self._build_commit(key, None, initial_cursor))
        return key, cursors[key]

    def _build_commit(self, key: str, expected: bytes | None, cursor: bytes) -> CommitState:
        return CommitState(self._environment, [StateUpdate(_NAMESPACE, key, expected, cursor)])
