"""Converts the errors of an execution to failures."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dejarun.common.errors import Failure, Problem
from dejarun.common.items import Json
from dejarun.runs.recorded import RecordedRun
from dejarun.workflow.model import Node
from dejarun_n8n.executions.redaction import Redactor

N8N_ERROR_KIND = "n8n"
_MAX_MESSAGE_LENGTH = 2000
_REQUEST_KEYS = {"method": "method", "uri": "url", "url": "url", "qs": "query", "body": "body"}


def get_item_index(error: Mapping[str, Json]) -> int | None:
    index = _get_mapping(error, "context").get("itemIndex", error.get("itemIndex"))
    return index if type(index) is int and index >= 0 else None


def convert_error(
    error: Mapping[str, Json], redactor: Redactor, node: Node | None, address: str, item: int | None
) -> Failure:
    """Return the failure of the step at `address`, with the HTTP status and request of `error`."""
    details: dict[str, Json] = {}
    raw_request = _get_mapping(_get_mapping(error, "context"), "request")
    request = {new: raw_request[old] for old, new in _REQUEST_KEYS.items() if old in raw_request}
    if request:
        headers = {k: v for k, v in _get_mapping(raw_request, "headers").items() if k != v}
        details["request"] = request | {"headers": redactor.mask_headers(headers)}
    parts = [error.get("message") or "n8n recorded an error without a message"]
    description = str(error.get("description") or "")
    if re.fullmatch(r"[A-Z]\w*Error", description):  # the class of a Code node's exception
        parts = [f"{description}: {parts[0]}"]
    elif error.get("name") != "NodeApiError" and description.lstrip().startswith("<p>"):
        pass  # HTML advice about the controls of n8n's editor
    elif description not in ("", parts[0]):
        parts.append(description)
    message = ": ".join([str(parts[0]).removesuffix("."), str(parts[1])]) if parts[1:] else parts[0]
    kind, summary = N8N_ERROR_KIND, "the node failed in n8n" if node else "n8n stopped"
    status = str(error.get("httpCode") or error.get("status") or "")
    if len(status) == 3 and status.isascii() and status.isdecimal():
        kind, summary = "http-status", f"HTTP {status}"
        details["reply"] = {"status": int(status), "body": error.get("description") or ""}
        target = f"{request.get('method', 'GET')} {request['url']}" if "url" in request else None
        message = f"{target or 'The service'} answered {status}: {parts[-1]}"
    message, details = redactor.mask_json([str(message), details])
    failure = Failure(address, item, message[:_MAX_MESSAGE_LENGTH], None, None, None, kind, summary)
    failure.details = details or None
    if node:
        span = node.get_span(("url",) if request and "url" in node.config else ())
        failure.line, failure.column = node.source.get_position(span.start)
        failure.file = node.source.name
    return failure


def list_cause_problems(record: RecordedRun) -> list[Problem]:
    """Return a warning for each error that n8n swallowed on the way to the run's failure."""
    return [
        Problem(
            error.file or record.info.file,
            error.line or 1,
            error.column or 1,
            "warning",
            "swallowed-error",
            f"n8n swallowed an error in `{error.step}`, before the failure: {error.message}",
            error.line or 1,
            error.column or 1,
            error.step.rpartition("/")[2],
        )
        for error in record.list_swallowed_errors()
    ]


def get_http_status(failure: Failure) -> int | None:
    status: int | None = (failure.details or {}).get("reply", {}).get("status")
    return status


def _get_mapping(value: Mapping[str, Json], key: str) -> Mapping[str, Json]:
    return inner if isinstance(inner := value.get(key), dict) else {}
