"""The `[server]` table of dejarun.toml. docs/deploying.md describes each entry."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Seconds = Annotated[float, Meta(ge=0)]

Role = Literal["read", "operate", "approve", "edit"]
UNNAMED_CALLER = "api"
"""The name that is recorded for DEJARUN_API_TOKEN."""


class TokenSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[server.tokens.NAME]` table."""

    role: Role | Annotated[list[Role], Meta(min_length=1)]
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}$")]

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role,) if isinstance(self.role, str) else tuple(self.role)


class ServerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    url: str | None = None
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8750
    max_running: Annotated[int, Meta(ge=1)] = 64
    max_queued: Annotated[int, Meta(ge=0)] = 1000
    longest_sleep: _Seconds = 5
    shutdown_seconds: _Seconds = 20
    takeover_seconds: Annotated[float, Meta(ge=1, le=3600)] = 10
    tokens: dict[str, TokenSettings] = {}

    def __post_init__(self) -> None:
        names_by_digest: dict[str, str] = {}
        for name, token in self.tokens.items():
            if name == UNNAMED_CALLER or not (name.strip() and name.isprintable()):
                raise ValueError(
                    f"A token cannot be named {name!r}: the name must be printable text other "
                    f"than `{UNNAMED_CALLER}`."
                )
            if (other := names_by_digest.setdefault(token.sha256.lower(), name)) != name:
                raise ValueError(f"The tokens `{other}` and `{name}` have the same `sha256`.")
