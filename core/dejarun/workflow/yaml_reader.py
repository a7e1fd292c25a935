"""A YAML 1.2 reader that records the span of each value.

This builds on the parser's events, not on a loaded document, so that it can keep what came before
a syntax error, report repeated keys, and bound nesting and alias expansion.
"""

from __future__ import annotations

import math
import re
from typing import Any

import msgspec
import yaml

from dejarun.common.items import Json, KeyPath
from dejarun.config.settings import Limits
from dejarun.workflow.source import Source, Span, quote_scalar
from dejarun.workflow.yaml_characters import CharacterMask

_KEYWORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}|(0o[0-7]{1,4000}|0x[0-9a-fA-F]{1,3000})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(
    r"^\s*(?:- )?(?:[^\s:'\"][^:]*: +)?((?:=|[^'\"\s][^'\"]*\{\{|\{\{).*?)\s*$"
)


class _ParseAborted(Exception):
    """Raised to stop parsing YAML after a fatal problem has been reported."""


class _OpenCollection(msgspec.Struct):
    """A mapping or list that is being read."""

    value: Any
    path: KeyPath
    anchor: str | None
    count_before: int
    key: str | None = None
    is_merge: bool = False
    """Whether `key` is YAML's merge key, an unquoted `<<`."""
    merges: list[tuple[Json, KeyPath]] = []


def read_yaml(text: str, name: str, limits: Limits) -> Source:
    source = Source(text.removeprefix("\ufeff"), name)
    reader = _Reader(source, limits)
    try:
        reader.read_events()
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        reader.report_syntax_error(mark.index if mark else 0, error.problem or "it cannot be read")
    except (yaml.YAMLError, UnicodeError):
        match = re.search(
            r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff]", source.text
        )
        reader.report_syntax_error(
            match.start() if match else 0, "a control character is not allowed"
        )
    except _ParseAborted:
        pass
    else:
        source.is_context_free = not (source.problems or reader.anchors or reader.uses_context)
        return source
    source.complete = False
    reader.close_collections()
    return source


def parse_plain_scalar(text: str) -> Json:
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] in "0123456789+-.":
        if integer_match := _INTEGER.fullmatch(text):
            return int(text, 0 if integer_match.group(1) else 10)
        if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
            return number
    return text


