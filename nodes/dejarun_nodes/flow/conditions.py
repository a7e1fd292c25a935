"""Typed conditions: comparisons that are written as mappings instead of JavaScript."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic import Field

from dejarun.nodes import Config, Json, KeyPath, NodeError, StepContext
from dejarun_nodes.values.coercions import (
    coerce_to_string,
    is_less,
    is_nullish,
    is_number,
    is_strictly_equal,
    is_truthy,
)
from dejarun_nodes.values.conversions import (
    convert_value,
    describe_value,
    get_value_type,
    parse_timestamp,
)

_ORDER_OPERATORS = ("equals", "gt", "gte", "lt", "lte")
_TEXT_OPERATORS = ("equals", "contains", "starts_with", "ends_with", "matches")
_OPERATORS_BY_TYPE = {
    "string": _TEXT_OPERATORS,
    "number": _ORDER_OPERATORS,
    "date": _ORDER_OPERATORS,
    "length": _ORDER_OPERATORS,
    "boolean": ("equals",),
    "truthy": ("equals",),
    "array": ("contains",),
    "object": (),
    "value": _TEXT_OPERATORS + _ORDER_OPERATORS[1:],
}
_REGEX_LITERAL = re.compile(r"/(.*)/([gimusy]*)")


class Comparison(Config):
    string: Json = None
    """The value to test, as a string. Null counts as empty text."""
    number: Json = None
    """The value to test, as a number."""
    boolean: Json = None
    """The value to test, as a boolean."""
    date: Json = None
    """The value to test, as a date. Null makes every comparison false."""
    array: Json = None
    """The value to test, as an array. Null counts as empty."""
    length: Json = None
    """An array whose length is tested."""
    object: Json = None
    """The value to test, as an object."""
    truthy: Json = None
    """The value to test, as JavaScript's `if` would take it."""
    value: Json = None
    """The value to test, of any type, by JavaScript's operators. Null is ordered as 0."""
    is_: bool | Literal["present", "missing", "empty", "not_empty"] = Field(True, alias="is")
    """A test without an operand. `missing` is null or undefined."""
    equals: Json = None
    """The value equals this one."""
    not_equals: Json = None
    """The value differs from this one."""
    gt: Json = None
    """The value is greater, or later."""
    gte: Json = None
    """The value is greater or equal."""
    lt: Json = None
    """The value is less, or earlier."""
    lte: Json = None
    """The value is less or equal."""
    contains: Json = None
    """The string has this substring, or the array has this element."""
    not_contains: Json = None
    """The negation of `contains`."""
    starts_with: Json = None
    """The string has this prefix."""
    not_starts_with: Json = None
    """The negation of `starts_with`."""
    ends_with: Json = None
    """The string has this suffix."""
    not_ends_with: Json = None
    """The negation of `ends_with`."""
    matches: Json = None
    """The string matches this regular expression: a pattern, or `/pattern/flags`."""
    not_matches: Json = None
    """The negation of `matches`."""
    convert: bool = False
    """Convert both sides to the type, as `set` does. By default another type is an error."""
    blank_is_null: bool = False
    """For a number: blank text and an empty array count as null."""
    ignore_case: bool = False
    """Compare strings without regard to case."""


_OPTIONS = ("convert", "blank_is_null", "ignore_case")


