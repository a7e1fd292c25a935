"""Conversion of RSS and Atom entries to objects of one shape."""

from __future__ import annotations

import io
import time

import feedparser

from dejarun.common.items import Json
from dejarun.formats.parser_context import ParserContext
from dejarun.formats.xml_reader import decode_xml


def read_feed(data: bytes, context: ParserContext, base_url: str = "") -> list[Json]:
    """Return one object for each entry. Relative links are resolved against `base_url`."""
    text = decode_xml(data, context).lstrip()
    if "<!ENTITY" in text.partition("<![CDATA[")[0]:
        raise context.create_error(None, "a feed with entity declarations is not allowed.")
    # Given bytes or text, feedparser would first try to open them as a URL or a file name.
    feed = feedparser.parse(
        io.BytesIO(text.encode()),
        response_headers={"content-type": "application/xml; charset=utf-8"},
    )
    if not feed.get("version"):
        raise context.create_error(None, "this is not an RSS or Atom feed.")
    if feed.bozo:
        context.warn(
            f"{context.name} is not valid XML ({feed.bozo_exception}), so entries may be missing."
        )
    if len(feed.entries) > context.limits.items:
        raise context.create_item_limit_error()
    return [_convert_entry(entry, base_url) for entry in feed.entries]


def _convert_entry(entry: Json, base_url: str) -> Json:
    def resolve_url(url: str | None) -> str | None:
        return feedparser.urls.make_safe_absolute_uri(base_url, url) or None if url else None

    fields = dict(entry)  # without feedparser's deprecated fallbacks between keys
    link = resolve_url(fields.get("link"))
    updated = _format_time(fields.get("updated_parsed"))
    return {
        "id": fields.get("id") or link,
        "title": fields.get("title"),
        "link": link,
        "published": _format_time(fields.get("published_parsed")) or updated,
        "updated": updated,
        "author": fields.get("author"),
        "summary": fields.get("summary"),
        "content": next((content.value for content in fields.get("content", ())), None),
        "categories": [tag.term for tag in fields.get("tags", ())],
        "enclosures": [
            {"url": resolve_url(enclosure.get("href")), "type": enclosure.get("type")}
            for enclosure in entry.get("enclosures", ())
        ],
    }


def _format_time(utc_time: time.struct_time | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", utc_time) if utc_time else None