class _Reader:
    def __init__(self, source: Source, limits: Limits) -> None:
        self.source = source
        self.values: dict[KeyPath, tuple[int, int]] = {}
        self.keys: dict[KeyPath, tuple[int, int]] = {}
        source.values, source.keys = self.values, self.keys
        self.limits = limits
        self.stack: list[_OpenCollection] = []
        self.anchors: dict[str, tuple[Json, KeyPath, int]] = {}
        self.count = 0
        self.uses_context = False
        """Whether the document has a merge key or a `%TAG` directive."""
        self._nesting_message = f"This is nested over {limits.nesting} deep (`limits.nesting`)."

    def read_events(self) -> None:
        mask = CharacterMask(self.source.text)
        parser: Any = yaml.CBaseLoader(mask.masked_text)
        while (event := parser.get_event()) is not None:
            event_type = type(event)
            if event_type is yaml.ScalarEvent:
                event.value = mask.restore_scalar(event.value, event.style)
                self._read_scalar(event)
            elif event_type is yaml.MappingStartEvent:
                if not self._skip_unquoted_expression(event, parser):
                    self._open_collection({}, event)
            elif event_type is yaml.SequenceStartEvent:
                self._open_collection([], event)
            elif event_type is yaml.MappingEndEvent or event_type is yaml.SequenceEndEvent:
                self._close_collection(event.end_mark.index)
            elif event_type is yaml.AliasEvent:
                self._read_alias(event)
            elif event_type is yaml.DocumentStartEvent:
                if self.count:
                    message = "A workflow file holds one YAML document."
                    self._abort_parsing(event, "yaml-syntax", message)
                self.uses_context = bool(event.tags)

    def close_collections(self) -> None:
        while self.stack:
            self._close_collection(len(self.source.text))

    def report_syntax_error(self, offset: int, problem: str) -> None:
        source = self.source
        number, _ = source.get_position(offset := min(offset, len(source.text)))
        line, line_start = source.get_line(number), source.line_starts[number - 1]
        if "nesting depth" in problem:  # libyaml looks ahead, so it meets its own limit first
            source.report_problem(Span(offset, offset), "limit", self._nesting_message)
            return
        if value := _NEEDS_QUOTES.match(line):
            self._report_unquoted_expression(
                Span(line_start + value.start(1), line_start + value.end(1))
            )
            return
        if source.text[offset : offset + 1] == "\t":
            problem = "indent with spaces, not tabs"
        end = max(offset, line_start + len(line))
        source.report_problem(
            Span(offset, end), "yaml-syntax", f"This is not valid YAML: {problem}."
        )

    def _report_unquoted_expression(self, span: Span) -> None:
        text = self.source.text[span.start : span.end]
        message = "YAML cannot read this expression as it stands. Put the whole value in quotes."
        self.source.report_problem(
            span, "unquoted-expression", message, suggestion=quote_scalar(text)
        )

    def _skip_unquoted_expression(self, event: Any, parser: Any) -> bool:
        """If `event` starts an unquoted `{{ x }}`, report it, read it as text and return True.

        YAML would otherwise parse it as a mapping whose key is a mapping.
        """
        start = event.start_mark.index
        if not (event.flow_style and self.source.text.startswith("{{", start)):
            return False
        depth = 1
        while depth:
            event = parser.get_event()
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_depth(depth, event)
        span = Span(start, event.end_mark.index)
        if re.match(r"[ \t]*([,\]}#\r\n]|$)", self.source.text[span.end : span.end + 200]):
            self._report_unquoted_expression(
                span
            )  # otherwise a syntax error follows and reports it
        self._insert_value(self.source.text[start : span.end], event, span)
        return True

    def _read_scalar(self, event: Any) -> None:
        span = event.start_mark.index, event.end_mark.index
        top = self.stack[-1] if self.stack else None
        if top and top.key is None and type(top.value) is dict:
            top.key = event.value
            top.is_merge = event.value == "<<" and not event.style
            if event.value in top.value:
                message = f"The key `{event.value}` is repeated."
                self.source.report_problem(Span(*span), "repeated-key", message)
            self.keys[(*top.path, event.value)] = span
            return
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            self._abort_parsing(
                event, "yaml-syntax", "YAML reads a leading `!` as a tag. Quote the value."
            )
        is_text = event.style or event.tag == "tag:yaml.org,2002:str"
        value = event.value if is_text else parse_plain_scalar(event.value)
        path = self._insert_value(value, event, span)
        if type(value) in (bool, float) or (type(value) is int and str(value) != event.value):
            self.source.scalar_texts[path] = event.value
        if not event.style and self.source.text.startswith((" ", "\t"), span[1]):
            self.source.commented_scalars[path] = value
        if event.anchor:
            self.anchors[event.anchor] = value, path, 1

    def _open_collection(self, value: Json, event: Any) -> None:
        self._check_depth(len(self.stack), event)
        count_before = self.count
        path = self._insert_value(value, event, (event.start_mark.index, event.end_mark.index))
        self.stack.append(_OpenCollection(value, path, event.anchor, count_before))

    def _close_collection(self, end: int) -> None:
        closed = self.stack.pop()
        values = self.values
        values[closed.path] = values[closed.path][0], end
        for merged, path in closed.merges:
            for index, other in enumerate(merged if isinstance(merged, list) else [merged]):
                if not isinstance(other, dict):
                    message = "`<<` takes a mapping, or a list of them."
                    self.source.report_problem(
                        self.source.get_key_span(path), "yaml-syntax", message
                    )
                    continue
                origin = (*path, index) if isinstance(merged, list) else path
                for key in other.keys() - closed.value.keys():
                    self.source.aliases[(*closed.path, key)] = (*origin, key)
                closed.value.update({k: v for k, v in other.items() if k not in closed.value})
        if closed.anchor:
            self.anchors[closed.anchor] = (
                closed.value,
                closed.path,
                self.count - closed.count_before,
            )

    def _read_alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            self._abort_parsing(
                event, "yaml-syntax", f"No anchor `&{event.anchor}` is complete above this."
            )
        value, origin, size = self.anchors[event.anchor]
        self.count += size
        path = self._insert_value(value, event, (event.start_mark.index, event.end_mark.index))
        self._check_depth(len(self.stack) + _measure_depth(value), event)
        if path != origin and path[: len(origin)] != origin[: len(path)]:
            self.source.aliases[path] = origin

    def _insert_value(self, value: Json, event: Any, span: tuple[int, int]) -> KeyPath:
        self.count += 1
        if self.count > self.limits.yaml_values:
            max_values = self.limits.yaml_values
            message = (
                f"With its aliases, this has over {max_values:,} values (`limits.yaml_values`)."
            )
            self._abort_parsing(event, "limit", message)
        path: KeyPath = ()
        if not self.stack:
            self.source.data = value
        elif type((top := self.stack[-1]).value) is list:
            path = (*top.path, len(top.value))
            top.value.append(value)
        elif top.key is None:
            self._abort_parsing(event, "yaml-syntax", "A key must be plain text.")
        else:
            path = (*top.path, top.key)
            if top.is_merge:
                top.merges.append((value, path))
                self.uses_context = True
            else:
                top.value[top.key] = value
            top.key = None
        self.values[path] = span
        return path

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > self.limits.nesting:
            self._abort_parsing(event, "limit", self._nesting_message)

    def _abort_parsing(self, event: Any, code: str, message: str) -> None:
        self.source.report_problem(
            Span(event.start_mark.index, event.end_mark.index), code, message
        )
        raise _ParseAborted


def _measure_depth(value: Json) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(
        map(_measure_depth, value.values() if isinstance(value, dict) else value), default=0
    )
