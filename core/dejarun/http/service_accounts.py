"""Access tokens for a Google service account, from the JWT bearer grant (RFC 7523)."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import msgspec

from dejarun.common.extras import require_extra
from dejarun.http.token_endpoint import TokenResponse, create_token_error, request_token
from dejarun.secrets.credential_types import GoogleCredential

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
_ASSERTION_LIFETIME_SECONDS = 3600


class _ServiceAccountKey(msgspec.Struct):
    client_email: str
    private_key: str
    private_key_id: str | None = None
    token_uri: str = _GOOGLE_TOKEN_URL


async def request_service_account_token(
    services: ProjectServices, credential: GoogleCredential
) -> TokenResponse:
    with require_extra("google"):
        from google.auth import crypt, jwt

    value = services.secrets.read_credential_value(credential)
    try:
        key = msgspec.json.decode(value, type=_ServiceAccountKey)
        signer = crypt.RSASigner.from_string(key.private_key, key.private_key_id)  # type: ignore[no-untyped-call]
    except (msgspec.DecodeError, ValueError, TypeError):
        cause = (
            "its value is not a service account's JSON key, with `client_email` and a PEM "
            "`private_key`."
        )
        raise create_token_error(credential, cause, retryable=False) from None
    issued_at = int(time.time())
    claims = {
        "iss": key.client_email,
        "aud": _GOOGLE_TOKEN_URL,
        "scope": credential.scope,
        "iat": issued_at,
        "exp": issued_at + _ASSERTION_LIFETIME_SECONDS,
        **({"sub": credential.subject} if credential.subject else {}),
    }
    assertion = jwt.encode(signer, claims).decode()  # type: ignore[no-untyped-call]
    services.secrets.register_token(credential.name, assertion)
    form = {"grant_type": _GRANT_TYPE, "assertion": assertion}
    return await request_token(services, credential, key.token_uri, form)
