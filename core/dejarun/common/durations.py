"""Parsing of durations such as `30`, `250ms` and `1h 30m`."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*"
_MAX_DURATION_SECONDS = 100 * 365 * 86400


def to_seconds(value: object) -> object:
    if not isinstance(value, str) or re.fullmatch(r"[\d.]+", value):
        return value
    if not re.fullmatch(f"(?:{_PART})+", value.strip()):
        raise ValueError("write a length of time as seconds, or like `250ms`, `30s`, `5m` or `2h`")
    return sum(float(count) * _SECONDS_PER_UNIT[unit] for count, unit in re.findall(_PART, value))


Duration = Annotated[
    float,
    Field(ge=0, le=_MAX_DURATION_SECONDS),
    BeforeValidator(to_seconds),
    WithJsonSchema({"type": ["number", "string"], "format": "duration"}),
]
