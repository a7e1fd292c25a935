"""Paths such as `customer.tags[0]`. Functions that change a value return a copy."""

from __future__ import annotations

import re
from functools import lru_cache

from dejarun.nodes import UNDEFINED, Json, KeyPath, NodeError

_SEGMENT = re.compile(r"""\[(\d+)\]|\[(["'])(.*?)\2\]|([^.\[\]]+)|(?<=\.)(?=\.|$)|^(?=\.)""")
_MAX_LIST_INDEX = 1_000_000


@lru_cache(maxsize=1024)
def parse_path(text: str) -> KeyPath:
    segments = _SEGMENT.findall(text)
    return tuple(int(index) if index else quoted or name for index, _, quoted, name in segments)


def resolve_path(json: dict[str, Json], text: str) -> KeyPath:
    """Return the path that `text` names in `json`. A key that equals `text` takes precedence."""
    return (text,) if text in json else parse_path(text) or (text,)


def get_path_value(value: Json, path: KeyPath) -> Json:
    """Return the value at `path`, or `UNDEFINED`."""
    for key in path:
        if type(value) is dict:
            value = value.get(str(key), UNDEFINED)
        elif type(value) is list and _is_index(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            return UNDEFINED
    return value


def set_path_value(container: Json, path: KeyPath, value: Json) -> Json:
    """Return `container` with `value` at `path`. A missing parent of an index becomes a list."""
    if not path:
        return value
    key = path[0]
    if not isinstance(container, dict | list):
        container = [] if _is_index(key) else {}
    if isinstance(container, dict):
        return {**container, str(key): set_path_value(container.get(str(key)), path[1:], value)}
    if not _is_index(key):
        return container
    if (index := int(key)) > _MAX_LIST_INDEX:
        message = f"The list index {index} exceeds the limit of {_MAX_LIST_INDEX:,}."
        raise NodeError(message, kind="bad-config", retryable=False)
    elements = container + [None] * (index + 1 - len(container))
    elements[index] = set_path_value(elements[index], path[1:], value)
    return elements


def remove_path(container: Json, path: KeyPath) -> Json:
    """Return `container` without the field at `path`. A list element becomes null."""
    if not path or get_path_value(container, path) is UNDEFINED:
        return container
    parent = get_path_value(container, path[:-1])
    if isinstance(parent, list):
        return set_path_value(container, path, None)
    remaining = {key: child for key, child in parent.items() if key != str(path[-1])}
    return set_path_value(container, path[:-1], remaining)


def _is_index(key: str | int) -> bool:
    return isinstance(key, int) or (key.isascii() and key.isdecimal() and key == str(int(key)))
