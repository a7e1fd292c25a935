"""Finds and loads recorded runs, and marks as failed those whose process has exited."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from cachetools import LRUCache

from dejarun.common.errors import NoRecord, NotFound, UsageError

if TYPE_CHECKING:
    from dejarun.engine.services import Services
    from dejarun.records.entries import RunInfo
    from dejarun.records.events import Event
    from dejarun.runs.leg import Leg
    from dejarun.runs.recorded import RecordedRun
    from dejarun.workflow.model import Workflow

_MAX_RUN_COUNT = 2**31 - 1
_MAX_CACHED_RECORDS = 4
_POLL_SECONDS = 0.05


class RunReader:
    def __init__(self, services: Services, active_runs: Mapping[str, Leg]) -> None:
        """Create a reader. `active_runs` holds the runs that this process executes, by run id."""
        self.services = services
        self.active_runs = active_runs
        self._records: LRUCache[str, RecordedRun] = LRUCache(_MAX_CACHED_RECORDS)

    async def find_run(self, run: str, workflow: str | None = None) -> RunInfo:
        if handle := self.active_runs.get(run):
            await handle.runner.recorder.flush()
        runs = self.services.history.runs
        if run == "last-failed":
            await self.recover_orphaned_runs()
        info = await runs.find_run(run, workflow)
        if info.status == "running" and await self.recover_orphaned_runs():
            return await runs.find_run(info.id)
        return info

    async def load_record(self, info: RunInfo, attempt: int | None = None) -> RecordedRun:
        from dejarun.runs.recorded import RecordedRun

        if attempt is not None and not 1 <= attempt <= info.attempt:
            raise NotFound(f"Run {info.short_id} has attempts 1 to {info.attempt}.")
        if attempt is not None and attempt < info.attempt:
            record = RecordedRun(self.services, self.services.history, info, attempt)
        else:
            record = self._records.get(info.id) or RecordedRun(
                self.services, self.services.history, info
            )
            self._records[info.id] = record
        await record.load_new_entries(info)
        return record

    async def list_recent_runs(
        self, workflow: Workflow, limit: int | None, run: str | None = None
    ) -> list[RunInfo]:
        """List up to `limit` runs of `workflow` or its callers, newest first, from `run` on."""
        if (limit := 1 if limit is None else limit) < 1:
            raise UsageError("The number of runs must be 1 or more.")
        await self.recover_orphaned_runs()
        infos = [await self.find_run(run, workflow.name)] if run else []
        if len(infos) < limit:
            infos += await self.services.history.runs.list_runs(
                workflow.name,
                limit=min(limit - len(infos), _MAX_RUN_COUNT),
                before=infos[0].id if infos else None,
                or_called=True,
            )
        if not infos:
            message = f"There is no recorded run of `{workflow.name}` to check against."
            raise NoRecord(message, hint=self.format_first_run_hint(workflow))
        return infos

    def format_first_run_hint(self, workflow: Workflow) -> str:
        """Return the command that records a run. It does not run a workflow that n8n runs."""
        if workflow.is_n8n and workflow.id and "n8n" in self.services.settings.tables:
            return f"dejarun pull last --n8n --workflow {workflow.source.name}"
        return f"dejarun run {workflow.source.name}"

    async def wait_until_stopped(self, run: str) -> RunInfo:
        while (info := await self.find_run(run)).status == "running":
            await asyncio.sleep(_POLL_SECONDS)
        return info

    async def iter_events(
        self, after: int, run: str | None, *, steps: bool, follow: bool
    ) -> AsyncIterator[Event]:
        run = run and (await self.find_run(run)).id
        while True:
            await self.recover_orphaned_runs()
            events, cursor = await self.services.history.events.list_events(after, run, steps=steps)
            for event in events:
                yield event
            if cursor == after:
                if not follow:
                    return
                await asyncio.sleep(_POLL_SECONDS)
            after = cursor

    async def recover_orphaned_runs(self) -> bool:
        history = self.services.history
        has_orphans = False
        live_owners = set()
        for id, owner, _ in await history.runs.list_owned_runs():
            if id in self.active_runs or owner in live_owners:
                continue
            if await history.leases.is_another_alive(owner):
                live_owners.add(owner)
                continue
            if not await history.is_writable():
                break
            # The run may have ended, or changed owner, since the first query.
            info = await history.runs.find_run(id)
            if id not in self.active_runs and (id, owner) in [
                row[:2] for row in await history.runs.list_owned_runs()
            ]:
                from dejarun.runs.recovery import fail_orphaned_run

                await fail_orphaned_run(history, await self.load_record(info))
            has_orphans = True
        return has_orphans
