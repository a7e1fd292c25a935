"""Formats field names for messages that must contain no data values."""

from __future__ import annotations

import re
from functools import lru_cache

from dejarun.common.items import KeyPath, format_path

ELEMENT = 0
"""In a path: any element of a list."""
ANY_KEY = "*"
"""In a path: any key that looks like data, such as an id, a date or an email address."""

_FIELD_NAME = re.compile(r"[@$#]?[^\W\d][\w $-]{0,47}")
_MAX_DIGITS = 3


@lru_cache(maxsize=4096)
def to_field_path(key: str | int) -> str | int:
    if isinstance(key, int):
        return ELEMENT
    is_name = _FIELD_NAME.fullmatch(key) and sum(map(str.isdigit, key)) <= _MAX_DIGITS
    return key if is_name else ANY_KEY


def format_field_name(path: KeyPath) -> str:
    """Format `path` with wildcards for list elements and data keys, as in `topic.tags[].name`."""
    return format_path(path).replace("[0]", "[]").replace('["*"]', ".*").removeprefix(".")
