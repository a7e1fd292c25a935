"""Find the cursor's YAML path from the text before it, so the text after it may be invalid."""

import re
from dataclasses import dataclass

from dejarun_lsp.positions import Point

ITEM = "-"
"""The path segment that represents any list entry."""

_KEY = re.compile(r"""("[^"]*"|'[^']*'|[^\s"'#{\[=|>][^#{]*?) *:(?: +|$)""")
_LINE_PREFIX = re.compile(r" *(?:-(?: +|$))*")
_ANCHOR = re.compile(r"(?:[&!]\S*(?: +|$))*")
_FLOW_TOKEN = re.compile(
    r"""\s+|\#[^\n]*|[\[\]{},]|:(?=\s|$)
    |"(?:[^"\\]|\\.?)*"?|'(?:[^']|'')*'?
    |(?:\{\{.*?(?:\}\}|$)|:(?=\S)|[^\[\]{},:\n])+|.""",
    re.VERBOSE | re.DOTALL,
)
_CLOSED_QUOTE = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'(?!')""", re.DOTALL)


@dataclass(frozen=True)
class Cursor:
    path: tuple[str, ...]
    """Keys from the top of the file to the value, or to the mapping whose key is being typed."""
    in_key: bool
    typed: str
    """The scalar's text up to the cursor, including any opening quote."""


def parse_cursor(lines: list[str], point: Point) -> Cursor | None:
    """Return the YAML context at `point`, or None in a comment or after a closed value."""
    line_prefix = lines[point.line][: point.column]
    path: list[str] = []
    for number in _find_enclosing_lines(lines, point.line, line_prefix):
        keys, value = _split_line(
            lines[number],
            child_indent=_get_indent(line_prefix) if line_prefix.strip() else len(line_prefix),
        )
        path += keys
        if value and not value.startswith("#"):
            return _parse_value_cursor(
                path, "\n".join([value, *lines[number + 1 : point.line], line_prefix])
            )
    keys, value = _split_line(line_prefix)
    has_key = bool(keys) and keys[-1] != ITEM
    if has_key or value.startswith(("{", "[", "=", "#", '"', "'")):
        return _parse_value_cursor(path + keys, value)
    return Cursor((*path, *keys), True, value)


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _find_enclosing_lines(lines: list[str], line: int, line_prefix: str) -> list[int]:
    """Return the numbers of the lines that `line` is nested under, outermost first."""
    line_numbers = []
    # A list may have its key's indentation, so a dash counts as half a column deeper.
    limit = 2 * _get_indent(line_prefix) + line_prefix.lstrip().startswith(ITEM)
    for number in range(line - 1, -1, -1):
        if limit == 0:
            break
        text = lines[number]
        content = text.lstrip(" ")
        depth = 2 * (len(text) - len(content))
        if depth < limit and content and content[0] != "#":
            depth += content[0] == ITEM
            if depth < limit:
                line_numbers.append(number)
                limit = depth
    return line_numbers[::-1]


def _split_line(line: str, child_indent: int | None = None) -> tuple[list[str], str]:
    """Split `line` into the path segments that it opens and the value that follows them."""
    line = line.removeprefix("\ufeff")
    prefix = _LINE_PREFIX.match(line)
    assert prefix
    keys = [ITEM] * prefix[0].count(ITEM)
    key = _KEY.match(line, prefix.end())
    if key and keys and child_indent is not None and child_indent <= prefix.end():
        return keys, ""  # `- a: 1`, seen from a sibling of `a`
    if key:
        keys.append(key[1].strip("\"'"))
    return keys, _ANCHOR.sub("", line[(key or prefix).end() :], count=1)


def _parse_value_cursor(path: list[str], value: str) -> Cursor | None:
    if value.startswith(("|", ">")):
        return Cursor(tuple(path), False, value.partition("\n")[2])
    if value.startswith(("{", "[")) and not value.startswith("{{"):
        return _parse_flow_cursor(path, value)
    if value.startswith(('"', "'")):
        return None if _CLOSED_QUOTE.match(value) else Cursor(tuple(path), False, value)
    return None if re.search(r"(?<!\S)#", value) else Cursor(tuple(path), False, value)


def _parse_flow_cursor(path: list[str], text: str) -> Cursor | None:
    """Return the cursor context at the end of `text`, a flow collection like `{a: [1, 2]}`."""
    # For each open bracket: its current key, ITEM in a list, or None before the colon.
    open_keys: list[str | None] = []
    scalar = token = ""
    for token in _FLOW_TOKEN.findall(text):
        if token in ("{", "["):
            open_keys.append(ITEM if token == "[" else None)
        elif not open_keys:
            return None
        elif token in ("}", "]"):
            open_keys.pop()
        elif token == "," and open_keys[-1] != ITEM:
            open_keys[-1] = None
        elif token == ":" and open_keys[-1] is None:
            open_keys[-1] = scalar.strip("\"' ")
        scalar = "" if token in "{}[],:" or token.isspace() else token
    if not open_keys or token.startswith("#"):
        return None
    return Cursor(
        (*path, *(key for key in open_keys if key is not None)), open_keys[-1] is None, scalar
    )
