from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from dejarun import decode_json
from dejarun.nodes import (
    UNDEFINED,
    Config,
    FieldOption,
    Item,
    ItemNode,
    Json,
    KeyPath,
    KeyRoles,
    NodeError,
    RawConfig,
    StepContext,
)
from dejarun_nodes.lists.fields import OneOrMany
from dejarun_nodes.values.coercions import coerce_to_string, is_nullish
from dejarun_nodes.values.conversions import (
    ValueType,
    convert_value,
    describe_value,
    get_value_type,
)
from dejarun_nodes.values.paths import get_path_value, remove_path, resolve_path, set_path_value


class SetConfig(Config):
    # pydantic takes 10 ms to inspect the signature of a built-in factory, such as `dict`.
    fields: Annotated[dict[str, Any], FieldOption.KEEP_UNDEFINED] = Field(
        default_factory=lambda: {}  # noqa: PIE807
    )
    """The fields to add or replace."""
    types: Annotated[ValueType | dict[str, ValueType] | None, FieldOption.RAW] = None
    """Converts `fields` to `string`, `number`, `boolean`, `array` or `object`: one type for all, or
    a type by name. Null stays null, and objects and arrays convert to and from JSON text."""
    on_type_error: Literal["fail", "keep"] = "fail"
    """With `keep`, a value that does not convert is set unchanged, with a warning."""
    json_: Annotated[Json, FieldOption.JSON_TEXT, FieldOption.JSON_PARTS] = Field(
        None, alias="json"
    )
    """An object whose fields are set before `fields`, or its JSON text."""
    print_missing: Annotated[bool, FieldOption.STATIC] = False
    """With `expressions: n8n`: text in `fields` shows `undefined` and `null`, and not nothing."""
    rename: dict[str, str] | None = None
    """New names of the item's fields, by old name. A missing field is skipped."""
    keep: bool | list[str] = True
    """With `false`, the item's other fields are dropped. A list names those to keep."""
    keep_binary: bool | None = None
    """Whether the item's binary data is kept. Default: yes, unless `keep` is `false`."""
    remove: Annotated[list[str], OneOrMany] = Field(default_factory=lambda: [])  # noqa: PIE807
    """Fields to remove: one name, or a list."""
    nest: bool = False
    """Treat names as paths, so that `a.b` and `c[1]` reach into objects and arrays. A path in
    `keep` is kept under its last name."""


class Set(ItemNode[SetConfig]):
    """Adds, replaces, renames and removes fields of each item."""

    config = SetConfig
    example = "fields:\n  title: ={{ $json.name.trim() }}"
    key_roles = KeyRoles(added_fields="fields")

    def preserves_fields(self, config: RawConfig) -> bool:
        return bool(config.get("keep", True))

    def get_field_options(self, config: RawConfig) -> Mapping[str, frozenset[FieldOption]]:
        options = self.field_options
        if config.get("print_missing"):
            return options | {"fields": options["fields"] | {FieldOption.STRING_PARTS}}
        return options

    def execute(self, config: SetConfig, item: Item, step: StepContext) -> Item:
        fields = _convert_fields(config, config.types, step) if config.types else config.fields
        if "json_" in config.__pydantic_fields_set__:  # the property costs a call for each item
            fields = _parse_object(config.json_, step) | fields
        json = item.json if config.keep is True else _select_fields(config, item)
        for old_name, new_name in config.rename.items() if config.rename else ():
            value = get_path_value(item.json, _get_path(config, item.json, old_name))
            if value is not UNDEFINED and new_name != old_name:
                json = _assign_field(config, json, new_name, value)
                json = _assign_field(config, json, old_name, UNDEFINED)
        if config.nest or UNDEFINED in fields.values():
            for name, value in fields.items():
                json = _assign_field(config, json, name, value)
        else:
            json = {**json, **fields}
        for name in config.remove:
            json = _assign_field(config, json, name, UNDEFINED)
        keep_binary = config.keep is not False if config.keep_binary is None else config.keep_binary
        return Item(json, item.binary if keep_binary else None)


def _get_path(config: SetConfig, json: dict[str, Json], name: str) -> KeyPath:
    return resolve_path(json, name) if config.nest else (name,)


def _assign_field(config: SetConfig, json: Json, name: str, value: Json) -> Json:
    """Return `json` with `value` as its field `name`. `UNDEFINED` removes the field."""
    path = _get_path(config, json, name)
    return remove_path(json, path) if value is UNDEFINED else set_path_value(json, path, value)


def _select_fields(config: SetConfig, item: Item) -> Json:
    json: Json = {}
    for name in config.keep if isinstance(config.keep, list) else ():
        value = get_path_value(item.json, _get_path(config, item.json, name))
        json = _assign_field(config, json, name.rpartition(".")[2] if config.nest else name, value)
    return json


def _convert_fields(
    config: SetConfig, types: ValueType | dict[str, ValueType], step: StepContext
) -> dict[str, Json]:
    fields = dict(config.fields)
    for name, value in config.fields.items():
        value_type = types if isinstance(types, str) else types.get(name)
        if value_type is None:
            continue
        try:
            converted = None if is_nullish(value) else convert_value(value, value_type)
            fields[name] = None if converted in (math.inf, -math.inf) else converted
        except ValueError:
            message = f"`{name}` is {describe_value(value)}, which is not a valid {value_type}."
            if config.on_type_error == "fail":
                if step.definition.is_n8n:  # `on_error` puts this text into the item
                    is_container = isinstance(value, dict | list)
                    actual = (
                        get_value_type(value) if is_container else f"'{coerce_to_string(value)}'"
                    )
                    message = f"'{name}' expects a {value_type} but we got {actual}"
                raise _create_error(message, ("fields", name), "type-conversion") from None
            _warn_once(step, ("fields", name), f"{message} It was set unchanged.")
    return fields


def _parse_object(value: Json, step: StepContext) -> dict[str, Json]:
    if isinstance(value, str):
        try:
            value = decode_json(value)
        except ValueError as error:
            message = f"`json` is not valid JSON: {error}."
            if not step.definition.is_n8n:
                raise _create_error(message, ("json",)) from None
            import json_repair

            value = json_repair.loads(value.replace(": undefined", ": null")) or value
            _warn_once(step, ("json",), f"{message} It was repaired, as n8n does.")
    if not isinstance(value, dict):
        raise _create_error(f"`json` is {describe_value(value)}, not an object.", ("json",))
    return value


def _create_error(message: str, field: KeyPath, kind: str = "bad-value") -> NodeError:
    summary = "a value has the wrong type"
    return NodeError(message, kind=kind, summary=summary, field=field, retryable=False)


def _warn_once(step: StepContext, field: KeyPath, message: str) -> None:
    if field not in step.cache:
        step.cache[field] = True
        step.warn(f"Line {step.definition.get_line_number(field)}: {message}")
