"""Sends the HTTP request of one item, and the requests for any further pages."""

from __future__ import annotations

from functools import partial
from hashlib import sha256
from typing import NamedTuple

from dejarun import decode_json, http
from dejarun.nodes import Item, Json, NodeError, StepContext
from dejarun_nodes.http import pagination, requests, responses
from dejarun_nodes.http.config import HttpConfig, Pages


class _Checkpoint(NamedTuple):
    """The request for the next page, and the pages fetched so far."""

    request: http.Request
    pages: list[Json]
    page_digests: set[bytes]
    byte_count: int


async def fetch_pages(
    config: HttpConfig, item: Item, step: StepContext, writes: bool
) -> list[Json]:
    """Send the request of `item` and return each page's response. A retry resumes at its page."""
    if not config.pages:
        request = await requests.build_full_request(config, item, step)
        response = await _send_request(config, request, step, writes)
        return [responses.decode_response(config, response, step)]
    services = step.services
    request, pages, page_digests, byte_count = step.checkpoint or _Checkpoint(
        await requests.build_full_request(config, item, step), [], set(), 0
    )
    while True:
        result = await step.perform_read(
            # `request` holds the value of a `value` credential.
            services.secrets.mask_json(
                _describe_page_request(config, item, request, len(pages) + 1)
            ),
            partial(_fetch_page, config, request, step),
        )
        if "fault" in (page := result["page"]):
            return [*pages, page]
        if (digest := _hash_page(config.pages, request, result["sha256"])) in page_digests:
            step.warn(
                f"Page {len(pages) + 1} repeats an earlier page, so it was dropped and paging "
                "ended. Check that the server uses the paging parameter, or set `pages.while`."
            )
            return pages
        if (byte_count := byte_count + result["byte_count"]) > (
            max_bytes := services.limits.reply_bytes
        ):
            message = f"The pages together are over {max_bytes:,} bytes (`limits.reply_bytes`)."
            raise NodeError(message, kind="limit", summary="too large a reply", retryable=False)
        next_request = await pagination.build_next_request(
            config.pages, request, result["url"], page, len(pages) + 1, step
        )
        if next_request is None:
            return [*pages, page]
        request = next_request
        pages.append(page)
        page_digests.add(digest)
        step.checkpoint = _Checkpoint(request, pages, page_digests, byte_count)
        if config.rate:
            async with await step.acquire_rate_limit(config.rate) as start:
                start()


async def _send_request(
    config: HttpConfig, request: http.Request, step: StepContext, writes: bool
) -> http.HttpResponse:
    response = await http.send_request(step.services, request, writes=writes)
    if response.warning:
        step.warn(response.warning)
    # A completed write must reach the ledger, so `parse_response` raises its other errors.
    if not config.is_status_accepted(response.status) and (response.is_refusal or not writes):
        raise http.create_status_error(step.services.secrets, request, response)
    return response


async def _fetch_page(config: HttpConfig, request: http.Request, step: StepContext) -> Json:
    """Return the decoded page, with the values from which the next request is derived."""
    response = await _send_request(config, request, step, writes=False)
    return {
        "page": responses.decode_response(config, response, step),
        "url": response.url,
        "byte_count": len(response.body),
        "sha256": sha256(response.body).hexdigest(),
    }


def _describe_page_request(
    config: HttpConfig, item: Item, request: http.Request, page_number: int
) -> Json:
    description = requests.describe_read_request(config, item)
    description.pop("query", None)  # it is part of `request.url`
    if "json" in description and request.body:
        description["json"] = decode_json(request.body)
    return {**description, "url": str(request.url), "page": page_number}


def _hash_page(pages: Pages, request: http.Request, body_digest: str) -> bytes:
    digest = sha256(body_digest.encode())
    # With the cursor in a header, different pages can have equal bodies, such as `[]`.
    if pages.next == "link" or "headers" in repr(pages):
        digest.update(str(request.url).encode() + (request.body or b""))
    return digest.digest()
