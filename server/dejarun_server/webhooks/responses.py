"""HTTP responses to webhook callers."""

from __future__ import annotations

from collections.abc import Mapping

from aiohttp import web

from dejarun import RunStatus
from dejarun.serving import WebhookResponse
from dejarun_server.responses import create_json_response

RUN_HEADER = "Dejarun-Run"


def create_http_response(run: str, response: WebhookResponse) -> web.Response:
    headers = {**response.headers, RUN_HEADER: run}
    return web.Response(status=response.status, headers=headers, body=response.body)


def create_accepted_response(run: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return create_json_response({"run": run}, 202, {RUN_HEADER: run, **(headers or {})})


def create_default_response(run: str, status: RunStatus | None) -> web.Response:
    """Build the response for a run that reached no `respond` node, omitting failure details."""
    if status == "completed":
        return web.Response(status=204, headers={RUN_HEADER: run})
    if status in ("pending", "running", "paused"):
        return create_accepted_response(run)
    return create_json_response(
        {"run": run, "error": {"message": "The run failed."}}, 500, {RUN_HEADER: run}
    )
