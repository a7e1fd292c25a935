"""Decoding of an HTTP response to `{status, headers, body}`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

from aiohttp.helpers import MimeType, parse_mimetype
from yarl import URL

from dejarun.formats import FormatError, ReadContext, ReadOptions
from dejarun.http import HttpResponse, decode_body, parse_disposition
from dejarun.nodes import Attachment, Json, StepContext, store_binary
from dejarun_nodes.http import n8n_compat
from dejarun_nodes.http.config import HttpConfig
from dejarun_nodes.markup.n8n_feed import read_n8n_feed

_JSON_LINES_SUBTYPES = ("x-ndjson", "ndjson", "jsonl", "x-jsonlines")
_TEXT_SUBTYPES = ("xml", "javascript", "x-www-form-urlencoded", "yaml", "x-yaml", "sql")
_UTF_8 = ReadOptions()


def decode_response(config: HttpConfig, response: HttpResponse, step: StepContext) -> Json:
    """Decode `response`. The result has `binary` for a file, and `fault` if decoding failed."""
    decoded: Json = {"status": response.status, "headers": response.headers, "body": None}
    if config.compat:
        decoded["reason"] = step.services.secrets.mask_text(response.reason)
    if response.read_error:
        return decoded | {"fault": response.read_error}
    media_type = parse_mimetype(response.headers.get("content-type", ""))
    format = _infer_format(media_type) if config.response == "auto" else config.response
    if config.compat and config.response == "auto":
        format = n8n_compat.infer_format(response.headers.get("content-type", ""))
    if format == "binary" and (response.body or config.response == "binary"):
        mime_type = response.headers.get("content-type", "").partition(";")[0].strip()
        file = Attachment(response.body, mime_type or None, _get_file_name(response))
        return decoded | {"binary": store_binary(step, file)}
    if format == "none" or not response.body:
        return decoded
    try:
        if format in ("xml", "feed"):
            return decoded | {"body": _parse_xml(config, response, media_type, step)}
        text = _decode_text(config, response, step)
        if format == "text":
            return decoded | {"body": text}
        context, data = (
            ReadContext("The reply", _UTF_8, step.services.limits, step.warn),
            text.encode(),
        )
        if format == "json":
            return decoded | {"body": context.parse_document(data)}
        return decoded | {"body": context.parse_values(data, "csv" if format == "csv" else "jsonl")}
    except FormatError as error:
        text = step.services.secrets.mask_bytes(response.body).decode(errors="replace")
        return decoded | {"body": text, "fault": error.message}


def _parse_xml(
    config: HttpConfig, response: HttpResponse, media_type: MimeType, step: StepContext
) -> Json:
    options, data = ReadOptions(lists=config.lists), response.body
    if config.encoding or "charset" in media_type.parameters:  # overrides the XML declaration
        options, data = (
            ReadOptions(lists=config.lists, encoding="utf-8"),
            _decode_text(config, response, step).encode(),
        )
    context = ReadContext("The reply", options, step.services.limits, step.warn)
    if config.response == "feed" and config.compat:
        return read_n8n_feed(data, context)
    if config.response == "feed":
        return context.parse_feed(data, response.url)
    return context.parse_values(data, "xml")[0]


def _infer_format(media_type: MimeType) -> str:
    if media_type.subtype in _JSON_LINES_SUBTYPES:
        return "jsonl"
    if "json" in (media_type.subtype, media_type.suffix):
        return "json"
    is_text = media_type.type in ("text", "") or media_type.subtype in _TEXT_SUBTYPES
    return (
        "text"
        if is_text or (media_type.suffix == "xml" and media_type.type != "image")
        else "binary"
    )


def _decode_text(config: HttpConfig, response: HttpResponse, step: StepContext) -> str:
    if not config.encoding:
        content_type = response.headers.get("content-type", "")
        if config.response in ("json", "jsonl"):  # overrides the MIME type, but not its charset
            content_type = f"application/json;{content_type.partition(';')[2]}"
        return decode_body(response.body, content_type, "The reply", step.warn)
    try:
        return response.body.decode(config.encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise FormatError(f"The reply is not {config.encoding} text. Change `encoding`.") from None


def _get_file_name(response: HttpResponse) -> str | None:
    header = response.headers.get("content-disposition", "")
    name = parse_disposition(header).get("filename", "")
    if "filename*" not in header.lower():  # browsers also percent-decode the plain parameter
        with suppress(UnicodeError):
            name = unquote(name, errors="strict")
    name = name or URL(response.url).name
    name = PurePosixPath(name.replace("\\", "/")).name
    return None if name in ("", "..") else name
