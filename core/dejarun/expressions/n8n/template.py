"""The template syntax of `expressions: n8n`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from dejarun.common.items import Json
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.parser import parse_script
from dejarun.expressions.template import Template

# A delimiter is escaped by an odd number of backslashes. Group 1 is the delimiter.
_OPENING = re.compile(r"(?<!\\)(?:\\\\)*(\{\{)")
_CLOSING = re.compile(r"(?<!\\)(?:\\\\)*(\}\})")
_UNEVALUATED = frozenset({FieldOption.SCRIPT, FieldOption.RAW})


@lru_cache(maxsize=4096)
def parse_n8n_template(text: str) -> Template | None:
    """Split `text` into literal parts and expressions. Return None unless it starts with `=`.

    The first unescaped `}}` ends an expression, and so does the end of `text`.
    """
    if not text.startswith("="):
        return None
    parts: list[str | ScriptSource] = []
    position = 1
    while opening := _OPENING.search(text, position):
        start = opening.end()
        closing = _CLOSING.search(text, start)
        end = closing.start(1) if closing else len(text)
        literal = text[position : opening.start(1)].replace("\\\\", "\\")
        code = text[start:end].replace("\\}}", "}}", 1)
        source = ScriptSource(code, start, is_n8n=True)
        if source.has_error:
            source = ScriptSource(_extract_first_statement(code), start, is_n8n=True)
        parts += [literal, source]
        position = end + 2
    parts.append(text[position:])
    return Template(tuple(part for part in parts if part != "") or ("",))


def resolve_constant_templates(
    config: dict[str, Json], field_options: Mapping[str, frozenset[FieldOption]]
) -> dict[str, Json]:
    """Return `config` with each template that has no expression, such as `=GET`, as a literal."""
    return {
        key: _resolve_constants(value)
        if _UNEVALUATED.isdisjoint(field_options.get(key, ()))
        else value
        for key, value in config.items()
    }


def _resolve_constants(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _resolve_constants(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_resolve_constants, value))
    if isinstance(value, str) and not value.startswith("==") and not _OPENING.search(value):
        return value.removeprefix("=")
    return value


def _extract_first_statement(code: str) -> str:
    """Return the first statement of `code` if it has several, since n8n evaluates only that."""
    tree = parse_script(code)
    statements = tree.root.named_children
    if tree.has_error or len(statements) < 2 or statements[0].type != "expression_statement":
        return code
    return code[: statements[0].end]
