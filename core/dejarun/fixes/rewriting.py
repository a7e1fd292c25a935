"""Applies rewrites of field accesses to a node's JavaScript, in the workflow's text."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dejarun.common.items import Json, KeyPath
from dejarun.config.settings import Limits
from dejarun.expressions import accesses
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.missing_paths import get_path_value
from dejarun.expressions.parser import SyntaxNode, parse_expression, parse_script
from dejarun.fixes.candidates import Rewrite, get_relative_keys
from dejarun.workflow.model import Node
from dejarun.workflow.source import quote_scalar
from dejarun.workflow.yaml_reader import read_yaml

_ACCESS_TYPES = ("member_expression", "subscript_expression")


class FieldAccess(NamedTuple):
    """One occurrence of `receiver.a.b` in a node's code, for the field `a.b`."""

    expression: Expression
    syntax: SyntaxNode
    receiver: str


def iter_field_accesses(node: Node, path: KeyPath) -> Iterator[FieldAccess]:
    """Yield the reads of `path` on any receiver, such as `$json` or a callback's parameter."""
    keys = get_relative_keys(path)
    for expression in node.compiled_config.all_expressions:
        parse = parse_script if FieldOption.SCRIPT in expression.field_options else parse_expression
        for syntax in parse(expression.code.text).root.walk():
            is_assigned = syntax.field == "left" and "assignment" in (syntax.parent or syntax).type
            if not is_assigned and (receiver := _find_receiver(syntax, keys)):
                yield FieldAccess(expression, syntax, receiver.text)


def apply_rewrites(node: Node, rewrites: Sequence[Rewrite], limits: Limits) -> str | None:
    """Return the workflow's text with `rewrites` applied to `node`, or None if that fails.

    No path in `rewrites` may be a prefix of another.
    """
    edits_by_field: dict[KeyPath, set[tuple[int, int, str]]] = defaultdict(set)
    for rewrite in rewrites:
        for access in iter_field_accesses(node, rewrite.path):
            offset, syntax = access.expression.code.offset, access.syntax
            edit = offset + syntax.start, offset + syntax.end, _render_rewrite(rewrite, access)
            edits_by_field[access.expression.path].add(edit)
    text: str | None = node.source.text
    # Later fields first, so that the spans of earlier ones stay valid.
    for field in sorted(edits_by_field, key=node.get_span, reverse=True):
        text = text and _edit_field(node, text, field, sorted(edits_by_field[field]), limits)
    return text


def _find_receiver(syntax: SyntaxNode, keys: KeyPath) -> SyntaxNode | None:
    for key in reversed(keys):
        receiver = syntax.get_field("object") if syntax.type in _ACCESS_TYPES else None
        if receiver is None or accesses.get_access_key(syntax) != key:
            return None
        syntax = receiver
    return syntax


def _render_rewrite(rewrite: Rewrite, access: FieldAccess) -> str:
    if rewrite.new_path is None:
        return rewrite.template.format(old=access.syntax.text)
    old_keys, new_keys = get_relative_keys(rewrite.path), get_relative_keys(rewrite.new_path)
    shared_count = 0
    while old_keys[shared_count : shared_count + 1] == new_keys[shared_count : shared_count + 1]:
        shared_count += 1
    old, new = (_render_access(access.receiver, k, shared_count) for k in (old_keys, new_keys))
    return rewrite.template.format(old=old, new=new)


def _render_access(receiver: str, keys: KeyPath, shared_count: int) -> str:
    """Render the JavaScript that reads the path `keys` from `receiver`.

    The old and the new schema share the first `shared_count` keys. Below the first key that
    differs, the access uses `?.`.
    """
    for index, key in enumerate(map(str, keys)):
        is_optional = index > shared_count
        if key.replace("$", "_").isidentifier():
            receiver += f"{'?.' if is_optional else '.'}{key}"
        else:
            receiver += f"{'?.' if is_optional else ''}[{json.dumps(key, ensure_ascii=False)}]"
    return receiver


def _edit_field(
    node: Node, text: str, field: KeyPath, edits: list[tuple[int, int, str]], limits: Limits
) -> str | None:
    """Return the workflow `text` with `edits` applied to the config value at `field`, or None.

    The scalar is edited in place if YAML then reads the expected value, and is otherwise quoted.
    """
    expected: Json = get_path_value(node.config, field)
    edited_in_place = text
    for start, end, replacement in reversed(edits):
        expected = expected[:start] + replacement + expected[end:]
        span = node.get_span(field, start, end)
        edited_in_place = edited_in_place[: span.start] + replacement + edited_in_place[span.end :]
    span = node.get_span(field)
    scalar = (
        json.dumps(expected, ensure_ascii=False) if "\n" in expected else quote_scalar(expected)
    )
    for candidate in (edited_in_place, text[: span.start] + scalar + text[span.end :]):
        source = read_yaml(candidate, node.source.name, limits)
        path = (*node.path, "config", *field)
        if source.complete and get_path_value(source.data, path) == expected:
            return candidate
    return None
