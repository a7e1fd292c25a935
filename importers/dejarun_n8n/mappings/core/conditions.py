"""Converts n8n's conditions to typed comparisons."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import NodeContext, NotConvertible, Parameters, is_expression
from dejarun_nodes.values.conversions import get_value_type

Comparison = dict[str, Any]

LEGACY_DEFAULT_VALUES = {"boolean": False, "dateTime": "", "number": 0, "string": ""}

_PRESENCE_TESTS = {
    "exists": "present",
    "notExists": "missing",
    "empty": "empty",
    "notEmpty": "not_empty",
}
_EQUALITY_OPERATORS = {"equals": "equals", "notEquals": "not_equals"}
_CONTAINMENT_OPERATORS = {"contains": "contains", "notContains": "not_contains"}
_TEXT_OPERATORS = _CONTAINMENT_OPERATORS | {
    "startsWith": "starts_with",
    "notStartsWith": "not_starts_with",
    "endsWith": "ends_with",
    "notEndsWith": "not_ends_with",
    "regex": "matches",
    "notRegex": "not_matches",
}
_NUMBER_OPERATORS = _EQUALITY_OPERATORS | {name: name for name in ("gt", "gte", "lt", "lte")}
_DATE_OPERATORS = {"after": "gt", "before": "lt", "afterOrEquals": "gte", "beforeOrEquals": "lte"}
_OPERATORS_BY_TYPE: dict[str, dict[str, str]] = {
    "string": _EQUALITY_OPERATORS | _TEXT_OPERATORS,
    "number": _NUMBER_OPERATORS,
    "dateTime": _EQUALITY_OPERATORS | _DATE_OPERATORS,
    "boolean": _EQUALITY_OPERATORS,
    "array": _CONTAINMENT_OPERATORS
    | {f"length{name[0].upper()}{name[1:]}": key for name, key in _NUMBER_OPERATORS.items()},
    "object": {},
    "any": {},
}
_LEGACY_OPERATORS = _TEXT_OPERATORS | {
    "equal": "equals",
    "notEqual": "not_equals",
    "larger": "gt",
    "largerEqual": "gte",
    "smaller": "lt",
    "smallerEqual": "lte",
    "after": "gt",
    "before": "lt",
}
_LEGACY_TESTS = {"isEmpty": "empty", "isNotEmpty": "not_empty"}


def convert_conditions(group: Parameters, context: NodeContext) -> Comparison:
    """Convert the `conditions` object of If 2, Filter 2 or a rule of Switch 3."""
    # n8n evaluates with the options that are stored here, and not with those of the node.
    options = group.get("options", {})
    if options and "typeValidation" not in options:
        context.add_warning(
            "Its conditions have no `typeValidation`, so they convert types, as in n8n 2.1. "
            "For the strict comparison of n8n 2.41, remove `convert`."
        )
    comparisons = [
        _convert_comparison(entry, options, context) for entry in group.get_groups("conditions")
    ]
    combinator = group.get_choice("combinator", "and", {"and": "all", "or": "any"})
    return combine_comparisons(comparisons, combinator)


def combine_comparisons(comparisons: list[Comparison], combinator: str) -> Comparison:
    return comparisons[0] if len(comparisons) == 1 else {combinator: comparisons}


def convert_legacy_comparison(entry: Parameters, data_type: str, left: Any) -> Comparison:
    """Convert a comparison of If 1, Filter 1, or Switch 1 or 2, whose first value is `left`."""
    default = {"dateTime": "after", "number": "smaller"}.get(data_type, "equal")
    operation = entry.require("operation", default, *_LEGACY_OPERATORS, *_LEGACY_TESTS)
    right = entry.get("value2", LEGACY_DEFAULT_VALUES[data_type])
    if operation in _LEGACY_TESTS:
        return {"value": left, "is": _LEGACY_TESTS[operation]}
    if data_type == "dateTime":
        return {"date": left, _LEGACY_OPERATORS[operation]: right, "convert": True}
    return {"value": left, _LEGACY_OPERATORS[operation]: right}


def _convert_comparison(
    entry: Parameters, options: dict[str, Any], context: NodeContext
) -> Comparison:
    entry.ignore("id", "operator")
    if any(map(is_expression, (options.get("caseSensitive"), options.get("typeValidation")))):
        raise NotConvertible("an option of its conditions is an expression")
    is_loose = options.get("typeValidation") != "strict" and bool(options)
    version = options.get("version") or 1
    n8n_type = entry.require("operator.type", None, *_OPERATORS_BY_TYPE)
    operation = entry.get_literal("operator.operation", "")
    left, right = entry.get("leftValue"), entry.get("rightValue")
    type_key = {"dateTime": "date", "any": "value"}.get(n8n_type, str(n8n_type))
    if operation in _OPERATORS_BY_TYPE[n8n_type]:
        test = {_OPERATORS_BY_TYPE[n8n_type][operation]: right}
        type_key = "length" if operation.startswith("length") else type_key
    elif operation in _PRESENCE_TESTS or (type_key == "boolean" and operation in ("true", "false")):
        test = {"is": _PRESENCE_TESTS.get(operation, operation == "true")}
        is_validated = not (is_loose or entry.peek("operator.singleValue") or right is None)
        if is_validated and type_key != "value" and get_value_type(right) != type_key:
            context.add_warning(
                f"n8n fails on the unused second value of the operator `{operation}`. "
                "dejarun ignores that value."
            )
    else:
        context.add_warning(f"n8n has no operator `{n8n_type}:{operation}`, so it is never true.")
        return {"truthy": False, "is": True}
    if type_key == "boolean" and is_loose and version < 2:
        return {"truthy": left, **test}
    flags = {
        "convert": is_loose and type_key not in ("date", "value"),
        "blank_is_null": type_key == "number" and version >= 3,
        "ignore_case": not options.get("caseSensitive", True)
        and type_key in ("string", "array")
        and "is" not in test,
    }
    return {type_key: left, **test, **{name: True for name, is_set in flags.items() if is_set}}
