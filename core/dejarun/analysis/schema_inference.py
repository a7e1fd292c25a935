"""Infers and compares schemas of items: field paths and types, with no values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from dejarun.analysis.field_names import ANY_KEY, ELEMENT, format_field_name, to_field_path
from dejarun.common.items import Item, Json, KeyPath
from dejarun.common.text_formatting import format_count, format_list

_TYPES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a number",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}
_MAX_ELEMENTS = 100
_MAX_VALUES = 200_000
_MAX_FIELDS = 100
"""An object with more keys than this is treated as a map whose keys are data."""
_MAX_RETYPED_LISTED = 3


def get_type_label(value: Json) -> str:
    """Return the label under which `InferredSchema.types` counts the type of `value`."""
    return _TYPES[type(value)]


class InferredSchema:
    """The field paths of a sample of items, with a count of each type seen at each path."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.types: dict[KeyPath, Counter[str]] = {}
        self._remaining_values = _MAX_VALUES
        self.add_items(items)

    def __bool__(self) -> bool:
        return bool(self.types)

    @property
    def is_full(self) -> bool:
        """Whether `_MAX_VALUES` values were sampled, so that further items are ignored."""
        return self._remaining_values <= 0

    def add_items(self, items: Iterable[Item]) -> None:
        for item in items:
            if self.is_full:
                return
            self._add_value(item.json, ())

    def count_objects(self, path: KeyPath) -> int:
        return self.types.get(path, Counter())[_TYPES[dict]]

    def is_always_present(self, path: KeyPath) -> bool:
        return self.types[path].total() >= self.count_objects(path[:-1])

    def _add_value(self, value: Json, path: KeyPath) -> None:
        self._remaining_values -= 1
        type_counts = self.types.get(path) or self.types.setdefault(path, Counter())
        type_counts[_TYPES[type(value)]] += 1
        if type(value) is list:
            for element in value[:_MAX_ELEMENTS]:
                self._add_value(element, (*path, ELEMENT))
        elif type(value) is dict:
            is_map = len(value) > _MAX_FIELDS
            for key, inner in value.items():
                self._add_value(inner, (*path, ANY_KEY if is_map else to_field_path(key)))


@dataclass
class SchemaChange:
    """The differences between a schema and a baseline schema. It contains no data values."""

    gone: list[str] = field(default_factory=list)
    """Missing fields that every baseline item had."""
    new: list[str] = field(default_factory=list)
    """Fields that no baseline item had."""
    retyped: list[tuple[str, str, str]] = field(default_factory=list)
    """Tuples of field name, baseline type and current type."""
    paths: dict[str, KeyPath] = field(default_factory=dict, compare=False, repr=False)
    """The keys that make up each field name above."""

    def __bool__(self) -> bool:
        return bool(self.gone or self.new or self.retyped)

    def __str__(self) -> str:
        """Describe the change, as in "`topic.name` is gone, `topic.title` is new"."""
        parts = [
            f"{format_list(names)} {'is' if len(names) == 1 else 'are'} {label}"
            for names, label in ((self.gone, "gone"), (self.new, "new"))
            if names
        ]
        listed = self.retyped[:_MAX_RETYPED_LISTED]
        parts += [
            f"`{name}` was {old_type} and is now {new_type}" for name, old_type, new_type in listed
        ]
        if more := len(self.retyped) - len(listed):
            parts.append(f"{more:,} more changed type")
        return ", ".join(parts)

    def describe_publicly(self, source_text: str) -> str:
        """Describe the change, naming a field only if all its keys occur in `source_text`.

        Other fields are only counted, because keys can be data, such as customer names.
        """

        def is_in_source_text(name: str) -> bool:
            keys = (str(key) for key in self.paths[name] if key not in (ELEMENT, ANY_KEY))
            return all(
                re.search(rf"(?<![\w$]){re.escape(key)}(?![\w$])", source_text) for key in keys
            )

        named = SchemaChange(
            list(filter(is_in_source_text, self.gone)),
            list(filter(is_in_source_text, self.new)),
            [entry for entry in self.retyped if is_in_source_text(entry[0])],
        )
        parts = [str(named)] if named else []
        for count, singular, plural in (
            (len(self.gone) - len(named.gone), "is gone", "are gone"),
            (len(self.new) - len(named.new), "is new", "are new"),
            (len(self.retyped) - len(named.retyped), "changed type", "changed type"),
        ):
            if count:
                fields = format_count(count, "other field" if named else "field")
                parts.append(f"{fields} {singular if count == 1 else plural}")
        return ", ".join(parts)


def compare_schemas(baseline: InferredSchema, other: InferredSchema) -> SchemaChange:
    """Compare `other` with `baseline`, omitting the children of added and removed fields."""
    change = SchemaChange()

    def register_field(path: KeyPath) -> str:
        change.paths[name := format_field_name(path)] = path
        return name

    for path, types in baseline.types.items():
        if not path:
            continue
        other_types = other.types.get(path)
        if other_types and (added_types := sorted(other_types.keys() - types.keys())):
            old_type, new_type = " or ".join(sorted(types)), " or ".join(added_types)
            change.retyped.append((register_field(path), old_type, new_type))
        is_missing = other.count_objects(path[:-1]) > (other_types.total() if other_types else 0)
        if _is_field(path) and is_missing and baseline.is_always_present(path):
            change.gone.append(register_field(path))
    change.new = [
        register_field(path)
        for path in other.types
        if _is_field(path) and path not in baseline.types and baseline.count_objects(path[:-1])
    ]
    return change


def _is_field(path: KeyPath) -> bool:
    return bool(path) and path[-1] not in (ELEMENT, ANY_KEY)
