"""Conversion of XML to JSON values. No external entity or DTD is ever loaded."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from xml.parsers import expat

from dejarun.common.items import Json
from dejarun.common.suggestions import format_suggestion
from dejarun.formats.parser_context import ParserContext

_DECLARED_ENCODING = re.compile(rb"\s*<\?xml[^>]*?encoding\s*=\s*[\"']([\w.:-]+)")
_WHITESPACE = " \t\r\n"
_MAX_ENTITY_LENGTH = 1000


@dataclass(slots=True)
class _OpenElement:
    fields: dict[str, Json]
    text_start: int
    """The index of the element's first text chunk."""
    has_own_text: bool = False
    repeated_names: set[str] = field(default_factory=set)


def decode_xml(data: bytes, context: ParserContext) -> str:
    """Decode `data` by the option `encoding`, else its byte-order mark, else its declaration."""
    if "encoding" in context.options.model_fields_set:
        encoding = context.options.encoding
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:
        encoding = match[1].decode() if (match := _DECLARED_ENCODING.match(data)) else "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        option = context.format_option("encoding", "NAME")
        cause = f"this is not {encoding.upper()} text. Set its encoding with {option}."
        raise context.create_error(line, cause) from None


def read_xml(data: bytes, context: ParserContext) -> list[Json]:
    """Return the document as `[{root: value}]`, or the value of each element named `element`."""
    return _TreeBuilder(context).parse_text(decode_xml(data, context))


class SafeXmlParser(ABC):
    """An event parser that refuses external entities and entity expansion."""

    def __init__(self, context: ParserContext) -> None:
        self._context = context
        self._parser = expat.ParserCreate()
        self._skipped_line_count = 0

    @abstractmethod
    def start_element(self, name: str, attributes: dict[str, str]) -> None: ...

    @abstractmethod
    def add_text(self, text: str) -> None: ...

    @abstractmethod
    def end_element(self, name: str) -> None: ...

    def check_depth(self, depth: int) -> None:
        if depth > (max_depth := self._context.limits.nesting):
            raise self._create_error(f"it is nested over {max_depth} levels (`limits.nesting`).")

    def feed_document(self, text: str) -> None:
        parser, context = self._parser, self._context
        parser.buffer_text = True
        parser.StartElementHandler = self.start_element
        parser.EndElementHandler = self.end_element
        parser.CharacterDataHandler = self.add_text
        parser.EntityDeclHandler = self._check_entity
        parser.SkippedEntityHandler = self._reject_undefined_entity
        document = text.lstrip()  # templates often emit an empty line before the declaration
        self._skipped_line_count = text.count("\n", 0, len(text) - len(document))
        try:
            parser.Parse(document, True)
        except expat.ExpatError as error:
            cause = f"this is not valid XML: {expat.ErrorString(error.code)}"
            raise context.create_error(
                error.lineno + self._skipped_line_count, f"{cause}, at column {error.offset + 1}."
            ) from None
        finally:
            del self._parser  # its handlers refer to `self`, so its buffers would wait for the GC

    def _create_error(self, cause: str) -> Exception:
        line = self._parser.CurrentLineNumber + self._skipped_line_count
        return self._context.create_error(line, cause)

    def _check_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None:
            raise self._create_error(f"the entity `{name}` is external, which is not allowed.")
        if is_parameter or "&" in value or len(value) > _MAX_ENTITY_LENGTH:
            raise self._create_error(
                f"the entity `{name}` is not allowed: an entity must be plain text of at most "
                f"{_MAX_ENTITY_LENGTH:,} characters, without references."
            )

    def _reject_undefined_entity(self, name: str, _is_parameter: bool) -> None:
        raise self._create_error(f"the entity `{name}` is undefined. No external DTD is read.")


class _TreeBuilder(SafeXmlParser):
    def __init__(self, context: ParserContext) -> None:
        super().__init__(context)
        self._stack = [_OpenElement({}, 0)]
        self._text_chunks: list[str] = []
        self._selected: list[Json] = []
        self._selected_depth = 0
        self._names: set[str] = set()

    def parse_text(self, text: str) -> list[Json]:
        context = self._context
        self.feed_document(text)
        if (name := context.options.element) is None:
            return [self._stack[0].fields]
        if not self._selected:
            context.warn(
                f"{context.name} gave no items, because it has no element "
                f"`{name}`{format_suggestion(name, self._names)}"
            )
        return self._selected

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self.check_depth(len(self._stack))
        fields = {
            f"@{key}": value
            for key, value in attributes.items()
            if key.partition(":")[0] != "xmlns"
        }
        self._names.add(name)
        self._stack.append(_OpenElement(fields, len(self._text_chunks)))
        selector = self._context.options.element
        if not self._selected_depth and selector in (name, name.rpartition(":")[2]):
            self._selected_depth = len(self._stack)

    def add_text(self, text: str) -> None:
        self._text_chunks.append(text)
        if text.strip(_WHITESPACE):
            self._stack[-1].has_own_text = True

    def end_element(self, name: str) -> None:
        is_selected = len(self._stack) == self._selected_depth
        element, parent = self._stack.pop(), self._stack[-1]
        value: Json = element.fields or ""
        if element.has_own_text:
            # In mixed content, this includes the children's text, so that a sentence stays whole.
            text = "".join(self._text_chunks[element.text_start :]).strip(_WHITESPACE)
            value = {**element.fields, "#text": text} if element.fields else text
        if is_selected:
            if len(self._selected) == self._context.limits.items:
                raise self._context.create_item_limit_error()
            self._selected.append(value if isinstance(value, dict) else {"#text": value})
            self._selected_depth = 0
        elif name in parent.repeated_names:
            parent.fields[name].append(value)
        elif name in parent.fields or name in self._context.options.lists:
            parent.fields[name] = [parent.fields[name], value] if name in parent.fields else [value]
            parent.repeated_names.add(name)
        else:
            parent.fields[name] = value
