"""The connection to one MCP server, which the runs of a project share."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Self, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND

from dejarun.nodes import Json, NodeError, ProjectServices
from dejarun_nodes.mcp.http_transport import ProjectTransport
from dejarun_nodes.mcp.settings import ServerSettings
from dejarun_nodes.mcp.tools import Tool

# With these JSON-RPC codes, a server rejects a request before it runs the tool.
_REJECTION_CODES = (INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND)
_MAX_STDERR_BYTES = 2**16
_MAX_EXCERPT_LENGTH = 500
_MAX_TOOL_COUNT = 10_000

# The SDK logs a server's unparsable output, unmasked. Its loggers are `mcp.*` and `client`.
for _logger in map(logging.getLogger, ("mcp.client", "mcp.shared", "client")):
    _logger.addHandler(logging.NullHandler())
    _logger.propagate = False


class _Connection:
    """One client session with an MCP server.

    It runs in its own task, because the SDK's client must be closed by the task that opened it.
    """

    def __init__(
        self, services: ProjectServices, server: ServerSettings, environment: dict[str, str]
    ) -> None:
        self.server = server
        self.environment = environment
        self.transport = ProjectTransport(services, server.credential)
        self.stderr = bytearray()
        self.is_retired = False
        self._root = services.settings.root
        self._request_count = 0
        self._client: Client | None = None
        self._error: BaseException = ConnectionError("the connection was closed")
        self._started = asyncio.Event()
        self._stop_requested = asyncio.Event()
        self.task = asyncio.create_task(self._run_session(), context=contextvars.Context())
        self.task.add_done_callback(self._mark_closed)

    async def wait_for_client(self) -> Client:
        await self._started.wait()
        if self._client is None:
            raise self._error
        return self._client

    @contextmanager
    def track_request(self) -> Iterator[None]:
        self._request_count += 1
        try:
            yield
        finally:
            self._request_count -= 1
            if self.is_retired:
                self.close_when_idle()

    def close_when_idle(self) -> None:
        """Accept no further request, and close when those in progress have ended."""
        self.is_retired = True
        if not self._request_count:
            self.request_stop()

    def request_stop(self) -> None:
        if not (self._started.is_set() or self._stop_requested.is_set()):
            self.task.cancel()
        self._stop_requested.set()

    async def _run_session(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self.server.startup_seconds):
                    self._client = await self._open_client(stack)
                self._started.set()
                await self._stop_requested.wait()
        except Exception as error:
            self._error = error

    def _mark_closed(self, _: object) -> None:
        self._client, self.is_retired = None, True
        self._started.set()

    async def _open_client(self, stack: AsyncExitStack) -> Client:
        server = self.server
        if server.url:
            http_client = await stack.enter_async_context(
                httpx2.AsyncClient(transport=self.transport, trust_env=False, timeout=None)
            )
            transport = streamable_http_client(
                server.url, http_client=http_client, max_sse_event_size=None
            )
        else:
            parameters = StdioServerParameters(
                command=server.command[0],
                args=server.command[1:],
                env=self.environment,
                cwd=self._root / server.cwd,
            )
            transport = stdio_client(parameters, stack.enter_context(self._capture_stderr()))
        # The SDK's output validation would raise after a write, and so lose its response.
        return await stack.enter_async_context(
            Client(transport, cache=None, validate_tool_results=False)
        )

    @contextmanager
    def _capture_stderr(self) -> Iterator[TextIO]:
        """Yield a pipe whose last bytes are kept in `stderr`, to be masked before display."""
        read_descriptor, write_descriptor = os.pipe()
        os.set_blocking(read_descriptor, False)

        def read_chunk() -> None:
            with suppress(BlockingIOError):
                self.stderr += os.read(read_descriptor, _MAX_STDERR_BYTES)
                del self.stderr[:-_MAX_STDERR_BYTES]

        loop = asyncio.get_running_loop()
        loop.add_reader(read_descriptor, read_chunk)
        with os.fdopen(write_descriptor, "w") as pipe:
            try:
                yield pipe
            finally:
                loop.remove_reader(read_descriptor)
                read_chunk()
                os.close(read_descriptor)


class ServerClient:
    """The client of one MCP server, which lists and calls its tools.

    It connects on demand, and reconnects after a failure or a change of settings or secrets.
    """

    def __init__(self, name: str, services: ProjectServices) -> None:
        self._name = name
        self._services = services
        self._server: ServerSettings
        self._environment: dict[str, str] = {}
        self._connections: list[_Connection] = []
        """The open connections. All but the last are retired."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._connections:
            connection.request_stop()
        await asyncio.gather(
            *(connection.task for connection in self._connections), return_exceptions=True
        )

    def configure(self, server: ServerSettings) -> None:
        """Use `server` for later requests. Raises NodeError if one of its `secrets` is not set."""
        self._server, self._environment = server, dict(server.env)
        if server.secrets:
            # The SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER.
            available = self._services.secrets.build_child_environment(server.secrets)
            self._environment |= {name: available[name] for name in server.secrets}

    async def list_tools(self) -> list[Tool]:
        """Fetch the server's tools with secrets masked. Reconnects if an idle connection broke."""
        if self._connections and not self._connections[-1].is_retired:
            with suppress(NodeError):
                return await self._fetch_tools()
        return await self._fetch_tools()

    async def call_tool(self, tool: str, arguments: dict[str, Json], *, is_write: bool) -> Json:
        """Call `tool` once, without retries, and return its unmasked `CallToolResult`."""
        connection = self._get_connection()
        with connection.track_request():
            try:
                client = await connection.wait_for_client()
            except Exception as error:
                raise self._convert_error(connection, error, in_doubt=False) from None
            try:
                # `Client.call_tool` would send the call again when a server requests more input.
                result = await client.session.call_tool(tool, arguments)
            except Exception as error:
                if isinstance(error, ConnectionClosedError):
                    connection.close_when_idle()
                raise self._convert_error(connection, error, in_doubt=is_write) from None
        return result.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def mask_value(self, value: Json) -> Json:
        """Mask the strings in `value`, including the values of `secrets` that are short."""
        secrets, names = self._services.secrets, self._server.secrets
        if isinstance(value, str):
            return secrets.mask_short_values(secrets.mask_text(value), names)
        if names and isinstance(value, dict):
            return {key: self.mask_value(child) for key, child in value.items()}
        if names and isinstance(value, list):
            return list(map(self.mask_value, value))
        return secrets.mask_json(value)

    def _get_connection(self) -> _Connection:
        if self._connections:
            last = self._connections[-1]
            is_current = (last.server, last.environment) == (self._server, self._environment)
            if is_current and not last.is_retired:
                return last
            last.close_when_idle()
        self._connections = [
            connection for connection in self._connections if not connection.task.done()
        ]
        self._connections.append(_Connection(self._services, self._server, self._environment))
        return self._connections[-1]

    async def _fetch_tools(self) -> list[Tool]:
        connection = self._get_connection()
        with connection.track_request():
            try:
                client = await connection.wait_for_client()
                async with asyncio.timeout(connection.server.startup_seconds):
                    return await _fetch_tool_pages(client, connection.server.trusted)
            except Exception as error:
                connection.close_when_idle()
                raise self._convert_error(connection, error, in_doubt=False) from None

    def _convert_error(
        self, connection: _Connection, error: BaseException, *, in_doubt: bool
    ) -> NodeError:
        """Convert `error` to a NodeError with secrets masked.

        The result is in doubt if `in_doubt` is true, unless the server rejected the request.
        """
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server, kind = connection.server, "mcp-server"
        if isinstance(error, MCPError) and (cause := connection.transport.pop_error(error.data)):
            cause.in_doubt, cause.field = cause.in_doubt and in_doubt, ("server",)
            cause.message = f"The MCP server `{self._name}` failed. {cause.message}"
            return cause
        if isinstance(error, ConnectionClosedError):
            summary = reason = "closed the connection"
        elif isinstance(error, MCPError):
            summary, reason = "returned an error", f"returned error {error.code}: {error.message}"
            in_doubt = in_doubt and error.code not in _REJECTION_CODES
        elif isinstance(error, TimeoutError):
            summary, kind = "did not respond", "timeout"
            reason = f"did not respond within {server.startup_seconds:g} s (`startup_seconds`)"
        elif isinstance(error, OSError) and error.strerror:
            summary = "cannot be started"
            reason = f"cannot be started: `{error.filename or server.command[0]}`: {error.strerror}"
        else:
            summary, reason = "failed", f"failed: {type(error).__name__}: {error}"
        message = self.mask_value(f"The MCP server `{self._name}` {reason.rstrip('.')}.")
        if stderr := self.mask_value(connection.stderr.decode(errors="replace")).strip():
            message += f" Its standard error ends with: {stderr[-_MAX_EXCERPT_LENGTH:]}"
        summary = f"the MCP server {summary}"
        return NodeError(message, kind=kind, summary=summary, field=("server",), in_doubt=in_doubt)


async def _fetch_tool_pages(client: Client, is_trusted: bool) -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    while len(tools) <= _MAX_TOOL_COUNT:
        page = await client.list_tools(cursor=cursor)
        for declared in page.tools:
            is_read_only = bool(declared.annotations and declared.annotations.read_only_hint)
            tool = Tool(
                name=declared.name,
                description=declared.description or "",
                parameters=declared.input_schema,
                is_read_only=is_trusted and is_read_only,
            )
            if declared.output_schema:
                tool["output_schema"] = declared.output_schema
            tools.append(tool)
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"it lists more than {_MAX_TOOL_COUNT:,} tools")
