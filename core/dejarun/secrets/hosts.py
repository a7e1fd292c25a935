"""The entries of a credential's `hosts`."""

from __future__ import annotations

import re
from typing import NamedTuple

_ENTRY = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d{1,5}))?/?"
)
_LOOPBACK = re.compile(r"localhost|::1|127(?:\.\d{1,3}){3}")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    """The scheme, host and port of a URL. The host is in lower-case ASCII."""

    scheme: str
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.host))

    @property
    def is_private(self) -> bool:
        """Whether traffic is encrypted or stays on the loopback interface."""
        return self.scheme == "https" or self.is_loopback

    def __str__(self) -> str:
        """Format the origin as an entry of `hosts` that allows it."""
        scheme = "" if self.is_private else "http://"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return scheme + host + ("" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}")


class Host(NamedTuple):
    scheme: str | None
    name: str
    port: int | None

    @classmethod
    def from_entry(cls, entry: str) -> Host:
        """Parse an `entry` of `hosts`. Raises ValueError if it is invalid."""
        if not (match := _ENTRY.fullmatch(entry.lower())):
            raise ValueError(entry)
        name = match["name"].strip("[].")
        name = name if name.isascii() else name.encode("idna").decode()
        return cls(match["scheme"], name, int(match["port"]) if match["port"] else None)

    def is_origin_allowed(self, origin: Origin, initial_origin: Origin) -> bool:
        """Return whether this entry allows `origin`, which may be the target of a redirect.

        `initial_origin` is the origin that the workflow requested. An entry with no port allows
        the port of `initial_origin` and the scheme's default port.
        """
        host = origin.host.removesuffix(".")
        if not (host.endswith(self.name[1:]) if self.name[0] == "*" else host == self.name):
            return False
        allows_http = self.scheme == "http" or (not self.scheme and origin.is_loopback)
        if origin.scheme == "http" and not allows_http:
            return False
        if self.port is not None:
            return origin.port == self.port
        return origin.port in (initial_origin.port, _DEFAULT_PORTS[origin.scheme])
