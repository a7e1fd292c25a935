from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import urljoin

from pydantic import Field

from dejarun.nodes import (
    Config,
    Item,
    ItemNode,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
    load_binary,
    require_extra,
)

_URL_ATTRIBUTES = ("href", "src", "action", "poster")
_HIDDEN_TAGS = frozenset({"script", "style", "template", "noscript", "-comment"})
_INLINE_TAGS = frozenset(
    [
        "a",
        "abbr",
        "b",
        "bdi",
        "bdo",
        "cite",
        "code",
        "data",
        "del",
        "dfn",
        "em",
        "font",
        "i",
        "ins",
        "kbd",
        "label",
        "mark",
        "q",
        "s",
        "samp",
        "small",
        "span",
        "strike",
        "strong",
        "sub",
        "sup",
        "time",
        "tt",
        "u",
        "var",
        "wbr",
    ]
)
_WHITESPACE = re.compile(r"\s+")


class Extraction(Config):
    selector: str | None = None
    """A CSS selector. Default: the element of `each`, or the whole document."""
    attribute: str | None = None
    """Give this attribute, in place of the text."""
    html: bool = False
    """Give the element's HTML, in place of the text."""
    all: bool = False
    """Give a list of all matches, in place of the first."""
    optional: bool = False
    """Give null if the element or attribute is missing, which is otherwise an error."""
    formatted: bool = False
    """Lay the text out as a document: with line breaks, lists, headings in capitals and the URLs
    of links, wrapped at 80 columns."""
    skip: list[str] = []
    """For `formatted`: simple CSS selectors of the elements to leave out."""


class HtmlExtractConfig(Config):
    html: str | list[str] | None = None
    """The HTML text. A list gives the items of each document in it."""
    binary: str | None = None
    """Instead of `html`: the name of the item's binary data that has the HTML, in UTF-8."""
    fields: dict[str, str | Extraction] = Field(min_length=1)
    """For each output field: a CSS selector, whose first match gives its text, or a mapping of
    `selector`, `attribute`, `html`, `all`, `optional`, `formatted` and `skip`."""
    each: str | None = None
    """A CSS selector. Give one item for each match, and search for `fields` inside it."""
    base_url: str | None = None
    """The page's URL, against which `href`, `src`, `action` and `poster` are resolved."""
    into: str | None = None
    """Keep the item, and put the result in this field: a list if there is `each`."""
    whitespace: Literal["keep", "trim", "collapse"] = "keep"
    """`trim` strips each value. `collapse` also removes its line breaks, and shortens each run of
    whitespace to one space."""
    compat: Literal["n8n"] | None = None
    """Extract as n8n does: text is the unchanged content of all matches, `html` is the inner HTML,
    and a missing or empty value leaves its field out, or is null in a list. With `optional`, empty
    text stays."""


class HtmlExtract(ItemNode[HtmlExtractConfig]):
    """Extracts values from [HTML](files.md#html) by CSS selectors. It loads and runs nothing."""

    config = HtmlExtractConfig
    example = (
        "html: =$json.text\neach: article\nfields:\n  title: h2\n"
        "  link: {selector: a, attribute: href}"
    )

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if ("html" in config) == ("binary" in config):
            yield (), "An `html.extract` takes either `html` or `binary`."

    async def execute(self, config: HtmlExtractConfig, item: Item, step: StepContext) -> list[Item]:
        with require_extra("html"):
            from selectolax.lexbor import LexborHTMLParser

        records = []
        for text in await _load_documents(config, item, step):
            document = LexborHTMLParser(text)
            roots = [document.root]
            if config.each and not (roots := _select_elements(document, config.each, ("each",))):
                step.warn(f"No element matches `each: {config.each}`.")
            records += [await _extract_record(root, config, step) for root in roots]
        if config.into:
            result = records if config.each or isinstance(config.html, list) else records[0]
            return [Item({**item.json, config.into: result}, item.binary)]
        return list(map(Item, records))


async def _load_documents(config: HtmlExtractConfig, item: Item, step: StepContext) -> list[str]:
    if config.binary:
        file = await load_binary(step, item, config.binary, allow_masked=True)
        return [file.data.decode(errors="replace")]
    if config.html is None:
        raise NodeError(
            "`html` is null or missing.",
            kind="bad-value",
            summary="there is no HTML",
            field=("html",),
            retryable=False,
        )
    return config.html if isinstance(config.html, list) else [config.html]


