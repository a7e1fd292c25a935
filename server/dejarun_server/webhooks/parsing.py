"""Parse a request body into the fields and attachments of a `webhook` node's item."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from urllib.parse import parse_qsl

from aiohttp import BodyPartReader, MultipartReader, StreamReader, hdrs, web
from aiohttp.helpers import parse_mimetype
from aiohttp.http_exceptions import HttpProcessingError

from dejarun import Attachment, Json, Limits
from dejarun.formats import FormatError, ReadContext, ReadOptions
from dejarun.http import decode_body, parse_disposition
from dejarun_server.responses import HttpError

_MAX_FIELDS = 10_000
_UTF_8 = ReadOptions()
_Warn = Callable[[str], None]
_Parsed = tuple[Json, dict[str, Attachment] | None]


def group_by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, Json]:
    """Convert `pairs` to a mapping in which a repeated name has a list of values."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: group[0] if len(group) == 1 else group for name, group in values.items()}


async def parse_body(request: web.Request, data: bytes, limits: Limits, warn: _Warn) -> _Parsed:
    """Parse `data` by its content type, and return the item's `body` and attachments."""
    if not data:
        return {}, None
    content_type = request.headers.get(hdrs.CONTENT_TYPE, "")
    mime_type = parse_mimetype(content_type)
    is_form = mime_type.subtype == "x-www-form-urlencoded"

    def decode_text(content: bytes) -> str:
        return decode_body(content, content_type, "The body", warn)

    # `curl -d` labels any body as a form, and no URL-encoded form starts with a bracket.
    if "json" in (mime_type.subtype, mime_type.suffix) or (is_form and data[:1] in b"{["):
        return parse_json(decode_text(data).encode(), limits, warn), None
    if mime_type.type == "text" or "xml" in (mime_type.subtype, mime_type.suffix):
        return decode_text(data), None
    try:
        if is_form:
            # Latin-1 maps bytes to characters one to one, so the charset applies after unquoting.
            pairs = parse_qsl(data.decode("latin-1"), True, False, "latin-1", "strict", _MAX_FIELDS)
            return group_by_name(
                (decode_text(name.encode("latin-1")), decode_text(value.encode("latin-1")))
                for name, value in pairs
            ), None
        if (mime_type.type, mime_type.subtype) == ("multipart", "form-data"):
            return await _parse_multipart(request, data, warn)
    except (ValueError, RuntimeError, AssertionError, HttpProcessingError) as error:
        raise HttpError(400, f"The body is not a valid form: {error}") from None
    return {}, {"data": Attachment(data, content_type.partition(";")[0].strip() or None)}


def _reject_body(message: str) -> None:
    raise HttpError(400, message)


def parse_json(data: bytes, limits: Limits, warn: _Warn = _reject_body) -> Json:
    """Parse the request body `data` as JSON. `warn` receives the parser's warnings, and by default
    turns the first into a 400 error."""
    try:
        return ReadContext("The body", _UTF_8, limits, warn).parse_document(data)
    except FormatError as error:
        raise HttpError(400, error.message) from None


async def _parse_multipart(request: web.Request, data: bytes, warn: _Warn) -> _Parsed:
    # Parse from memory, because the signature check has already consumed the stream.
    stream = StreamReader(request.protocol, len(data), loop=asyncio.get_running_loop())
    stream.feed_data(data)
    stream.feed_eof()
    fields: list[tuple[str, str]] = []
    files: dict[str, Attachment] = {}
    name_counts: dict[str, int] = {}
    async for part in MultipartReader(request.headers, stream):
        if not isinstance(part, BodyPartReader):
            raise ValueError("a part cannot have parts of its own.")
        header = part.headers.get(hdrs.CONTENT_DISPOSITION, "").encode(errors="surrogateescape")
        disposition = parse_disposition(decode_body(header, "", "A part's name", warn))
        if (field := disposition.get("name")) is None:
            raise ValueError("each part needs a name.")
        if len(fields) + len(files) >= _MAX_FIELDS:
            raise ValueError(f"it has over {_MAX_FIELDS:,} parts.")
        content, file_name = bytes(await part.read(decode=True)), disposition.get("filename")
        mime_type = part.headers.get(hdrs.CONTENT_TYPE, "").partition(";")[0].strip()
        if not file_name and (
            mime_type.startswith("text/") or mime_type in ("", "application/json")
        ):
            content_type = f"text/plain; charset={part.get_charset('utf-8')}"
            fields.append((field, decode_body(content, content_type, "A form field", warn)))
        elif content or file_name:  # a browser sends an empty part for a file not chosen
            name = field
            while name in files:
                name_counts[field] = name_counts.get(field, 1) + 1
                name = f"{field}_{name_counts[field]}"
            files[name] = Attachment(content, mime_type or None, file_name or None)
    return group_by_name(fields), files or None
