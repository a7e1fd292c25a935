"""The API's handlers. A public method's name and docstring are its OpenAPI id and description."""

from __future__ import annotations

import asyncio
import re
from dataclasses import dataclass

from aiohttp import web

from dejarun import Json, Leg, Project, Workflow, reports
from dejarun.incidents import search_runs, serialize_match
from dejarun.serving import (
    AcceptedRun,
    Caller,
    Catalog,
    Dispatcher,
    DuplicateRequest,
    Scheduler,
    load_current_workflow,
    resolve_rerun_draft,
)
from dejarun_server.api import schemas
from dejarun_server.api.bulk_resume import resume_similar_runs
from dejarun_server.idempotency import read_request_key
from dejarun_server.responses import HttpError, create_json_response

EXPORT_TYPE = "application/vnd.dejarun.export"


@dataclass(frozen=True)
class ApiDependencies:
    project: Project
    catalog: Catalog
    dispatcher: Dispatcher
    scheduler: Scheduler


class ApiHandlers:
    """Handles one request. Each method returns a response, or the JSON body of a 200 response."""

    def __init__(self, dependencies: ApiDependencies, request: web.Request, caller: Caller) -> None:
        self._caller = caller
        self._dependencies = dependencies
        self._project = dependencies.project
        self._request = request
        self._path_parameters = request.match_info

    async def list_workflows(self, _: schemas.Nothing) -> Json:
        """List the deployed workflows, their schedules, and the files that have errors."""
        catalog = self._dependencies.catalog
        workflows = [
            {
                "workflow": deployed.main.name,
                "file": deployed.main.source.name,
                "triggers": [{"id": node.id, "type": node.type} for node in deployed.triggers],
            }
            for deployed in catalog.deployed.values()
        ]
        mask = self._project.secrets.mask_text
        errors = [{"file": file, "message": mask(text)} for file, text in catalog.errors.items()]
        schedules = await self._dependencies.scheduler.describe_schedules()
        return {"workflows": workflows, "schedules": schedules, "faults": errors}

    async def list_runs(self, arguments: schemas.RunFilter) -> Json:
        """List runs, newest first. `next` is null on the last page."""
        before = arguments.before or None
        is_time = bool(before and re.match(r"\d{4}-", before))
        matches = await search_runs(
            self._project,
            arguments.workflow,
            status=arguments.status,
            since=arguments.since,
            before=before if is_time else None,
            contains=arguments.contains,
            like=arguments.like,
            limit=arguments.limit + 1,
            before_run=(await self._project.find_run(before)).id
            if before and not is_time
            else None,
        )
        page = matches[: arguments.limit]
        return {
            "runs": [serialize_match(match) for match in page],
            "next": page[-1].run.id if len(matches) > len(page) else None,
        }

    async def read_run(self, arguments: schemas.StepPage) -> Json:
        """Return a run and its steps. `next` is null on the last page."""
        record = await self._project.record(self._path_parameters["run"], attempt=arguments.attempt)
        steps, next_cursor = record.list_step_page(arguments.cursor, arguments.limit)
        return {**reports.serialize_recorded_run(record, steps), "next": next_cursor}

    async def read_step(self, arguments: schemas.WhichAttempt) -> Json:
        """Return a step's input, outputs, resolved config and error."""
        record = await self._project.record(self._path_parameters["run"], attempt=arguments.attempt)
        step = record.step(self._path_parameters["step"])
        config = await self._project.resolved_config(record, step)
        return await reports.serialize_recorded_step(record, step, config)

    async def export(self, _: schemas.Nothing) -> web.Response:
        """Export the run in the format that `dejarun import` reads."""
        from dejarun.exports import export_run

        _info, data = await export_run(self._project, self._path_parameters["run"])
        return web.Response(body=data, content_type=EXPORT_TYPE)

    async def start(self, arguments: schemas.Start) -> web.Response:
        """Start a run. A repeated `Idempotency-Key` header starts no second one."""
        outcome = await self._dependencies.dispatcher.submit_run(
            self._dependencies.catalog.get_workflow(arguments.workflow),
            arguments.trigger,
            {} if arguments.input is None else arguments.input,
            by=self._caller.name,
            key=read_request_key(self._request),
            respond=(lambda _: False) if arguments.wait else None,
            variables=arguments.variables,
            until=arguments.until,
            paused=arguments.paused,
        )
        if isinstance(outcome, DuplicateRequest):
            body = {"run": outcome.run, "status": outcome.status}
            return create_json_response(body, 202, {"Idempotent-Replayed": "true"})
        return await _build_run_response(outcome, arguments.wait)

    async def resume(self, arguments: schemas.Resume) -> web.Response:
        """Resume a failed or canceled run, with the files as they are now.

        If a decision is required first, the status is 409, and `error.kind` identifies it.
        """
        handle = await self._project.resume(
            self._path_parameters["run"],
            start=arguments.start,
            keep=arguments.keep,
            answers=arguments.answers,
            token=arguments.token,
            variables=arguments.variables,
            in_doubt=arguments.in_doubt,
            yes=arguments.yes,
            by=self._caller.name,
            longest_sleep=self._check_open_and_get_max_sleep(),
        )
        return await self._track_and_respond(handle, arguments)

    async def resume_all(self, arguments: schemas.ResumeAll) -> web.Response:
        """Resume every stopped run with this run's workflow, node and kind of error, oldest first.

        It stops after five failures in a row, and leaves the runs that need a decision.
        """
        dispatcher, run = self._dependencies.dispatcher, self._path_parameters["run"]
        return await resume_similar_runs(
            self._project, dispatcher, run, arguments, self._caller.name
        )

    async def step(self, arguments: schemas.Steering) -> web.Response:
        """Execute one step of a paused run."""
        return await self._continue_run(arguments, 1)

    async def carry_on(self, arguments: schemas.Steering) -> web.Response:
        """Continue a paused run."""
        return await self._continue_run(arguments, None)

    async def approve(self, arguments: schemas.Decide) -> web.Response:
        """Approve the pending approval of a run, and continue the run."""
        return await self._submit_approval(arguments, approved=True)

    async def reject(self, arguments: schemas.Decide) -> web.Response:
        """Reject the pending approval of a run."""
        return await self._submit_approval(arguments, approved=False)

    async def pause(self, arguments: schemas.Steering) -> web.Response:
        """Stop a run before its next step, whichever process is executing it."""
        return await self._build_stop_response(
            (await self._project.pause(self._path_parameters["run"])).id, arguments
        )

    async def cancel(self, arguments: schemas.Steering) -> web.Response:
        """Cancel a run. Writes in flight finish, and it can be resumed."""
        return await self._build_stop_response(
            (await self._project.cancel(self._path_parameters["run"])).id, arguments
        )

    async def rerun(self, arguments: schemas.Rerun) -> web.Response:
        """Execute one node again on its recorded input. The run is not changed.

        A node that writes sends nothing, and the status is 409 with a `confirmation`. Send the
        same body again with its `token` as `confirm`. `config`, `input` and `confirm` require the
        role `edit`.
        """
        # `input` and `confirm` could send a write that no approval has covered.
        if (arguments.config, arguments.input, arguments.confirm) != (None, None, None):
            self._caller.require_role("edit")
        run, workflow, step = await self._resolve_rerun_target(arguments.step)
        result = await self._project.rerun(
            workflow,
            step,
            run=run,
            config=arguments.config,
            input=arguments.input,
            variables=arguments.variables,
            confirm=arguments.confirm,
            resend=arguments.resend,
            by=self._caller.name,
        )
        if result.confirmation:
            return create_json_response(
                {**reports.serialize_reruns(result), "confirmation": result.confirmation}, 409
            )
        return create_json_response(reports.serialize_reruns(result))

    async def rerun_all(self, arguments: schemas.RerunAll) -> Json:
        """Try a config on every step of a node, in this run or in many. Nothing is ever sent.

        `config` requires the role `edit`.
        """
        from dejarun.analysis import rerun_many

        if arguments.config is not None:
            self._caller.require_role("edit")
        run, workflow, step = await self._resolve_rerun_target(None)
        summary = await rerun_many(
            self._project,
            workflow,
            step,
            run=run,
            runs=arguments.runs,
            config=arguments.config,
            variables=arguments.variables,
            keep=arguments.results,
        )
        return summary.to_json()

    async def replay(self, arguments: schemas.Replay) -> Json:
        """Execute the whole workflow against this run, or many, with the recorded responses.

        Nothing is sent, except the reads of the nodes in `live`. `draft` requires the role `edit`.
        """
        if arguments.draft is not None:
            self._caller.require_role("edit")
        record = await self._project.record(self._path_parameters["run"])
        report = await self._project.replay(
            await load_current_workflow(self._project, record),
            run=record.id,
            runs=arguments.runs,
            draft=arguments.draft,
            live=arguments.live,
        )
        return report.to_json()

    async def _resolve_rerun_target(self, step: str | None) -> tuple[str, Workflow, str]:
        record = await self._project.record(self._path_parameters["run"])
        return record.id, *await resolve_rerun_draft(
            self._project, record, self._path_parameters["node"], step
        )

    def _check_open_and_get_max_sleep(self) -> float:
        self._dependencies.dispatcher.check_open()
        return self._dependencies.dispatcher.longest_sleep

    async def _continue_run(self, arguments: schemas.Steering, steps: int | None) -> web.Response:
        run = self._path_parameters["run"]
        handle = await self._project.carry_on(
            run,
            steps=steps,
            by=self._caller.name,
            longest_sleep=self._check_open_and_get_max_sleep(),
        )
        return await self._track_and_respond(handle, arguments)

    async def _submit_approval(self, arguments: schemas.Decide, approved: bool) -> web.Response:
        handle = await self._project.decide(
            self._path_parameters["run"],
            approved,
            step=arguments.step,
            comment=arguments.comment,
            by=self._caller.name,
            longest_sleep=self._check_open_and_get_max_sleep(),
        )
        return await self._track_and_respond(handle, arguments)

    async def _track_and_respond(self, handle: Leg, arguments: schemas.Steering) -> web.Response:
        return await _build_run_response(
            self._dependencies.dispatcher.track_segment(handle, wait=arguments.wait), arguments.wait
        )

    async def _build_stop_response(self, run: str, arguments: schemas.Steering) -> web.Response:
        info = await (self._project.settled if arguments.wait else self._project.find_run)(run)
        return create_json_response(
            {"run": run, "status": info.status}, 200 if arguments.wait else 202
        )


async def _build_run_response(run: AcceptedRun, wait: bool) -> web.Response:
    if wait and run.ended:
        if result := await asyncio.shield(run.ended):
            return create_json_response(reports.serialize_run_result(result))
        raise HttpError(500, f"Run {run.run} ended with an internal error. See the server's log.")
    return create_json_response(
        {"run": run.run, "status": "running" if run.leg else "pending"}, 202
    )
