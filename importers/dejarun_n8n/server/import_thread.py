"""Imports an execution on a separate thread, so that the caller's event loop stays responsive."""

from __future__ import annotations

import asyncio
import concurrent.futures
from contextlib import suppress

from dejarun import Project
from dejarun_n8n.handback.baselines import update_unedited_file
from dejarun_n8n.server.client import N8nClient
from dejarun_n8n.server.pulling import PulledExecution, import_with_sub_executions


async def import_in_thread(project: Project, data: bytes) -> PulledExecution:
    """Import the execution `data` with its sub-executions, and update their unedited files.

    Cancelling the call cancels the import at its next `await`, and waits for its cleanup.
    """
    cancellation: concurrent.futures.Future[None] = concurrent.futures.Future()

    async def import_until_cancelled() -> PulledExecution:
        task = asyncio.create_task(_import_execution(project, data))
        asyncio.wrap_future(cancellation).add_done_callback(lambda _: task.cancel())
        return await task

    thread_result = asyncio.get_running_loop().run_in_executor(
        None, lambda: asyncio.run(import_until_cancelled())
    )
    try:
        pulled = await asyncio.shield(thread_result)
    except asyncio.CancelledError:
        cancellation.set_result(None)
        with suppress(Exception, asyncio.CancelledError):
            await thread_result
        raise
    imports = (pulled.execution, *pulled.sub_executions)
    if any(imported.workflow.conversion.credentials for imported in imports):
        project.services.apply_settings(project.settings.reread_file())
    return pulled


async def _import_execution(caller: Project, data: bytes) -> PulledExecution:
    # A Project belongs to one event loop, so this thread opens its own.
    async with Project(caller.root, environment=caller.settings.environment) as project:
        pulled = await import_with_sub_executions(project, N8nClient(project), data)
        for imported in (pulled.execution, *pulled.sub_executions):
            update_unedited_file(project, imported.workflow.file, imported.run.workflow)
        return pulled
