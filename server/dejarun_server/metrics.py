"""Prometheus metrics."""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from dejarun import HistoryError
from dejarun.serving import Catalog, Dispatcher

_QUERY_TIMEOUT_SECONDS = 3
_DURATION_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)
_STATUS_CODES = (200, 202, 204, 400, 401, 403, 404, 405, 408, 409, 413, 422, 500, 503)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._runs = Counter(
            "dejarun_runs", "Runs that ended or paused", ["workflow", "status"], registry=registry
        )
        self._durations = Histogram(
            "dejarun_run_seconds",
            "Time from a run's start or continuation to its end or pause",
            ["workflow"],
            buckets=_DURATION_BUCKETS,
            registry=registry,
        )
        self._skipped = Counter(
            "dejarun_skipped_fires", "Fires not run", ["workflow", "reason"], registry=registry
        )
        self._responses = Counter("dejarun_http_answers", "Answers", ["code"], registry=registry)
        self._worker_events = {
            "takeover": Counter(
                "dejarun_takeovers", "Runs taken over from a lost worker", registry=registry
            ),
            "fenced": Counter(
                "dejarun_fenced_segments", "Runs that this worker had lost", registry=registry
            ),
        }
        self._queue_depth = Gauge(
            "dejarun_queue_depth", "Due runs that wait for a worker", registry=registry
        )
        self._oldest_wait = Gauge(
            "dejarun_queue_oldest_wait_seconds", "The longest wait of a due run", registry=registry
        )
        for code in _STATUS_CODES:
            self._responses.labels(code)

    def register_gauges(self, catalog: Catalog, dispatcher: Dispatcher) -> None:
        gauges = {
            "runs_running": ("Runs that this server is executing", lambda: dispatcher.running),
            "runs_queued": ("Runs that wait to start", lambda: dispatcher.queued),
            "workflows_served": ("Workflows that are served", lambda: len(catalog.deployed)),
            "workflows_faulty": ("Files not served as they are now", lambda: len(catalog.errors)),
        }
        for name, (description, get_value) in gauges.items():
            Gauge(f"dejarun_{name}", description, registry=self._registry).set_function(get_value)

    def register_workflow(self, workflow: str) -> None:
        """Export the series of `workflow` at zero, so that `increase()` counts their first
        event."""
        for status in ("completed", "failed", "canceled", "paused"):
            self._runs.labels(workflow, status)
        for reason in ("missed", "overlap"):
            self._skipped.labels(workflow, reason)
        self._durations.labels(workflow)

    def count_ended_run(self, workflow: str, status: str, seconds: float) -> None:
        self._runs.labels(workflow, status).inc()
        self._durations.labels(workflow).observe(seconds)

    def count_worker_event(self, event: str) -> None:
        self._worker_events[event].inc()

    def count_skipped_occurrences(self, workflow: str, reason: str, count: int) -> None:
        self._skipped.labels(workflow, reason).inc(count)

    async def count_response(self, _: web.Request, response: web.StreamResponse) -> None:
        self._responses.labels(response.status).inc()

    async def build_response(self, dispatcher: Dispatcher) -> web.Response:
        depth = oldest_wait = math.nan  # the other metrics matter most while the history is down
        with suppress(HistoryError, TimeoutError):
            async with asyncio.timeout(_QUERY_TIMEOUT_SECONDS):
                depth, oldest_wait = await dispatcher.measure_queue()
        self._queue_depth.set(depth)
        self._oldest_wait.set(oldest_wait)
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(self._registry), headers=headers)
