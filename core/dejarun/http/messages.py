"""HTTP request and response types, and request validation."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import TYPE_CHECKING

import ada_url
from yarl import URL

from dejarun.common.errors import NodeError
from dejarun.common.items import Json
from dejarun.secrets import Secrets
from dejarun.secrets.credential_types import HEADER_NAME, HmacCredential, HttpCredential
from dejarun.secrets.dry_run import is_dry_run
from dejarun.secrets.hosts import Origin

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices

REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_DOT_SEGMENT = re.compile(r"[^?#]*/(?:%2E){1,2}(?:[/?#]|$)")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_MAX_MESSAGE_BODY_LENGTH = 200
_MAX_RECORDED_BODY_LENGTH = 64_000


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: str | URL
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    credential: str | None = None
    """The credential's name. Its value is added when the request is sent."""
    redirects: int = 10
    seconds: float = 300
    """The timeout of each exchange, from connecting to the last byte."""


@dataclass(slots=True)
class HttpResponse:
    method: str
    status: int
    reason: str
    url: str
    headers: dict[str, str]
    """The masked headers, with lower-case names."""
    body: bytes
    """The unmasked body. It is masked after decoding."""
    read_error: str | None = None
    """Why the response to a completed write could not be read in full."""
    location: str = ""
    """The unmasked `Location` header, for following a redirect. Never to be recorded."""
    cookies: Sequence[str] = ()
    """The unmasked `Set-Cookie` headers, for following a redirect. Never to be recorded."""
    warning: str | None = None
    """A warning for the step."""

    @property
    def is_see_other(self) -> bool:
        """Whether the status means that the request was processed and a GET fetches its result."""
        return self.status == 303 or (self.status == 302 and self.method in ("GET", "HEAD", "POST"))

    @property
    def is_refusal(self) -> bool:
        """Whether the HTTP status shows that the server did not perform the requested write."""
        return self.status >= 400 or (self.status in REDIRECT_STATUSES and not self.is_see_other)

    @property
    def retry_after(self) -> float | None:
        header = self.headers.get("retry-after", "").strip()
        if header.isdecimal():
            return float(header)
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(header)  # an asctime date has no zone, and is in UTC
            return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
        return None


def parse_url(text: str | URL, base: URL | None = None) -> URL:
    """Parse `text` relative to `base`. Raises NodeError unless it is an http or https URL."""
    return text if isinstance(text, URL) else _parse_url_text(text, base)


@lru_cache(maxsize=16)
def _parse_url_text(text: str, base: URL | None) -> URL:
    if _DOT_SEGMENT.match(text):
        raise create_request_error(
            "A value in the URL is `.` or `..`, which would climb its path.", "url"
        )
    with suppress(ValueError):
        # Parse as browsers do. yarl alone would re-encode escapes, and so break a signed URL.
        url = URL(ada_url.URL(text, str(base) if base else None).href, encoded=True)
        if url.scheme in ("http", "https") and url.port:
            return url
    display_text = f"`{text}`" if len(text) < 2000 else "This"
    raise create_request_error(
        f"{display_text} is not a URL that starts with `https://` or `http://`.", "url"
    )


def get_origin(url: URL) -> Origin:
    return Origin(url.scheme, url.raw_host or "", url.port or 0)


def validate_request(services: ProjectServices, request: Request) -> URL:
    """Validate `request` and return its URL. Raises NodeError if it must not be sent."""
    secrets, url = services.secrets, parse_url(request.url)
    if not HEADER_NAME.fullmatch(request.method):
        raise create_request_error(f"`{request.method}` is not an HTTP method.", "method")
    if url.user or url.password:
        message = "A name and password in a URL would be recorded. Use a `basic` credential."
        raise create_request_error(message, "url")
    if request.credential:
        url = _check_credential(secrets, request.credential, url)
    secrets.reject_markers(str(url).encode(), "The URL")
    for name, value in request.headers.items():
        if not HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
            raise create_request_error(
                f"`{name}` is not a header that a request can set.", "headers"
            )
        if _CONTROL_CHARACTER.search(value):
            raise create_request_error(
                f"The header `{name}` holds a line break or control character.", "headers"
            )
        secrets.reject_markers(value.encode(), f"The header `{name}`")
    if request.body:
        if len(request.body) > (max_bytes := services.limits.request_bytes):
            message = f"The body is over {max_bytes:,} bytes (`limits.request_bytes`)."
            raise NodeError(message, kind="limit", summary="the body is too large", retryable=False)
        secrets.reject_markers(request.body, "The body")
    return url


def _check_credential(secrets: Secrets, name: str, url: URL) -> URL:
    credential, origin = secrets.get_credential(name), get_origin(url)
    if isinstance(credential, HmacCredential):
        raise create_request_error(
            f"The credential `{name}` only checks a webhook's signature.", "credential"
        )
    if not isinstance(credential, HttpCredential):
        message = (
            f"The credential `{name}` has the type `{credential.type}`, which is not for HTTP."
        )
        raise create_request_error(message, "credential")
    if not credential.is_origin_allowed(origin, origin):
        raise NodeError(
            f"The credential `{name}` is not for this host, so nothing was sent. If it should be, "
            f'add "{origin}" to its `hosts` in dejarun.toml.',
            kind="credential",
            summary="a credential is not for this host",
            field=("credential",),
            retryable=False,
        )
    if not (credential.env or credential.file):  # `dejarun auth` stores its value
        return url
    value = "" if is_dry_run.get() else secrets.read_credential_value(credential)
    query = credential.build_query(value)
    # A link from an earlier response often repeats the key, which is now a mask marker.
    return url.without_query_params(*query) if query else url


def create_request_error(message: str, key: str) -> NodeError:
    summary = f"the request's `{key}` is not valid"
    return NodeError(message, kind="bad-request", summary=summary, field=(key,), retryable=False)


def describe_exchange(
    secrets: Secrets, request: Request, response: HttpResponse | None = None
) -> dict[str, Json]:
    """Return the masked `request` and `response` as the `details` of a failure."""
    request_details: Json = {"method": request.method, "url": str(request.url)}
    if request.headers:
        request_details["headers"] = secrets.mask_headers(request.headers.items())
    if request.body:
        request_details["body"] = _format_excerpt(secrets, request.body)
    if response is None:
        return {"request": request_details}
    response_details = {
        "status": response.status,
        "headers": response.headers,
        "body": _format_excerpt(secrets, response.body),
    }
    return {"request": request_details, "reply": response_details}


def _format_excerpt(secrets: Secrets, body: bytes) -> str:
    # Mask before truncating, or a part of a secret could remain.
    text = secrets.mask_bytes(body).decode(errors="replace")
    excess = len(text) - _MAX_RECORDED_BODY_LENGTH
    return (
        f"{text[:_MAX_RECORDED_BODY_LENGTH]}… and {excess:,} more characters"
        if excess > 0
        else text
    )


def create_status_error(
    secrets: Secrets, request: Request, response: HttpResponse, *, in_doubt: bool = False
) -> NodeError:
    details = describe_exchange(secrets, request, response)
    excerpt = " ".join(details["reply"]["body"].split())[:_MAX_MESSAGE_BODY_LENGTH]
    if 300 <= response.status < 400 and "location" in response.headers:
        excerpt = f"it is now at {response.headers['location']}"
    return NodeError(
        f"{request.method} {request.url} answered {response.status}"
        f"{f': {excerpt}' if excerpt else '.'}",
        kind="http-status",
        summary=f"HTTP {response.status}",
        field=("url",),
        details=details,
        in_doubt=in_doubt,
        retry_after=response.retry_after,
    )
