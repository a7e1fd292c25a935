"""JSON responses, and the mapping from exceptions to HTTP statuses."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from dejarun import (
    Conflict,
    DejarunError,
    HistoryError,
    InvalidWorkflow,
    Json,
    NeedsDecision,
    NotFound,
    encode_json,
    reports,
)
from dejarun.serving import CredentialUnavailable, Forbidden, KeyReused, Overloaded, Unauthenticated

log = logging.getLogger(__name__)

_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    KeyReused: 422,
    InvalidWorkflow: 422,
    Conflict: 409,
    NeedsDecision: 409,
    CredentialUnavailable: 500,
    Overloaded: 503,
}
_RETRY_AFTER = {"Retry-After": "1"}


class HttpError(DejarunError):
    """An error with an explicit HTTP status and headers."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


def create_json_response(
    value: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=encode_json(value), status=status, headers=headers, content_type="application/json"
    )


@web.middleware
async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HttpError as error:
        return create_json_response(reports.serialize_error(error), error.status, error.headers)
    except HistoryError as error:
        log.error("%s", error.message)  # contains a file path, so it is not sent to the client
        public_error = DejarunError("The server cannot use its history now. Its log says why.")
        return create_json_response(reports.serialize_error(public_error), 503, _RETRY_AFTER)
    except DejarunError as error:
        status = next(
            (code for error_type, code in _STATUSES.items() if isinstance(error, error_type)), 400
        )
        headers = _RETRY_AFTER if status == 503 else None
        if isinstance(error, Unauthenticated) and error.challenge:
            headers = {"WWW-Authenticate": error.challenge}
        return create_json_response(reports.serialize_error(error), status, headers)
    except web.HTTPClientError as error:  # raised by aiohttp's router
        allow_header = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
        return create_json_response(
            reports.serialize_error(DejarunError(f"{error.reason}.")), error.status, allow_header
        )
