"""Downloads a recorded run from a server. Unlike a node's request, a download is not recorded."""

from __future__ import annotations

from collections.abc import Mapping
from ssl import SSLContext
from typing import NamedTuple, Protocol

import aiohttp
from yarl import URL

from dejarun.common.errors import NodeError, UsageError
from dejarun.config.settings import Limits
from dejarun.secrets.hosts import Origin

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=300)
_MAX_ERROR_BYTES = 4096


class ServerUnreachable(UsageError):
    """No complete HTTP response arrived."""


class DownloadSettings(Protocol):
    """The part of `Project` that a download needs."""

    @property
    def limits(self) -> Limits: ...
    def select_proxy(self, url: str) -> str | None: ...
    def select_ssl_context(self, url: URL) -> SSLContext | bool: ...


class Download(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    """Only the beginning, unless `status` is 200."""


def parse_server_url(raw_url: str, *, allow_http: bool, http_option: str) -> URL:
    """Parse the base URL of a server. `http_option` names the option that sets `allow_http`."""
    try:
        url = URL(raw_url)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.query or url.fragment:
        raise UsageError("Write the server as a plain URL, such as https://flows.example.com.")
    if not (allow_http or Origin(url.scheme, url.host, url.port or 0).is_private):
        raise UsageError(
            f"{url} is not encrypted, so the token and the run's data could be read on the way. "
            f"Use https or an SSH tunnel or, on a network that you trust, {http_option}."
        )
    return url


async def download_document(
    settings: DownloadSettings, base_url: URL, path: str, headers: Mapping[str, str]
) -> Download:
    """Send a GET request for `path`, which is percent-encoded, below `base_url`.

    Redirects are not followed, so `headers` reach no other origin. Raises UsageError if the body
    is larger than `limits.import_bytes`.
    """
    url = URL(str(base_url).rstrip("/") + path, encoded=True)
    max_bytes, data = settings.limits.import_bytes, bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT) as session,
            session.get(
                url,
                headers=headers,
                allow_redirects=False,
                proxy=settings.select_proxy(str(url)),
                ssl=settings.select_ssl_context(url),
            ) as response,
        ):
            if response.status != 200:
                body = await response.content.read(_MAX_ERROR_BYTES)
                return Download(response.status, response.headers, body)
            async for chunk in response.content.iter_any():
                data += chunk
                if max(len(data), response.content_length or 0) > max_bytes:
                    raise UsageError(
                        f"The answer of {base_url} holds more than {max_bytes:,} bytes "
                        "(`limits.import_bytes`)."
                    )
            return Download(200, response.headers, bytes(data))
    except NodeError as error:
        message = error.message
    except aiohttp.ClientHttpProxyError as error:  # its message would show the proxy's password
        message = f"The proxy refused a tunnel to {base_url} with status {error.status}."
    except aiohttp.ClientResponseError:
        message = f"{base_url} or its proxy gave a reply that is not valid HTTP."
    except (aiohttp.ClientError, TimeoutError) as error:
        message = f"{base_url} cannot be reached: {str(error) or 'no answer'}."
    raise ServerUnreachable(message)
