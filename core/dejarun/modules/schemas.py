"""Validates values against the JSON Schemas that a module declares."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from dejarun.common.items import Json, KeyPath, encode_json, format_path
from dejarun.common.suggestions import find_closest_match, format_suggestion
from dejarun.modules.patterns import FORMAT_CHECKER, PatternError, extend_dialect
from dejarun.workflow.validation import ValidationIssue

# These keywords check only a value's top level, so a nested expression cannot affect them.
_SHALLOW_KEYWORDS = frozenset({"type", "required", "additionalProperties", "minItems", "maxItems"})


class Schema:
    def __init__(self, declared: Json) -> None:
        """Build a validator for `declared`. Raises ValueError if it is not a valid JSON Schema."""
        if not isinstance(declared, dict):
            raise ValueError("it must be an object")
        dialect = Draft202012Validator
        if isinstance(declared.get("$schema"), str):
            dialect = validator_for(declared, Draft202012Validator)  # type: ignore[assignment]
        try:
            dialect.check_schema(declared, format_checker=FORMAT_CHECKER)
        except SchemaError as error:
            raise ValueError(f"at `{format_path(tuple(error.path))}`, {error.message}") from None
        self.declared = declared
        # At a `$ref` to a root with `$schema`, jsonschema would switch to the unextended dialect.
        root = {key: value for key, value in declared.items() if key != "$schema"}
        # With its default registry, jsonschema would fetch a `$ref` from the network.
        self._validator = extend_dialect(dialect)(root, registry=Registry())

    @property
    def properties(self) -> dict[str, dict[str, Json]]:
        declared = self.declared.get("properties", {})
        return {key: schema if isinstance(schema, dict) else {} for key, schema in declared.items()}

    def list_issues(
        self, value: Json, unresolved_paths: Collection[KeyPath] = ()
    ) -> list[ValidationIssue]:
        """Return the schema violations of `value`, in messages that never quote its data.

        Violations that depend on the expressions at `unresolved_paths` are omitted.
        """
        try:
            errors = list(self._validator.iter_errors(value))
        except Unresolvable as error:
            message = f"The schema's `$ref` to `{error.ref}` must point into the schema itself."
            return [ValidationIssue((), "bad-value", message)]
        except (PatternError, re.error) as error:
            message = f"A pattern of the schema cannot be used: {error}."
            return [ValidationIssue((), "bad-value", message)]
        except RecursionError:
            return [ValidationIssue((), "bad-value", "The schema's `$ref` leads back to itself.")]
        decided = (
            error for error in errors if not _depends_on_unresolved_path(error, unresolved_paths)
        )
        return list(
            dict.fromkeys(issue for error in decided for issue in _convert_to_issues(error))
        )


def _depends_on_unresolved_path(
    error: ValidationError, unresolved_paths: Collection[KeyPath]
) -> bool:
    path = tuple(error.absolute_path)
    if {"then", "else"} & set(error.absolute_schema_path):
        return bool(unresolved_paths)
    if error.validator in _SHALLOW_KEYWORDS:
        return path in unresolved_paths
    return any(unknown[: len(path)] == path for unknown in unresolved_paths)


def _convert_to_issues(error: ValidationError) -> Iterator[ValidationIssue]:
    path: KeyPath = tuple(error.absolute_path)
    rule: Json = error.validator_value
    value: Json = error.instance
    schema: Json = error.schema
    if error.validator == "required":
        for key in (key for key in rule if key not in value):
            others = [other for other in value if other not in schema.get("properties", ())]
            similar = (
                f", and there is only `{closest}`"
                if (closest := find_closest_match(key, others))
                else ""
            )
            yield ValidationIssue(
                path, "missing-key", f"`{format_path((*path, key))}` is required{similar}."
            )
    elif error.validator == "additionalProperties" and "patternProperties" not in schema:
        known = list(schema.get("properties", ()))
        for key in (key for key in value if key not in known):
            message = (
                f"There is no key `{format_path((*path, key))}` here{format_suggestion(key, known)}"
            )
            yield ValidationIssue(
                (*path, key), "unknown-key", message, find_closest_match(key, known)
            )
    else:
        subject = f"`{format_path(path)}`" if path else "It"
        constraint = (
            f"`{error.validator}: {encode_json(rule).decode()[:200]}`" if error.validator else "it"
        )
        yield ValidationIssue(
            path, "bad-value", f"{subject} does not fit the schema: it breaks {constraint}."
        )
