"""Parsing of JSON and JSON Lines. Either is accepted under the other's format name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import msgspec

from dejarun.common.items import Json
from dejarun.formats.numbers import to_float
from dejarun.formats.options import FormatError

if TYPE_CHECKING:
    from dejarun.formats.parser_context import ParserContext

_LINE = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)
_OPENS_LIST = re.compile(r"\s*\[")
_DECODE_ERROR = re.compile(
    r"(?:JSON is malformed: )?(.*?)(?: \(byte (\d+)\))?(?: - at .*)?", re.DOTALL
)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Escaped backslashes and valid pairs are consumed too, so that only lone surrogates are captured.
_LONE_SURROGATE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_CAUSES = (
    (("//", "/*", "#"), "JSON has no comments"),
    (("```",), "a Markdown code fence is not part of JSON"),
    (("'",), "JSON needs double quotes"),
    (("NaN", "Infinity", "-Infinity"), "JSON has no NaN or Infinity; write null"),
)


class _Placeholder:
    """A dummy element type that makes msgspec call a hook per element, to check `limits.items`."""


def read_json(text: str, context: ParserContext, *, lines: bool) -> list[Json]:
    rounded: list[str] = []

    def parse_float(literal: str) -> float:
        return to_float(literal, rounded.append)

    text = _replace_lone_surrogates(text, context)
    decoder = msgspec.json.Decoder(float_hook=parse_float)
    first = _LINE.search(text)
    assert first is not None
    try:
        # A complete JSON value on the first line, followed by more text, means JSON Lines.
        has_lines = bool(_LINE.search(text, first.end())) and _is_complete_json(first[0])
        if has_lines or (lines and not _OPENS_LIST.match(text) and first[0].strip() != "{"):
            values = _decode_lines(text, decoder, context)
        else:
            values = _decode_document(text, decoder, context)
    except RecursionError:
        raise _build_nesting_error(context) from None
    _check_nesting(values, context)
    if rounded:
        line = text.count("\n", 0, text.find(rounded[0])) + 1
        context.warn(
            f"{context.name}:{line}: a number has more digits than can be kept, and was rounded "
            f"({len(rounded):,} in all). Put it in quotes to keep them."
        )
    return values


def _replace_lone_surrogates(text: str, context: ParserContext) -> str:
    """Replace lone surrogate escapes in `text` with U+FFFD, because UTF-8 cannot store them.

    A sender that truncates UTF-16 text can produce them.
    """
    if not _SURROGATE_ESCAPE.search(text):
        return text
    replaced = _LONE_SURROGATE.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
    if replaced != text:
        context.warn(f"{context.name} has a lone surrogate escape, which was replaced by U+FFFD.")
    return replaced


def _is_complete_json(line: str) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except ValueError:
        return False
    return True


def _decode_document(
    text: str, decoder: msgspec.json.Decoder[Json], context: ParserContext
) -> list[Json]:
    values: list[Json] = []
    placeholder = _Placeholder()

    def collect_element(_: type, value: Json) -> _Placeholder:
        if len(values) == context.limits.items:
            raise context.create_item_limit_error()
        values.append(value)
        return placeholder

    try:
        if not _OPENS_LIST.match(text):
            return [decoder.decode(text)]
        msgspec.json.Decoder(
            list[_Placeholder], dec_hook=collect_element, float_hook=decoder.float_hook
        ).decode(text)
    except ValueError as error:
        raise _convert_decode_error(error, text, 1, context) from None
    return values


def _decode_lines(
    text: str, decoder: msgspec.json.Decoder[Json], context: ParserContext
) -> list[Json]:
    values: list[Json] = []
    line, counted_offset = 1, 0
    for match in _LINE.finditer(text):
        if len(values) == context.limits.items:
            raise context.create_item_limit_error()
        try:
            values.append(decoder.decode(match[0]))
        except ValueError as error:
            line += text.count("\n", counted_offset, match.start())
            counted_offset = match.start()
            context.reject_row(line, _convert_decode_error(error, match[0], line, context))
    return values


def _convert_decode_error(
    error: ValueError, text: str, first_line: int, context: ParserContext
) -> FormatError:
    match = _DECODE_ERROR.fullmatch(str(error))
    assert match is not None
    cause, data = match[1], text.encode(errors="replace")
    if "truncated" in cause:
        line = first_line + text.rstrip().count("\n")
        return context.create_error(line, "this is not valid JSON: it ends too early.")
    if match[2] is None:
        return context.create_error(
            first_line if "\n" not in text else None, f"{error}.".replace("`", "")
        )
    offset = int(match[2])
    rest = data[offset : offset + 12].decode(errors="replace").lstrip()
    cause = next((description for starts, description in _CAUSES if rest.startswith(starts)), cause)
    line = first_line + data.count(b"\n", 0, offset)
    column = len(data[data.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="replace")) + 1
    return context.create_error(line, f"this is not valid JSON at column {column}: {cause}.")


def _check_nesting(values: list[Json], context: ParserContext) -> None:
    level = [value for value in values if type(value) is dict or type(value) is list]
    for _ in range(context.limits.nesting):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise _build_nesting_error(context)


def _build_nesting_error(context: ParserContext) -> FormatError:
    max_depth = context.limits.nesting
    return context.create_error(
        None, f"it is nested more than {max_depth} deep (`limits.nesting`)."
    )
