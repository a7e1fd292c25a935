"""The `[mcp]` table of `dejarun.toml`."""

from __future__ import annotations

from typing import Annotated

import msgspec


class ServerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[mcp.servers.NAME]` table. docs/models.md describes each key."""

    command: list[str] = []
    cwd: str = "."
    env: dict[str, str] = {}
    secrets: list[str] = []
    url: str | None = None
    credential: str | None = None
    trusted: bool = False
    startup_seconds: Annotated[float, msgspec.Meta(gt=0)] = 60

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("A server needs exactly one of `command` and `url`")
        if self.url and (self.env or self.secrets or self.cwd != "."):
            raise ValueError("`cwd`, `env` and `secrets` apply to a `command`, not to a `url`")
        if self.command and self.credential:
            raise ValueError("`credential` applies to a `url`; a `command` takes `secrets`")


class McpSettings(msgspec.Struct, frozen=True):
    servers: dict[str, ServerSettings] = {}
