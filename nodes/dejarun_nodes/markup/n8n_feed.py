"""Converts the entries of an RSS or Atom feed to the items of n8n's RSS Read node."""

from __future__ import annotations

import html
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from dejarun.formats import ReadContext
from dejarun.nodes import Json
from dejarun_nodes.markup.xml_tree import Element, TreeOptions, convert_element, parse_xml

_RSS_FIELDS = {
    "creator": ("dc:creator", "author"),
    **{name: (f"dc:{name}",) for name in ("date", "language", "rights", "source")},
    "title": ("title", "dc:title"),
    **{
        name: (name,)
        for name in (
            *("link", "pubDate", "author", "summary", "content:encoded"),
            *("dc:creator", "dc:date", "comments", "guid"),
        )
    },
}
"""For each field of an item: the elements that supply it, in order of preference."""
_PODCAST_FIELDS = (
    *("author", "subtitle", "summary", "explicit", "duration"),
    *("image", "episode", "season", "keywords", "episodeType"),
)
_BLOCK_TAG = re.compile(r"([^\n])</?(?:h|br|p|ul|ol|li|blockquote|section|table|tr|div)[^>]*>(.)")
_TAG = re.compile(r"<[^<>]*>")
_NESTED = TreeOptions(merge_attributes=False, always_lists=True)


def read_n8n_feed(data: bytes, context: ReadContext) -> list[Json]:
    root = parse_xml(data, context)
    if root.name == "feed":
        return [_convert_atom_entry(entry) for entry in root.find_all("entry")]
    if root.name not in ("rss", "rdf:RDF") or not (channel := root.find("channel")):
        raise context.create_error(1, "this is not an RSS or Atom feed.")
    entries = (channel if root.name == "rss" else root).find_all("item")
    return [_convert_rss_item(entry, "xmlns:itunes" in root.attributes) for entry in entries]


def _convert_rss_item(entry: Element, is_podcast: bool) -> Json:
    item: Json = {}
    for field, names in _RSS_FIELDS.items():
        if element := next(filter(None, map(entry.find, names)), None):
            item[field] = _get_value(element)
    if (encoded := item.get("content:encoded")) and isinstance(encoded, str):
        item["content:encodedSnippet"] = _strip_markup(encoded)
    if enclosure := entry.find("enclosure"):
        item["enclosure"] = enclosure.attributes
    if description := entry.find("description"):
        item |= _build_content_fields(description)
    if "rdf:about" in entry.attributes:
        item["rdf:about"] = entry.attributes["rdf:about"]
    if categories := entry.find_all("category"):
        item["categories"] = [convert_element(category, _NESTED) for category in categories]
    if date := _format_date(item.get("pubDate") or item.get("date")):
        item["isoDate"] = date
    if is_podcast:
        elements = {name: entry.find(f"itunes:{name}") for name in _PODCAST_FIELDS}
        item["itunes"] = {
            name: element.attributes.get("href") or _get_value(element)
            for name, element in elements.items()
            if element
        }
    return item


def _convert_atom_entry(entry: Element) -> Json:
    item: Json = {}
    if title := entry.find("title"):
        item["title"] = _get_value(title)
    if links := entry.find_all("link"):
        link = next((link for link in links if link.attributes.get("rel") == "alternate"), links[0])
        item["link"] = link.attributes.get("href")
    timestamps = (element.text for n in ("published", "updated") if (element := entry.find(n)))
    if date := _format_date(next(filter(None, timestamps), None)):
        item["pubDate"] = date
    if (author := entry.find("author")) and (name := author.find("name")):
        item["author"] = name.text
    if content := entry.find("content"):
        item |= _build_content_fields(content)
    if summary := entry.find("summary"):
        item["summary"] = summary.format_content()
    if identifier := entry.find("id"):
        item["id"] = identifier.text
    return item | ({"isoDate": date} if date else {})


def _get_value(element: Element) -> Json:
    return element.text if element.text.strip() else convert_element(element, _NESTED)


def _build_content_fields(element: Element) -> Json:
    content = element.format_content()
    return {"content": content, "contentSnippet": _strip_markup(content)}


def _strip_markup(text: str) -> str:
    # `_BLOCK_TAG` would scan the text after the last `>` once for each `<` in it.
    end = text.rfind(">") + 2
    text = _BLOCK_TAG.sub("\\1\n\\2", text[:end]) + text[end:]
    return html.unescape(_TAG.sub("", text)).strip()


def _format_date(text: Json) -> str | None:
    """Return an RFC 822 or ISO 8601 date in JavaScript's ISO format, or None if it is neither."""
    for parse in (parsedate_to_datetime, datetime.fromisoformat) if isinstance(text, str) else ():
        with suppress(ValueError, OverflowError):
            date = parse(text.strip())
            date = date.astimezone(UTC) if date.tzinfo else date
            return f"{date.replace(tzinfo=None).isoformat(timespec='milliseconds')}Z"
    return None
