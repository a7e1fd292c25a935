"""The proxy and certificate authorities for a URL, from the environment or the project's `.env`."""

from __future__ import annotations

import os
import ssl
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from dejarun.common.errors import NodeError
from dejarun.secrets.hosts import Origin

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices


def select_proxy(services: ProjectServices, url: str | URL) -> str | None:
    """Return the proxy URL for an http, https, ws or wss `url`, or None for a direct connection.

    Raises NodeError if the proxy variable is invalid.
    """

    def get_variable(name: str) -> str:
        return (
            services.secrets.get_variable(name.lower()) or services.secrets.get_variable(name) or ""
        ).strip()

    target = URL(url)
    scheme = "https" if target.scheme in ("https", "wss") else "http"
    origin = Origin(scheme, target.raw_host or "", target.port or 0)
    variable = f"{scheme.upper()}_PROXY"
    if origin.is_loopback or not (proxy := get_variable(variable)):
        return None
    if proxy_bypass_environment(f"{origin.host}:{origin.port}", {"no": get_variable("NO_PROXY")}):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (parsed := URL(proxy)).scheme in ("http", "https") and parsed.host:
            return proxy
    # The value is omitted because it can contain a password.
    raise _build_error(f"`{variable}` must be `host:port`, or an `http://` or `https://` URL.")


def select_ssl_context(services: ProjectServices, url: URL) -> ssl.SSLContext | bool:
    """Return aiohttp's `ssl` argument for `url`: a context that trusts `SSL_CERT_FILE`, or True.

    Raises NodeError if the file cannot be loaded.
    """
    # OpenSSL's default context already reads the variable from the process environment.
    if url.scheme not in ("https", "wss") or os.environ.get("SSL_CERT_FILE"):
        return True
    if not (file_name := services.secrets.get_variable("SSL_CERT_FILE")):
        return True
    path = services.settings.root / file_name
    try:
        return _load_ssl_context(path, path.stat().st_mtime_ns)
    except OSError as error:
        cause = "it is not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise _build_error(f"`SSL_CERT_FILE` in .env, {path}, cannot be loaded: {cause}.") from None


@lru_cache(maxsize=4)
def _load_ssl_context(path: Path, _modified_ns: int) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=path, capath=ssl.get_default_verify_paths().capath)


def _build_error(message: str) -> NodeError:
    summary = "the network settings are not valid"
    return NodeError(message, kind="connection", summary=summary, retryable=False)
