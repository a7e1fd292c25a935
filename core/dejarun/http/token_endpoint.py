"""Requests to an OAuth2 token endpoint (RFC 6749, section 3.2)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote_plus, urlencode

import msgspec

from dejarun.common.errors import NodeError
from dejarun.http.messages import Request, create_status_error, get_origin, parse_url
from dejarun.http.pool import get_pool
from dejarun.secrets.credential_types import Credential, OAuth2Credential, encode_base64

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

_TIMEOUT_SECONDS = 60


class TokenResponse(msgspec.Struct):
    access_token: str
    expires_in: float | None = None
    refresh_token: str | None = None
    id_token: str | None = None


async def request_client_token(
    services: ProjectServices, credential: OAuth2Credential, form: Mapping[str, str | None]
) -> TokenResponse:
    """Post `form` to the `token_url` of `credential`, authenticated as its client."""
    secrets, source = services.secrets, credential.client_secret_source
    secret = secrets.read_credential_value(source) if source else None
    if secret is None or credential.client_auth == "body":
        form = {**form, "client_id": credential.client_id, "client_secret": secret}
        return await request_token(services, credential, credential.token_url, form)
    pair = encode_base64(f"{quote_plus(credential.client_id)}:{quote_plus(secret)}")
    secrets.register_secret(credential.name, pair)
    return await request_token(services, credential, credential.token_url, form, f"Basic {pair}")


async def request_token(
    services: ProjectServices,
    credential: Credential,
    token_url: str,
    form: Mapping[str, str | None],
    authorization: str | None = None,
) -> TokenResponse:
    """Post the non-empty fields of `form` to `token_url`, and mask the tokens in the response."""
    secrets, url = services.secrets, parse_url(token_url)
    origin = get_origin(url)
    if not (origin.is_private or credential.is_origin_allowed(origin, origin)):
        raise create_token_error(credential, "its `token_url` is not `https`.")
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if authorization:
        headers["Authorization"] = authorization
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    request = Request("POST", url, body=body, seconds=_TIMEOUT_SECONDS)
    response = await (await get_pool(services)).send_request(request, url, headers, writes=False)
    if response.status != 200:
        cause = create_status_error(secrets, request, response).message
        if form["grant_type"] == "refresh_token" and b"invalid_grant" in response.body:
            cause += f" The refresh token is expired or revoked. {format_auth_hint(credential)}"
            raise create_token_error(credential, cause, retryable=False)
        raise create_token_error(credential, cause)
    try:
        tokens = msgspec.json.decode(response.body, type=TokenResponse, strict=False)
    except msgspec.ValidationError as error:
        raise create_token_error(
            credential, f"the reply is not a token response: {error}."
        ) from None
    except msgspec.DecodeError:
        cause = "the reply is not JSON, so it has no `access_token`."
        raise create_token_error(credential, cause) from None
    for token in (tokens.access_token, tokens.refresh_token, tokens.id_token):
        secrets.register_token(credential.name, token)
    return tokens


def format_auth_hint(credential: Credential) -> str:
    return f"Run `dejarun auth {credential.name}`."


def create_token_error(credential: Credential, cause: str, *, retryable: bool = True) -> NodeError:
    return NodeError(
        f"The credential `{credential.name}` got no token: {cause}",
        kind="credential",
        summary="no OAuth2 token",
        field=("credential",),
        retryable=retryable,
    )
