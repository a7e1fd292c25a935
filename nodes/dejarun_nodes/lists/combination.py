"""Combination of the items of each `merge` row into one item."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from dejarun.nodes import Item, Json, NodeError, Output, StepContext
from dejarun_nodes.lists.comparison import get_equality_key, is_empty
from dejarun_nodes.lists.joins import Row


class ClashRules(NamedTuple):
    clash: Literal["last", "first", "suffix"] | None
    is_deep: bool
    skips_empty: bool
    equal_names: list[str]
    """The fields that are equal in all items of a row."""


def combine_rows(rows: Iterable[Row], rules: ClashRules, step: StepContext) -> Output:
    items = step.items
    parents = [[index for index in row if index is not None] for row in rows]
    if rules.clash == "suffix" and step.definition.is_n8n:
        items = _add_name_suffixes(step, set[str]().union(*[item.json for item in items]))
    elif rules.clash == "suffix":
        items = _add_name_suffixes(step, _find_conflicting_names(step) - set(rules.equal_names))
    elif rules.clash is None and (conflicts := _find_conflicting_names(step)):
        _warn_of_lost_values(parents, conflicts, step)
    prefers_first, is_plain = rules.clash == "first", not (rules.is_deep or rules.skips_empty)
    merged = []
    for indexes in parents:
        json: dict[str, Json] = {}
        binary: dict[str, Json] = {}
        for index in indexes:
            item = items[index]
            if is_plain:
                json |= item.json | json if prefers_first else item.json
            elif prefers_first:
                json |= _merge_objects(item.json, json, rules)
            else:
                json = _merge_objects(json, item.json, rules)
            if item.binary:
                binary |= item.binary | binary if prefers_first else item.binary
        merged.append(Item(json, binary or None))
    return Output.from_items(merged, parents)


def _merge_objects(base: Json, override: Json, rules: ClashRules) -> dict[str, Json]:
    merged = dict(base)
    for key, value in override.items():
        merged[key] = _merge_values(base[key], value, rules) if key in base else value
    return merged


def _merge_values(base: Json, override: Json, rules: ClashRules) -> Json:
    if rules.skips_empty and is_empty(override):
        return base
    if rules.is_deep and isinstance(base, dict) and isinstance(override, dict):
        return _merge_objects(base, override, rules)
    if rules.is_deep and isinstance(base, list) and isinstance(override, list):
        common = [_merge_values(*pair, rules) for pair in zip(base, override, strict=False)]
        return common + base[len(common) :] + override[len(common) :]
    return base if rules.is_deep and type(base) is list and type(override) is dict else override


def _iter_inputs(step: StepContext) -> Iterator[list[Item]]:
    for start, end in pairwise([0, *accumulate(step.input_sizes)]):
        yield step.items[start:end]


def _find_conflicting_names(step: StepContext) -> set[str]:
    """Return the field and binary data names that more than one input has."""
    seen: set[str] = set()
    conflicts: set[str] = set()
    for items in _iter_inputs(step):
        names = set[str]().union(*[i.json for i in items], *[i.binary for i in items if i.binary])
        conflicts |= seen & names
        seen |= names
    return conflicts


def _add_name_suffixes(step: StepContext, conflicts: set[str]) -> list[Item]:
    def rename_keys(values: dict[str, Json], names: dict[str, str]) -> dict[str, Json]:
        return {names.get(name, name): value for name, value in values.items()}

    used_names = set[str]().union(*[item.json for item in step.items])
    result = []
    for number, items in enumerate(_iter_inputs(step), 1):
        names = {name: f"{name}_{number}" for name in conflicts}
        binary_names = {} if step.definition.is_n8n else names
        if duplicates := (used_names - conflicts).intersection(names.values()):
            message = f"`clash: suffix` would make `{min(duplicates)}`, which is a field already."
            raise NodeError(message, kind="bad-input", field=("clash",), retryable=False)
        result += [
            Item(rename_keys(i.json, names), i.binary and rename_keys(i.binary, binary_names))
            for i in items
        ]
    return result


def _warn_of_lost_values(parents: list[list[int]], names: set[str], step: StepContext) -> None:
    items = step.items
    mapping_lists = [[item.json for item in items]]
    if any(item.binary for item in items):
        mapping_lists.append([item.binary or {} for item in items])

    def has_different_values(name: str, mappings: list[dict[str, Json]]) -> bool:
        for indexes in parents:
            if (
                len(
                    {
                        get_equality_key(mappings[index][name])
                        for index in indexes
                        if name in mappings[index]
                    }
                )
                > 1
            ):
                return True
        return False

    if lost := [
        name
        for name in sorted(names)
        if any(has_different_values(name, mappings) for mappings in mapping_lists)
    ]:
        step.warn(
            f"The inputs have different values for `{'`, `'.join(lost)}`, and the last one's were "
            "kept. Set `clash` to `last`, `first` or `suffix`."
        )
