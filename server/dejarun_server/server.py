"""Assemble the server's components, and manage startup and shutdown."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import web

from dejarun import HistoryError, Project, UsageError, retention
from dejarun.serving import (
    Catalog,
    DeployedWorkflow,
    Poller,
    Scheduler,
    ServerSettings,
    TokenAuthenticator,
    create_dispatcher,
    iter_polled_triggers,
    iter_schedules,
    iter_webhook_routes,
    list_route_claims,
)
from dejarun_server.addresses import format_url, is_loopback
from dejarun_server.api.handlers import ApiDependencies
from dejarun_server.api.routes import Api
from dejarun_server.body_reader import BodyReader
from dejarun_server.metrics import Metrics
from dejarun_server.responses import create_json_response, handle_errors
from dejarun_server.webhooks.cors import add_cors_headers
from dejarun_server.webhooks.handler import Webhooks

log = logging.getLogger(__name__)

_BACKLOG = 1024
_HEALTH_TIMEOUT_SECONDS = 5
_IDLE_CONNECTION_SECONDS = 120
_PRUNE_INTERVAL_SECONDS = 3600


class Server:
    accepts_runs = True

    def __init__(
        self, project: Project, settings: ServerSettings, *, is_worker: bool = True
    ) -> None:
        self._project = project
        self._settings = settings
        self._retention = retention.get_retention_policy(project)
        self._startup_values = _read_startup_values(project)
        self._metrics = Metrics()
        self._catalog = Catalog(project, self._list_route_claims)
        self._dispatcher = create_dispatcher(
            project,
            settings,
            self._metrics.count_ended_run,
            self._metrics.count_worker_event,
            accepts_runs=self.accepts_runs,
            is_worker=is_worker,
        )
        self._scheduler = Scheduler(
            project, self._dispatcher, self._metrics.count_skipped_occurrences
        )
        self._poller = Poller(project, self._dispatcher)
        self._metrics.register_gauges(self._catalog, self._dispatcher)
        self._body_reader = body_reader = BodyReader(project.limits.request_bytes)
        self._webhooks = Webhooks(project, self._dispatcher, body_reader)
        self._authenticator = TokenAuthenticator(project)
        dependencies = ApiDependencies(project, self._catalog, self._dispatcher, self._scheduler)
        self._api = Api(dependencies, self._authenticator, body_reader)
        self._stop_requested, self._cancel_requested = asyncio.Event(), asyncio.Event()

    async def serve_forever(self, *, bot: bool, on_ready: Callable[[str | None], None]) -> None:
        """Serve until SIGTERM or SIGINT. A second signal cancels the runs that are still active."""
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._on_signal)
        await self._dispatcher.prepare_history()
        await self._catalog.load_workflows()
        runner = self._build_runner()
        await runner.setup()
        try:
            site = await self._start_listening(runner)
            await self._register_triggers()
            gc.freeze()  # everything loaded so far is permanent, so collections can skip it
            on_ready(format_url(*runner.addresses[0][:2]) if site else None)
            self._log_triggers()
            await self._run_until_stopped(site, bot)
        finally:
            await self._poller.stop_polling()
            await self._api.close()
            await runner.cleanup()

    async def _run_until_stopped(self, site: web.TCPSite | None, bot: bool) -> None:
        # These two loops start runs, so they are never cancelled: they exit on their own.
        run_loops = [self._dispatcher.run_loop(), self._scheduler.run_loop()]
        background_jobs: list[Coroutine[Any, Any, object]] = [
            self._stop_requested.wait(),
            self._watch_files(),
        ]
        background_jobs.append(self._prune_periodically())
        background_jobs += [self._run_bot()] if bot else []
        tasks = [asyncio.create_task(coroutine) for coroutine in (*run_loops, *background_jobs)]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        log.info("stopping; %d runs are executing", self._dispatcher.running)
        if site:
            await site.stop()
        self._scheduler.wake_loop()
        try:
            await self._dispatcher.drain_runs(self._cancel_requested)
        finally:
            for task in tasks[len(run_loops) :]:
                task.cancel()
            await asyncio.wait(tasks)
        for task in done:
            task.result()

    def _build_runner(self) -> web.AppRunner:
        app = web.Application(middlewares=[handle_errors])
        app.router.add_get("/healthz", self._check_health)
        app.router.add_get("/metrics", self._get_metrics)
        if self.accepts_runs:
            app.router.add_route("*", "/webhook/{path:.*}", self._webhooks.handle_request)
            self._api.add_routes(app.router)
        app.on_response_prepare.append(add_cors_headers)
        app.on_response_prepare.append(self._metrics.count_response)
        # No access log: a URL may hold a credential, and the history has every run.
        return web.AppRunner(
            app,
            access_log=None,
            shutdown_timeout=2,
            keepalive_timeout=_IDLE_CONNECTION_SECONDS,
            auto_decompress=False,
        )

    async def _start_listening(self, runner: web.AppRunner) -> web.TCPSite | None:
        host, port = self._settings.host, self._settings.port
        site = web.TCPSite(runner, host, port, backlog=_BACKLOG)
        try:
            await site.start()
        except (OSError, UnicodeError) as error:
            error_number = getattr(error, "errno", None) or 0
            reason = os.strerror(error_number) if error_number > 0 else "there is no such address"
            message = f"Cannot listen on {format_url(host, port)}: {reason}."
            command = "serve" if self.accepts_runs else "worker"
            raise UsageError(message, hint=f"dejarun {command} --host HOST --port PORT") from None
        return site

    def _on_signal(self) -> None:
        (self._cancel_requested if self._stop_requested.is_set() else self._stop_requested).set()

    def _list_route_claims(self, deployed: DeployedWorkflow) -> list[str]:
        return list_route_claims(deployed, self._project.secrets)

    async def _register_triggers(self) -> None:
        deployed = self._catalog.deployed.values()
        self._webhooks.set_routes(iter_webhook_routes(self._catalog, self._project.secrets))
        for workflow in deployed:
            self._metrics.register_workflow(workflow.main.name)
        await self._poller.set_triggers(
            [trigger for workflow in deployed for trigger in iter_polled_triggers(workflow)]
        )
        await self._scheduler.set_schedules(
            schedule for workflow in deployed for schedule in iter_schedules(workflow)
        )

    def _apply_settings(self) -> None:
        """Apply the settings of dejarun.toml, after the catalog has reloaded and validated it."""
        project = self._project
        self._retention = retention.get_retention_policy(project)
        self._body_reader.max_bytes = project.limits.request_bytes
        self._dispatcher.apply_settings(project.settings.parse_section("server", ServerSettings))
        for name, value in _read_startup_values(project).items():
            if value != self._startup_values[name]:
                log.warning("%s has changed, and needs a restart of the server", name)

    def _log_triggers(self) -> None:
        for deployed in self._catalog.deployed.values():
            triggers = [
                *self._list_route_claims(deployed),
                *(str(s.recurrence) for s in iter_schedules(deployed)),
                *(trigger.source.label for trigger in iter_polled_triggers(deployed)),
            ]
            log.info("%s: %s", deployed.main.name, ", ".join(triggers) or "no webhook or schedule")
        if not self._authenticator.is_enabled:
            log.info("the API is off; set DEJARUN_API_TOKEN to turn it on")

    async def _watch_files(self) -> None:
        while True:
            await self._catalog.reload_on_change()
            self._apply_settings()
            while True:
                try:
                    await self._register_triggers()
                    break
                except HistoryError as error:
                    log.error("%s", error.message)
                    await asyncio.sleep(1)

    async def _prune_periodically(self) -> None:
        while True:
            with suppress(HistoryError):  # the dispatcher logs history errors
                policy = self._retention
                if policy and (pruned := await retention.prune_runs(self._project, policy)).total:
                    log.info("pruned %d runs, as [retention] says", pruned.total)
            await asyncio.sleep(_PRUNE_INTERVAL_SECONDS)

    async def _run_bot(self) -> None:
        from dejarun_bot.service import run_bot

        await run_bot(self._project, longest_sleep=self._settings.longest_sleep)

    async def _check_health(self, _: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(_HEALTH_TIMEOUT_SECONDS):
                await self._project.cursor()  # an unreadable history results in a 503
        except TimeoutError:
            message = f"The history did not respond for {_HEALTH_TIMEOUT_SECONDS} s."
            raise HistoryError(message) from None
        if self._dispatcher.is_failing:
            raise HistoryError("The job queue cannot be read. The log has the cause.")
        stopping = self._dispatcher.draining
        report = {"status": "stopping" if stopping else "ok", "faulty": len(self._catalog.errors)}
        return create_json_response(report, 503 if stopping else 200)

    async def _get_metrics(self, request: web.Request) -> web.Response:
        if not is_loopback(self._settings.host):  # the metrics contain workflow names
            self._authenticator.authenticate_request(request.headers)
        return await self._metrics.build_response(self._dispatcher)


def _read_startup_values(project: Project) -> dict[str, object]:
    """Return the settings that take effect only after a restart, by name."""
    server = project.settings.parse_section("server", ServerSettings)
    return {
        "server.host": server.host,
        "server.port": server.port,
        "server.max_running": server.max_running,
        "server.takeover_seconds": server.takeover_seconds,
        "limits.script_bytes": project.limits.script_bytes,
        "[slack]": project.settings.tables.get("slack"),
    }
