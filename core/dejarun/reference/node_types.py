"""Reference data for node types and workflow keys, derived from their declarations.

`dejarun nodes`, the editors' completion and hover, docs/nodes.md and the JSON Schema all use this.
"""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from dejarun.common.errors import NotFound
from dejarun.common.items import Json, encode_json
from dejarun.common.suggestions import format_suggestion
from dejarun.config.settings import Limits
from dejarun.expressions.field_options import FieldOption
from dejarun.nodes.base import NodeType, RawConfig, TriggerNode
from dejarun.nodes.registry import find_node_type, list_node_type_names
from dejarun.nodes.results import Effects
from dejarun.workflow.model import NodeKeys, WorkflowKeys
from dejarun.workflow.yaml_reader import read_yaml

_LITERAL_OPTIONS = frozenset({FieldOption.RAW, FieldOption.SCRIPT, FieldOption.STATIC})
_TYPE_LABELS = {"string": "text", "boolean": "true or false", "integer": "whole number"}


@dataclass(frozen=True)
class FieldReference:
    """One key of a config, a node or a workflow."""

    name: str
    type: str
    """A readable type name: `text`, `list of whole number`, `all or each`."""
    doc: str
    """Markdown, on one line."""
    required: bool
    default: str | None
    """The default value as YAML text. None if there is none, or it is null or empty."""
    choices: tuple[str, ...]
    """The completion values, as YAML text."""
    keys: tuple[FieldReference, ...]
    """The nested keys, if the value is a mapping, or a list or mapping of mappings."""
    takes_expressions: bool
    schema: Mapping[str, Json]


@dataclass(frozen=True)
class TypeReference:
    name: str
    summary: str
    """The first paragraph of `doc`, on one line."""
    doc: str
    ports: tuple[str, ...]
    """The ports that exist regardless of the config."""
    config_names_ports: bool
    effects: tuple[Effects, ...]
    """The possible effects, in the order of `Effects`. With several, the config decides."""
    is_trigger: bool
    has_body: bool
    example: str
    """An example config in YAML, or an empty string."""
    keys: tuple[FieldReference, ...]

    @property
    def effects_text(self) -> str:
        return " or ".join(self.effects)

    @property
    def ports_text(self) -> str:
        named = ["those that the config names"] if self.config_names_ports else []
        return ", ".join([*named, *(f"`{port}`" for port in self.ports)])


def list_type_references() -> list[TypeReference]:
    """Return the reference of every installed node type, sorted by name."""
    return [get_type_reference(name) for name in list_node_type_names()]


def get_type_reference(name: str) -> TypeReference:
    if (node_type := find_node_type(name)) is None:
        message = f"There is no node type `{name}`{format_suggestion(name, list_node_type_names())}"
        raise NotFound(message, hint="dejarun nodes")
    return describe_node_type(node_type)


@lru_cache(maxsize=256)
def describe_node_type(node_type: NodeType[Any]) -> TypeReference:
    """Build the reference of `node_type`, which may be installed or defined by a module."""
    doc = inspect.cleandoc(type(node_type).__doc__ or "")
    example = read_yaml(node_type.example, node_type.name, Limits()).data or {}
    dynamic_config = dict.fromkeys(node_type.field_options, "={{ $json.value }}")
    configs: list[RawConfig] = [{}, example, dynamic_config]
    effects = {node_type.effects(config) for config in configs}
    literal = {
        name for name, options in node_type.field_options.items() if options & _LITERAL_OPTIONS
    }
    model: type[BaseModel] = node_type.config
    return TypeReference(
        node_type.name,
        _collapse_whitespace(doc.partition("\n\n")[0]),
        doc,
        tuple(node_type.get_ports({})),
        tuple(node_type.get_ports(example)) != tuple(node_type.get_ports({})),
        tuple(element for element in Effects if element in effects),
        isinstance(node_type, TriggerNode),
        node_type.has_body,
        node_type.example,
        list_schema_keys(build_model_schema(model), literal),
    )


@cache
def list_node_keys() -> tuple[FieldReference, ...]:
    """Return the keys that any node may have."""
    schema = build_model_schema(NodeKeys)
    return list_schema_keys(schema, set(schema["properties"]))


@cache
def list_workflow_keys() -> tuple[FieldReference, ...]:
    """Return the top-level keys of a workflow file."""
    schema = build_model_schema(WorkflowKeys)
    return list_schema_keys(schema, set(schema["properties"]))


def find_key(keys: Sequence[FieldReference], path: Sequence[str | int]) -> FieldReference | None:
    """Find the key at `path` in `keys`, skipping list indexes and user-defined mapping keys."""
    match = None
    has_arbitrary_keys = False
    for part in path:
        if has_arbitrary_keys:
            has_arbitrary_keys = False
        elif isinstance(part, str):
            if (match := next((key for key in keys if key.name == part), None)) is None:
                return None
            keys = match.keys
            has_arbitrary_keys = any(
                member.get("additionalProperties") for member in _iter_alternatives(match.schema)
            )
    return match


def iter_nested_keys(
    keys: Sequence[FieldReference], prefix: str = ""
) -> Iterator[tuple[str, FieldReference]]:
    """Yield each of `keys` and its nested keys in pre-order, with their dotted names."""
    for key in keys:
        yield prefix + key.name, key
        yield from iter_nested_keys(key.keys, f"{prefix}{key.name}.")


