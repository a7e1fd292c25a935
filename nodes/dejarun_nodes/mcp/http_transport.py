"""Sends the SDK's Streamable HTTP requests through dejarun's HTTP client.

Credentials, their `hosts`, proxies and size limits therefore apply as they do to an `http` node.
"""

from __future__ import annotations

from uuid import uuid4

import httpx2
from mcp_types import INTERNAL_ERROR

from dejarun import http
from dejarun.common.items import decode_json
from dejarun.nodes import Json, NodeError, ProjectServices

_CLIENT_HEADERS = ("host", "content-length", "accept-encoding", "connection", "user-agent")
_RESPONSE_HEADERS = ("content-type", "mcp-session-id")
# The SDK interprets these while it negotiates the protocol version.
_PROTOCOL_STATUSES = (400, 404, 405)
# The node's `timeout` or `startup_seconds` limits the wait for a POST.
_POST_SECONDS = 86400
_SESSION_DELETE_SECONDS = 5


class ProjectTransport(httpx2.AsyncBaseTransport):
    def __init__(self, services: ProjectServices, credential: str | None) -> None:
        self._services = services
        self._credential = credential
        self._errors: dict[str, NodeError] = {}

    def pop_error(self, error_data: Json) -> NodeError | None:
        """Return the NodeError that this transport reported with the JSON-RPC `error_data`."""
        return self._errors.pop(error_data, None) if isinstance(error_data, str) else None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET":  # the optional stream of notifications
            return httpx2.Response(405)
        body = await request.aread()
        message = decode_json(body) if body else {}
        try:
            return await self._send_request(request, body, message.get("method") == "tools/call")
        except NodeError as error:
            if "id" not in message:
                return httpx2.Response(503)
            # Raising would close the connection, and with it the other calls in progress.
            self._errors[error_id := uuid4().hex] = error
            data = {"code": INTERNAL_ERROR, "message": error.summary, "data": error_id}
            return httpx2.Response(200, json={"jsonrpc": "2.0", "id": message["id"], "error": data})

    async def _send_request(
        self, source: httpx2.Request, body: bytes, is_tool_call: bool
    ) -> httpx2.Response:
        request = http.Request(
            source.method,
            str(source.url),
            {name: value for name, value in source.headers.items() if name not in _CLIENT_HEADERS},
            body or None,
            self._credential,
            seconds=_POST_SECONDS if source.method == "POST" else _SESSION_DELETE_SECONDS,
        )
        response = await http.send_request(self._services, request, writes=is_tool_call)
        if response.status >= 300 and response.status not in _PROTOCOL_STATUSES:
            secrets = self._services.secrets
            raise http.create_status_error(
                secrets, request, response, in_doubt=not response.is_refusal
            )
        if response.read_error:
            raise NodeError(response.read_error, kind="bad-reply", in_doubt=is_tool_call)
        headers = {k: v for k, v in response.headers.items() if k in _RESPONSE_HEADERS}
        return httpx2.Response(response.status, headers=headers, content=response.body)
