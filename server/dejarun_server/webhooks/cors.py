"""Cross-origin resource sharing for webhooks that have a `cors` setting."""

from __future__ import annotations

from aiohttp import hdrs, web

from dejarun.serving import WebhookRoute
from dejarun_server.responses import HttpError
from dejarun_server.webhooks.responses import RUN_HEADER

_PREFLIGHT_MAX_AGE_SECONDS = 600
_ALLOWED_ORIGIN = web.RequestKey("allowed_origin", str)


def get_preflight_method(request: web.Request) -> str | None:
    """Return the method that the CORS preflight `request` asks permission for, or None if `request`
    is not a preflight."""
    if request.method != hdrs.METH_OPTIONS or hdrs.ORIGIN not in request.headers:
        return None
    return request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_METHOD)


def check_origin(route: WebhookRoute, request: web.Request) -> None:
    """Raise HttpError if the `cors` setting of `route` excludes the `Origin` of `request`."""
    if not route.cors or (origin := request.headers.get(hdrs.ORIGIN)) is None:
        return
    if "*" not in route.cors and origin not in route.cors:
        raise HttpError(403, "This webhook's `cors` does not list the request's `Origin`.")
    request[_ALLOWED_ORIGIN] = "*" if "*" in route.cors else origin


def create_preflight_response(request: web.Request, method: str) -> web.Response:
    response = web.Response(status=204)
    response.headers[hdrs.ACCESS_CONTROL_ALLOW_METHODS] = method
    response.headers[hdrs.ACCESS_CONTROL_MAX_AGE] = str(_PREFLIGHT_MAX_AGE_SECONDS)
    names = request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_HEADERS, "")
    if names and names.isascii():
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_HEADERS] = names
    return response


async def add_cors_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Add the CORS headers to `response`, even an error response, if the origin of `request` is
    allowed."""
    if origin := request.get(_ALLOWED_ORIGIN):
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
        response.headers.add(
            hdrs.ACCESS_CONTROL_EXPOSE_HEADERS, f"{RUN_HEADER}, Idempotent-Replayed"
        )
        response.headers.add(hdrs.VARY, hdrs.ORIGIN)
