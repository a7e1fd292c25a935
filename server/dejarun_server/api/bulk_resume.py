"""Executes a bulk resume in the server, independently of the connection that requested it."""

from __future__ import annotations

import asyncio
import logging

from aiohttp import web

from dejarun import Project
from dejarun.incidents import (
    BulkResume,
    BulkResumeReport,
    list_resumable_runs,
    load_current_workflows,
    parse_resume_rate,
    preview_bulk_resume,
)
from dejarun.serving import Dispatcher
from dejarun_server.api import schemas
from dejarun_server.responses import create_json_response

log = logging.getLogger(__name__)

_tasks: set[asyncio.Task[BulkResumeReport]] = set()  # the event loop has only weak references


async def resume_similar_runs(
    project: Project, dispatcher: Dispatcher, run: str, arguments: schemas.ResumeAll, by: str
) -> web.Response:
    interval_seconds = parse_resume_rate(arguments.rate)
    runs = await list_resumable_runs(project, run)
    if arguments.dry_run:
        preview = await preview_bulk_resume(
            project, runs, keep=arguments.keep, variables=arguments.variables
        )
        return create_json_response(preview.to_json())
    dispatcher.check_open()
    if runs:  # so that an invalid workflow file is the response, and not only a log line
        await load_current_workflows(project, runs[-1].id)
    bulk_resume = BulkResume(
        project,
        runs,
        interval_seconds=interval_seconds,
        concurrency=arguments.concurrency,
        keep=arguments.keep,
        variables=arguments.variables,
        by=by,
        longest_sleep=dispatcher.longest_sleep,
        check_open=dispatcher.check_open,
        on_start=dispatcher.track_segment,
    )
    _tasks.add(task := asyncio.create_task(bulk_resume.execute()))
    task.add_done_callback(_log_outcome)
    if arguments.wait:
        return create_json_response((await asyncio.shield(task)).to_json())
    return create_json_response(bulk_resume.report.to_json(), 202)


def _log_outcome(task: asyncio.Task[BulkResumeReport]) -> None:
    _tasks.discard(task)
    if task.cancelled():
        return
    if error := task.exception():
        log.error("a bulk resume failed: %s", error)
    else:
        log.info("bulk resume: %s", task.result().format_counts())
