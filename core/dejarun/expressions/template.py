"""Splitting a config string into text and `{{ }}` expressions."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from dejarun.expressions.code import ScriptSource
from dejarun.expressions.parser import parse_expression, parse_script

_SUBSTITUTION_PREFIX = "`${"


class UnclosedExpression(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class Template(msgspec.Struct, frozen=True):
    parts: tuple[str | ScriptSource, ...]

    @property
    def sole_expression(self) -> ScriptSource | None:
        """The expression that makes up the whole template, or None. Its value keeps its type."""
        first_part = self.parts[0]
        return first_part if len(self.parts) == 1 and isinstance(first_part, ScriptSource) else None


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template | None:
    """Split `text` into literal parts and expressions. Return None if it has no expression."""
    has_equals_prefix = text.startswith("=")
    if "{{" not in text:
        return Template((ScriptSource(text[1:], 1),)) if has_equals_prefix else None
    parts: list[str | ScriptSource] = []
    position = int(has_equals_prefix)
    can_search = True
    while (opening := text.find("{{", position)) >= 0:
        start = opening + 2
        if (first_closing := text.find("}}", start)) < 0:
            raise UnclosedExpression(opening)
        code = ScriptSource(text[start:first_closing], start)
        if code.has_error and can_search:
            code = ScriptSource(
                text[start : _find_closing_braces(text, start) or first_closing], start
            )
            # A failed search reads the rest of `text`. Allowing only one keeps the time linear.
            can_search = not code.has_error
        parts += [text[position:opening], code]
        position = start + len(code.text) + 2
    parts.append(text[position:])
    # A block scalar ends in a line break, and `= {{ x }}` has a space: neither makes it text.
    if len(parts) == 3 and parts[2] in ("", "\n") and parts[0] in ("", " " * has_equals_prefix):
        return Template((parts[1],))
    return Template(tuple(part for part in parts if part != ""))


def reads_input(text: str) -> bool:
    """Whether a config string may read the node's input. True if it has a syntax error."""
    try:
        template = parse_template(text)
    except UnclosedExpression:
        return True
    return template is not None and any(
        part.has_error or not part.references.roots.isdisjoint(("$json", "$input", "$binary"))
        for part in template.parts
        if isinstance(part, ScriptSource)
    )


def find_open_expression(prefix: str) -> str | None:
    """Return the code of the expression that is unclosed at the end of `prefix`, or None."""
    if "{{" not in prefix:
        return prefix.lstrip()[1:] if prefix.lstrip().startswith("=") else None
    position = 0
    while (opening := prefix.find("{{", position)) >= 0:
        closing = _find_closing_braces(prefix, opening + 2)
        if closing is None:
            return prefix[opening + 2 :]
        position = closing + 2
    return None


def _find_closing_braces(text: str, start: int) -> int | None:
    """Find the `}}` that closes the expression at `start`, skipping nested braces and strings.

    The parsed window doubles until it contains a valid expression. If it never does, the result is
    the first `}}` that balanced the braces.
    """
    fallback = None
    end = text.find("}}", start) + 2
    while end > start:
        closing = _find_balanced_braces(text[start:end])
        if closing is not None:
            if not parse_expression(text[start : start + closing]).has_error:
                return start + closing
            fallback = fallback or start + closing
        end = min(2 * end - start, len(text)) if end < len(text) else start
    return fallback


def _find_balanced_braces(window: str) -> int | None:
    """Return the offset of the first `}}` in `window` that balances the braces, or None.

    `window` is parsed as a template literal substitution, so that trailing text is not code.
    """
    source = f"{_SUBSTITUTION_PREFIX}{window}`"
    depth = 0
    for token in parse_script(source).root.walk():
        if token.start == token.end:
            continue
        if token.type in ("{", "${"):
            depth += 1
        elif token.type == "}" and depth > 1:
            depth -= 1
        elif token.type == "}" and source.startswith("}}", token.start):
            return token.start - len(_SUBSTITUTION_PREFIX)
        elif token.type == "comment" and depth == 1 and token.text.startswith("//"):
            offset = token.text.find("}}")
            if offset >= 0:
                return token.start + offset - len(_SUBSTITUTION_PREFIX)
    return None
