"""A connection pool that performs single HTTP exchanges."""

from __future__ import annotations

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import aiohttp
from yarl import URL

from dejarun.common.errors import NodeError
from dejarun.http.compression import DecompressionError, decompress_body
from dejarun.http.messages import HttpResponse, Request
from dejarun.http.network import select_proxy, select_ssl_context
from dejarun.http.transport import ConnectError, Connector, HeaderError, Response

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

_CONNECT_TIMEOUT_SECONDS = 30
# Many servers close an idle connection after 5 s, and a write that races with that is in doubt.
_KEEPALIVE_SECONDS = 4
_DISCONNECT_ERRORS = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError)
_RESPONSE_ERRORS = (aiohttp.ClientError, TimeoutError, DecompressionError)

INTERRUPTED_MESSAGE = "A timeout or cancellation interrupted the reply after its status."


class ConnectionPool:
    def __init__(self, services: ProjectServices, session: aiohttp.ClientSession) -> None:
        self._services = services
        self._session = session

    @classmethod
    @asynccontextmanager
    async def open(cls, services: ProjectServices) -> AsyncIterator[ConnectionPool]:
        async with aiohttp.ClientSession(
            connector=Connector(_KEEPALIVE_SECONDS),
            response_class=Response,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "dejarun"},
            skip_auto_headers=["Content-Type"],
            max_field_size=2**16,
            auto_decompress=False,
        ) as session:
            # aiohttp has no public switch for this: it would send a PUT or DELETE a second time.
            session._retry_connection = False
            yield cls(services, session)

    async def send_request(
        self,
        request: Request,
        url: URL,
        headers: Mapping[str, str],
        *,
        writes: bool,
        client_context: ssl.SSLContext | None = None,
    ) -> HttpResponse:
        """Send `request` to `url` with `headers`, without following redirects.

        Raises NodeError, with `in_doubt` if a write may have arrived and no status was received.
        """
        proxy = select_proxy(self._services, url)
        ssl_context = client_context or select_ssl_context(self._services, url)
        try:
            try:
                return await self._send_once(request, url, headers, proxy, ssl_context, writes)
            except _DISCONNECT_ERRORS:
                if writes:
                    raise
                return await self._send_once(request, url, headers, proxy, ssl_context, writes)
        except ConnectError as error:
            message = _describe_connect_error(error.cause, url, proxy)
            raise _build_error(message, error.cause, in_doubt=False) from None
        except HeaderError as error:
            message = _describe_response_error(error.cause, url, request)
            if not writes:
                raise _build_error(message, error.cause, in_doubt=False) from None
            return HttpResponse(
                request.method, error.status, "", str(request.url), {}, b"", message
            )
        except _RESPONSE_ERRORS as error:
            in_doubt = writes and not isinstance(error, aiohttp.InvalidURL)
            message = _describe_response_error(error, url, request)
            raise _build_error(message, error, in_doubt=in_doubt) from None

    async def _send_once(
        self,
        request: Request,
        url: URL,
        headers: Mapping[str, str],
        proxy: str | None,
        ssl_context: ssl.SSLContext | bool,
        writes: bool,
    ) -> HttpResponse:
        secrets, max_bytes = self._services.secrets, self._services.limits.reply_bytes
        async with self._session.request(
            request.method,
            url,
            headers=headers,
            data=request.body,
            allow_redirects=False,
            proxy=proxy,
            ssl=ssl_context,
            timeout=aiohttp.ClientTimeout(total=request.seconds, connect=_CONNECT_TIMEOUT_SECONDS),
        ) as response:
            result = HttpResponse(
                request.method,
                response.status,
                response.reason or "",
                str(request.url),
                secrets.mask_headers(response.headers.items()),
                b"",
                location=response.headers.get("Location", ""),
                cookies=response.headers.getall("Set-Cookie", ()),
            )
            chunks, size = [], 0
            try:
                while size <= max_bytes and (chunk := await response.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
                content_encoding = response.headers.get("Content-Encoding", "")
                body = decompress_body(b"".join(chunks), content_encoding, max_bytes)
            except _RESPONSE_ERRORS as error:
                if not writes:
                    raise
                result.read_error = _describe_response_error(error, url, request)
                return result
            except asyncio.CancelledError:
                if not writes:
                    raise
                # The status decides the write's outcome, so a node timeout must not discard it.
                result.read_error, result.location = INTERRUPTED_MESSAGE, ""
                return result
        if len(body) <= max_bytes:
            result.body = body
            return result
        result.read_error = f"The reply is over {max_bytes:,} bytes (`limits.reply_bytes`)."
        if writes:
            return result
        raise NodeError(
            result.read_error, kind="limit", summary="too large a reply", retryable=False
        )


async def get_pool(services: ProjectServices) -> ConnectionPool:
    return await services.resources.get_or_open("http", lambda: ConnectionPool.open(services))


def _build_error(message: str, cause: Exception, *, in_doubt: bool) -> NodeError:
    kind = "timeout" if isinstance(cause, TimeoutError) else "connection"
    summary = "no reply in time" if kind == "timeout" else "the connection failed"
    return NodeError(message, kind=kind, summary=summary, field=("url",), in_doubt=in_doubt)


# These replace aiohttp's messages, which can quote a secret from a response or a proxy URL.
def _describe_connect_error(error: Exception, url: URL, proxy: str | None) -> str:
    host = url.host_port_subcomponent
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{host} has a certificate that cannot be trusted: {error.certificate_error}."
    if isinstance(error, aiohttp.ClientSSLError):
        return f"{host} did not complete a TLS handshake."
    peer = f"The proxy {URL(proxy).host_port_subcomponent}" if proxy else host
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"{peer} refused a tunnel to {host} with status {error.status}."
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return f"{peer} is not a name that can be looked up."
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno) if error.errno else error.strerror
        return f"{peer} cannot be reached: {cause}."
    if isinstance(error, TimeoutError):
        return f"{peer} accepted no connection within {_CONNECT_TIMEOUT_SECONDS} s."
    return f"{peer} closed the connection before the request was sent."


def _describe_response_error(error: Exception, url: URL, request: Request) -> str:
    host = url.host_port_subcomponent
    if isinstance(error, TimeoutError):
        return f"{host} gave no whole reply within {request.seconds:g} s."
    if isinstance(error, aiohttp.ClientPayloadError | DecompressionError):
        return f"{host} gave a reply that is truncated, or does not match its `Content-Encoding`."
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{host} gave a reply that is not valid HTTP."
    return f"{host} closed the connection without a whole reply."
