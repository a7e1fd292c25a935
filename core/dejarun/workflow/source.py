"""A workflow's source text, with the span of each key and value."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from dejarun.common.errors import Problem
from dejarun.common.items import Json, KeyPath

_MAX_QUOTE_LENGTH = 300


class Span(NamedTuple):
    """A range of the text, in code points."""

    start: int
    end: int


def quote_scalar(text: str) -> str:
    """Return `text`, which has no line break, as a single-quoted YAML scalar."""
    return "'" + text.replace("'", "''") + "'"


class Source:
    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name
        self.data: Json = None
        """The parsed values; after a syntax error, those before it."""
        self.complete = True
        """False if the YAML could not be read to its end."""
        self.is_context_free = False
        """Whether the YAML has no problem, and no anchor, merge key or directive."""
        self.values: Mapping[KeyPath, tuple[int, int]] = {}
        self.keys: Mapping[KeyPath, tuple[int, int]] = {}
        self.aliases: dict[KeyPath, KeyPath] = {}
        """For a value that is an alias or was merged in, the path at which it is written."""
        self.scalar_texts: dict[KeyPath, str] = {}
        """The source text of each boolean, float and non-canonical integer."""
        self.commented_scalars: dict[KeyPath, Json] = {}
        """The value of each unquoted scalar that is followed by a blank, and so maybe a comment."""
        self.problems: list[Problem] = []

    @cached_property
    def line_starts(self) -> list[int]:
        lines = self.text.replace("\r\n", " \n").replace("\r", "\n").split("\n")[:-1]
        return [0, *accumulate([len(line) + 1 for line in lines])]

    def get_position(self, offset: int) -> tuple[int, int]:
        """Return the 1-based line and column of `offset`."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def get_line(self, number: int) -> str:
        starts = self.line_starts[number - 1 : number + 1]
        return self.text[slice(*[*starts, None][:2])].rstrip("\r\n") if starts else ""

    def get_span(self, path: KeyPath) -> Span:
        """Return the span of the value at `path` or, if absent, of its nearest ancestor's key."""
        resolved_path = self._resolve_aliases(path)
        return (
            Span(*self.values[resolved_path])
            if resolved_path in self.values
            else self.get_key_span(path)
        )

    def get_scalar_text(self, path: KeyPath) -> str | None:
        """Return the source text of the boolean, float or non-canonical integer at `path`."""
        return self.scalar_texts.get(self._resolve_aliases(path))

    def get_key_span(self, path: KeyPath) -> Span:
        path = self._resolve_aliases(path)
        while path and path not in self.values:
            path = path[:-1]
        return Span(*(self.keys.get(path) or self.values[path])) if path else Span(0, 0)

    def get_substring_span(self, path: KeyPath, value: str, start: int, end: int) -> Span:
        """Return the source span of `value[start:end]`, where `value` is the string at `path`."""
        value_span = self.get_span(path)
        first = self._find_source_offset(value_span, value, start)
        return Span(
            first, max(first, self._find_source_offset(value_span, value, max(start, end - 1)) + 1)
        )

    def report_problem(
        self,
        span: Span,
        code: str,
        message: str,
        *,
        node: str | None = None,
        suggestion: str | None = None,
        severity: Literal["error", "warning"] = "error",
    ) -> None:
        start, end = self.get_position(span.start), self.get_position(span.end)
        if not self.complete and any(problem.line == start[0] for problem in self.problems):
            return  # the syntax error on this line truncated the value, and is already reported
        quote = self.get_line(start[0])[:_MAX_QUOTE_LENGTH]
        self.problems.append(
            Problem(self.name, *start, severity, code, message, *end, node, suggestion, quote)
        )

    def _resolve_aliases(self, path: KeyPath) -> KeyPath:
        for length in range(len(path), 0, -1) if self.aliases else ():
            if (origin := self.aliases.get(path[:length])) is not None:
                return self._resolve_aliases(origin + path[length:])
        return path

    def _find_source_offset(self, value_span: Span, value: str, index: int) -> int:
        # Quoting, indentation and folding only add characters, or swap blanks. So the value's
        # other characters can be found in the text one after another.
        position = value_span.start
        if self.text[position : position + 1] in ("|", ">"):
            position = max(position, self.text.find("\n", position, value_span.end))
        elif self.text[position : position + 1] in ("'", '"'):
            position += 1
        if self.text.startswith(value, position):
            return position + index
        for character in value[:index]:
            if not character.isspace():
                position = self.text.find(character, position, value_span.end) + 1 or position
        offset = self.text.find(value[index : index + 1], position, value_span.end)
        return position if offset < 0 else offset
