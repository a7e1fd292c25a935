"""Derives candidate rewrites of field accesses from a failed item and a baseline schema."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from dejarun.analysis.field_names import ANY_KEY, ELEMENT, format_field_name
from dejarun.analysis.schema_inference import InferredSchema, get_type_label
from dejarun.common.items import Item, Json, KeyPath, is_json_text

_TEXT, _NUMBER, _LIST, _OBJECT, _NULL = map(get_type_label, ("", 0, [], {}, None))
_SEPARATORS = {",": ",", ";": ";", "|": r"\|"}
_MIN_NAME_SIMILARITY = 0.6
_GENERIC_KEYS = ("name", "value", "text")


class Rewrite(NamedTuple):
    """A candidate edit that replaces each JavaScript access of the field at `path` with
    `template`."""

    path: KeyPath
    template: str
    """JavaScript in which `{old}` is the access as written, and `{new}` that of `new_path`."""
    description: str
    """It names fields and no value."""
    new_path: KeyPath | None = None


class SchemaDrift:
    """How one failed item differs from the items on which the same node succeeded."""

    def __init__(self, baseline: InferredSchema, item: Item) -> None:
        self._baseline = baseline
        self._item = item
        self._current = InferredSchema([item])

    def list_changed_paths(self) -> list[KeyPath]:
        """List the baseline's fields that the item lacks or has with another type."""
        return [
            path
            for path in self._baseline.types
            if _ends_with_field_name(path) and (self._is_missing(path) or self._get_new_type(path))
        ]

    def list_rewrites(self, path: KeyPath) -> list[Rewrite]:
        if new_type := self._get_new_type(path):
            return list(self._iter_conversions(path, new_type))
        return list(self._iter_fallbacks(path, self._find_new_paths(path)))

    def _is_missing(self, path: KeyPath) -> bool:
        has_scope = _get_wildcard_prefix(path) in self._current.types
        is_absent = path not in self._current.types
        return has_scope and is_absent and self._baseline.is_always_present(path)

    def _get_new_type(self, path: KeyPath) -> str | None:
        types = self._current.types.get(path, {}).keys() - self._baseline.types[path].keys()
        return min(types - {_NULL}, default=None)

    def _find_new_paths(self, path: KeyPath) -> list[KeyPath]:
        """Return the new fields with the type of `path` that are most likely to replace it."""
        ranks = {
            other: rank
            for other, types in self._current.types.items()
            if other not in self._baseline.types
            and _ends_with_field_name(other)
            and _get_wildcard_prefix(other) == _get_wildcard_prefix(path)
            and (types.keys() - {_NULL}) & self._baseline.types[path].keys()
            and (rank := self._rank_replacement(path, other)) is not None
        }
        best_rank = min(ranks.values(), default=None)
        return [other for other, rank in ranks.items() if rank == best_rank]

    def _rank_replacement(self, path: KeyPath, other: KeyPath) -> int | None:
        """Rank the new field `other` as a replacement for the baseline field `path`.

        A lower number means stronger evidence, and None means that the fields are unrelated.
        """
        old_key, new_key = normalize_keys(path[-1:]), normalize_keys(other[-1:])
        if path in self._current.types:  # it has become an object
            return int(new_key not in (old_key, *_GENERIC_KEYS)) if other[:-1] == path else None
        if any(self._is_retyped(other[:length]) for length in range(len(other))):
            return None  # it replaces the retyped field that contains it
        if path[:-1] == other[:-1]:
            return 0 if old_key == new_key else 1 if _is_similar(old_key, new_key) else 2
        if normalize_keys(path) == normalize_keys(other):
            return 0
        if old_key != new_key:
            return None
        # If the former siblings stayed, a same-named field elsewhere may belong to another entity.
        siblings = (
            sibling for sibling in self._baseline.types if sibling and sibling[:-1] == path[:-1]
        )
        has_stayed = any(sibling in self._current.types for sibling in siblings)
        return 2 if has_stayed or (path[1:] and path[:-1] in self._current.types) else 1

    def _is_retyped(self, path: KeyPath) -> bool:
        return path in self._baseline.types and self._get_new_type(path) is not None

    def _iter_fallbacks(self, path: KeyPath, new_paths: list[KeyPath]) -> Iterator[Rewrite]:
        # A null in the old field must stay null, so that field has to be the last operand.
        is_nullable = _NULL in self._baseline.types[path]
        for new_path in new_paths:
            is_inside = new_path[: len(path)] == path
            template = "({new} ?? {old})" if is_nullable or is_inside else "({old} ?? {new})"
            old_name, new_name = format_field_name(path), format_field_name(new_path)
            yield Rewrite(path, template, f"read `{new_name}` as well as `{old_name}`", new_path)

    def _iter_conversions(self, path: KeyPath, new_type: str) -> Iterator[Rewrite]:
        old_types, name = self._baseline.types[path], format_field_name(path)
        texts = [value for value in _iter_values(self._item.json, path) if isinstance(value, str)]
        is_container = _LIST in old_types or _OBJECT in old_types
        if is_container and any(text[:1] in "[{" and is_json_text(text) for text in texts):
            template = "(typeof {old} === 'string' ? JSON.parse({old}) : {old})"
            yield Rewrite(path, template, f"parse `{name}` if it is text")
        elif _LIST in old_types and new_type == _TEXT:
            separator = next((s for s in _SEPARATORS if any(s in text for text in texts)), ",")
            template = rf"({{old}}.split?.(/\s*{_SEPARATORS[separator]}\s*/) ?? {{old}})"
            yield Rewrite(path, template, f"split `{name}` at `{separator}` if it is text")
        elif _LIST in old_types:
            yield Rewrite(path, "[].concat({old})", f"wrap `{name}` in a list if it is not one")
        elif new_type == _OBJECT:
            yield from self._iter_fallbacks(path, self._find_new_paths(path))
        elif _TEXT in old_types and new_type == _LIST:
            yield Rewrite(path, "({old}.join?.(', ') ?? {old})", f"join `{name}` if it is a list")
        elif _TEXT in old_types:
            yield Rewrite(path, "String({old})", f"convert `{name}` to text")
        elif _NUMBER in old_types and new_type == _TEXT:
            yield Rewrite(path, "Number({old})", f"convert `{name}` to a number")


def get_relative_keys(path: KeyPath) -> KeyPath:
    """Return the keys of `path` below its innermost list element or data key."""
    return path[len(_get_wildcard_prefix(path)) :]


def _get_wildcard_prefix(path: KeyPath) -> KeyPath:
    wildcards = [index for index, key in enumerate(path) if key in (ELEMENT, ANY_KEY)]
    return path[: wildcards[-1] + 1] if wildcards else ()


def _ends_with_field_name(path: KeyPath) -> bool:
    return bool(get_relative_keys(path))


def normalize_keys(path: KeyPath) -> str:
    """Join the keys without case and separators, so that `user_id` equals `user.id`."""
    return re.sub(r"[\W_]", "", "".join(map(str, path))).lower()


def _is_similar(old_key: str, new_key: str) -> bool:
    ratio = SequenceMatcher(None, old_key, new_key).ratio()
    return old_key in new_key or ratio > _MIN_NAME_SIMILARITY


def _iter_values(value: Json, path: KeyPath) -> Iterator[Json]:
    if not path:
        yield value
    elif isinstance(value, list):
        for element in value:
            yield from _iter_values(element, path[1:])
    elif isinstance(value, dict):
        for key in value if path[0] == ANY_KEY else value.keys() & {path[0]}:
            yield from _iter_values(value[key], path[1:])