def list_schema_keys(
    schema: Mapping[str, Json], literal: set[str] | None = None
) -> tuple[FieldReference, ...]:
    """List the keys of `schema`, which has no `$ref`. Those in `literal` take no expression."""
    keys = []
    for name, value in schema.get("properties", {}).items():
        value = value if isinstance(value, dict) else {}
        is_literal = name in (literal or ())
        inner = next(_iter_object_schemas(value), {})
        default = value.get("default")
        keys.append(
            FieldReference(
                name,
                _format_type(value),
                _collapse_whitespace(value.get("description", "")),
                name in schema.get("required", ()),
                None if default in (None, "", [], {}) else _format_yaml_value(default),
                tuple(
                    choice
                    for member in _iter_alternatives(value)
                    for choice in _list_choices(member)
                ),
                list_schema_keys(inner, set(inner.get("properties", ())) if is_literal else None),
                not is_literal,
                value,
            )
        )
    return tuple(keys)


@cache
def build_model_schema(model: type[BaseModel]) -> dict[str, Json]:
    """Build the JSON Schema of `model`, with field docstrings and with each `$ref` inlined."""
    return inline_references(model.model_json_schema(schema_generator=_SchemaGenerator))


def inline_references(schema: Mapping[str, Json]) -> dict[str, Json]:
    """Replace each `$ref` with its entry of `$defs`. A recursive or unknown one is removed."""
    definitions = schema.get("$defs") or schema.get("definitions", {})

    def inline_value(value: Json, within: tuple[str, ...]) -> Json:
        if isinstance(value, list):
            return [inline_value(element, within) for element in value]
        if not isinstance(value, dict):
            return value
        if isinstance(reference := value.get("$ref"), str):
            name = reference.rpartition("/")[2]
            siblings = {key: element for key, element in value.items() if key != "$ref"}
            if name in within or name not in definitions:
                return siblings
            return inline_value(definitions[name] | siblings, (*within, name))
        return {key: inline_value(element, within) for key, element in value.items()}

    return dict(inline_value({key: schema[key] for key in schema if key != "$defs"}, ()))


class _SchemaGenerator(GenerateJsonSchema):
    # pydantic can read these docstrings itself, but then every command would pay for it at import.
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        result.pop("title", None)
        docs = {
            name: doc
            for base in reversed(schema["cls"].__mro__)
            if issubclass(base, BaseModel) and base is not BaseModel
            for name, doc in read_field_docstrings(base).items()
        }
        for name, field in schema["cls"].model_fields.items():
            if name in docs and (key := field.alias or name) in result.get("properties", ()):
                result["properties"][key]["description"] = _collapse_whitespace(docs[name])
        return result

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@cache
def read_field_docstrings(model: type) -> dict[str, str]:
    """Return the docstring that follows each annotated field in the body of the class `model`."""
    try:
        body = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}  # a model that was built at run time has no source
    return {
        field.target.id: doc.value.value
        for field, doc in pairwise(getattr(body, "body", ()))
        if isinstance(field, ast.AnnAssign)
        and isinstance(field.target, ast.Name)
        and isinstance(doc, ast.Expr)
        and isinstance(doc.value, ast.Constant)
        and isinstance(doc.value.value, str)
    }


def _iter_alternatives(schema: Json) -> Iterator[Mapping[str, Json]]:
    """Yield the non-null alternatives that `schema` allows."""
    if not isinstance(schema, Mapping):
        return
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for element in alternatives:
            yield from _iter_alternatives(element)
    elif schema.get("type") != "null":
        yield schema


def _iter_object_schemas(schema: Json) -> Iterator[Mapping[str, Json]]:
    for member in _iter_alternatives(schema):
        if member.get("properties"):
            yield member
        yield from _iter_object_schemas(member.get("items"))
        yield from _iter_object_schemas(member.get("additionalProperties"))


def _list_choices(member: Mapping[str, Json]) -> list[str]:
    if "const" in member:
        return [_format_yaml_value(member["const"])]
    booleans = (True, False) if member.get("type") == "boolean" else ()
    return [_format_yaml_value(value) for value in member.get("enum", booleans)]


def _format_type(schema: Json) -> str:
    return " or ".join(dict.fromkeys(map(_format_alternative, _iter_alternatives(schema)))) or "any"


def _format_alternative(member: Mapping[str, Json]) -> str:
    json_type = member.get("type", "any")
    if "enum" in member or "const" in member:
        return " or ".join(_list_choices(member))
    if member.get("format") in ("duration", "date-time"):
        return str(member["format"])
    if json_type in ("array", "object"):
        container = "list" if json_type == "array" else "mapping"
        inner = _format_type(member.get("items") or member.get("additionalProperties"))
        if inner == "any":
            return container
        return f"{container} of ({inner})" if " or " in inner else f"{container} of {inner}"
    return " or ".join(
        _TYPE_LABELS.get(k, k) for k in ([json_type] if isinstance(json_type, str) else json_type)
    )


def _format_yaml_value(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) and value.isidentifier() else encode_json(value).decode()


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