def check_condition(condition: dict[str, Json], path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield an error for each comparison in `condition` without one type and one operator."""
    if groups := condition.keys() & {"all", "any"}:
        group = min(groups)
        if len(condition) > 1 or not isinstance(condition[group], list):
            yield (*path, group), f"`{group}` takes a list of comparisons, and no key beside it."
            return
        for index, entry in enumerate(condition[group]):
            if isinstance(entry, dict):
                yield from check_condition(entry, (*path, group, index))
            else:
                yield (*path, group, index), f"Each entry of `{group}` must be a mapping."
        return
    types = [key for key in condition if key in _OPERATORS_BY_TYPE]
    operators = [key for key in condition if key not in types and key not in _OPTIONS]
    if len(types) != 1 or len(operators) != 1:
        yield path, "A comparison has one type, such as `number`, and one operator, such as `gt`."
    elif operators[0].removeprefix("not_") not in ("is", *_OPERATORS_BY_TYPE[types[0]]):
        yield (*path, operators[0]), f"`{operators[0]}` does not apply to `{types[0]}`."


class Condition(Comparison):
    all: list[Comparison] | None = None
    """Comparisons that must all hold, instead of a single one."""
    any: list[Comparison] | None = None
    """Comparisons of which one must hold, instead of a single one."""


async def evaluate_condition(condition: Condition, path: KeyPath, step: StepContext) -> bool:
    """Evaluate `condition`, whose config path is `path`. `all` and `any` short-circuit."""
    groups = ("all", condition.all, False), ("any", condition.any, True)
    for key, comparisons, deciding_result in groups:
        if comparisons is not None:
            for index, entry in enumerate(comparisons):
                if await _evaluate_comparison(entry, (*path, key, index), step) == deciding_result:
                    return deciding_result
            return not deciding_result
    return await _evaluate_comparison(condition, path, step)


async def _evaluate_comparison(comparison: Comparison, path: KeyPath, step: StepContext) -> bool:
    keys = comparison.model_fields_set.difference(_OPTIONS)
    value_type = min(keys & _OPERATORS_BY_TYPE.keys())
    operator = min(keys - {value_type})
    left_type = "array" if value_type == "length" else value_type
    left = _read_operand(comparison, value_type, left_type, path, step)
    if operator == "is_":
        return _test_value(left, comparison.is_)
    right_type = {"length": "number", "array": "value"}.get(value_type, value_type)
    right = _read_operand(comparison, operator, right_type, path, step)
    is_negated, operator = operator.startswith("not_"), operator.removeprefix("not_")
    if value_type == "date" and (is_nullish(left) or is_nullish(right)):
        return False
    if value_type == "length":
        left = 0 if is_nullish(left) else len(left)
    elif value_type == "array":
        elements = [] if is_nullish(left) else left
        if comparison.ignore_case and isinstance(right, str):
            elements, right = [e.lower() for e in elements if isinstance(e, str)], right.lower()
        return any(is_strictly_equal(element, right) for element in elements) != is_negated
    elif value_type == "string" or operator in _TEXT_OPERATORS[1:]:
        left, right = (coerce_to_string(v) if is_truthy(v) else "" for v in (left, right))
        if comparison.ignore_case:
            left, right = left.lower(), right if operator == "matches" else right.lower()
    elif value_type == "value" and operator != "equals":
        left, right = (value if is_truthy(value) else 0 for value in (left, right))
    if operator == "matches":
        return await _match_regex(left, right, path, step) != is_negated
    return _OPERATORS[operator](left, right) != is_negated


def _read_operand(
    comparison: Comparison, key: str, value_type: str, path: KeyPath, step: StepContext
) -> Json:
    value = getattr(comparison, key)
    if is_nullish(value) or value_type == "value":
        return value
    if value_type == "truthy":
        return is_truthy(value)
    if get_value_type(value) == value_type:
        return value
    is_blank = value == [] or (isinstance(value, str) and not value.strip())
    if value_type == "number" and comparison.blank_is_null and is_blank:
        return None
    try:
        if value_type == "date":
            if is_number(value) and comparison.convert:
                return value
            return parse_timestamp(coerce_to_string(value), step.definition.timezone)
        if comparison.convert:
            return convert_value(value, value_type)
        cause = f"but the comparison expects the type {value_type}. To convert it, set `convert`."
    except ValueError:
        if value_type == "boolean":
            return is_truthy(value)
        cause = f"which is not a valid {value_type}."
    raise NodeError(
        f"`{key}` is {describe_value(value)}, {cause}",
        kind="bad-value",
        summary="a compared value has the wrong type",
        field=(*path, key),
        retryable=False,
    )


def _test_value(value: Json, test: bool | str) -> bool:
    is_missing = is_nullish(value) or value != value
    if isinstance(test, bool):
        return is_truthy(value) == test
    if test in ("present", "missing"):
        return is_missing == (test == "missing")
    return (is_missing or value in ("", [], {})) == (test == "empty")


async def _match_regex(text: str, regex: str, path: KeyPath, step: StepContext) -> bool:
    pattern, flags = match.groups() if (match := _REGEX_LITERAL.fullmatch(regex)) else (regex, "")
    try:
        return bool(await step.call_sandbox_function("matchRegex", pattern, flags, text))
    except NodeError as error:
        error.field = path
        raise
    except ValueError as error:
        message = f"`{regex}` is not a valid regular expression: {error}."
        summary = "a regular expression is not valid"
        raise NodeError(
            message, kind="bad-value", summary=summary, field=path, retryable=False
        ) from None


_OPERATORS: dict[str, Callable[[Json, Json], bool]] = {
    "equals": is_strictly_equal,
    "gt": lambda left, right: is_less(right, left),
    "gte": lambda left, right: is_less(right, left, or_equal=True),
    "lt": is_less,
    "lte": lambda left, right: is_less(left, right, or_equal=True),
    "contains": str.__contains__,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}
