"""Reads a module's exports by running its top level in the sandbox, with no host access."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import ConfigDict, model_validator

from dejarun.common.items import Json
from dejarun.common.suggestions import find_closest_match
from dejarun.expressions.es_modules import UnsupportedImport, convert_to_function_body
from dejarun.nodes.base import Config
from dejarun.nodes.results import Effects
from dejarun.sandbox.pool import Sandbox
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.modules.schemas import Schema

_SCHEMAS = ("configSchema", "inputSchema", "outputSchema")
_EFFECTS = {
    None: Effects.UNDECLARED,
    False: Effects.PURE,
    True: Effects.WRITES,
    "none": Effects.PURE,
    "pure": Effects.PURE,
    "reads": Effects.READS,
    "writes": Effects.WRITES,
}
# Short, because an editor waits for it and the top level needs only declarations.
_TOP_LEVEL_SECONDS = 3
_NO_STEP = {"clock": 0, "seed": "", "zone": "UTC", "logCapacity": -1, "scope": {}, "indexes": None}


class ModuleLoadError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


class AnyConfig(Config):
    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Exports:
    code: str
    """The module converted to a function body, with line and column numbers preserved."""
    effects: Effects
    config: Schema | None
    input: Schema | None
    output: Schema | None

    def with_defaults(self, config: Json) -> Json:
        declared = self.config.properties if self.config else {}
        return {
            k: schema["default"] for k, schema in declared.items() if "default" in schema
        } | config

    def build_config_model(self) -> type[Config]:
        """Build a config model that validates with `configSchema` and publishes it to editors."""
        schema = self.config
        if schema is None:
            return AnyConfig

        def validate_config(config: Json) -> Json:
            config = self.with_defaults(config)
            for issue in schema.list_issues(config):
                raise ValueError(issue.message.removesuffix("."))
            return config

        def extend_json_schema(described: dict[str, Json]) -> None:
            described.update(schema.declared)

        class ModuleConfig(AnyConfig):
            model_config = ConfigDict(json_schema_extra=extend_json_schema)
            _check = model_validator(mode="before")(validate_config)

        return ModuleConfig


async def read_exports(sandbox: Sandbox, text: str) -> Exports:
    """Read the exports of the module `text`. Raises ModuleLoadError, or NodeError at a limit."""

    async def reject_host_call(operation: str, arguments: list[Json]) -> object:
        return (0, "A step's data and the host exist only inside `execute`"), None

    try:
        code = convert_to_function_body(text)
    except UnsupportedImport as unsupported:
        advice = "A module is one file, so bundle what it needs; `crypto` and `Buffer` are globals"
        message = f"SyntaxError: `import` is not supported. {advice}."
        raise ModuleLoadError(message, unsupported.line) from None
    error, exports = await sandbox.run_request(
        ["inspect", _NO_STEP, code], reject_host_call, _TOP_LEVEL_SECONDS
    )
    if error:
        script_error = ScriptError(*error)
        # An unclosed bracket is reported in the wrapper, after the last line of `text`.
        line = script_error.line and min(script_error.line, text.rstrip().count("\n") + 1)
        raise ModuleLoadError(f"{script_error.text.removesuffix('.')}.", line)
    names, declared = exports
    for name in names:
        expected = [
            known_name
            for known_name in (*_SCHEMAS, "sideEffects", "execute")
            if known_name not in names
        ]
        if (closest := find_closest_match(name, expected)) and _is_typo(name, closest):
            raise ModuleLoadError(
                f"It exports `{name}`; did you mean `{closest}`?", _find_line_number(name, text)
            )
    if not declared["execute"]:
        raise ModuleLoadError("It must export a function `execute`.")
    effects = declared.get("sideEffects")
    if not isinstance(effects, str | bool | None) or effects not in _EFFECTS:
        message = '`sideEffects` must be "pure" (or false), "reads" or "writes" (or true).'
        raise ModuleLoadError(message, _find_line_number("sideEffects", text))
    config, input, output = (_parse_schema(name, declared.get(name), text) for name in _SCHEMAS)
    return Exports(code, _EFFECTS[effects], config, input, output)


def _is_typo(name: str, expected: str) -> bool:
    """Return whether `name` misspells `expected`, rather than being a distinct export name."""
    return (
        len(set(name.lower()) ^ set(expected.lower())) <= 1 and abs(len(name) - len(expected)) <= 1
    )


def _parse_schema(name: str, declared: Json, text: str) -> Schema | None:
    if declared in (None, {}):
        return None
    from dejarun.modules.schemas import Schema

    try:
        return Schema(declared)
    except ValueError as error:
        raise ModuleLoadError(
            f"`{name}` is no JSON Schema: {error}.", _find_line_number(name, text)
        ) from None


def _find_line_number(name: str, text: str) -> int:
    return text.count("\n", 0, max(0, text.find(name))) + 1
