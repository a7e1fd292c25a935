"""Adapts a JSON Schema to the subsets that providers enforce. Answers are validated in full."""

from __future__ import annotations

from dejarun.common.items import encode_json
from dejarun.nodes import Json

_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "allOf")
_PORTABLE_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "required", "items", "$ref"}
    | {"additionalProperties", *_SCHEMA_MAPS, *_SCHEMA_LISTS}
)


def restrict_schema(schema: Json) -> Json:
    """Return `schema` reduced to the JSON Schema subset that model providers accept.

    Each object gets `additionalProperties: false`, and unsupported keywords move into
    `description`.
    """
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Json] = {}
    constraints = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS:
            result[keyword] = {name: restrict_schema(child) for name, child in value.items()}
        elif keyword in _SCHEMA_LISTS or (keyword == "oneOf" and "anyOf" not in schema):
            result["anyOf" if keyword == "oneOf" else keyword] = list(map(restrict_schema, value))
        elif keyword in _PORTABLE_KEYWORDS:
            result[keyword] = restrict_schema(value) if keyword == "items" else value
        elif keyword != "$schema":
            constraints[keyword] = value
    if "properties" in schema:
        result.setdefault("type", "object")
    if _has_type(result, "object"):
        result["additionalProperties"] = False
    if constraints:
        suffix = encode_json(constraints).decode()
        result["description"] = f"{result.get('description', '')} {suffix}".lstrip()
    return result


def is_strict_schema(schema: Json) -> bool:
    """Whether OpenAI's strict mode accepts `schema`: objects are closed, and all keys required."""
    if not isinstance(schema, dict) or not schema.keys() <= _PORTABLE_KEYWORDS - {"allOf"}:
        return False
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        return False
    if _has_type(schema, "object") and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    children = [child for keyword in _SCHEMA_MAPS for child in schema.get(keyword, {}).values()]
    if _has_type(schema, "array"):
        children.append(schema.get("items"))
    return all(map(is_strict_schema, [*children, *schema.get("anyOf", ())]))


def _has_type(schema: dict[str, Json], name: str) -> bool:
    declared = schema.get("type")
    return name in declared if isinstance(declared, list) else declared == name
