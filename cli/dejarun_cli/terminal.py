"""Terminal output: optional color, and escaping of control characters in data."""

from __future__ import annotations

import os
import re
import sys
from typing import TextIO

from dejarun import Json, encode_json

EXIT_SUCCESS, EXIT_FAILURE, EXIT_USAGE, EXIT_WAITING = 0, 1, 2, 3

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)

StyledText = str | tuple[str, str]
"""Text, or text and its style."""


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match.group()):04x}", text)


def is_color_enabled(stream: TextIO) -> bool:
    is_color_disabled = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream.isatty() and not is_color_disabled


def print_line(*pieces: StyledText, to: TextIO | None = None, end: str = "\n") -> None:
    """Print `pieces` as one line, escaping control characters. All non-JSON output uses this."""
    stream = to or sys.stdout
    use_color = is_color_enabled(stream)
    for piece in pieces:
        text, style = (piece, "") if isinstance(piece, str) else piece
        text = (
            escape_control_characters(text)
            .encode(stream.encoding, "replace")
            .decode(stream.encoding)
        )
        stream.write(f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if use_color and style else text)
    stream.write(end)


def print_stderr(*pieces: StyledText, end: str = "\n") -> None:
    """Flush standard output, then print `pieces` to standard error."""
    sys.stdout.flush()
    print_line(*pieces, to=sys.stderr, end=end)
    sys.stderr.flush()


def print_json(value: Json) -> None:
    data = encode_json(value)
    if sys.stdout.isatty():
        data = escape_control_characters(data.decode()).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data + b"\n")
    sys.stdout.buffer.flush()


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def prompt_yes_no(question: str) -> bool:
    """Ask `question` and return whether the answer is yes. An empty answer means no."""
    print_stderr((f"{question} [y/N] ", "bold"), end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
