"""Set (Edit Fields) and Rename Keys."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, get_args

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.core.operands import (
    format_operand,
    get_field_names,
    get_sole_code,
    is_path,
)
from dejarun_nodes.values.coercions import is_truthy
from dejarun_nodes.values.conversions import ValueType, convert_value

_Assignments = dict[str, tuple[Any, str | None]]
"""The value of each field, and the type to which n8n converts it."""

_DEFAULT_RAW_OUTPUT = '{"my_field_1": "value", "my_field_2": 1}'
_DEFAULT_ENTRY_VALUES = {"booleanValue": "true", "objectValue": "{}"}


def convert_legacy_set(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    assignments: _Assignments = {}
    for kind, default in ("boolean", False), ("number", 0), ("string", ""):
        for entry in parameters.get_groups(f"values.{kind}"):
            value = entry.get("value", default)
            if kind == "boolean" and is_expression(value):
                value = f"={{{{ Boolean({format_operand(value)}) }}}}"
            elif kind == "boolean":
                value = is_truthy(entry.get_literal("value", default))
            value_type = "number" if kind == "number" and context.version >= 2 else None
            assignments[str(entry.get_literal("name", "propertyName"))] = value, value_type
    config = _build_field_config(assignments)
    config["on_type_error"] = "keep" if config["types"] else None
    config["keep"] = not parameters.get_literal("keepOnlySet", False)
    config["nest"] = _uses_dot_notation(parameters) and any(map(is_path, assignments))
    return ConvertedNode("set", config)


def convert_set(context: NodeContext) -> ConvertedNode:
    parameters, version = context.parameters, context.version
    # Items are duplicated only in the editor's test runs, and the other mode's keys are unused.
    parameters.ignore("duplicateItem", "duplicateCount", "options.include")
    if parameters.require("mode", "manual", "manual", "raw") == "raw":
        parameters.ignore("fields", "assignments")
        config = _build_raw_config(parameters.get("jsonOutput", _DEFAULT_RAW_OUTPUT))
    else:
        parameters.ignore("jsonOutput", "fields" if version >= 3.3 else "assignments")
        read_assignments = _read_assignments if version >= 3.3 else _read_field_entries
        config = _build_field_config(read_assignments(parameters))
    if parameters.get_literal("options.ignoreConversionErrors") and config.get("types"):
        config["on_type_error"] = "keep"
    include = parameters.require("include", "all", "all", "none", "selected", "except")
    if not parameters.get_literal("includeOtherFields", False) and version >= 3.3:
        include = "none"
    parameters.ignore("includeFields", "excludeFields")
    names = list(config.get("fields", ()))
    config["keep"] = include != "none"
    if include == "selected":
        config["keep"] = get_field_names(parameters, "includeFields")
        names += config["keep"]
    elif include == "except":
        # n8n removes fields before it sets any.
        removed = [n for n in get_field_names(parameters, "excludeFields") if n not in names]
        if "json" in config or any(n.startswith(f"{r}.") for n in names for r in removed):
            raise NotConvertible("it may set a field that it also excludes")
        config["remove"] = removed
        names += removed
    strips_binary = parameters.get_literal("options.stripBinary", False)
    includes_binary = bool(parameters.get_literal("options.includeBinary", False))
    keeps_binary = include != "none" and not strips_binary if version >= 3.4 else includes_binary
    config["keep_binary"] = None if keeps_binary == (include != "none") else keeps_binary
    has_paths = "json" in config or any(map(is_path, names))
    config["nest"] = _uses_dot_notation(parameters) and has_paths
    return ConvertedNode("set", config)


def convert_rename_keys(context: NodeContext) -> ConvertedNode:
    pairs = [
        (entry.get_literal("currentKey", ""), entry.get_literal("newKey", ""))
        for entry in context.parameters.get_groups("keys.key")
    ]
    renames = {str(old_name): new_name for old_name, new_name in pairs if old_name and new_name}
    if len(renames) < sum(map(all, pairs)):
        raise NotConvertible("it renames one key twice")
    has_paths = any(map(is_path, (*renames, *renames.values())))
    return ConvertedNode("set", {"rename": renames, "nest": has_paths})


def _uses_dot_notation(parameters: Parameters) -> bool:
    return parameters.get_literal("options.dotNotation", True) is not False


def _read_assignments(parameters: Parameters) -> _Assignments:
    assignments: _Assignments = {}
    for entry in parameters.get_groups("assignments.assignments"):
        entry.ignore("id")
        value_type = entry.require("type", None, *get_args(ValueType))
        assignments[str(entry.get_literal("name", ""))] = entry.get("value"), value_type
    return assignments


def _read_field_entries(parameters: Parameters) -> _Assignments:
    assignments: _Assignments = {}
    keys = [f"{value_type}Value" for value_type in get_args(ValueType)]
    for entry in parameters.get_groups("fields.values"):
        entry.ignore(*keys)
        key = entry.require("type", "stringValue", *keys)
        value = entry.get(key, _DEFAULT_ENTRY_VALUES.get(key, ""))
        if key == "objectValue" and is_expression(value) and not get_sole_code(value):
            raise NotConvertible("an object value mixes text and expressions")
        assignments[str(entry.get_literal("name", ""))] = value, key.removesuffix("Value")
    return assignments


def _build_field_config(assignments: _Assignments) -> dict[str, Any]:
    """Return `fields` and `types`. A value whose converted form is known needs no type."""
    fields, types = {}, {}
    for name, (value, value_type) in assignments.items():
        fields[name] = value
        if value_type is None or value is None:
            continue
        if value_type == "string" and isinstance(value, str):
            if not (value.startswith("={{") and value.endswith("}}")):
                continue
        elif not is_expression(value):
            with suppress(ValueError):
                literal = value.removeprefix("=") if isinstance(value, str) else value
                if _is_plain_literal(converted := convert_value(literal, value_type)):
                    fields[name] = converted
                    continue
        types[name] = str(value_type)
    declared_types = {value_type for _, value_type in assignments.values()}
    is_uniform = bool(types) and len(declared_types) == 1
    return {"fields": fields, "types": str(declared_types.pop()) if is_uniform else types or None}


def _build_raw_config(text: Any) -> dict[str, Any]:
    if isinstance(text, str) and not is_expression(text):
        with suppress(ValueError):
            value = json.loads(text.removeprefix("="))
            if isinstance(value, dict) and _is_plain_literal(value):
                return {"fields": value}
    return {"json": text}


def _is_plain_literal(value: Any) -> bool:
    """Return whether `value` is finite, and has no string that a config would evaluate."""
    try:
        return '"=' not in json.dumps(value, allow_nan=False)
    except ValueError:
        return False


MAPPINGS: MappingTable = {
    "set": [
        NodeMapping(convert_legacy_set, max_version=2),
        NodeMapping(convert_set, min_version=3, max_version=3.5),
    ],
    "renameKeys": NodeMapping(convert_rename_keys, max_version=1),
}
