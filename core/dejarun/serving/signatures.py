"""The HMAC signature schemes of webhook senders.

Every `headers` parameter is a mapping whose keys are case-insensitive.
"""

from __future__ import annotations

import hmac
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import NamedTuple

from dejarun.common.items import Json
from dejarun.secrets.credential_types import HmacCredential


class Signatures(NamedTuple):
    expected: str
    received: list[str]
    """A sender includes one signature for each active secret during a rotation."""
    timestamp: str | None = None
    """The signed Unix time, if the scheme has one."""


class SignatureScheme:
    """The default format of a webhook signature: an HMAC of the request body only.

    The credential's `header`, `prefix` and `encoding` give its location and notation.
    """

    def __init__(self, credential: HmacCredential) -> None:
        self._credential = credential

    def list_signature_headers(self) -> list[str]:
        """Return the lower-case names of the headers that contain signatures."""
        return [self._credential.header.lower()]

    def decode_key(self, secret: str) -> bytes:
        """Return the HMAC key. Raises ValueError if `secret` has the wrong format."""
        return _encode_text(secret)

    def read_signatures(self, key: bytes, headers: Mapping[str, str], body: bytes) -> Signatures:
        credential = self._credential
        digest = hmac.digest(key, body, credential.algorithm)
        received = headers.get(credential.header, "")
        if credential.encoding == "hex":
            return Signatures((credential.prefix + digest.hex()).lower(), [received.lower()])
        return Signatures(credential.prefix + b64encode(digest).decode(), [received])

    def get_delivery_id(self, headers: Mapping[str, str], body: Json) -> tuple[str, Json] | None:
        """Return the name and value of the field that the sender repeats in a redelivery."""
        return None

    def get_handshake_response(self, body: Json) -> Json:
        """Return the response to a handshake request, with which a sender only verifies the
        webhook's URL. Return None if `body` is not a handshake."""
        return None


class _GitHubScheme(SignatureScheme):
    def list_signature_headers(self) -> list[str]:
        return ["x-hub-signature-256", "x-hub-signature"]

    def read_signatures(self, key: bytes, headers: Mapping[str, str], body: bytes) -> Signatures:
        expected = f"sha256={_compute_digest(key, '', body).hex()}"
        return Signatures(expected, [headers.get("x-hub-signature-256", "")])

    def get_delivery_id(self, headers: Mapping[str, str], body: Json) -> tuple[str, Json] | None:
        return "x-github-delivery", headers.get("x-github-delivery")


class _StripeScheme(SignatureScheme):
    def list_signature_headers(self) -> list[str]:
        return ["stripe-signature"]

    def read_signatures(self, key: bytes, headers: Mapping[str, str], body: bytes) -> Signatures:
        fields = [field.strip() for field in headers.get("stripe-signature", "").split(",")]
        timestamp = next((field[2:] for field in fields if field.startswith("t=")), "")
        expected = f"v1={_compute_digest(key, f'{timestamp}.', body).hex()}"
        return Signatures(expected, fields, timestamp)

    def get_delivery_id(self, headers: Mapping[str, str], body: Json) -> tuple[str, Json] | None:
        return "stripe-event", _get_field(body, "id")


class _SlackScheme(SignatureScheme):
    def list_signature_headers(self) -> list[str]:
        return ["x-slack-signature"]

    def read_signatures(self, key: bytes, headers: Mapping[str, str], body: bytes) -> Signatures:
        timestamp = headers.get("x-slack-request-timestamp", "")
        expected = f"v0={_compute_digest(key, f'v0:{timestamp}:', body).hex()}"
        return Signatures(expected, [headers.get("x-slack-signature", "")], timestamp)

    def get_delivery_id(self, headers: Mapping[str, str], body: Json) -> tuple[str, Json] | None:
        # Only events have an id. The signature identifies a slash command or an interaction.
        return "slack-event", _get_field(body, "event_id") or headers.get("x-slack-signature")

    def get_handshake_response(self, body: Json) -> Json:
        if _get_field(body, "type") == "url_verification":
            return {"challenge": _get_field(body, "challenge")}
        return None


class _StandardWebhooksScheme(SignatureScheme):
    """The signature scheme of Standard Webhooks. It also reads the `svix-` header names, under
    which Svix sends the same scheme."""

    def list_signature_headers(self) -> list[str]:
        return ["webhook-signature", "svix-signature"]

    def decode_key(self, secret: str) -> bytes:
        encoded = secret.strip().removeprefix("whsec_").rstrip("=")
        try:
            key = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            key = b""
        if not key:
            raise ValueError("it must be `whsec_` followed by base64")
        return key

    def read_signatures(self, key: bytes, headers: Mapping[str, str], body: bytes) -> Signatures:
        message_id, timestamp, received = (
            self._get_header(headers, name) for name in ("id", "timestamp", "signature")
        )
        digest = _compute_digest(key, f"{message_id}.{timestamp}.", body)
        return Signatures(f"v1,{b64encode(digest).decode()}", received.split(), timestamp)

    def get_delivery_id(self, headers: Mapping[str, str], body: Json) -> tuple[str, Json] | None:
        return "webhook-id", self._get_header(headers, "id")

    @staticmethod
    def _get_header(headers: Mapping[str, str], name: str) -> str:
        return headers.get(f"webhook-{name}") or headers.get(f"svix-{name}", "")


_SCHEMES: Mapping[str | None, type[SignatureScheme]] = {
    None: SignatureScheme,
    "github": _GitHubScheme,
    "slack": _SlackScheme,
    "standard-webhooks": _StandardWebhooksScheme,
    "stripe": _StripeScheme,
}


def create_signature_scheme(credential: HmacCredential) -> SignatureScheme:
    return _SCHEMES[credential.scheme](credential)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _compute_digest(key: bytes, prefix: str, body: bytes) -> bytes:
    signer = hmac.new(key, _encode_text(prefix), "sha256")
    signer.update(body)
    return signer.digest()


def _get_field(body: Json, name: str) -> Json:
    return body.get(name) if isinstance(body, dict) else None