async def _extract_record(root: Any, config: HtmlExtractConfig, step: StepContext) -> Json:
    record: Json = {}
    for name, entry in config.fields.items():
        rule = Extraction(selector=entry) if isinstance(entry, str) else entry
        elements = _find_elements(root, name, rule, config)
        values: list[str | None]
        if rule.formatted:
            values = await _format_texts(elements if rule.all else elements[:1], name, rule, step)
        elif config.compat:
            values = _get_n8n_values(elements, rule)
        else:
            selected = elements if rule.all else elements[:1]
            values = [_get_value(element, rule, config.base_url) for element in selected]
        values = [value and _adjust_whitespace(value, config.whitespace) for value in values]
        if rule.all:
            record[name] = values
        elif values and values[0] is not None:
            record[name] = values[0]
        elif rule.formatted and config.compat:
            record[name] = ""
        elif rule.optional or not config.compat:
            record[name] = None
    return record


async def _format_texts(
    elements: list[Any], name: str, rule: Extraction, step: StepContext
) -> list[str | None]:
    fragments = [element.inner_html or "" for element in elements]
    try:
        return list(await step.call_sandbox_function("convertHtmlToText", fragments, rule.skip))
    except ValueError as error:
        message = f"The text for `{name}` cannot be formatted: {error}."
        raise NodeError(
            message, kind="bad-value", field=("fields", name), retryable=False
        ) from None


def _get_n8n_values(elements: list[Any], rule: Extraction) -> list[str | None]:
    if rule.attribute or rule.html:
        elements = elements if rule.all else elements[:1]
    if name := rule.attribute:
        return [e.attributes[name] or "" if name in e.attributes else None for e in elements]
    if rule.html:
        return [element.inner_html or None for element in elements]
    texts = [element.text() for element in elements]
    empty = "" if rule.optional else None
    return [text or empty for text in (texts if rule.all else ["".join(texts)])]


def _adjust_whitespace(text: str, mode: str) -> str:
    if mode == "collapse":
        return _WHITESPACE.sub(" ", text.strip().replace("\r", "").replace("\n", ""))
    return text.strip() if mode == "trim" else text


def _select_elements(root: Any, selector: str, field: KeyPath) -> list[Any]:
    from selectolax.lexbor import SelectolaxError

    try:
        # An element that matches several selectors of a list is returned once for each.
        return list({element.mem_id: element for element in root.css(selector)}.values())
    except SelectolaxError:
        message = f"`{selector}` is not a valid CSS selector."
        raise NodeError(message, kind="bad-config", field=field, retryable=False) from None


def _find_elements(root: Any, name: str, rule: Extraction, config: HtmlExtractConfig) -> list[Any]:
    field, elements = ("fields", name), [root]
    if rule.selector:
        elements = _select_elements(root, rule.selector, field)
        if config.each:  # like `querySelectorAll`, search only the descendants
            elements = [element for element in elements if element.mem_id != root.mem_id]
    if config.compat:  # n8n's parser reads the content of a `noscript` as text
        hidden_ids = {element.mem_id for element in root.css("noscript *")}
        return [element for element in elements if element.mem_id not in hidden_ids]
    if rule.attribute:
        elements = [element for element in elements if rule.attribute.lower() in element.attributes]
    if elements or rule.all or rule.optional:
        return elements
    condition = f" and has the attribute `{rule.attribute}`" if rule.attribute else ""
    raise NodeError(
        f"No element matches `{rule.selector or config.each or 'html'}`{condition}, for the field "
        f"`{name}`. Set `optional: true` if that is fine.",
        kind="missing-element",
        summary=f"no element for `{name}`",
        field=field,
        retryable=False,
    )


def _get_value(element: Any, rule: Extraction, base_url: str | None) -> str:
    if not rule.attribute:
        return str(element.html) if rule.html else _get_text(element)
    attribute = rule.attribute.lower()
    value = str(element.attributes[attribute] or "")
    try:
        return (
            urljoin(base_url, value.strip()) if base_url and attribute in _URL_ATTRIBUTES else value
        )
    except ValueError:  # not a URL
        return value


def _get_text(element: Any) -> str:
    """Return the visible text of `element` on one line, with a space at each block boundary."""
    if element.tag in _HIDDEN_TAGS:  # selected explicitly, as for JSON-LD
        return str(element.text()).strip()
    chunks, stack = [], [element]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            chunks.append(node)
        elif node.tag == "-text":
            chunks.append(node.text_content or "")
        elif node.tag not in _HIDDEN_TAGS:
            separator = "" if node.tag in _INLINE_TAGS else " "
            stack += [separator, *reversed(list(node.iter(include_text=True))), separator]
    return _WHITESPACE.sub(" ", "".join(chunks)).strip()
