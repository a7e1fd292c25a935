"""Polls an n8n server, and records an alert for each new failure and each recovery.

n8n lists executions by id, which is their order of creation, and a waiting execution can fail
months later. So no cursor is kept: each handled failure is marked in the history, and all pages
are scanned periodically.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from dejarun import DejarunError, HistoryError, Project, UsageError
from dejarun.alerts import AlertTracker
from dejarun.common.items import compute_fingerprint
from dejarun_n8n.conversion.converter import derive_workflow_name
from dejarun_n8n.server.client import FAILURE_STATUSES, ApiError, ExecutionSummary, N8nClient
from dejarun_n8n.server.import_thread import import_in_thread
from dejarun_n8n.server.pulling import PulledExecution, is_server_error
from dejarun_n8n.workflow_files import find_imported_name

log = logging.getLogger(__name__)

_FULL_SCAN_SECONDS = 300
_RETENTION_SECONDS = 10 * 366 * 86_400
_RECOVERY_WINDOW_SECONDS = 90 * 86_400
_FAILED_NODE_SECONDS = 14 * 86_400
_MAX_FETCH_TRIES = 3
_PARENT_TIMEOUT_SECONDS = 60
_RECOVERY_PAGE_SIZE = 20


class _FailingWorkflow(Struct):
    id: str
    name: str
    failed_at: float


class _WorkflowName(Struct):
    name: str | None = None


class _ExecutionHeader(Struct, rename="camel"):
    workflow_data: _WorkflowName | None = None


class FailureWatcher:
    def __init__(self, project: Project, alerts: AlertTracker) -> None:
        """Raises UsageError if `[n8n]` is invalid or there is no API key."""
        self._project = project
        self._alerts = alerts
        self._store = alerts.key_values
        self._client = N8nClient(project)
        self._prefix = f"n8n-watch:{compute_fingerprint(str(self._client.url))}:"
        self._handled: set[str] = set()
        self._fetch_tries: Counter[str] = Counter()
        self._deferred: dict[str, tuple[PulledExecution, float]] = {}
        """Each failed sub-execution that waits for its parent's outcome, and its deadline."""
        self._next_full_scan = 0.0

    async def load_start_time(self) -> float:
        """Return the Unix time before which failures raise no alert. The first call stores it."""
        key = f"{self._prefix}start"
        if (start_time := await self._store.get_value(key, float)) is None:
            await self._store.put_value(key, start_time := time.time(), _RETENTION_SECONDS)
        return start_time

    async def run(self, on_change: Callable[[], None], second: float = 1) -> None:
        """Poll until cancelled, and call `on_change` after an alert has changed."""
        last_error = None
        while True:
            try:
                await self.poll_server(on_change)
                if last_error:
                    log.info("%s answers again.", self._client.url)
                last_error = None
            except DejarunError as error:
                if error.message != last_error:
                    log.warning("Cannot follow n8n, will keep trying: %s", error.message)
                last_error = error.message
            await asyncio.sleep(self._client.settings.poll_seconds * second)

    async def poll_server(self, on_change: Callable[[], None]) -> None:
        is_full_scan = time.monotonic() >= self._next_full_scan
        for summary in await self._list_new_failures(is_full_scan):
            if await self._record_failure(summary):
                key = _get_key(summary)
                await self._store.put_value(f"{self._prefix}handled:{key}", key, _RETENTION_SECONDS)
                self._handled.add(key)
                self._fetch_tries.pop(key, None)
                self._deferred.pop(key, None)
                on_change()
        if is_full_scan:
            self._next_full_scan = time.monotonic() + _FULL_SCAN_SECONDS
        if await self._record_recoveries():
            on_change()

    async def _list_new_failures(self, is_full_scan: bool) -> list[ExecutionSummary]:
        """Return the failures that have raised no alert: oldest first, and parents first."""
        start_time = await self.load_start_time()
        failures: dict[str, ExecutionSummary] = {}
        for status in FAILURE_STATUSES:
            async for page in self._client.iterate_executions(status):
                candidates = [
                    summary
                    for summary in page
                    if summary.stop_seconds >= start_time and not summary.is_attended
                ]
                new = {_get_key(s): s for s in candidates if not await self._is_handled(s)}
                failures |= new
                if not (new or is_full_scan):
                    break
        return sorted(
            failures.values(),
            key=lambda s: (True, s.start_seconds) if s.is_called else (False, s.stop_seconds),
        )

    async def _is_handled(self, summary: ExecutionSummary) -> bool:
        key = _get_key(summary)
        if key not in self._handled:
            stored_key = await self._store.get_value(f"{self._prefix}handled:{key}", str)
            self._handled.update([stored_key] if stored_key else [])
        return key in self._handled

    async def _record_failure(self, summary: ExecutionSummary) -> bool:
        """Import the execution and record its alert. Return False to retry at the next poll.

        Repeating it after a crash adds no alert, because an alert lists each run once.
        """
        execution_id, data = str(summary.id), b""
        pulled, deadline = self._deferred.get(_get_key(summary), (None, None))
        try:
            if pulled is None:
                data = await self._client.fetch_execution(execution_id)
                pulled = await import_in_thread(self._project, data)
        except HistoryError:
            raise
        except UsageError as error:
            is_gone = isinstance(error, ApiError) and error.http_status == 404
            if is_server_error(error) or (isinstance(error, ApiError) and not is_gone):
                await self._client.check_access()  # an outage must not count as a try
                self._fetch_tries[_get_key(summary)] += 1
                if self._fetch_tries[_get_key(summary)] < _MAX_FETCH_TRIES:
                    return False
            log.warning("Execution %s was not imported: %s", execution_id, error.message)
        except Exception:  # one execution must not stop the alerts of the others
            log.exception("Execution %s was not imported.", execution_id)
        if pulled:
            if pulled.failed_node_start is not None:
                key = f"{self._prefix}failed-node:{_get_key(summary)}"
                await self._store.put_value(key, pulled.failed_node_start, _FAILED_NODE_SECONDS)
            is_covered = await self._is_covered_by_parent(summary, pulled.parent_id)
            deadline = deadline or time.monotonic() + _PARENT_TIMEOUT_SECONDS
            if is_covered is None and time.monotonic() < deadline:
                self._deferred[_get_key(summary)] = pulled, deadline
                return False
            if is_covered:
                return True
            run = pulled.execution.run
            name = run.workflow
            await self._alerts.record_external_failure(name, execution_id, run)
        else:
            name = self._find_workflow_name(summary, data)
            await self._alerts.record_external_failure(name, execution_id, None)
        key = f"{self._prefix}failing:{summary.workflow_id}"
        earlier = await self._store.get_value(key, _FailingWorkflow)
        failed_at = max(summary.stop_seconds, earlier.failed_at if earlier else 0)
        workflow = _FailingWorkflow(str(summary.workflow_id), name, failed_at)
        await self._store.put_value(key, workflow, _RECOVERY_WINDOW_SECONDS)
        return True

    async def _is_covered_by_parent(
        self, summary: ExecutionSummary, parent_id: str | None
    ) -> bool | None:
        """Return whether the failure needs no alert of its own, or None if that is not known yet.

        It needs none if the parent is manual, or failed in the node run that made the call.
        """
        if parent_id is None or not summary.is_called:
            return False
        try:
            parent = await self._client.fetch_summary(parent_id)
        except UsageError as error:
            return None if is_server_error(error) else False
        if parent.is_attended:
            return True
        if parent.status not in FAILURE_STATUSES:
            return False if parent.status in ("success", "canceled") else None
        if not await self._is_handled(parent):
            return None
        key = f"{self._prefix}failed-node:{_get_key(parent)}"
        node_start = await self._store.get_value(key, float)
        return node_start is not None and node_start <= summary.start_seconds <= parent.stop_seconds

    def _find_workflow_name(self, summary: ExecutionSummary, data: bytes) -> str:
        if name := find_imported_name(self._project, str(summary.workflow_id)):
            return name
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if workflow := msgspec.json.decode(data, type=_ExecutionHeader).workflow_data:
                return derive_workflow_name(workflow.name)
        return f"workflow {summary.workflow_id}"

    async def _record_recoveries(self) -> bool:
        """Mark the alerts of workflows that have succeeded since. Return whether there were any."""
        has_recovery, prefix = False, f"{self._prefix}failing:"
        for workflow in await self._store.list_by_prefix(prefix, _FailingWorkflow):
            pages = self._client.iterate_executions("success", workflow.id, _RECOVERY_PAGE_SIZE)
            for summary in await anext(pages):
                if summary.start_seconds > workflow.failed_at and not summary.is_attended:
                    await self._alerts.record_external_success(workflow.name, str(summary.id))
                    await self._store.pop_value(prefix + workflow.id, _FailingWorkflow)
                    has_recovery = True
                    break
        return has_recovery


def _get_key(summary: ExecutionSummary) -> str:
    """Return the execution's identity. A reinstalled n8n reuses ids, so it has the start time."""
    return f"{summary.id}:{summary.start_seconds}"
