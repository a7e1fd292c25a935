"""Credential types that name their own server: PostgreSQL, SMTP and IMAP."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, ClassVar, Literal
from urllib.parse import unquote

import msgspec

from dejarun.secrets.credential_types import Credential, encode_base64
from dejarun.secrets.hosts import Origin

_URL_PASSWORDS = (re.compile(r"://[^:/]*:(.+)@"), re.compile(r"[?&](?:ssl)?password=([^&]+)"))
_HOST_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*")


class ServerCredential(Credential, frozen=True):
    def is_host_allowed(self, host: str, port: int) -> bool:
        """Return whether `hosts` is empty or allows the server at `host` and `port`."""
        origin = Origin("https", host.lower(), port)
        return not self.hosts or self.is_origin_allowed(origin, origin)


class PostgresCredential(ServerCredential, frozen=True):
    """A PostgreSQL credential, whose value is a connection URL."""

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        passwords = [found for pattern in _URL_PASSWORDS for found in pattern.findall(value)]
        return [*passwords, *map(unquote, passwords)]


class MailCredential(ServerCredential, frozen=True, kw_only=True):
    """The address and login of an SMTP or IMAP server. The value is the password of `username`."""

    default_ports: ClassVar[Mapping[str, int]]

    host: str
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    security: Literal["tls", "starttls", "none"] = "tls"
    username: str | None = None
    ca_file: str | None = None

    def __post_init__(self) -> None:
        if not _HOST_NAME.fullmatch(self.host):
            raise ValueError("`host` must be a name such as `mail.example.com`, with no port.")
        if not self.is_host_allowed(self.host, self.server_port):
            raise ValueError("`host` is not one of `hosts`.")
        if (self.env or self.file) and not self.username:
            raise ValueError("a password in `env` or `file` needs a `username`.")
        is_loopback = is_loopback_host(self.host)
        if self.username and self.security == "none" and not is_loopback:
            raise ValueError("a login needs `security` to be `tls` or `starttls`.")

    @property
    def server_port(self) -> int:
        return self.port or self.default_ports[self.security]

    @property
    def requires_value(self) -> bool:
        return bool(self.username)

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        return [encode_base64(f"\0{self.username}\0{value}")]  # the SASL PLAIN response


class SmtpCredential(MailCredential, frozen=True):
    default_ports = {"tls": 465, "starttls": 587, "none": 25}


class ImapCredential(MailCredential, frozen=True):
    default_ports = {"tls": 993, "starttls": 143, "none": 143}

    def __post_init__(self) -> None:
        if not self.username:
            raise ValueError("`username` is required.")
        super().__post_init__()


SERVER_CREDENTIAL_TYPES: Mapping[str, type[Credential]] = {
    "postgres": PostgresCredential,
    "smtp": SmtpCredential,
    "imap": ImapCredential,
}


def is_loopback_host(host: str) -> bool:
    return Origin("", host.lower(), 0).is_loopback
