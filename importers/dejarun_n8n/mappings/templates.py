"""Builds and combines config values in n8n's syntax, where a leading `=` marks a template."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from dejarun_n8n.mappings.base import NotConvertible, Parameters, is_expression

EXPRESSION = re.compile(r"\{\{(.*?)\}\}(?!\})", re.DOTALL)
_TOKEN = re.compile("\ue000(\\d+)\ue001")


def map_strings(value: Any, function: Callable[[str], Any]) -> Any:
    """Return `value` with `function` applied to each string in it, except for keys."""
    if isinstance(value, dict):
        return {key: map_strings(child, function) for key, child in value.items()}
    if isinstance(value, list):
        return [map_strings(child, function) for child in value]
    return function(value) if isinstance(value, str) else value


def quote_literals(value: Any) -> Any:
    """Return the config value that evaluates to the data `value`."""

    def quote_text(text: str) -> str:
        if text.startswith("=") and "{{" in text:
            raise NotConvertible("a literal value would be read as an expression")
        return f"={text}" if text.startswith("=") else text

    return map_strings(value, quote_text)


def join_templates(*parts: Any) -> str:
    """Return the config value for the concatenation of the config values `parts`."""
    texts = [str(part) for part in parts]
    joined = "".join(text.removeprefix("=") for text in texts)
    if not any(map(is_expression, texts)):
        return str(quote_literals(joined))
    if any("{{" in text and not is_expression(text) for text in texts):
        raise NotConvertible("a literal value would be read as an expression")
    return f"={joined}"


def convert_to_javascript(template: str) -> str:
    """Return JavaScript for the value of `template`, which has at least one expression."""
    parts = EXPRESSION.split(template[1:])
    if len(parts) == 3 and not parts[0] and not parts[2]:
        return str(parts[1].strip())
    terms = (f"({part.strip()})" if i % 2 else json.dumps(part) for i, part in enumerate(parts))
    return f"[{', '.join(terms)}].join('')"


def format_field_access(path: str, *, is_dotted: bool = True) -> str:
    """Return the expression that reads the item's field `path`."""
    keys = re.findall(r"[^.\[\]]+", path) if is_dotted else [path]
    accessors = (f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]" for key in keys)
    return f"={{{{ $json{''.join(accessors)} }}}}"


def parse_json_parameter(value: Any, name: str) -> Any:
    """Return the config value for the JSON text `value`, which may interpolate inside strings."""
    if not isinstance(value, str):
        return value
    expressions: list[str] = []

    def replace_expression(match: re.Match[str]) -> str:
        expressions.append(match[0])
        return f"\ue000{len(expressions) - 1}\ue001"

    def restore_expressions(text: str) -> Any:
        restored = _TOKEN.sub(lambda match: expressions[int(match[1])], text)
        return quote_literals(text) if restored == text else f"={restored}"

    text = value.removeprefix("=")
    try:
        parsed = json.loads(
            EXPRESSION.sub(replace_expression, text) if is_expression(value) else text
        )
    except (ValueError, RecursionError):
        cause = "is computed" if is_expression(value) else "is not valid JSON"
        raise NotConvertible(f"`{name}` {cause}") from None
    result = map_strings(parsed, restore_expressions)
    if "\ue000" in json.dumps(result, ensure_ascii=False):
        raise NotConvertible(f"`{name}` has a computed key")
    return result


def read_literal_json(parameters: Parameters, path: str, default: Any = "") -> Any:
    """Return the data in the JSON text at `path`."""
    value = parameters.get_literal(path, default)
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise NotConvertible(f"`{path}` is not valid JSON") from None


def read_pairs(
    groups: Iterable[Parameters], name_key: str, value_key: str
) -> list[tuple[str, Any]]:
    """Return the name and value of each group. One without a name is left out."""
    pairs = [(group.get_literal(name_key, ""), group.get(value_key, "")) for group in groups]
    return [(str(name), value) for name, value in pairs if name != ""]


def read_names(parameters: Parameters, path: str, default: str = "") -> list[str]:
    """Return the entries of the comma-separated list at `path`."""
    entries = str(parameters.get_literal(path, default)).split(",")
    return [entry.strip() for entry in entries if entry.strip()]


def remove_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def format_milliseconds(value: Any) -> str:
    if not isinstance(value, int | float) or value <= 0:
        raise NotConvertible(f"the duration {value!r} is not a positive number")
    return f"{value / 1000:g}s"
