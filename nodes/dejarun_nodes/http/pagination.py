"""Finding the request for the next page."""

from __future__ import annotations

import re
from dataclasses import replace

from dejarun import decode_json, encode_json
from dejarun.http import Request, parse_url
from dejarun.nodes import Json, NodeError, StepContext, convert_to_text
from dejarun_nodes.http.config import Pages
from dejarun_nodes.http.requests import flatten_fields

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^<"])*)')
_RELATIONS = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', re.IGNORECASE)


async def build_next_request(
    pages: Pages, request: Request, url: str, page: Json, count: int, step: StepContext
) -> Request | None:
    """Return the request for the page after `page`, or None if it is the last.

    `page` was fetched from `url`, and `count` is the number of pages so far.
    """

    async def evaluate_key(key: str) -> Json:
        return await step.evaluate_field("pages", key, names={"$response": page, "$page": count})

    has_condition = pages.while_ is not None
    if has_condition and await evaluate_key("while") in (None, False, 0, ""):
        return None
    current_url = parse_url(url)
    next_url = parse_url(request.url)
    if pages.next:
        link = _find_next_link(page) if pages.next == "link" else await evaluate_key("next")
        if link in (None, False, ""):
            return None
        next_url = parse_url(convert_to_text(link), current_url)
    elif not has_condition and page["body"] in (None, []):
        return None
    query = await evaluate_key("query") if pages.query else {}
    fields = await evaluate_key("json") if pages.json_ else {}
    if not has_condition and (_has_empty_value(query) or _has_empty_value(fields)):
        return None
    if query:
        next_url = next_url.without_query_params(*query).extend_query(flatten_fields(query))
    body = (
        encode_json(_merge_fields(decode_json(request.body or b"{}"), fields))
        if fields
        else request.body
    )
    if next_url.origin() != parse_url(request.url).origin():
        raise _build_pagination_error(f"The next page is on another host, {next_url.origin()}.")
    if (next_url, body) == (parse_url(request.url), request.body):
        raise _build_pagination_error(
            f"The request for page {count + 1} is the same as the one before it."
        )
    if count >= pages.max:
        raise _build_pagination_error(
            f"There are more than {pages.max:,} pages. Raise `pages.max`."
        )
    return replace(request, url=next_url, body=body)


def _find_next_link(page: Json) -> str | None:
    for target, parameters in _LINK.findall(page["headers"].get("link", "")):
        match = _RELATIONS.search(parameters)
        if match and "next" in (match[1] or match[2] or "").lower().split():
            return str(target)
    return None


def _has_empty_value(value: Json) -> bool:
    return (
        any(map(_has_empty_value, value.values())) if type(value) is dict else value in (None, "")
    )


def _merge_fields(current: Json, new: Json) -> Json:
    if not (isinstance(current, dict) and isinstance(new, dict)):
        return new
    return current | {key: _merge_fields(current.get(key), value) for key, value in new.items()}


def _build_pagination_error(message: str) -> NodeError:
    summary = "paging did not reach an end"
    return NodeError(message, kind="paging", summary=summary, field=("pages",), retryable=False)
