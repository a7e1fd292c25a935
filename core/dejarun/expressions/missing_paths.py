"""Detection of the first missing key in a path, and of the most similar existing key."""

from __future__ import annotations

import msgspec

from dejarun.common.items import Json, KeyPath, format_path
from dejarun.common.suggestions import find_closest_match
from dejarun.expressions.references import Reference

ABSENT = object()
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
_METHODS = frozenset({"hasOwnProperty", "toString", "valueOf", "constructor"})
UNDEFINED: Json = object()
"""JavaScript's `undefined`, in a config field with `FieldOption.KEEP_UNDEFINED`."""


class MissingPath(msgspec.Struct, frozen=True):
    read: Reference
    depth: int
    """The index of the missing key in the path."""
    parent: Json
    """The value that lacks the key."""

    @property
    def allowed(self) -> bool:
        return self.depth - (self.parent is None) in self.read.optional

    @property
    def is_builtin_property(self) -> bool:
        """Whether the missing key is a method or `length` of null, and so not a field."""
        is_method = self.depth == len(self.read.field_path)
        return self.parent is None and (is_method or self.read.path[self.depth] == "length")

    @property
    def field_path(self) -> KeyPath:
        """The path of the field that is absent or null."""
        return self.read.path[: self.depth + (not self.is_builtin_property)]

    @property
    def name(self) -> str:
        return self._format_reference(self.field_path)

    @property
    def summary(self) -> str:
        return f"`{self.name}` is {'null' if self.is_builtin_property else 'missing'}"

    @property
    def nearest_key(self) -> str | None:
        if not isinstance(self.parent, dict):
            return None
        if match := find_closest_match(str(self.read.path[self.depth]), self.parent):
            return match
        # The only key of a nested object is probably the missing key under a new name.
        return next(iter(self.parent)) if self.depth and len(self.parent) == 1 else None

    def format_message(self, location: str) -> str:
        parent_path = self.read.path[: self.depth]
        if self.is_builtin_property:
            return f"{self.summary} {location}, so it has no `{self.read.path[self.depth]}`."
        is_index = isinstance(self.parent, list) and isinstance(self.read.path[self.depth], int)
        if not (isinstance(self.parent, dict) or is_index):
            parent_description = (
                f"`{self._format_reference(parent_path)}` is {get_type_name(self.parent)}"
            )
            return f"`{self.name}` is missing {location}: {parent_description}."
        if (key := self.nearest_key) is None:
            return f"`{self.name}` is missing {location}."
        suggestion = self._format_reference((*parent_path, key))
        return f"`{self.name}` is missing {location}; did you mean `{suggestion}`?"

    def _format_reference(self, path: KeyPath) -> str:
        reference = self.read
        if reference.root == "$json":
            return format_path(path)
        root = reference.root if reference.node is None else f"$('{reference.node}')"
        if reference.pick:
            root += ".item.json" if reference.pick == "item" else f".{reference.pick}().json"
        return root + format_path(("_", *path))[1:]


def get_type_name(value: Json) -> str:
    return "null" if value is None else _TYPE_NAMES.get(type(value), "a number")


def get_path_value(value: Json, path: KeyPath) -> Json:
    """Return the value at `path` in `value`, or ABSENT."""
    for key in path:
        if type(value) is dict:
            value = value.get(key, ABSENT)
        elif type(value) is list and type(key) is int and key < len(value):
            value = value[key]
        else:
            return ABSENT
    return value


def find_missing_path(reference: Reference, value: Json) -> MissingPath | None:
    method_index = len(reference.path) - 1 if reference.is_call else None
    for depth, key in enumerate(reference.path):
        if type(value) is dict:
            if (child := value.get(str(key), ABSENT)) is ABSENT:
                return (
                    None
                    if depth == method_index or key in _METHODS
                    else MissingPath(reference, depth, value)
                )
        elif value is None:
            return MissingPath(reference, depth, value)
        elif type(value) is list and isinstance(key, int):
            if key >= len(value):
                return MissingPath(reference, depth, value)
            child = value[key]
        elif key == "length" or isinstance(key, int) or depth == method_index:
            return None  # a property or method of a string, number or list
        else:
            return MissingPath(reference, depth, value)
        value = child
    return None
