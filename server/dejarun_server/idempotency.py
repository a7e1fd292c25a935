"""Read idempotency keys from request headers."""

from __future__ import annotations

from aiohttp import web

from dejarun.serving import IdempotencyKey

# GitHub, and senders that follow Standard Webhooks, repeat these in each redelivery.
_DELIVERY_HEADERS = ("x-github-delivery", "webhook-id")


def read_request_key(request: web.Request) -> IdempotencyKey | None:
    value = request.headers.get("Idempotency-Key")
    return IdempotencyKey(ascii(value), binds_content=True) if value else None


def read_delivery_key(request: web.Request) -> IdempotencyKey | None:
    for name in _DELIVERY_HEADERS:
        if value := request.headers.get(name):
            return IdempotencyKey([name, ascii(value)])
    return None


def read_headers(request: web.Request) -> dict[str, str]:
    """Return the unmasked headers by lower-case name, escaping bytes that are not UTF-8."""
    return {
        name.lower(): ", ".join(request.headers.getall(name))
        .encode(errors="backslashreplace")
        .decode()
        for name in request.headers
    }
