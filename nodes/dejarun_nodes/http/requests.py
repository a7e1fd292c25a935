"""Construction of an HTTP request from a resolved config."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from urllib.parse import urlencode

import aiohttp
from aiohttp.helpers import parse_mimetype

from dejarun.common.items import is_json_text
from dejarun.formats.bodies import encode_json_body, get_buffer_bytes
from dejarun.http import Request, parse_url
from dejarun.http.messages import create_request_error
from dejarun.nodes import Item, Json, StepContext, convert_to_text, get_binary_entry, load_binary
from dejarun_nodes.http import n8n_compat
from dejarun_nodes.http.config import HttpConfig
from dejarun_nodes.http.placeholders import insert_credential

_FIRST_BOUNDARY = re.compile(rb"--([ -!#-~]{1,70})\r\n")


def flatten_fields(fields: Mapping[str, Json]) -> list[tuple[str, str]]:
    return [
        (name, convert_to_text(element))
        for name, value in fields.items()
        for element in (value if isinstance(value, list) else [value])
        if element is not None
    ]


def _flatten_form(fields: Mapping[str, Json]) -> list[tuple[str, str | bytes]]:
    """Flatten `fields` to pairs: a list of scalars repeats its name, others get bracket keys."""
    flattened: list[tuple[str, str | bytes]] = []
    for name, value in fields.items():
        repeats_name = type(value) is list and not any(type(v) in (dict, list) for v in value)
        for element in value if repeats_name else [value]:
            flattened += _flatten_value(name, element)
    return flattened


def _flatten_value(name: str, value: Json) -> Iterator[tuple[str, str | bytes]]:
    if (data := get_buffer_bytes(value)) is not None:
        yield name, data
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten_value(f"{name}[{key}]", child)
    elif value is not None:
        yield name, convert_to_text(value)


def build_request_without_files(config: HttpConfig, step: StepContext) -> Request:
    """Build the request from `config` without binary data, so that it can be validated early."""
    return _build_base_request(insert_credential(config, step), step)


def _build_base_request(config: HttpConfig, step: StepContext) -> Request:
    url = parse_url(config.url.strip() if config.compat else config.url)
    query = list((n8n_compat.flatten_fields if config.compat else flatten_fields)(config.query))
    request = Request(
        config.method.upper(),
        url.extend_query(query) if query else url,
        {
            name: convert_to_text(value)
            for name, value in config.headers.items()
            if value is not None
        },
        credential=config.credential,
        redirects=config.redirects,
    )
    if config.compat:
        request = replace(request, seconds=n8n_compat.TIMEOUT_SECONDS)
        if not any(name.lower() == "accept" for name in request.headers):
            accept = {"Accept": n8n_compat.get_accept_header(config)}
            request = replace(request, headers={**request.headers, **accept})
    if step.definition.timeout:  # the engine keeps that time
        request = replace(request, seconds=2 * step.definition.timeout)
    declared = parse_mimetype(content_type := _get_content_type(request))
    declares_json = "json" in (declared.subtype, declared.suffix)
    lacks_boundary = declared.type == "multipart" and "boundary" not in declared.parameters
    if "json_" in config.model_fields_set:
        if lacks_boundary:
            raise create_request_error(
                "A multipart `Content-Type` needs `form`, not `json`.", "json"
            )
        if config.compat:
            data = n8n_compat.encode_fields(n8n_compat.parse_json_text(config.json_), content_type)
            return _set_body(request, data, "application/json")
        return _set_body(request, encode_json_body(config.json_), "application/json")
    if config.form is not None and config.compat and declared.type != "multipart":
        # n8n replaces any other `Content-Type` of a form.
        request = _set_content_type(request, "application/x-www-form-urlencoded")
        return replace(request, body=n8n_compat.encode_fields(config.form, "x-www-form-urlencoded"))
    if config.form is not None:
        if declares_json and config.files is None:
            raise create_request_error("A JSON `Content-Type` needs `json`, not `form`.", "form")
        form = urlencode(_flatten_form(config.form)).encode()
        return _set_body(request, form, "application/x-www-form-urlencoded")
    if config.body is None:
        return request
    if isinstance(config.body, bytes):
        body, default_type = config.body, "application/octet-stream"
    else:
        body, default_type = config.body.encode(), "text/plain; charset=utf-8"
        is_checked = (
            declares_json and body and not config.compat and step.definition.is_expression("body")
        )
        if is_checked and not is_json_text(config.body, lines=True):
            raise create_request_error(
                "The `Content-Type` is JSON, but `body` is not. Use `json`.", "body"
            )
    if lacks_boundary:
        if not (match := _FIRST_BOUNDARY.match(body)):
            raise create_request_error(
                "The multipart `Content-Type` has no `boundary`. Use `form`.", "body"
            )
        request = _set_content_type(request, f'{content_type}; boundary="{match[1].decode()}"')
    return _set_body(request, body, default_type)


async def build_full_request(config: HttpConfig, item: Item, step: StepContext) -> Request:
    config = insert_credential(config, step)
    request = _build_base_request(config, step)
    if config.binary:
        file = await load_binary(step, item, config.binary)
        return _set_body(request, file.data, file.mime_type or "application/octet-stream")
    declared = parse_mimetype(_get_content_type(request))
    if config.files is None and not (config.form is not None and declared.type == "multipart"):
        return request
    form = aiohttp.FormData(quote_fields=False, default_to_multipart=True)
    for field, value in _flatten_form(config.form or {}):
        form.add_field(field, value, filename=field if isinstance(value, bytes) else None)
    for field, name in (config.files or {}).items():
        file = await load_binary(step, item, name)
        form.add_field(
            field, file.data, content_type=file.mime_type, filename=file.file_name or name
        )
    parts = form()
    # Only the generated `Content-Type` has the boundary, so it replaces a configured one.
    return replace(_set_content_type(request, parts.content_type), body=await parts.as_bytes())


def describe_request(config: HttpConfig, item: Item) -> Json:
    """Return the request as it is shown for confirmation and recorded."""
    keys = {"url", "query", "headers", "credential", "json_", "form"}
    description = config.model_dump(include=keys, by_alias=True, exclude_unset=True)
    if isinstance(config.body, bytes):
        description["body"] = {"bytes": len(config.body), "sha256": sha256(config.body).hexdigest()}
    elif "body" in config.model_fields_set:
        description["body"] = config.body
    if config.files:
        description["files"] = {
            field: get_binary_entry(item, name) for field, name in config.files.items()
        }
    if config.binary:
        description["binary"] = get_binary_entry(item, config.binary)
    return {"method": config.method.upper(), **description}


def describe_read_request(config: HttpConfig, item: Item) -> Json:
    """Return a read request as it is recorded, including the options that affect its response."""
    options = config.model_dump(
        include={"response", "encoding", "redirects", "compat"}, exclude_defaults=True
    )
    return {**describe_request(config, item), **options}


def _get_content_type(request: Request) -> str:
    return next((v for k, v in request.headers.items() if k.lower() == "content-type"), "")


def _set_content_type(request: Request, content_type: str) -> Request:
    headers = {k: v for k, v in request.headers.items() if k.lower() != "content-type"}
    return replace(request, headers={**headers, "Content-Type": content_type})


def _set_body(request: Request, body: bytes, default_type: str) -> Request:
    has_content_type = any(name.lower() == "content-type" for name in request.headers)
    headers = (
        request.headers if has_content_type else {**request.headers, "Content-Type": default_type}
    )
    return replace(request, body=body, headers=headers)
