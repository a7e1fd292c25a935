"""Requests to Google's Gmail and Drive APIs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from dejarun import decode_json
from dejarun.nodes import Json, NodeError, StepContext

if TYPE_CHECKING:
    from dejarun.http import HttpResponse

_TIMEOUT_SECONDS = 300


class GoogleSettings(msgspec.Struct, frozen=True):
    """The `[google]` table of `dejarun.toml`."""

    api_url: str = "https://www.googleapis.com"


async def send_google_request(
    step: StepContext,
    credential: str,
    path: str,
    body: bytes | None = None,
    content_type: str = "application/json",
) -> HttpResponse:
    """POST `body` to `path` as a write, or GET `path` if `body` is None."""
    from dejarun import http

    services, is_write = step.services, body is not None
    api_url = services.settings.parse_section("google", GoogleSettings).api_url
    request = http.Request(
        "POST" if is_write else "GET",
        api_url.rstrip("/") + path,
        headers={"Content-Type": content_type} if is_write else {},
        body=body,
        credential=credential,
        redirects=0 if is_write else 5,
        seconds=2 * (step.definition.timeout or _TIMEOUT_SECONDS),
    )
    response = await http.send_request(services, request, writes=is_write)
    if response.status != 200:
        # Google does not promise that a write was not applied after a 5xx status.
        in_doubt = is_write and (response.status >= 500 or not response.is_refusal)
        error = http.create_status_error(services.secrets, request, response, in_doubt=in_doubt)
        error.field = ("credential",) if response.status in (401, 403) else ()
        raise error
    return response


def parse_resource(response: HttpResponse, step: StepContext) -> dict[str, Json]:
    """Return the masked JSON object in `response`."""
    try:
        return dict(step.services.secrets.mask_json(decode_json(response.body)))
    except (TypeError, ValueError, msgspec.DecodeError):
        message = "Google answered 200 without a JSON object."
        raise NodeError(message, kind="bad-reply", in_doubt=response.method != "GET") from None
