"""Loads the objects that installed packages register as entry points."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from dejarun.common.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP_PREFIX = "dejarun."


@cache
def _list_entry_points() -> list[EntryPoint]:
    """Return the entry points of the distributions that have a group of dejarun's.

    `importlib.metadata.entry_points` parses every distribution, and again for each group.
    """
    from importlib.metadata import distributions

    by_distribution: dict[str, Iterable[EntryPoint]] = {}
    for distribution in distributions():
        if _GROUP_PREFIX in (distribution.read_text("entry_points.txt") or ""):
            by_distribution.setdefault(distribution.name, distribution.entry_points)
    return [entry for entries in by_distribution.values() for entry in entries]


@cache
def _index_entry_points(group: str) -> dict[str, list[EntryPoint]]:
    by_name: dict[str, list[EntryPoint]] = {}
    for entry in _list_entry_points():
        if entry.group == group:
            by_name.setdefault(entry.name, []).append(entry)
    return by_name


def list_plugin_names(group: str) -> list[str]:
    return sorted(_index_entry_points(group))


def load_plugin_class(group: str, name: str, base: type, noun: str) -> type[Any] | None:
    """Import the subclass of `base` that is registered as `name`. Return None if there is none.

    `noun` names the kind of plugin in errors, as in "node type".
    """
    entries = _index_entry_points(group).get(name)
    if not entries:
        return None
    if len(entries) > 1:
        targets = " and ".join(entry.value for entry in entries)
        raise UsageError(f"The {noun} `{name}` is installed twice: {targets}.")
    try:
        loaded = entries[0].load()
    except Exception as error:
        raise UsageError(f"The {noun} `{name}` cannot be loaded: {error}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        raise UsageError(f"{entries[0].value} is not a dejarun {noun}.")
    return loaded
