"""The base classes of credential types, and the built-in types. docs/credentials.md lists keys."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from dejarun.secrets.hosts import Host, Origin

HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_DEFAULT_TOLERANCE_SECONDS = 300
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----([^-]+)-----END")
_URL_PATH = re.compile(r"https?://[^/?#]+/(.+)")


class Credential(msgspec.Struct, frozen=True, dict=True, kw_only=True):
    """A `[credentials.NAME]` table. A subclass's fields are the additional keys of its type.

    A subclass validates its keys by raising ValueError in `__post_init__`.
    """

    name: str
    type: str
    env: str | None = None
    file: str | None = None
    hosts: tuple[str, ...] = ()
    mask: bool = True

    @cached_property
    def _hosts(self) -> list[Host]:
        return [Host.from_entry(entry) for entry in self.hosts]

    def is_origin_allowed(self, origin: Origin, first: Origin) -> bool:
        return any(host.is_origin_allowed(origin, first) for host in self._hosts)

    @property
    def requires_value(self) -> bool:
        """Whether the table needs `env` or `file`."""
        return True

    def list_secret_sources(self) -> Iterable[Credential]:
        """Return a credential for each `env` or `file` that holds a secret of this one."""
        return [self] if self.env or self.file else []

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        """Return the strings to mask in addition to `value`, such as the password in a URL."""
        # For `Token abc`, a server may echo only `abc`.
        return words[1:] if len(words := value.split()) == 2 else ()


class HttpCredential(Credential, frozen=True):
    """A credential that the HTTP client sends, only to its `hosts`, which are required."""

    def build_headers(self, value: str) -> Mapping[str, str]:
        """Return the headers that authenticate a request. Their values are masked as secrets."""
        return {}

    def build_query(self, value: str) -> Mapping[str, str]:
        """Return the query parameters that authenticate a request. They are masked as secrets."""
        return {}


class BearerCredential(HttpCredential, frozen=True):
    def build_headers(self, value: str) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {value}"}


class HeaderCredential(HttpCredential, frozen=True):
    header: str
    prefix: str = ""

    def __post_init__(self) -> None:
        _check_header_name(self.header)

    def build_headers(self, value: str) -> Mapping[str, str]:
        return {self.header: self.prefix + value}


class QueryCredential(HttpCredential, frozen=True):
    param: str

    def build_query(self, value: str) -> Mapping[str, str]:
        return {self.param: value}


class BasicCredential(HttpCredential, frozen=True):
    username: str | None = None

    def encode_user_pass(self, value: str) -> str:
        """Return `username:value` in Base64, for HTTP Basic authentication.

        Without a `username`, `value` is the user name, which is how some APIs take keys.
        """
        return encode_base64(f"{value}:" if self.username is None else f"{self.username}:{value}")

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        return [self.encode_user_pass(value)]

    def build_headers(self, value: str) -> Mapping[str, str]:
        return {"Authorization": f"Basic {self.encode_user_pass(value)}"}


class ValueCredential(HttpCredential, frozen=True):
    """A credential whose value is inserted where an `http` node has `{{ $credential }}`."""

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        # If `value` is a URL, a server may echo only its path.
        match = _URL_PATH.fullmatch(value)
        return [match[1]] if match else super().list_derived_secrets(value)


class CertificateCredential(HttpCredential, frozen=True):
    """A TLS client certificate, whose value is the PEM private key.

    Without `certificate_file`, the value must also contain the certificate.
    """

    certificate_file: str | None = None
    ca_file: str | None = None

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        return _list_private_keys(value)


class OAuth2Credential(BearerCredential, frozen=True):
    """An OAuth2 client credential, whose value is exchanged for a bearer access token."""

    token_url: str
    client_id: str
    scope: str | None = None
    audience: str | None = None
    client_auth: Literal["basic", "body"] = "basic"
    grant: Literal["client_credentials", "refresh_token"] = "client_credentials"
    client_secret_env: str | None = None
    client_secret_file: str | None = None
    authorize_url: str | None = None
    redirect_url: str | None = None
    token_directory: str = ".dejarun/tokens"

    def __post_init__(self) -> None:
        for key in ("client_secret_env", "client_secret_file", "authorize_url", "redirect_url"):
            if getattr(self, key) and self.grant != "refresh_token":
                raise ValueError(f'`{key}` needs `grant = "refresh_token"`.')
        if self.client_secret_env and self.client_secret_file:
            raise ValueError("set either `client_secret_env` or `client_secret_file`.")
        if self.client_secret_env and not self.client_secret_env.isidentifier():
            raise ValueError("`client_secret_env` must be the name of an environment variable.")

    @property
    def requires_value(self) -> bool:
        return not self.authorize_url

    def get_token_directory(self, root: Path) -> Path:
        return root / Path(self.token_directory).expanduser()

    @property
    def client_secret_source(self) -> Credential | None:
        """The credential whose value is the client secret, or None for a public client."""
        if self.grant == "client_credentials":
            return self
        env, file = self.client_secret_env, self.client_secret_file
        source = Credential(name=self.name, type=self.type, env=env, file=file, mask=self.mask)
        return source if env or file else None

    def list_secret_sources(self) -> Iterable[Credential]:
        source = self.client_secret_source
        additional_sources = [source] if source and source is not self else []
        return [*super().list_secret_sources(), *additional_sources]


class GoogleCredential(BearerCredential, frozen=True, kw_only=True):
    """A service account. The HTTP client exchanges the value, its JSON key, for an access token."""

    scope: str
    subject: str | None = None
    hosts: tuple[str, ...] = ("*.googleapis.com",)

    def list_derived_secrets(self, value: str) -> Iterable[str]:
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            return _list_private_keys(msgspec.json.decode(value)["private_key"])
        return ()


class HmacCredential(Credential, frozen=True):
    scheme: Literal["github", "slack", "standard-webhooks", "stripe"] | None = None
    tolerance: str | float | None = None
    header: str = ""
    prefix: str = ""
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"

    def __post_init__(self) -> None:
        signature_format = self.header, self.prefix, self.algorithm, self.encoding
        if self.scheme and signature_format != ("", "", "sha256", "hex"):
            raise ValueError("`scheme` replaces `header`, `prefix`, `algorithm` and `encoding`.")
        if not (self.scheme or self.header):
            raise ValueError("`header` is required, unless there is a `scheme`.")
        if self.header:
            _check_header_name(self.header)
        if self.tolerance is not None and self.scheme in (None, "github"):
            raise ValueError("`tolerance` needs a `scheme` that signs a timestamp.")
        if self.tolerance_seconds <= 0:
            raise ValueError("`tolerance` must be a positive duration, such as `5m`.")

    @property
    def tolerance_seconds(self) -> float:
        if self.tolerance is None:
            return _DEFAULT_TOLERANCE_SECONDS
        from dejarun.common.durations import to_seconds  # loads pydantic

        return float(str(to_seconds(self.tolerance)))


BUILTIN_CREDENTIAL_TYPES: Mapping[str, type[Credential]] = {
    "bearer": BearerCredential,
    "header": HeaderCredential,
    "query": QueryCredential,
    "basic": BasicCredential,
    "oauth2": OAuth2Credential,
    "google": GoogleCredential,
    "value": ValueCredential,
    "certificate": CertificateCredential,
    "hmac": HmacCredential,
}


def encode_base64(text: str) -> str:
    return b64encode(text.encode(errors="surrogateescape")).decode()


def _list_private_keys(pem: str) -> list[str]:
    """Return the base64 text of each private key in `pem`, with and without its line breaks."""
    keys = _PRIVATE_KEY.findall(pem)
    return [text for key in keys for text in (key.strip(), "".join(key.split()))]


def _check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError("`header` must be the name of a header, such as `X-API-Key`.")
