"""Convert between the server's zero-based code point columns and the client's encoding."""

import re
from functools import cached_property
from typing import NamedTuple

# Not `str.splitlines`, which also breaks at U+2028 and form feeds; editors do not.
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Point(NamedTuple):
    line: int
    column: int


class TextBuffer:
    """One version of a document, in the position encoding agreed with the client."""

    def __init__(self, source: str, encoding: str) -> None:
        self.source = source
        self._encoding = encoding
        self._codec, self._unit = _CODECS[encoding]

    def with_source(self, source: str) -> "TextBuffer":
        """Return a buffer of `source` in the same position encoding."""
        return TextBuffer(source, self._encoding)

    def to_range(self, start: int, end: int) -> dict[str, dict[str, int]]:
        """Convert two offsets in `source` to an LSP range, in time linear in the offsets."""

        def to_position(offset: int) -> dict[str, int]:
            lines = _LINE_BREAK.split(self.source[:offset])
            line = len(lines) - 1
            return {"line": line, "character": self.to_client_column(line, len(lines[-1]))}

        return {"start": to_position(start), "end": to_position(end)}

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_BREAK.split(self.source) if "\r" in self.source else self.source.split("\n")

    def get_line(self, number: int) -> str:
        return self.lines[number] if 0 <= number < len(self.lines) else ""

    def to_client_column(self, line: int, column: int) -> int:
        """Convert the code point `column` of `line` to the client's position encoding."""
        before = self.get_line(line)[:column]
        if before.isascii():
            return len(before)
        return len(before.encode(self._codec, "surrogatepass")) // self._unit

    def to_point(self, line: int, character: int) -> Point:
        """Convert the client's `line` and `character` to a Point with a code point column.

        A position past the end of the text or inside a character is moved back to a valid one.
        """
        line = min(line, len(self.lines) - 1)
        encoded = self.lines[line].encode(self._codec, "replace")
        before = encoded[: character * self._unit].decode(self._codec, "ignore")
        return Point(line, len(before))
