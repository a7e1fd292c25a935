"""The OAuth2 authorization code flow, with PKCE (RFC 7636) and a loopback redirect (RFC 8252)."""

from __future__ import annotations

import asyncio
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from secrets import compare_digest, token_urlsafe
from typing import TYPE_CHECKING

from aiohttp import web
from yarl import URL

from dejarun.common.errors import DejarunError, NodeError, UsageError
from dejarun.http.messages import get_origin, parse_url
from dejarun.http.oauth import compute_expiry, lock_token_store
from dejarun.http.token_endpoint import request_client_token
from dejarun.secrets.credential_types import OAuth2Credential
from dejarun.secrets.token_store import StoredTokens

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices
    from dejarun.project import Project

__all__ = ["authorize_credential"]

_DEFAULT_REDIRECT_URL = "http://127.0.0.1:0/callback"
# Google issues a refresh token only with these parameters.
_PARAMETERS_BY_HOST = {"accounts.google.com": {"access_type": "offline", "prompt": "consent"}}


async def authorize_credential(
    project: Project, name: str, open_url: Callable[[str], None], timeout_seconds: float
) -> Path:
    """Obtain and store a refresh token for the credential `name`, and return the token file.

    `open_url` receives the URL at which the user grants access. Raises DejarunError on failure.
    """
    services = project.services
    try:
        credential, authorize_url, redirect_url = await _validate_credential(services, name)
    except NodeError as error:
        raise UsageError(error.message) from None
    state, verifier = token_urlsafe(32), token_urlsafe(64)
    async with _listen_for_redirect(redirect_url, state) as (redirect_uri, redirect_query):
        parameters = {
            **_PARAMETERS_BY_HOST.get(authorize_url.host or "", {}),
            **authorize_url.query,
            "response_type": "code",
            "client_id": credential.client_id,
            "redirect_uri": redirect_uri,
            "scope": credential.scope,
            "audience": credential.audience,
            "state": state,
            "code_challenge": _compute_challenge(verifier),
            "code_challenge_method": "S256",
        }
        open_url(str(authorize_url.with_query({k: v for k, v in parameters.items() if v})))
        try:
            query = await asyncio.wait_for(redirect_query, timeout_seconds)
        except TimeoutError:
            raise DejarunError(
                f"No browser was redirected to {redirect_uri} within {timeout_seconds:g} s."
            ) from None
    if "code" not in query:
        reason = " ".join(query.get(key, "") for key in ("error", "error_description")).strip()
        raise DejarunError(f"The provider refused access: {reason or 'it sent no `code`'}.")
    form = {
        "grant_type": "authorization_code",
        "code": query["code"],
        "redirect_uri": redirect_uri,
        "code_verifier": verifier,
    }
    try:
        return await _exchange_code(services, credential, form)
    except NodeError as error:
        raise DejarunError(error.message) from None


async def _validate_credential(
    services: ProjectServices, name: str
) -> tuple[OAuth2Credential, URL, URL]:
    """Return the credential `name`, its `authorize_url` and its `redirect_url`."""
    credential = services.secrets.get_credential(name)
    if not (isinstance(credential, OAuth2Credential) and credential.authorize_url):
        raise UsageError(
            f'`dejarun auth` needs `type = "oauth2"`, `grant = "refresh_token"` and '
            f"`authorize_url` in [credentials.{name}]."
        )
    authorize_url = parse_url(credential.authorize_url)
    if not get_origin(authorize_url).is_private:
        raise UsageError(f"The `authorize_url` of `{name}` is not `https`.")
    redirect_url = URL(_DEFAULT_REDIRECT_URL)
    if credential.redirect_url:
        origin = get_origin(parse_url(credential.redirect_url))
        if origin.scheme != "http" or not origin.is_loopback:
            raise UsageError(
                f"The `redirect_url` of `{name}` must be an `http` URL on loopback, such as "
                "`http://localhost:8765/callback`."
            )
        redirect_url = URL(credential.redirect_url)
    # Report a missing secret or an unwritable store before the user signs in.
    if credential.client_secret_source:
        services.secrets.read_credential_value(credential.client_secret_source)
    async with lock_token_store(services, credential):
        return credential, authorize_url, redirect_url


def _compute_challenge(verifier: str) -> str:
    return urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")


@asynccontextmanager
async def _listen_for_redirect(
    url: URL, state: str
) -> AsyncIterator[tuple[str, asyncio.Future[Mapping[str, str]]]]:
    """Yield `url` with its bound port, and the query of the first request that has `state`."""
    query: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()

    async def handle_redirect(request: web.BaseRequest) -> web.Response:
        received_state = request.query.get("state", "").encode(errors="replace")
        if query.done() or not compare_digest(received_state, state.encode()):
            return web.Response(status=400, text="`state` does not match the pending request.")
        query.set_result(request.query)
        return web.Response(text="Close this tab. The terminal shows the result.")

    runner = web.ServerRunner(web.Server(handle_redirect, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            host = "127.0.0.1" if url.host == "localhost" else url.host
            await web.TCPSite(runner, host, url.port).start()
        except OSError as error:
            raise UsageError(f"Cannot listen on {url}: {error.strerror}.") from None
        yield str(url if url.port else url.with_port(runner.addresses[0][1])), query
    finally:
        await runner.cleanup()


async def _exchange_code(
    services: ProjectServices, credential: OAuth2Credential, form: Mapping[str, str]
) -> Path:
    async with lock_token_store(services, credential) as store:
        response = await request_client_token(services, credential, form)
        if not response.refresh_token:
            raise DejarunError(
                "The provider issued no refresh token. Many need `offline_access` in `scope`, or "
                "a parameter in `authorize_url`."
            )
        store.write_tokens(
            StoredTokens(response.refresh_token, response.access_token, compute_expiry(response))
        )
        return store.file
