"""Pauses and cancels a run, whichever process is executing it."""

from __future__ import annotations

from dejarun.common.errors import Conflict
from dejarun.records.entries import RunInfo
from dejarun.runs.reader import RunReader
from dejarun.runs.recovery import cancel_paused_run, pause_pending_run


async def pause_run(reader: RunReader, run: str) -> RunInfo:
    history, info = reader.services.history, await reader.find_run(run)
    while info.status != "paused" and not await _request_stop(reader, info.id, "pause"):
        record = await reader.load_record(info := await reader.find_run(info.id))
        if info.status not in ("running", "paused", "pending") or info.origin == "imported":
            raise Conflict(f"Run {info.short_id} is not running.")
        if info.status == "pending" and await pause_pending_run(history, record):
            break
    if info.status == "paused" and info.waiting and info.waiting.reason != "approval":
        # A server would otherwise continue the run at its wake time.
        await history.runs.clear_wake_time(info.id)
    return info


async def cancel_run(reader: RunReader, run: str) -> RunInfo:
    while not await _request_stop(reader, (info := await reader.find_run(run)).id, "cancel"):
        if info.status not in ("running", "paused", "pending"):
            raise Conflict(f"Run {info.short_id} is already {info.status}.")
        if info.origin == "imported":
            raise Conflict(f"Run {info.short_id} was imported. Cancel it where it was made.")
        record = await reader.load_record(await reader.find_run(info.id))
        is_idle = record.info.status in ("paused", "pending")
        if is_idle and await cancel_paused_run(reader.services.history, record):
            break
    return info


async def _request_stop(reader: RunReader, run: str, request: str) -> bool:
    if handle := reader.active_runs.get(run):
        handle.cancel() if request == "cancel" else handle.pause()
        return True
    return await reader.services.history.runs.request_stop(run, request)
