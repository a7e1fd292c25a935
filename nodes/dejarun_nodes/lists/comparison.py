"""Equality and ordering of JSON values."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

from dejarun.nodes import UNDEFINED, Json, StepContext
from dejarun_nodes.lists.fields import Selector, create_value_error

_NUMERAL = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?\s*")
_ACCENTS = re.compile("[\u0300-\u036f]")
_HASHABLE_TYPES = frozenset({str, int, float, type(None)})
_TYPE_NAMES = {
    str: "text",
    int: "a number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def get_type_name(value: Json) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def is_empty(value: Json) -> bool:
    return value is None or value is UNDEFINED or value == ""


def get_equality_key(value: Json) -> Hashable:
    """Return a hashable key for `value` that ignores key order. `1` equals `1.0`, not `true`."""
    value_type = type(value)
    if value_type is dict:
        if _HASHABLE_TYPES.issuperset(map(type, value.values())):
            return frozenset(value.items())
        return frozenset([(key, get_equality_key(child)) for key, child in value.items()])
    if value_type is list:
        return tuple(map(get_equality_key, value))
    return (bool, value) if value_type is bool else value


def list_equality_keys(columns: Sequence[Sequence[Json]]) -> list[tuple[Hashable, ...]]:
    """Return one hashable equality key for each row of `columns`."""
    hashable = [
        c if _HASHABLE_TYPES.issuperset(map(type, c)) else map(get_equality_key, c) for c in columns
    ]
    return list(zip(*hashable, strict=True))


def warn_of_mixed_types(
    step: StepContext, selector: Selector, indexes: Sequence[int], values: Sequence[Json]
) -> None:
    """Warn if `values` that are compared for equality have different types, as `1` and `"1"` do."""
    if len({_TYPE_NAMES.get(value_type) for value_type in set(map(type, values))} - {None}) < 2:
        return
    first_indexes: dict[str, int] = {}
    for index, value in zip(indexes, values, strict=True):
        if not is_empty(value):
            first_indexes.setdefault(get_type_name(value), index)
    if len(first_indexes) > 1:
        examples = " and ".join(
            f"{value_type} in item {index}" for value_type, index in first_indexes.items()
        )
        step.warn(
            f"Line {step.definition.get_line_number(selector.at)}:"
            f" `{selector.text}` is {examples}, and values of "
            "different types are never equal. Convert it with an expression, such as "
            "`={{ String($json.field) }}`."
        )


def list_sort_keys(
    step: StepContext, selector: Selector, indexes: Sequence[int], values: Sequence[Json]
) -> list[Any]:
    """Return a sort key for each of `values`, or None for an empty value."""
    present = [value for value in values if value is not None and value != ""]
    type_names = {_TYPE_NAMES[value_type] for value_type in set(map(type, present))}
    if len(type_names) > 1 or type_names & {"a list", "an object"}:
        rows = [(i, v) for i, v in zip(indexes, values, strict=True) if not is_empty(v)]
        first, value_type = rows[0][0], get_type_name(rows[0][1])
        if len(type_names) == 1:
            raise create_value_error(
                selector, first, f"is {value_type} in item {first}, which has no order."
            )
        index, other = next(
            (i, get_type_name(v)) for i, v in rows if get_type_name(v) != value_type
        )
        cause = (
            f"is {value_type} in item {first} and {other} in item {index}, so they have no order. "
            "Convert it with an expression, such as `={{ Number($json.field) }}`."
        )
        raise create_value_error(selector, index, cause)
    if type_names != {"text"}:
        return [None if value == "" else value for value in values]
    # CSV cells are text, so numerals are ordered by value: 9 before 10.
    numerals = set(filter(_NUMERAL.fullmatch, present))
    if not numerals:
        return [_fold_case_and_accents(value) if value else None for value in values]
    others = [i for i, v in zip(indexes, values, strict=True) if v and v not in numerals]
    if not others:
        return [Decimal(value) if value else None for value in values]
    step.warn(
        f"Line {step.definition.get_line_number(selector.at)}:"
        f" `{selector.text}` mixes numerals with other text, "
        f"which is in {len(others):,} of {len(values):,} items, first in item {others[0]}. "
        "Numerals are ordered by value, and other text counts as greater than any of them."
    )
    return [
        (0, Decimal(value))
        if value in numerals
        else (1, _fold_case_and_accents(value))
        if value
        else None
        for value in values
    ]


def _fold_case_and_accents(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
