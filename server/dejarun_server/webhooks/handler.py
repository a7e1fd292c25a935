"""Start a run for each webhook request, and build the response from the run."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote_to_bytes

from aiohttp import web

from dejarun import Item, Project, RunStatus
from dejarun.serving import (
    AcceptedRun,
    Dispatcher,
    DuplicateRequest,
    IdempotencyKey,
    WebhookResponse,
    WebhookRoute,
    evaluate_idempotency_key,
)
from dejarun_nodes.triggers.webhook import WARNINGS_FIELD
from dejarun_server.body_reader import BodyReader
from dejarun_server.idempotency import read_delivery_key, read_headers, read_request_key
from dejarun_server.responses import HttpError, create_json_response
from dejarun_server.webhooks import cors
from dejarun_server.webhooks.parsing import group_by_name, parse_body
from dejarun_server.webhooks.responses import (
    create_accepted_response,
    create_default_response,
    create_http_response,
)
from dejarun_server.webhooks.routing import RouteTable


class Webhooks:
    def __init__(self, project: Project, dispatcher: Dispatcher, body_reader: BodyReader) -> None:
        self._project = project
        self._dispatcher = dispatcher
        self._body_reader = body_reader
        self._routes = RouteTable()

    def set_routes(self, routes: Iterable[WebhookRoute]) -> None:
        self._routes = RouteTable(routes)

    async def handle_request(self, request: web.Request) -> web.Response:
        matches = self._routes.match_path(_split_path(request))
        if not matches:
            raise HttpError(404, "There is no such webhook.")
        method = cors.get_preflight_method(request)
        if method and method in matches and matches[method].route.cors:
            cors.check_origin(matches[method].route, request)
            return cors.create_preflight_response(request, method)
        if request.method in matches:
            return await self._start_run(*matches[request.method], request)
        if request.method == "GET" and "POST" in matches and matches["POST"].route.pages:
            return _show_form(matches["POST"].route, request)
        allowed = ", ".join(matches)
        if request.method == "OPTIONS":
            return web.Response(status=204, headers={"Allow": allowed})
        raise HttpError(405, f"This webhook takes {allowed}.", {"Allow": allowed})

    async def _start_run(
        self, route: WebhookRoute, parameters: dict[str, str], request: web.Request
    ) -> web.Response:
        cors.check_origin(route, request)
        if route.error:
            raise HttpError(503, "This webhook is suspended. The server's log says why.")
        response_future: asyncio.Future[WebhookResponse] = (
            asyncio.get_running_loop().create_future()
        )

        def set_response(value: WebhookResponse) -> bool:
            response_future.set_result(value)
            return request.transport is not None and not request.transport.is_closing()

        if route.authenticator and not route.authenticator.signs_body:
            # Authenticate first, so that an unauthenticated body uses no memory.
            route.authenticator.authenticate_request(request.headers, request.query, b"")
        async with self._body_reader.read_body(request) as data:
            item = await self._build_item(route, parameters, request, data)
            if request.method != route.method:
                return web.Response()  # link scanners send HEAD, which must not cause writes
            if route.authenticator and (
                handshake := route.authenticator.get_handshake_response(item.json["body"])
            ):
                return create_json_response(handshake)
            key = await self._find_idempotency_key(route, request, item)
            outcome = await self._dispatcher.submit_run(
                route.deployed,
                route.trigger,
                [_convert_item(route, item)],
                by="webhook",
                key=key,
                route=f"{route.method} {route.path}",
                respond=set_response if route.responds else None,
            )
            if isinstance(outcome, DuplicateRequest):
                return _build_duplicate_response(route, outcome)
            if route.pages and not route.responds:
                return _create_page_response(route.pages.confirmation)
            if not route.responds:
                return create_accepted_response(outcome.run)
            return await self._wait_for_response(
                route, outcome, response_future, should_store=key is not None
            )

    async def _find_idempotency_key(
        self, route: WebhookRoute, request: web.Request, item: Item
    ) -> IdempotencyKey | None:
        workflow = route.deployed.main
        trigger = workflow.by_id[route.trigger]
        if trigger.config.get("idempotency_key") is not None:
            # A masked header has the same value in every request, so the key reads the real ones.
            unmasked = Item({**item.json, "headers": read_headers(request)}, item.binary)
            if key := await evaluate_idempotency_key(self._project, workflow, trigger, unmasked):
                return key
        # The scheme's id takes precedence, because `Idempotency-Key` is not signed.
        key = (
            (
                route.authenticator
                and route.authenticator.get_delivery_key(request.headers, item.json["body"])
            )
            or read_request_key(request)
            or read_delivery_key(request)
        )
        if key and not key.binds_content and "params" in item.json:
            # A sender may deliver one event to several URLs of this route.
            return IdempotencyKey([key.value, item.json["params"]])
        return key

    async def _build_item(
        self, route: WebhookRoute, parameters: dict[str, str], request: web.Request, data: bytes
    ) -> Item:
        headers = self._project.secrets.mask_headers(request.headers.items(), is_webhook=True)
        if route.authenticator:
            if route.authenticator.signs_body:
                route.authenticator.authenticate_request(request.headers, request.query, data)
            route.authenticator.redact_signature(headers)
        warnings: list[str] = []
        body, binary = await parse_body(request, data, self._project.limits, warnings.append)
        query = group_by_name(request.query.items()) if request.query_string else {}
        fields = {"body": body, "query": query, "headers": headers}
        if parameters:
            fields["params"] = parameters
        if warnings:
            fields[WARNINGS_FIELD] = list(dict.fromkeys(warnings))
        return Item(fields, binary)

    async def _wait_for_response(
        self,
        route: WebhookRoute,
        run: AcceptedRun,
        response_future: asyncio.Future[WebhookResponse],
        should_store: bool,
    ) -> web.Response:
        if run.ended is None:
            return create_accepted_response(run.run)
        futures: list[asyncio.Future[Any]] = [response_future, run.ended]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not response_future.done():
            result = run.ended.result()
            if route.respond_with and result and result.status is RunStatus.COMPLETED:
                response = _build_output_response(result.output, route.respond_with)
                if should_store:
                    await self._dispatcher.store_response(run.run, response.to_bytes())
                return create_http_response(run.run, response)
            return create_default_response(run.run, result.status if result else None)
        response = response_future.result()
        if run.leg is None:  # a worker has committed the response
            return create_http_response(run.run, response)
        # Flush before responding, so that a crash cannot lose a run that the caller knows of.
        if not run.ended.done():
            await run.leg.flush_journal(durable=False)
        elif run.ended.result() is None:
            return create_default_response(run.run, None)
        if should_store:
            await self._dispatcher.store_response(run.run, response.to_bytes())
        return create_http_response(run.run, response)


def _build_output_response(items: list[Item], respond_with: str) -> WebhookResponse:
    values = [item.json for item in items]
    if respond_with == "first" and not values:
        return WebhookResponse.from_json({"status": 204, "headers": {}})
    body = values[0] if respond_with == "first" else values
    return WebhookResponse.from_json({"status": 200, "headers": {}, "json": body})


def _show_form(route: WebhookRoute, request: web.Request) -> web.Response:
    if route.error or not route.pages:
        raise HttpError(503, "This webhook is suspended. The server's log says why.")
    if route.authenticator:
        route.authenticator.authenticate_request(request.headers, request.query, b"")
    return _create_page_response(route.pages.form)


def _create_page_response(html: str) -> web.Response:
    headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return web.Response(text=html, content_type="text/html", headers=headers)


def _convert_item(route: WebhookRoute, item: Item) -> Item:
    try:
        return route.convert_item(item) if route.convert_item else item
    except ValueError as error:
        raise HttpError(400, str(error)) from None


def _split_path(request: web.Request) -> list[str]:
    """Return the segments after `/webhook/`. An escaped slash stays within its segment."""
    raw_path = request.rel_url.raw_path.split("/", 2)[-1].strip("/")
    segments = (segment.encode(errors="surrogateescape") for segment in raw_path.split("/"))
    return [unquote_to_bytes(segment).decode(errors="replace") for segment in segments]


def _build_duplicate_response(route: WebhookRoute, duplicate: DuplicateRequest) -> web.Response:
    run = duplicate.run
    if duplicate.answer:
        response = create_http_response(run, WebhookResponse.from_bytes(duplicate.answer))
    else:
        response = (
            create_default_response(run, duplicate.status)
            if route.responds
            else create_accepted_response(run)
        )
    response.headers["Idempotent-Replayed"] = "true"
    return response
