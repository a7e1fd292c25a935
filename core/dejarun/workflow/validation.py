"""Conversion of pydantic validation errors to messages with source positions."""

from __future__ import annotations

import typing
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from dejarun.common.items import Json, KeyPath, format_path
from dejarun.common.suggestions import find_closest_match, format_suggestion
from dejarun.expressions.missing_paths import ABSENT, get_path_value
from dejarun.workflow.source import Source


class ValidationIssue(NamedTuple):
    path: KeyPath
    code: str
    message: str
    suggestion: str | None = None


def iter_validation_issues(
    error: ValidationError, model: type[BaseModel], data: Json
) -> Iterator[ValidationIssue]:
    """Yield one issue for each invalid value in `error`. No message quotes the value."""
    seen = set()
    for detail in error.errors(include_url=False):
        path = _to_data_path(detail["loc"], data, keep_last=detail["type"] == "missing")
        if path in seen:  # each member of a union reports its own error
            continue
        seen.add(path)
        name = format_path(path)
        if detail["type"] == "extra_forbidden":
            key, allowed_keys = str(path[-1]), _list_allowed_keys(model, path[:-1])
            message = f"There is no key `{key}` here{format_suggestion(key, allowed_keys)}"
            yield ValidationIssue(
                path, "unknown-key", message, find_closest_match(key, allowed_keys)
            )
        elif detail["type"] == "missing":
            yield ValidationIssue(path, "missing-key", f"`{name}` is required.")
        else:
            reason = (
                detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            )
            reason = reason.replace("a valid dictionary", "a mapping").partition(" or instance")[0]
            message = f"`{name}`: {reason}." if path else f"{reason[0].upper()}{reason[1:]}."
            choices = str(detail.get("ctx", {}).get("expected", "")).split("'")[1::2]
            yield ValidationIssue(
                path, "bad-value", message, find_closest_match(str(detail["input"]), choices)
            )


def validate_model(
    model: type[BaseModel],
    data: dict[str, Json],
    source: Source,
    base_path: KeyPath,
    *,
    node: str | None = None,
    unresolved_paths: Collection[KeyPath] = (),
) -> tuple[Any, set[str | int]]:
    """Report every error in `data`. Return the model, or None if invalid, and the invalid keys.

    Values at `unresolved_paths` are expressions, which are validated after evaluation.
    """
    try:
        return model.model_validate(data), set()
    except ValidationError as error:
        issues = list(iter_validation_issues(error, model, data))
    misspelt = {(*c.path[:-1], c.suggestion) for c in issues if c.code == "unknown-key"}
    for path, code, message, suggestion in issues:
        if code == "bad-value" and (path in unresolved_paths or (unresolved_paths and not path)):
            continue
        if code == "missing-key" and (path in misspelt or not source.complete):
            continue
        is_value = code == "bad-value" and not isinstance(get_path_value(data, path), dict)
        span = (
            source.get_span(base_path + path) if is_value else source.get_key_span(base_path + path)
        )
        source.report_problem(span, code, message, node=node, suggestion=suggestion)
    return None, {issue.path[0] for issue in issues if issue.path}


def _to_data_path(location: KeyPath, data: Json, keep_last: bool) -> KeyPath:
    """Convert pydantic's `location` to a path in `data` by removing union member names."""
    path: KeyPath = ()
    for position, key in enumerate(location, 1):
        if get_path_value(data, (*path, key)) is not ABSENT or (
            keep_last and position == len(location)
        ):
            path = (*path, key)
    return path


def _list_allowed_keys(model: type[BaseModel], path: KeyPath) -> list[str]:
    models = [model]
    for key in path:
        fields = [f for m in models for name, f in m.model_fields.items() if key in (name, f.alias)]
        models = [nested for f in fields for nested in _iter_nested_models(f.annotation)] or models
    return [f.alias or name for m in models for name, f in m.model_fields.items()]


def _iter_nested_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _iter_nested_models(argument)
