"""A JSON Schema for workflow files, for editors and linters that do not run dejarun.

It validates each key in isolation. `check` covers connections, expressions and cross-key rules.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dejarun.common.items import Json
from dejarun.reference.node_types import (
    FieldReference,
    TypeReference,
    list_node_keys,
    list_type_references,
    list_workflow_keys,
)
from dejarun.workflow.parse import MODULE_SUFFIXES

Schema = dict[str, Json]

# Draft 7 is the newest that every YAML editor reads.
_DIALECT = "http://json-schema.org/draft-07/schema#"
_BLOCK_KEYS = ("nodes", "output")
_TEXT_RULES = frozenset({"enum", "const", "pattern", "format", "maxLength"})
_ANNOTATION_KEYWORDS = ("description", "default")


def build_workflow_schema() -> Schema:
    """Build the JSON Schema of workflow files for the installed node types."""
    node_types = list_type_references()
    root = _build_object_schema(list_workflow_keys())
    root["properties"]["nodes"] = _build_block_schema(root["properties"]["nodes"])
    return {
        "$schema": _DIALECT,
        "title": "dejarun workflow",
        **root,
        "patternProperties": {"^x-": {"description": "A place to keep anchors."}},
        "definitions": {
            "expression": {"type": "string", "pattern": r"^=|\{\{"},
            "node": _build_node_schema(node_types),
            **{
                f"{node_type.name}-config": _build_config_schema(node_type)
                for node_type in node_types
            },
        },
    }


def _build_block_schema(declared: Schema) -> Schema:
    return {
        "description": declared["description"],
        "type": "object",
        "minProperties": 1,
        "propertyNames": {"not": {"pattern": r"^\d*$|[\s./]"}},
        "additionalProperties": _build_ref("node"),
    }


def _build_node_schema(node_types: Sequence[TypeReference]) -> Schema:
    node = _build_object_schema(list_node_keys())
    keys = node["properties"]
    module = "|".join(suffix.removeprefix(".") for suffix in MODULE_SUFFIXES)
    keys["type"]["anyOf"] = [
        *({"const": node_type.name, "description": node_type.summary} for node_type in node_types),
        {"pattern": rf"\.({module})$"},
    ]
    keys["config"]["type"] = ["object", "null"]
    keys["nodes"] = _build_block_schema(keys["nodes"])
    keys["tools"] = _build_block_schema(keys["tools"])
    bodies = {
        "if": _build_type_condition(
            [node_type.name for node_type in node_types if node_type.has_body]
        ),
        "then": {"required": ["nodes"]},
        "else": {"properties": dict.fromkeys(_BLOCK_KEYS, False)},
    }
    return {**node, "allOf": [bodies, *map(_build_config_rule, node_types)]}


def _build_config_rule(node_type: TypeReference) -> Schema:
    rule: Schema = {"properties": {"config": _build_ref(f"{node_type.name}-config")}}
    if any(key.required for key in node_type.keys):
        rule["required"] = ["config"]
    return {"if": _build_type_condition([node_type.name]), "then": rule}


def _build_config_schema(node_type: TypeReference) -> Schema:
    config = _build_object_schema(node_type.keys)
    return config if "required" in config else {**config, "type": ["object", "null"]}


def _build_object_schema(keys: Sequence[FieldReference]) -> Schema:
    required = [key.name for key in keys if key.required]
    return {
        "type": "object",
        "properties": {
            key.name: _build_source_schema(key.schema, key.takes_expressions) for key in keys
        },
        **({"required": required} if required else {}),
        "additionalProperties": False,
    }


def _build_source_schema(declared: Mapping[str, Json], takes_expressions: bool) -> Schema:
    """Convert `declared`, the schema of a resolved value, to that of its source in the file.

    If `takes_expressions` is true, any part of the value may be an expression.
    """
    schema = _widen_schema(declared, takes_expressions)
    annotations = {name: schema.pop(name) for name in _ANNOTATION_KEYWORDS if name in schema}
    members = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    if takes_expressions and not any(map(_accepts_any_string, members)):
        return {**annotations, "anyOf": [*members, _build_ref("expression")]}
    return annotations | schema


def _widen_schema(declared: Mapping[str, Json], takes_expressions: bool) -> Schema:
    schema = dict(declared)
    if "anyOf" in schema:
        schema["anyOf"] = [_widen_schema(member, takes_expressions) for member in schema["anyOf"]]
    for name in "items", "additionalProperties":
        if isinstance(schema.get(name), dict):
            schema[name] = _build_source_schema(schema[name], takes_expressions)
    if "properties" in schema:
        properties = schema["properties"].items()
        schema["properties"] = {
            name: _build_source_schema(child, takes_expressions) for name, child in properties
        }
    if schema.get("format") == "duration":
        del schema["format"]  # JSON Schema means ISO 8601 by it, which `30s` is not
    elif schema.get("type") == "string" and _accepts_any_string(schema):
        schema["type"] = ["string", "number"]  # a number is read as its text
    return schema


def _accepts_any_string(schema: Schema) -> bool:
    json_types = schema.get("type", ["string"])
    is_text = "string" in (json_types if isinstance(json_types, list) else [json_types])
    return is_text and "anyOf" not in schema and _TEXT_RULES.isdisjoint(schema)


def _build_type_condition(types: list[str]) -> Schema:
    return {"properties": {"type": {"enum": types}}, "required": ["type"]}


def _build_ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
