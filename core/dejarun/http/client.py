"""Sending of HTTP requests, with authentication, redirects and in-doubt detection."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from aiohttp import CookieJar
from yarl import URL

from dejarun.common.errors import NodeError
from dejarun.http.client_certificates import load_client_context
from dejarun.http.messages import (
    REDIRECT_STATUSES,
    HttpResponse,
    Request,
    create_status_error,
    describe_exchange,
    get_origin,
    parse_url,
    validate_request,
)
from dejarun.http.oauth import OAuthTokenCache
from dejarun.http.pool import INTERRUPTED_MESSAGE, ConnectionPool, get_pool
from dejarun.secrets.credential_types import (
    CertificateCredential,
    GoogleCredential,
    HttpCredential,
    OAuth2Credential,
    ValueCredential,
)
from dejarun.secrets.headers import SECRET_HEADERS
from dejarun.secrets.hosts import Origin
from dejarun.secrets.masking import Masker

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

# A gateway forwarded the request and got no valid response. 520 and 524 are Cloudflare's.
_IN_DOUBT_STATUSES = (502, 504, 520, 524)
_AMBIGUOUS_302_WARNING = (
    "A POST was answered with 302, so it counts as done and its result was fetched with a GET. "
    "Servers also use 302 for a login page or a moved URL: check the output."
)


async def send_request(
    services: ProjectServices, request: Request, *, writes: bool
) -> HttpResponse:
    """Send `request` and return the response, whatever its status.

    Raises NodeError if there is no response, or if a write is in doubt. If `writes` is true, the
    request is repeated only when the server reports that it was not processed: after a 307 or
    308, or a 401 to an OAuth2 token.
    """
    url = validate_request(services, request)
    pool = await get_pool(services)
    try:
        response = await _RedirectHandler(services, pool, request, url).follow_redirects(writes)
    except NodeError as error:
        error.details = error.details or describe_exchange(services.secrets, request)
        raise
    if writes and response.status in _IN_DOUBT_STATUSES:
        raise create_status_error(services.secrets, request, response, in_doubt=True)
    return response


class _RedirectHandler:
    """Sends one request and follows its redirects."""

    def __init__(
        self, services: ProjectServices, pool: ConnectionPool, request: Request, url: URL
    ) -> None:
        self._services = services
        self._pool = pool
        self._request = request
        self._url = url
        self._initial_origin = get_origin(url)
        self._remaining_redirects = request.redirects
        self._cookie_jar: CookieJar | None = None

    async def follow_redirects(self, writes: bool) -> HttpResponse:
        while True:
            response = await self._send_once(writes)
            if not (
                response.status in REDIRECT_STATUSES
                and self._request.redirects
                and response.location
            ):
                return response
            if writes and response.is_see_other:
                result = await self._fetch_write_result(response)
                if (response.method, response.status) == ("POST", 302):
                    result.warning = _AMBIGUOUS_302_WARNING
                return result
            # After 301 or 302, a GET would drop the write, and a repeat could hit another resource.
            if writes and response.status in (301, 302):
                return response
            self._apply_redirect(response)

    async def _fetch_write_result(self, write_response: HttpResponse) -> HttpResponse:
        try:
            self._apply_redirect(write_response)
            response = await self.follow_redirects(writes=False)
        except NodeError as error:
            return replace(write_response, read_error=error.message)
        except asyncio.CancelledError:
            return replace(write_response, read_error=INTERRUPTED_MESSAGE)
        if response.status < 300:
            return response
        return replace(
            write_response, read_error=f"Its result, at {response.url}, answered {response.status}."
        )

    def _apply_redirect(self, response: HttpResponse) -> None:
        secrets, request = self._services.secrets, self._request
        if not self._remaining_redirects:
            raise _build_redirect_error(f"There were more than {request.redirects} redirects.")
        self._remaining_redirects -= 1
        url = parse_url(response.location, self._url).with_user(None)
        origin, headers = get_origin(url), request.headers
        if origin != get_origin(self._url):
            for name in secrets.find_secret_names(response.location):
                owner = secrets.credentials.get(name)
                if not (owner and owner.is_origin_allowed(origin, self._initial_origin)):
                    raise _build_redirect_error(
                        f"A redirect would give the secret `{name}` to {origin}."
                    )
            headers = {k: v for k, v in headers.items() if k.lower() not in SECRET_HEADERS}
            headers = self._remove_credential_headers(headers, response, origin)
        if response.cookies:
            if self._cookie_jar is None:  # `unsafe` accepts cookies from an IP address
                self._cookie_jar = CookieJar(unsafe=True, quote_cookie=False)
            self._cookie_jar.update_cookies_from_headers(response.cookies, self._url)
        self._url = url
        self._request = replace(request, url=secrets.mask_text(str(url)), headers=headers)
        if response.is_see_other and request.method != "HEAD":
            headers = {k: v for k, v in headers.items() if not k.lower().startswith("content-")}
            self._request = replace(self._request, method="GET", body=None, headers=headers)

    def _remove_credential_headers(
        self, headers: Mapping[str, str], response: HttpResponse, origin: Origin
    ) -> Mapping[str, str]:
        """Return `headers` without those that would reveal the request's credential to `origin`.

        Applies to a credential of type `value` whose `hosts` exclude the redirect's `origin`.

        Raises NodeError if the redirect's URL, or the body that it would repeat, holds the value.
        """
        secrets, name = self._services.secrets, self._request.credential
        credential = secrets.get_credential(name) if name else None
        if not isinstance(credential, ValueCredential) or credential.is_origin_allowed(
            origin, self._initial_origin
        ):
            return headers
        masker = Masker()  # `secrets` omits a credential that has `mask = false`
        masker.add_secret(credential.name, secrets.read_credential_value(credential).strip())
        body = b"" if response.is_see_other else self._request.body or b""
        if masker.find_secret(response.location) or masker.mask_bytes(body) != body:
            raise _build_redirect_error(f"A redirect would give the secret `{name}` to {origin}.")
        return {key: value for key, value in headers.items() if not masker.find_secret(value)}

    async def _send_once(self, writes: bool) -> HttpResponse:
        services, request = self._services, self._request
        credential = (
            services.secrets.get_credential(request.credential) if request.credential else None
        )
        if not (
            isinstance(credential, HttpCredential)
            and credential.is_origin_allowed(get_origin(self._url), self._initial_origin)
        ):
            return await self._send_with_cookies(self._url, request.headers, writes)
        if isinstance(credential, CertificateCredential):
            context = load_client_context(services, credential, self._url)
            return await self._send_with_cookies(self._url, request.headers, writes, context)
        if not isinstance(credential, OAuth2Credential | GoogleCredential):
            return await self._send_with_credential(
                credential, services.secrets.read_credential_value(credential), writes
            )
        tokens = await services.resources.get_or_open(
            ("tokens", repr(credential)),  # a reloaded definition needs its own tokens
            lambda: OAuthTokenCache(services, credential),
        )
        response = await self._send_with_credential(
            credential, token := await tokens.get_token(), writes
        )
        if response.status != 401 or response.read_error == INTERRUPTED_MESSAGE:
            return response
        tokens.invalidate_token(token)
        return await self._send_with_credential(credential, await tokens.get_token(), writes)

    async def _send_with_credential(
        self, credential: HttpCredential, value: str, writes: bool
    ) -> HttpResponse:
        added_headers, query = credential.build_headers(value), credential.build_query(value)
        for text in (*added_headers.values(), *query.values()) if credential.mask else ():
            if value not in text:  # derived from `value`, so not yet masked
                self._services.secrets.register_secret(credential.name, text.rpartition(" ")[2])
        url = self._url.update_query(query) if query else self._url
        replaced = {name.lower() for name in added_headers}
        headers = {k: v for k, v in self._request.headers.items() if k.lower() not in replaced}
        headers.update(added_headers)
        return await self._send_with_cookies(url, headers, writes)

    async def _send_with_cookies(
        self,
        url: URL,
        headers: Mapping[str, str],
        writes: bool,
        client_context: ssl.SSLContext | None = None,
    ) -> HttpResponse:
        """Send the request with the cookies that redirects set, which override configured ones."""
        if self._cookie_jar and (cookies := self._cookie_jar.filter_cookies(url)):
            configured = ";".join(v for k, v in headers.items() if k.lower() == "cookie").split(";")
            pairs = [p for p in map(str.strip, configured) if p and p.split("=")[0] not in cookies]
            pairs += [f"{name}={cookie.coded_value}" for name, cookie in cookies.items()]
            headers = {k: v for k, v in headers.items() if k.lower() != "cookie"}
            headers["Cookie"] = "; ".join(pairs)
        return await self._pool.send_request(
            self._request, url, headers, writes=writes, client_context=client_context
        )


def _build_redirect_error(message: str) -> NodeError:
    summary = "a redirect was not followed"
    return NodeError(message, kind="redirect", summary=summary, field=("url",), retryable=False)
