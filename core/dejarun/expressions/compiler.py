"""Compilation of a node's config into expressions and a template for their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import repeat
from typing import Any

import msgspec

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, KeyPath, decode_json, encode_json, format_path
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.credential_placeholders import replace_placeholders
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.interpolation import Joiner, select_joiner
from dejarun.expressions.template import Template, UnclosedExpression, parse_template

_NO_OPTIONS: frozenset[FieldOption] = frozenset()
_encode_errors_as_null = msgspec.json.Encoder(enc_hook=lambda _: None).encode
_parse_script = lru_cache(maxsize=512)(partial(ScriptSource, is_script=True))


class Expression:
    """One expression, with its path in the config."""

    __slots__ = ("code", "field_options", "is_condition", "is_text_part", "path", "salt")

    def __init__(
        self,
        code: ScriptSource,
        path: KeyPath,
        field_options: frozenset[FieldOption],
        part_index: int = 0,
        *,
        is_text_part: bool = False,
    ) -> None:
        self.code = code
        self.path = path
        self.field_options = field_options
        self.is_condition = FieldOption.CONDITION in field_options
        self.is_text_part = is_text_part
        """Whether its value is interpolated into a string."""
        # The random seed depends on the path, so editing another expression does not change it.
        self.salt = f"{path}{part_index}"


Columns = Mapping[Expression, Sequence[Json]]
"""The value of each expression for each item."""


class _Interpolation(msgspec.Struct, frozen=True):
    parts: list[str | Expression]
    joiner: Joiner | None


class _Container(msgspec.Struct, frozen=True):
    """A mapping or list with an expression somewhere inside."""

    raw_value: Json
    dynamic_children: list[tuple[str | int, Expression | _Interpolation | _Container]]


_DYNAMIC_TYPES = (Expression, _Interpolation, _Container)


class CompiledConfig:
    """A config value with its expressions parsed."""

    def __init__(
        self,
        value: Json,
        path: KeyPath,
        field_options: Mapping[str, frozenset[FieldOption]],
        *,
        is_n8n: bool = False,
    ) -> None:
        self.is_n8n = is_n8n
        """Whether strings have the template syntax of `expressions: n8n`."""
        self.expressions: list[Expression] = []
        self.deferred_expressions: list[Expression] = []
        """Scripts and deferred expressions, which `fill_values` leaves unevaluated."""
        self.errors: list[tuple[KeyPath, int | None, str]] = []
        self._field_options = field_options
        self._escaped_keys: list[str | int] = []
        self._tree = self._compile_value(value, path, deferring=not path)

    @property
    def all_expressions(self) -> list[Expression]:
        return self.expressions + self.deferred_expressions

    @property
    def is_literal(self) -> bool:
        """Whether the config value has nothing to evaluate, and so resolves to itself."""
        return type(self._tree) not in _DYNAMIC_TYPES

    @property
    def reads_item(self) -> bool:
        """Whether the value can differ from one item to the next."""
        references = (
            reference
            for expression in self.expressions
            for reference in expression.code.references.references
        )
        return any(
            reference.root == "$json" or reference.pick == "item" for reference in references
        )

    def fill_values(self, columns: Columns, count: int) -> list[Json]:
        """Build the config for each of `count` items from the expression values in `columns`.

        An item whose value cannot be escaped gets a NodeError instead.
        """
        tree = self._tree
        values = (
            list(_fill_tree(tree, columns, count))
            if type(tree) in _DYNAMIC_TYPES
            else [tree] * count
        )
        for key in self._escaped_keys if type(tree) is _Container else ():
            for row, value in enumerate(values):
                if type(value) is dict and type(value[key]) is NodeError:
                    values[row] = value[key]
        return values

    @cached_property
    def _has_non_json_values(self) -> bool:
        options = {FieldOption.LAZY, *([FieldOption.KEEP_UNDEFINED] if self.is_n8n else [])}
        return any(options & expression.field_options for expression in self.expressions)

    def strip_errors(self, values: list[Json]) -> list[Json]:
        """Return the resolved configs `values`, with null for each error and `UNDEFINED`."""
        if not self._has_non_json_values:
            return values
        return decode_json(_encode_errors_as_null(values))  # type: ignore[no-any-return]

    def _compile_value(self, value: Json, path: KeyPath, deferring: bool) -> Any:
        if isinstance(value, str):
            return self._compile_text(value, path, deferring)
        if not isinstance(value, dict | list):
            return value
        dynamic_children = [
            (key, child)
            for key in (value if isinstance(value, dict) else range(len(value)))
            if type(child := self._compile_value(value[key], (*path, key), deferring))
            in _DYNAMIC_TYPES
        ]
        return _Container(value, dynamic_children) if dynamic_children else value

    def _compile_text(self, text: str, path: KeyPath, deferring: bool) -> Any:
        field_options = self._field_options.get(str(path[0]), _NO_OPTIONS) if path else _NO_OPTIONS
        if FieldOption.SCRIPT in field_options:
            script = _parse_script(text, is_n8n=self.is_n8n)
            self.deferred_expressions.append(Expression(script, path, field_options))
        if FieldOption.SCRIPT in field_options or FieldOption.RAW in field_options:
            return text
        try:
            template = _parse_config_string(text, is_n8n=self.is_n8n)
        except UnclosedExpression as unclosed:
            self.errors.append((path, unclosed.offset, "This `{{` is never closed by `}}`."))
            return text
        self._validate_template(template, text, path, field_options)
        if template is None:
            return text
        if FieldOption.CREDENTIAL_PLACEHOLDER in field_options and "$credential" in text:
            template = replace_placeholders(template)
        parts = [
            part
            if isinstance(part, str)
            else Expression(
                part, path, field_options, part_index, is_text_part=not template.sole_expression
            )
            for part_index, part in enumerate(template.parts)
        ]
        expressions = [part for part in parts if isinstance(part, Expression)]
        if deferring and FieldOption.DEFERRED in field_options:
            self.deferred_expressions += expressions
            return text
        self.expressions += expressions
        is_escaped = expressions and not self.is_n8n
        joiner = select_joiner(template.parts, path, field_options) if is_escaped else None
        if joiner and len(path) == 1:
            self._escaped_keys.append(path[0])
        return (
            parts[0] if template.sole_expression and not joiner else _Interpolation(parts, joiner)
        )

    def _validate_template(
        self,
        template: Template | None,
        text: str,
        path: KeyPath,
        field_options: frozenset[FieldOption],
    ) -> None:
        name = format_path(path)
        if template and FieldOption.STATIC in field_options:
            message = f"`{name}` is needed before the run starts, so it cannot be an expression."
            self.errors.append((path, None, message))
        elif FieldOption.CONDITION in field_options and not (template and template.sole_expression):
            corrected = " ".join(text.lstrip("=").replace("{{", "").replace("}}", "").split())
            message = (
                f"`{name}` is text, which always counts as true. Write `={{{{ {corrected} }}}}`."
            )
            self.errors.append((path, None, message))


def _parse_config_string(text: str, *, is_n8n: bool) -> Template | None:
    """Parse `text` with dejarun's template syntax or, if `is_n8n`, with n8n's."""
    if not is_n8n:
        return parse_template(text)
    from dejarun.expressions.n8n.template import parse_n8n_template

    return parse_n8n_template(text)


def _fill_tree(
    tree: Expression | _Interpolation | _Container, columns: Columns, count: int
) -> Sequence[Json]:
    if type(tree) is _Container:
        filled = list(map(type(tree.raw_value).copy, repeat(tree.raw_value, count)))
        for key, child in tree.dynamic_children:
            values = (
                columns[child] if type(child) is Expression else _fill_tree(child, columns, count)
            )
            for row, value in enumerate(values):
                filled[row][key] = value
        return filled
    if type(tree) is _Interpolation:
        parts = [repeat(p, count) if isinstance(p, str) else columns[p] for p in tree.parts]
        if tree.joiner:
            return [
                tree.joiner(row, list(map(convert_to_text, row)))
                for row in zip(*parts, strict=True)
            ]
        return list(map("".join, zip(*(map(convert_to_text, part) for part in parts), strict=True)))
    return columns[tree]  # type: ignore[index]


def convert_to_text(value: Json) -> str:
    """Convert `value` to the text that is interpolated into a string."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, NodeError):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return encode_json(value).decode()
