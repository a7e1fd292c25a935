"""The `[sheets]` table of `dejarun.toml`."""

from __future__ import annotations

from typing import Annotated

import msgspec


class SheetsSettings(msgspec.Struct, frozen=True):
    api_url: str = "https://sheets.googleapis.com"
    requests_per_minute: Annotated[int, msgspec.Meta(ge=2)] = 60
    """Google's quota for one user. It applies to reads and to writes separately."""
