"""The process of `dejarun worker`: a server without triggers, webhooks or API."""

from __future__ import annotations

import asyncio
import logging

from aiohttp import web

from dejarun import Project
from dejarun.serving import ServerSettings
from dejarun_server.server import Server

log = logging.getLogger(__name__)


class WorkerServer(Server):
    accepts_runs = False

    def __init__(self, project: Project, settings: ServerSettings, *, listen: bool) -> None:
        """Create a worker. If `listen`, it serves `/healthz` and `/metrics`."""
        super().__init__(project, settings)
        self._should_listen = listen

    async def _start_listening(self, runner: web.AppRunner) -> web.TCPSite | None:
        return await super()._start_listening(runner) if self._should_listen else None

    async def _register_triggers(self) -> None:
        for workflow in self._catalog.deployed.values():
            self._metrics.register_workflow(workflow.main.name)

    def _log_triggers(self) -> None:
        log.info("executing up to %d runs at a time", self._settings.max_running)

    async def _prune_periodically(self) -> None:
        await asyncio.Event().wait()  # servers prune
