"""Authenticates webhook requests by their credential.

Every `headers` parameter is a mapping whose keys are case-insensitive.
"""

from __future__ import annotations

import hmac
import logging
import re
import time
from collections.abc import Mapping

from dejarun.common.errors import DejarunError, NodeError, UsageError
from dejarun.common.items import Json
from dejarun.secrets import Secrets
from dejarun.secrets.credential_types import (
    BasicCredential,
    BearerCredential,
    HeaderCredential,
    HmacCredential,
    QueryCredential,
)
from dejarun.secrets.masking import format_marker
from dejarun.serving.idempotency import IdempotencyKey
from dejarun.serving.signatures import Signatures, create_signature_scheme

log = logging.getLogger(__name__)

_MISMATCH_MESSAGE = "The credential is missing or wrong."
_UNIX_TIME = re.compile(r"[0-9]{1,12}")

_WebhookCredential = (
    BasicCredential | BearerCredential | HeaderCredential | HmacCredential | QueryCredential
)


class Unauthenticated(DejarunError):
    """Raised when a request has no valid credential. `challenge` is the value of
    `WWW-Authenticate`."""

    def __init__(self, message: str, challenge: str | None) -> None:
        super().__init__(message)
        self.challenge = challenge


class Forbidden(DejarunError):
    """Raised when a request's token is valid, but does not permit the operation."""


class CredentialUnavailable(DejarunError):
    """Raised when the expected value of a webhook's credential cannot be read."""


def _is_equal(received: str, expected: str) -> bool:
    """Return whether `received` equals `expected`, comparing in constant time."""
    return hmac.compare_digest(
        *(text.encode(errors="surrogateescape") for text in (received, expected))
    )


def _get_authorization_value(headers: Mapping[str, str], scheme: str) -> str:
    """Return the text after `scheme` in the `Authorization` header, or an empty string."""
    received_scheme, _, rest = headers.get("Authorization", "").partition(" ")
    return rest.strip() if received_scheme.lower() == scheme else ""


def _verify_signatures(signatures: Signatures, tolerance_seconds: float) -> None:
    if not any(_is_equal(received, signatures.expected) for received in signatures.received):
        raise Unauthenticated(_MISMATCH_MESSAGE, None)
    if (timestamp := signatures.timestamp) is not None and not (
        _UNIX_TIME.fullmatch(timestamp) and abs(time.time() - int(timestamp)) <= tolerance_seconds
    ):
        raise Unauthenticated(
            f"The signature's timestamp is not within {tolerance_seconds:g} s of the server's "
            "clock.",
            None,
        )


class WebhookAuthenticator:
    def __init__(self, secrets: Secrets, name: str) -> None:
        """Create an authenticator for the credential `name`.

        Raises UsageError if the credential is undeclared or of an unsupported type.
        """
        self._secrets = secrets
        try:
            credential = secrets.get_credential(name)
        except NodeError as error:
            raise UsageError(error.message) from None
        if not isinstance(credential, _WebhookCredential):
            article = "an" if credential.type[0] in "aeiou" else "a"
            raise UsageError(
                f"A webhook cannot check `{name}`, which is {article} {credential.type} credential."
            )
        self._credential = credential
        self._scheme = (
            create_signature_scheme(credential) if isinstance(credential, HmacCredential) else None
        )
        self.signs_body = self._scheme is not None

    def get_configuration_error(self) -> str | None:
        """Return why the credential's value cannot be used, or None if it can."""
        try:
            self._read_value()
        except NodeError as error:
            return error.message
        return None

    def _read_value(self) -> str:
        value = self._secrets.read_credential_value(self._credential)
        if self._scheme:
            try:
                self._scheme.decode_key(value)
            except ValueError as error:
                name = self._credential.name
                raise NodeError(
                    f"The value of the credential `{name}` is not valid: {error}."
                ) from None
        return value

    def authenticate_request(
        self, headers: Mapping[str, str], query: Mapping[str, str], body: bytes
    ) -> None:
        credential = self._credential
        try:
            value = self._read_value()
        except NodeError as error:
            log.error("%s", error.message)
            raise CredentialUnavailable(
                "The server cannot check this webhook's credential."
            ) from None
        challenge = None
        if isinstance(credential, HmacCredential):
            assert self._scheme
            signatures = self._scheme.read_signatures(self._scheme.decode_key(value), headers, body)
            _verify_signatures(signatures, credential.tolerance_seconds)
            return
        if isinstance(credential, BasicCredential):
            received, expected = (
                _get_authorization_value(headers, "basic"),
                credential.encode_user_pass(value),
            )
            challenge = 'Basic realm="dejarun", charset="UTF-8"'
        elif isinstance(credential, BearerCredential):
            received, expected = _get_authorization_value(headers, "bearer"), value
            challenge = "Bearer"
        elif isinstance(credential, QueryCredential):
            received, expected = query.get(credential.param, ""), value
        else:
            received, expected = headers.get(credential.header, ""), credential.prefix + value
        if not _is_equal(received, expected):
            raise Unauthenticated(_MISMATCH_MESSAGE, challenge)

    def redact_signature(self, headers: dict[str, str]) -> None:
        """Mask the HMAC signature, with which a reader of the history could replay the request."""
        for name in self._scheme.list_signature_headers() if self._scheme else ():
            if name in headers:
                headers[name] = format_marker(self._credential.name)

    def get_delivery_key(self, headers: Mapping[str, str], body: Json) -> IdempotencyKey | None:
        """Return the sender's delivery id as an idempotency key, or None if the credential's
        `scheme` defines none."""
        delivery_id = self._scheme.get_delivery_id(headers, body) if self._scheme else None
        if delivery_id and delivery_id[1]:
            return IdempotencyKey([delivery_id[0], ascii(delivery_id[1])])
        return None

    def get_handshake_response(self, body: Json) -> Json:
        """Return the response to a handshake request, with which a sender only verifies the
        webhook's URL. Return None if `body` is not a handshake."""
        return self._scheme.get_handshake_response(body) if self._scheme else None
