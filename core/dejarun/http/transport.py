"""aiohttp subclasses that report the stage of a failure, to decide if a write is in doubt."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

_FINAL_STATUS = re.compile(rb"HTTP/1\.[01] ([2-5]\d\d)[ \r\n]")
_STATUS_PREFIX_BYTES = len(b"HTTP/1.1 200 ")


class ConnectError(Exception):
    """No connection or proxy tunnel was established, so the request was not sent."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class HeaderError(Exception):
    """The status line was received, but aiohttp failed before it returned the response."""

    def __init__(self, status: int, cause: Exception) -> None:
        self.status = status
        self.cause = cause


class _Protocol(ResponseHandler):
    """A response handler that keeps the first bytes of each response, which hold its status.

    aiohttp discards the status if the rest of the response does not parse.
    """

    prefix = b""

    def set_response_params(self, **parameters: Any) -> None:
        self.prefix = b""
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        if (missing_count := _STATUS_PREFIX_BYTES - len(self.prefix)) > 0:
            self.prefix += data[:missing_count]
        super().data_received(data)


class Connector(aiohttp.TCPConnector):
    def __init__(self, keepalive_seconds: float) -> None:
        super().__init__(limit=0, keepalive_timeout=keepalive_seconds)
        self._factory = partial(_Protocol, loop=asyncio.get_running_loop())  # type: ignore[assignment]

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        try:
            return await super().connect(*arguments, **options)
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectError(error) from None


class Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert isinstance(protocol, _Protocol)
        try:
            return await super().start(connection)
        except (aiohttp.ClientError, TimeoutError) as error:
            if match := _FINAL_STATUS.match(protocol.prefix):
                raise HeaderError(int(match[1]), error) from None
            raise
