"""Reads parameters that several mappings share, and embeds their values in JavaScript."""

from __future__ import annotations

import json
from typing import Any

from dejarun_n8n.mappings.base import NotConvertible, Parameters, is_expression
from dejarun_n8n.mappings.templates import convert_to_javascript


def get_sole_code(value: Any) -> str | None:
    """Return the JavaScript of `value` if it is one expression without text around it."""
    if is_expression(value) and value.startswith("={{") and value.find("}}") == len(value) - 2:
        return str(value[3:-2].strip())
    return None


def format_operand(value: Any) -> str:
    """Return JavaScript that gives the parameter value `value`."""
    if code := get_sole_code(value):
        return code
    if is_expression(value):
        return convert_to_javascript(value)
    return json.dumps(value.removeprefix("=") if isinstance(value, str) else value)


def get_field_names(parameters: Parameters, path: str) -> list[str]:
    """Return the names at `path`: comma-separated text, a list, or groups with a `fieldName`."""
    if isinstance(parameters.peek(path), dict):
        groups = parameters.get_groups(f"{path}.fields")
        value = [group.get_literal("fieldName", "") for group in groups]
    else:
        value = parameters.get_literal(path, "")
    names = value.split(",") if isinstance(value, str) else value
    if any(name.strip().startswith("=") for name in names):
        raise NotConvertible(f"a name in `{path}` starts with `=`")
    return [name.strip() for name in names if name.strip()]


def is_path(name: str) -> bool:
    """Return whether n8n's dot notation reads `name` as more than one key."""
    return "." in name or "[" in name


def unwrap_single(values: list[Any]) -> Any:
    """Return the only element of `values`, None if it is empty, or else `values`."""
    return values[0] if len(values) == 1 else values or None
