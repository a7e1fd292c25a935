"""Computes the differences between two JSON values, by path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dejarun.common.items import Item, Json, KeyPath

_CONTAINER_TYPES = dict, list, Item


class Change(NamedTuple):
    path: KeyPath
    kind: Literal["added", "removed", "changed"]
    before: Json = None
    after: Json = None


def iter_changes(before: Json, after: Json, path: KeyPath = ()) -> Iterator[Change]:
    """Lazily yield the changes from `before` to `after`, ignoring the order of keys."""
    if isinstance(before, Item) and isinstance(after, Item):
        yield from iter_changes(before.json, after.json, path)
        if before.binary or after.binary:
            yield from iter_changes(before.binary or {}, after.binary or {}, (*path, "$binary"))
    elif isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            if key not in after:
                yield Change((*path, key), "removed", _unwrap_item(value))
            elif not _is_same_scalar(value, after[key]):
                yield from iter_changes(value, after[key], (*path, key))
        for key, value in () if after.keys() <= before.keys() else after.items():
            if key not in before:
                yield Change((*path, key), "added", None, _unwrap_item(value))
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            if not _is_same_scalar(old, new):
                yield from iter_changes(old, new, (*path, index))
        for index in range(len(after), len(before)):
            yield Change((*path, index), "removed", _unwrap_item(before[index]))
        for index in range(len(before), len(after)):
            yield Change((*path, index), "added", None, _unwrap_item(after[index]))
    elif not _is_same_scalar(before, after):
        yield Change(path, "changed", before, after)


def _is_same_scalar(before: Json, after: Json) -> bool:
    """Compare as JSON does, where `true` is not `1`. Containers are never the same."""
    return (
        not isinstance(before, _CONTAINER_TYPES)
        and before == after
        and (type(before) is bool) == (type(after) is bool)
    )


def _unwrap_item(value: Json) -> Json:
    return value.json if isinstance(value, Item) else value
