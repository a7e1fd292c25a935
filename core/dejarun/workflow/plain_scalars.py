"""Handling of unquoted YAML scalars whose parsed value differs from their source text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec.structs import replace
from pydantic import BaseModel

from dejarun.common.items import Json, KeyPath, encode_json
from dejarun.expressions.compiler import convert_to_text
from dejarun.expressions.field_options import FieldOption
from dejarun.workflow.source import Source, Span, quote_scalar

AMBIGUITY_CODES = ("lossy-number", "comment-in-value")
_NUMERIC_NOTATION = re.compile(r"-?[1-9](\.\d+)?[eE][-+]?\d{1,2}|0o\d+|0x[0-9a-fA-F]{1,8}")
"""`1e6` and `0x1F` are deliberate numbers, unlike a commit `1234e56` or a long hexadecimal id."""
_TRAILING_COMMENT = re.compile(r"([ \t]+)(#[^\r\n]*)")


class ScalarResolver:
    """Resolves unquoted numbers and booleans by the declared type of their destination.

    A text destination gets the source text, and a numeric one the number. Where both are
    accepted, a number that loses characters is reported.
    """

    def __init__(self, source: Source, node_id: str | None) -> None:
        self._source = source
        self._node_id = node_id

    def resolve_model(
        self,
        model: type[BaseModel],
        data: dict[str, Json],
        path: KeyPath,
        skipped_keys: Collection[str] = (),
    ) -> dict[str, Json]:
        """Return `data`, at `path`, with its unquoted scalars resolved by the types in `model`.

        `data` is not modified, because YAML aliases can share it.
        """
        if not self._source.scalar_texts:
            return data
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        resolved = dict(data)
        for key, value in data.items():
            field = fields.get(key)
            if key in skipped_keys or (not field and model.model_config.get("extra") == "forbid"):
                continue
            annotation = field.annotation if field else Any
            is_text = field is not None and FieldOption.TEXT in field.metadata
            resolved[key] = self._resolve_value(value, (*path, key), [annotation], is_text, False)
        return resolved

    def _resolve_value(
        self, value: Json, path: KeyPath, annotations: list[Any], is_text: bool, is_element: bool
    ) -> Json:
        if value is None or isinstance(value, str):
            return value
        types = [member for candidate in annotations for member in _flatten_union(candidate)]
        if isinstance(value, list):
            element_types = _get_element_types(types, list)
            return [
                self._resolve_value(v, (*path, i), element_types, is_text, True)
                for i, v in enumerate(value)
            ]
        if isinstance(value, dict):
            for candidate in types:
                if isinstance(candidate, type) and issubclass(candidate, BaseModel):
                    return self.resolve_model(candidate, value, path)
            element_types = _get_element_types(types, dict)
            return {
                k: self._resolve_value(v, (*path, k), element_types, is_text, True)
                for k, v in value.items()
            }
        if (text := self._source.get_scalar_text(path)) is None:
            return value
        if is_text:
            return value if text == convert_to_text(value) else text
        types += _get_element_types(types, list)  # a key may accept one value in place of a list
        if isinstance(value, bool):
            # `into: false` stays a type error, whereas `argv: [echo, false]` is text.
            return text if is_element and str in types and bool not in types else value
        if str in types and not any(candidate in types for candidate in (int, float, Any)):
            return text
        if (Any in types or str in types) and _loses_characters(text, value):
            self._report_lossy_number(path, text, value)
        return value

    def _report_lossy_number(self, path: KeyPath, text: str, number: float) -> None:
        end = self._source.get_span(path).end
        message = (
            f"YAML reads `{text}` as the number {number}. "
            f"Write `{quote_scalar(text)}` for the text, or `{number}` for the number."
        )
        span, fix = Span(end - len(text), end), quote_scalar(text)
        self._source.report_problem(
            span, "lossy-number", message, node=self._node_id, suggestion=fix
        )


def _flatten_union(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _flatten_union(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _flatten_union(member)
    else:
        yield Any if annotation is object else annotation


def _get_element_types(types: list[Any], container: type) -> list[Any]:
    return [
        member
        for candidate in types
        if candidate is Any or (get_origin(candidate) or candidate) is container
        for member in _flatten_union((get_args(candidate) or [Any])[-1])
    ]


def _loses_characters(text: str, number: float) -> bool:
    """Return whether parsing `text` as `number` drops characters, as `1.10` becomes `1.1`."""
    if _NUMERIC_NOTATION.fullmatch(text):
        return False
    notations = repr(number), encode_json(number).decode(), format(Decimal(repr(number)), "f")
    return re.sub(r"^(-?)\.", r"\g<1>0.", text) not in notations


def check_comments(source: Source) -> None:
    """Report each YAML comment that appears to cut off an unquoted value, as in `a: Bug #1`."""
    for path, value in source.commented_scalars.items():
        start, end = source.values[path]
        match = _TRAILING_COMMENT.match(source.text, end)
        if not match or not _is_part_of_value(path, value, match[1], match[2].rstrip()):
            continue
        if not isinstance(value, str):
            value = source.text[start:end]
        if not value:
            start = match.start(2)
        elif source.text.endswith(value, start, end):
            start = end - len(value)  # after an anchor or a tag
        intended = (value + match[0]).strip()
        message = (
            "YAML reads ` #` as the start of a comment, so the rest of this line is dropped. Put "
            "the value in quotes or, for a comment, write two spaces before `#` and one after it."
        )
        span = Span(start, end + len(match[0].rstrip()))
        node_id, fix = _find_node_id(path), quote_scalar(intended)
        source.report_problem(span, "comment-in-value", message, node=node_id, suggestion=fix)


def _is_part_of_value(path: KeyPath, value: Json, gap: str, comment: str) -> bool:
    has_leading_space = not comment[1:2].strip()
    if comment.startswith("#{{") or (value is None and not has_leading_space):
        return True
    is_structural = (
        path[:1] == ("nodes",) and "config" not in path and path[-1] not in ("name", "description")
    )
    if gap != " " or is_structural or not isinstance(value, str | None):
        return False
    return not has_leading_space or ("{{" in comment and not (value or "").startswith("="))


def _find_node_id(path: KeyPath) -> str | None:
    node_id = None
    while len(path) > 1 and path[0] in ("nodes", "tools"):
        node_id, path = str(path[1]), path[2:]
    return node_id


def downgrade_ambiguities(source: Source) -> None:
    """Downgrade `AMBIGUITY_CODES` errors to warnings, for a recorded text that has already run."""
    source.problems[:] = [
        replace(problem, severity="warning") if problem.code in AMBIGUITY_CODES else problem
        for problem in source.problems
    ]
