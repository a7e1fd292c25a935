"""Field projection: a worker receives only the fields of an item that the code can read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from dejarun.common.items import Json, KeyPath

Projection: TypeAlias = "dict[str, Projection] | None"
"""The fields of a value that are read, as a tree of keys. None means the whole value."""


def build_projection(paths: Iterable[KeyPath]) -> Projection:
    """Return the smallest projection that includes each of `paths`, up to its first index."""
    root: dict[str, Projection] = {}
    for path in paths:
        _insert_path(root, path)
    return root.get("", {})


def _insert_path(tree: dict[str, Projection], path: KeyPath) -> None:
    key = ""
    for next_key in path:
        if not isinstance(next_key, str):
            break
        branch = tree.setdefault(key, {})
        if branch is None:
            return
        tree, key = branch, next_key
    tree[key] = None


def project_fields(objects: list[dict[str, Json]], projection: Projection) -> list[dict[str, Json]]:
    """Return `objects` with only the fields that `projection` names."""
    if projection is None:
        return objects
    projected: list[dict[str, Json]] = [{} for _ in objects]
    for key, child_projection in projection.items():
        for row, source in enumerate(objects):
            if key in source:
                value = source[key]
                is_nested = child_projection is not None and type(value) is dict
                projected[row][key] = (
                    project_fields([value], child_projection)[0] if is_nested else value
                )
    return projected
