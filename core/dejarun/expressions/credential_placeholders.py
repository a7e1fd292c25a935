"""Replaces the placeholder `{{ $credential }}` with a marker, so that it is never evaluated."""

from __future__ import annotations

from contextlib import suppress

from dejarun.common.items import Json
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.template import Template, UnclosedExpression, parse_template

CREDENTIAL_MARKER = "[secret:credential]"
"""Stands for the credential's value in a resolved config, and therefore in the history."""


def _is_placeholder(part: str | ScriptSource) -> bool:
    return isinstance(part, ScriptSource) and part.text.strip() == "$credential"


def replace_placeholders(template: Template) -> Template:
    """Return `template` with the literal `CREDENTIAL_MARKER` for each placeholder."""
    return Template(tuple(CREDENTIAL_MARKER if _is_placeholder(p) else p for p in template.parts))


def count_credential_placeholders(value: Json) -> int:
    """Return how often the unevaluated config `value` has `{{ $credential }}`."""
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return sum(map(count_credential_placeholders, children))
    if isinstance(value, str) and "$credential" in value:
        with suppress(UnclosedExpression):  # reported by the compiler
            if template := parse_template(value):
                return sum(map(_is_placeholder, template.parts))
    return 0
