"""An XML document as a tree of elements, and its JSON form in the convention of xml2js."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from dejarun.formats import ReadContext
from dejarun.formats.xml_reader import SafeXmlParser, decode_xml
from dejarun.nodes import Json


@dataclass(slots=True)
class Element:
    name: str
    attributes: dict[str, str]
    children: list[Element] = field(default_factory=list)
    text_chunks: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The element's own text, without that of its children."""
        return "".join(self.text_chunks)

    def find_all(self, name: str) -> list[Element]:
        return [child for child in self.children if child.name == name]

    def find(self, name: str) -> Element | None:
        return next(iter(self.find_all(name)), None)

    def format_content(self) -> str:
        """Return the text or, if there are only children, their markup inside a `div`."""
        return self.text if self.text.strip() or not self.children else self._format_markup("div")

    def _format_markup(self, name: str) -> str:
        start = name + "".join(f" {key}={quoteattr(v)}" for key, v in self.attributes.items())
        content = escape(self.text) if self.text.strip() else ""
        content += "".join(child._format_markup(child.name) for child in self.children)
        return f"<{start}>{content}</{name}>" if content else f"<{start}/>"


class TreeOptions(NamedTuple):
    merge_attributes: bool = True
    always_lists: bool = False
    trim: bool = False


class _ElementParser(SafeXmlParser):
    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self.open_elements = [Element("", {})]

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self.check_depth(len(self.open_elements))
        self.open_elements[-1].children.append(element := Element(name, attributes))
        self.open_elements.append(element)

    def add_text(self, text: str) -> None:
        self.open_elements[-1].text_chunks.append(text)

    def end_element(self, name: str) -> None:
        self.open_elements.pop()


def parse_xml(data: bytes, context: ReadContext) -> Element:
    """Return the root element of `data`. Raise FormatError if it is not valid XML."""
    parser = _ElementParser(context)
    parser.feed_document(decode_xml(data, context))
    return parser.open_elements[0].children[0]


def convert_element(element: Element, options: TreeOptions) -> Json:
    """Return `element` as text, or as an object with its text in `_` and attributes in `$`."""
    text = element.text
    groups: dict[str, list[Json]] = {}
    result: dict[str, Json] = {}
    if text.strip():
        result["_"] = text = text.strip() if options.trim else text
    if options.merge_attributes:
        groups = {name: [value] for name, value in element.attributes.items()}
    elif element.attributes:
        result["$"] = element.attributes
    for child in element.children:
        groups.setdefault(child.name, []).append(convert_element(child, options))
    for name, values in groups.items():
        result[name] = values if options.always_lists or len(values) > 1 else values[0]
    return result if result.keys() - {"_"} else text
