"""The API's route table, with authentication and argument validation for each request."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from dejarun import Event, Json
from dejarun.serving import Role, TokenAuthenticator
from dejarun_server.api import schemas
from dejarun_server.api.events import EventStreams
from dejarun_server.api.handlers import ApiDependencies, ApiHandlers
from dejarun_server.api.response_schemas import (
    Outcome,
    RecordedRun,
    RecordedStep,
    Replays,
    Reruns,
    ResumedRuns,
    Runs,
    Workflows,
)
from dejarun_server.body_reader import BodyReader
from dejarun_server.responses import HttpError, create_json_response
from dejarun_server.webhooks.parsing import parse_json

PREFIX = "/api/v1"


class Route(NamedTuple):
    method: str
    path: str
    handler: Callable[[Any, Any], Awaitable[Json]]
    request_type: type[schemas.Nothing]
    """The query of a GET, or the body of a POST."""
    response_type: type[msgspec.Struct] | None
    """The JSON body of a successful response, or None for an export file."""
    role: Role = "edit"
    """The role that a POST requires."""

    @property
    def required_role(self) -> Role:
        return "read" if self.method == "GET" else self.role


_RUN = "/executions/{run}"
ROUTES = (
    Route("GET", "/workflows", ApiHandlers.list_workflows, schemas.Nothing, Workflows),
    Route("GET", "/executions", ApiHandlers.list_runs, schemas.RunFilter, Runs),
    Route("POST", "/executions", ApiHandlers.start, schemas.Start, Outcome, "operate"),
    Route("GET", _RUN, ApiHandlers.read_run, schemas.StepPage, RecordedRun),
    Route(
        "GET",
        f"{_RUN}/steps/{{step:.+}}",
        ApiHandlers.read_step,
        schemas.WhichAttempt,
        RecordedStep,
    ),
    Route("GET", f"{_RUN}/export", ApiHandlers.export, schemas.Nothing, None),
    Route("POST", f"{_RUN}/resume", ApiHandlers.resume, schemas.Resume, Outcome, "operate"),
    Route(
        "POST",
        f"{_RUN}/resume-all",
        ApiHandlers.resume_all,
        schemas.ResumeAll,
        ResumedRuns,
        "operate",
    ),
    Route("POST", f"{_RUN}/pause", ApiHandlers.pause, schemas.Steering, Outcome, "operate"),
    Route("POST", f"{_RUN}/step", ApiHandlers.step, schemas.Steering, Outcome, "operate"),
    Route("POST", f"{_RUN}/continue", ApiHandlers.carry_on, schemas.Steering, Outcome, "operate"),
    Route("POST", f"{_RUN}/cancel", ApiHandlers.cancel, schemas.Steering, Outcome, "operate"),
    Route("POST", f"{_RUN}/approve", ApiHandlers.approve, schemas.Decide, Outcome, "approve"),
    Route("POST", f"{_RUN}/reject", ApiHandlers.reject, schemas.Decide, Outcome, "approve"),
    Route(
        "POST", f"{_RUN}/nodes/{{node}}/rerun", ApiHandlers.rerun, schemas.Rerun, Reruns, "operate"
    ),
    Route(
        "POST",
        f"{_RUN}/nodes/{{node}}/rerun-all",
        ApiHandlers.rerun_all,
        schemas.RerunAll,
        Reruns,
        "operate",
    ),
    Route("POST", f"{_RUN}/replay", ApiHandlers.replay, schemas.Replay, Replays, "operate"),
)
EVENTS = Route("GET", "/events", EventStreams.stream, schemas.EventFilter, Event)  # type: ignore[arg-type]


class Api:
    def __init__(
        self,
        dependencies: ApiDependencies,
        authenticator: TokenAuthenticator,
        body_reader: BodyReader,
    ) -> None:
        self._dependencies = dependencies
        self._authenticator = authenticator
        self._body_reader = body_reader
        self._streams = EventStreams(dependencies.project)

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for route in ROUTES:
            router.add_route(
                route.method, PREFIX + route.path, partial(self._handle_request, route)
            )
        router.add_route("GET", PREFIX + EVENTS.path, self._stream_events)
        router.add_route("GET", f"{PREFIX}/openapi.json", self._get_openapi_document)

    async def close(self) -> None:
        self._streams.close()

    async def _handle_request(self, route: Route, request: web.Request) -> web.StreamResponse:
        caller = self._authenticator.authenticate_request(request.headers, route.required_role)
        async with self._body_reader.read_body(request) as data:
            if route.method == "GET":
                arguments = _parse_arguments(dict(request.query), route.request_type, "query")
            else:
                body = parse_json(data, self._dependencies.project.limits) if data else {}
                _parse_arguments(dict(request.query), schemas.Nothing, "query")
                arguments = _parse_arguments(body, route.request_type, "body")
            result = await route.handler(
                ApiHandlers(self._dependencies, request, caller), arguments
            )
        return result if isinstance(result, web.StreamResponse) else create_json_response(result)

    async def _stream_events(self, request: web.Request) -> web.StreamResponse:
        self._authenticator.authenticate_request(request.headers)
        arguments = _parse_arguments(dict(request.query), EVENTS.request_type, "query")
        return await self._streams.stream(request, arguments)

    async def _get_openapi_document(self, request: web.Request) -> web.Response:
        from dejarun_server.api.openapi import build_openapi_document

        self._authenticator.authenticate_request(request.headers)
        return create_json_response(build_openapi_document(PREFIX, (*ROUTES, EVENTS)))


def _parse_arguments(value: Json, request_type: type[schemas.Nothing], location: str) -> Any:
    try:
        return msgspec.convert(value, request_type, strict=location == "body")
    except msgspec.ValidationError as error:
        raise HttpError(
            400, f"The {location} is not valid: {str(error).replace('$.', '')}."
        ) from None
