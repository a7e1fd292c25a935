"""Recovers from YAML syntax errors in a draft, so that the rest of the file still parses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dejarun.workflow.source import Source

_KEY = re.compile(r" *(?:- +)*[\w.$-]+: ")
_OPEN_QUOTE = re.compile(r""" *(?:- +)*(?:[\w.$-]+: +)?(?:"(?:[^"\\]|\\.)*|'(?:[^']|'')*)""")


def recover_yaml(source: Source) -> str | None:
    """Return the text with the likeliest malformed line blanked, preserving every offset."""
    for number in _iter_suspect_lines(source):
        line = source.get_line(number)
        key = _KEY.match(line)
        prefix_length = key.end() if key and line[key.end() :].strip() else 0
        if line[prefix_length:].strip():
            start = source.line_starts[number - 1]
            blank = " " * (len(line) - prefix_length)
            return source.text[: start + prefix_length] + blank + source.text[start + len(line) :]
    return None


def _iter_suspect_lines(source: Source) -> Iterator[int]:
    """Yield the lines that may contain the syntax error, which the parser can report lines
    later."""
    errors = [p for p in source.problems if p.code in ("yaml-syntax", "unquoted-expression")]
    if not errors:
        return
    reported_line = max(error.line for error in errors)
    # The error is between the last parsed value and the reported line.
    last_read = max((start for start, _ in source.values.values()), default=0)
    line_range = range(min(source.get_position(last_read)[0], reported_line), reported_line + 1)
    content_lines = [
        number for number in line_range if source.get_line(number).partition("#")[0].strip()
    ]
    yield from (n for n in content_lines if _OPEN_QUOTE.fullmatch(source.get_line(n)))
    yield from (
        n
        for n in content_lines[:1]
        if ":" not in source.get_line(n) and "-" not in source.get_line(n)
    )
    yield from _iter_unclosed_bracket_lines(source)
    yield from reversed(content_lines)


def _iter_unclosed_bracket_lines(source: Source) -> Iterator[int]:
    for start, end in source.values.values():
        if end == len(source.text) and source.text[start : start + 1] in ("{", "["):
            yield source.get_position(start)[0]
