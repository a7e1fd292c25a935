"""Access tokens from the client credentials, refresh token and service account grants."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import msgspec

from dejarun.http.service_accounts import request_service_account_token
from dejarun.http.token_endpoint import (
    TokenResponse,
    create_token_error,
    format_auth_hint,
    request_client_token,
)
from dejarun.secrets.credential_types import GoogleCredential, OAuth2Credential
from dejarun.secrets.token_store import StoredTokens, TokenStore

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

_EXPIRY_MARGIN_SECONDS = 60
_DEFAULT_LIFETIME_SECONDS = 3600


class OAuthTokenCache:
    """Caches and renews the access token of one credential. Concurrent requests share a renewal."""

    def __init__(
        self, services: ProjectServices, credential: OAuth2Credential | GoogleCredential
    ) -> None:
        self._services = services
        self._credential = credential
        self._token, self._expires_at = "", 0.0
        self._renewal: asyncio.Task[None] | None = None

    async def __aenter__(self) -> OAuthTokenCache:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._renewal and _uses_refresh_token(self._credential):
            await asyncio.wait([self._renewal])
        elif self._renewal:
            self._renewal.cancel()

    async def get_token(self) -> str:
        if time.time() >= self._expires_at:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew_token())
                # Mark an exception as retrieved, because every waiter may have been cancelled.
                self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
            # A node timeout must not discard a response that holds a rotated refresh token.
            await asyncio.shield(self._renewal)
        return self._token

    def invalidate_token(self, token: str) -> None:
        if token == self._token:
            self._expires_at = 0

    async def _renew_token(self) -> None:
        services, credential = self._services, self._credential
        if isinstance(credential, GoogleCredential):
            response = await request_service_account_token(services, credential)
        elif _uses_refresh_token(credential):
            tokens = await _refresh_tokens(services, credential, stale_token=self._token)
            self._token, self._expires_at = tokens.access_token, tokens.expires_at
            return
        else:
            form = {
                "grant_type": "client_credentials",
                "scope": credential.scope,
                "audience": credential.audience,
            }
            response = await request_client_token(services, credential, form)
        self._token, self._expires_at = response.access_token, compute_expiry(response)


def _uses_refresh_token(credential: OAuth2Credential | GoogleCredential) -> bool:
    return isinstance(credential, OAuth2Credential) and credential.grant == "refresh_token"


def compute_expiry(response: TokenResponse) -> float:
    """Return the Unix time at which to renew the access token of `response`."""
    seconds = _DEFAULT_LIFETIME_SECONDS if response.expires_in is None else response.expires_in
    return time.time() + max(seconds - _EXPIRY_MARGIN_SECONDS, seconds / 2)


def _read_initial_token(services: ProjectServices, credential: OAuth2Credential) -> str:
    has_source = credential.env or credential.file
    return services.secrets.read_credential_value(credential) if has_source else ""


@asynccontextmanager
async def lock_token_store(
    services: ProjectServices, credential: OAuth2Credential
) -> AsyncIterator[TokenStore]:
    """Lock and yield the token store of `credential`. Raises NodeError if it is not usable."""
    root, initial_token = services.settings.root, _read_initial_token(services, credential)
    store = TokenStore(root, credential, initial_token)
    try:
        async with store.acquire_lock():
            yield store
    except msgspec.DecodeError:
        cause = f"{store.file} is not a token file. {format_auth_hint(credential)}"
        raise create_token_error(credential, cause, retryable=False) from None
    except TimeoutError:
        raise create_token_error(credential, f"another process has locked {store.file}.") from None
    except OSError as error:
        cause = f"{store.file} cannot be used: {error.strerror}. Check `token_directory`."
        raise create_token_error(credential, cause) from None


async def _refresh_tokens(
    services: ProjectServices, credential: OAuth2Credential, stale_token: str
) -> StoredTokens:
    """Obtain and store new OAuth2 tokens to replace the access token `stale_token`.

    If another process has already stored an unexpired replacement, return that instead.
    """
    async with lock_token_store(services, credential) as store:
        stored = store.read_tokens() or StoredTokens(_read_initial_token(services, credential))
        if stored.access_token != stale_token and time.time() < stored.expires_at:
            return stored
        if not stored.refresh_token:
            cause = f"it has no refresh token. {format_auth_hint(credential)}"
            raise create_token_error(credential, cause, retryable=False)
        # Detect a full or read-only disk before the server invalidates the current token.
        await asyncio.to_thread(store.write_tokens, StoredTokens(stored.refresh_token))
        form = {"grant_type": "refresh_token", "refresh_token": stored.refresh_token}
        response = await request_client_token(services, credential, form)
        refresh_token = response.refresh_token or stored.refresh_token
        tokens = StoredTokens(refresh_token, response.access_token, compute_expiry(response))
        await asyncio.to_thread(store.write_tokens, tokens)
        return tokens
