"""HTTP Request, from version 3, as an `http` node with `compat: n8n`."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import parse_qsl

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.services.credentials import declare_http_credential, find_hosts
from dejarun_n8n.mappings.templates import (
    EXPRESSION,
    format_milliseconds,
    map_strings,
    parse_json_parameter,
    quote_literals,
    read_pairs,
    remove_empty,
)

_RESPONSE_FORMATS = {"autodetect": None, "json": "json", "text": "text", "file": "binary"}
_PLACEHOLDER = "{{ $credential }}"
_CREDENTIAL_HEADERS = {"notionApi": {"Notion-Version": "2022-02-22"}}


def convert_http_request(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    # n8n hides, and does not send, the parameters of a section or a mode that is switched off.
    parameters.ignore("curlImport", "infoMessage", "options.lowercaseHeaders")
    parameters.require("provideSslCertificates", False)
    parameters.require("options.allowUnauthorizedCerts", False)
    parameters.require("options.sendCredentialsOnCrossOriginRedirect", False)
    method, url = parameters.get("method", "GET"), parameters.get("url", "")
    query = _read_fields(context, "Query", "queryParameters")
    headers = _read_fields(context, "Headers", "headerParameters")
    config: dict[str, Any] = {"method": method, "url": url, "query": query, "headers": headers}
    config["credential"] = read_credential(context, url, headers)
    config |= _read_body(context, headers)
    config |= _read_response_options(parameters.get_group("options.response.response"))
    config["redirects"] = _read_redirects(context)
    config["rate"] = _read_rate(parameters)
    config["pages"] = _read_pagination(parameters, config)
    settings = context.node.settings
    if context.version >= 4.5 and str(settings.get("onError")).startswith("continue"):
        context.add_warning("A failed item has n8n's `error`, but not its `details`.")
    timeout = parameters.get_literal("options.timeout")
    keys = {"timeout": format_milliseconds(timeout)} if timeout else {}
    if config["pages"]:
        keys = {"side_effects": False} if method != "GET" else {}  # type: ignore[dict-item]
    return ConvertedNode("http", config | {"compat": "n8n"}, keys=keys)


def read_credential(context: NodeContext, url: Any, headers: Any) -> Any:
    """Return the config value `credential`, and add the credential's constant `headers`."""
    parameters = context.parameters
    paths = {
        "none": None,
        "genericCredentialType": "genericAuthType",
        "predefinedCredentialType": "nodeCredentialType",
    }
    path = parameters.get_choice("authentication", "none", paths)
    parameters.ignore("genericAuthType", "nodeCredentialType")
    if not path or not (n8n_type := parameters.get_literal(path)):
        return None
    hosts = find_hosts(url)
    if n8n_type == "supabaseApi":
        headers |= {"apikey": f"={_PLACEHOLDER}", "Authorization": f"=Bearer {_PLACEHOLDER}"}
        return context.declare_credential(n8n_type, type="value", hosts=hosts)
    for name, value in _CREDENTIAL_HEADERS.get(n8n_type, {}).items():
        if name.lower() not in map(str.lower, headers):
            headers[name] = value
    return declare_http_credential(context, n8n_type, hosts)


def _read_fields(context: NodeContext, section: str, group: str) -> dict[str, Any]:
    """Return the query parameters or the headers."""
    parameters = context.parameters
    parameters.ignore(f"specify{section}", f"json{section}", group)
    if not parameters.get_literal(f"send{section}", False):
        return {}
    if parameters.require(f"specify{section}", "keypair", "keypair", "json") == "json":
        fields = parse_json_parameter(parameters.get(f"json{section}", ""), f"json{section}")
        if not isinstance(fields, dict):
            raise NotConvertible(f"`json{section}` is not an object")
        return fields
    pairs = read_pairs(parameters.get_groups(f"{group}.parameters"), "name", "value")
    return _merge_pairs(pairs, context.version)


def _merge_pairs(pairs: list[tuple[str, Any]], version: float) -> dict[str, Any]:
    """Return `pairs` as a mapping. From version 4.3 a repeated name gives a list."""
    groups: dict[str, list[Any]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: v if len(v) > 1 and version >= 4.3 else v[-1] for name, v in groups.items()}


def _read_body(context: NodeContext, headers: dict[str, Any]) -> dict[str, Any]:
    parameters = context.parameters
    parameters.ignore("contentType", "specifyBody", "bodyParameters", "jsonBody", "body")
    parameters.ignore("inputDataFieldName", "rawContentType")
    if not parameters.get_literal("sendBody", False):
        return {}
    kinds = ("json", "form-urlencoded", "multipart-form-data", "binaryData", "raw")
    kind = parameters.require("contentType", "json", *kinds)
    if kind == "binaryData":
        return {"binary": parameters.get("inputDataFieldName", "")}
    if kind == "raw":
        for name in [name for name in headers if name.lower() == "content-type"]:
            del headers[name]
        if content_type := parameters.get("rawContentType", ""):
            headers["Content-Type"] = content_type
        return {"body": parameters.get("body", "")}
    groups = parameters.get_groups("bodyParameters.parameters")
    if kind == "multipart-form-data":
        files = [g for g in groups if g.get_literal("parameterType") == "formBinaryData"]
        form = read_pairs([g for g in groups if g not in files], "name", "value")
        uploads = dict(read_pairs(files, "name", "inputDataFieldName"))
        if len(uploads) < len(files):
            raise NotConvertible("two uploaded files have one field name")
        if not uploads:
            headers["Content-Type"] = "multipart/form-data"
        return remove_empty({"form": _merge_pairs(form, 4.3), "files": uploads})
    is_json = kind == "json"
    modes = ("keypair", "json" if is_json else "string")
    mode = parameters.require("specifyBody", "keypair", *modes)
    if mode == "json":
        return {"json": _read_json_body(parameters)}
    if mode == "string":
        text = parameters.get("body", "")
        if is_expression(text):
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            return {"body": text}
        return {"form": quote_literals(dict(parse_qsl(text.removeprefix("="), True)))}
    pairs = read_pairs(groups, "name", "value")
    if not pairs and parameters.peek("method", "GET") == "GET":
        return {}
    if is_json and context.version >= 4:
        return {"json": _nest_fields(pairs)}
    return {"json" if is_json else "form": _merge_pairs(pairs, context.version)}


def _read_json_body(parameters: Parameters) -> Any:
    text = parameters.get("jsonBody", "")
    if is_expression(text):
        return text
    try:
        value = parse_json_parameter(text, "jsonBody")
    except NotConvertible:
        return text  # the node fails on it, as in n8n
    return value if isinstance(value, dict | list) else text


def _nest_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the JSON body for `pairs`, in which `a.b` and `a[0]` name nested values."""
    body: dict[str, Any] = {}
    for name, value in pairs:
        container, (*parents, key) = body, re.findall(r"[^.\[\]]+", name) or [name]
        for parent in parents:
            if not isinstance(container := container.setdefault(parent, {}), dict):
                raise NotConvertible(f"the body field `{name}` is inside another field")
        container[key] = value
    return {key: _convert_indexed(value) for key, value in body.items()}


def _convert_indexed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    children = {key: _convert_indexed(child) for key, child in value.items()}
    if not any(key.isdecimal() for key in children):
        return children
    if list(children) != list(map(str, range(len(children)))):
        raise NotConvertible("the body has a list with gaps in its indexes")
    return list(children.values())


def _read_response_options(options: Parameters) -> dict[str, Any]:
    response = options.get_choice("responseFormat", "autodetect", _RESPONSE_FORMATS)
    field = options.get("outputPropertyName", "data")
    return {
        "accept": "any" if options.get_literal("neverError", False) else None,
        "response": response,
        "field": field if response in ("text", "binary") and field != "data" else None,
        "full_response": options.get("fullResponse", False),
    }


def _read_redirects(context: NodeContext) -> Any:
    parameters = context.parameters
    if parameters.peek("options.redirect") is None:
        return None if context.version >= 4 else 0
    options = parameters.get_group("options.redirect.redirect")
    count = options.get("maxRedirects", 21)
    return count if options.get_literal("followRedirects", context.version >= 4) else 0


def _read_rate(parameters: Parameters) -> str | None:
    """Return the rate at which requests are as frequent, on average, as in n8n's batches."""
    if parameters.peek("options.batching.batch") is None:
        return None
    size = parameters.get_literal("options.batching.batch.batchSize", 50)
    interval = parameters.get_literal("options.batching.batch.batchInterval", 1000)
    return _format_rate(max(int(size), 1), interval)


def _format_rate(count: int, milliseconds: Any) -> str | None:
    if not isinstance(milliseconds, int | float) or milliseconds <= 0:
        return None
    hourly = max(1, int(count * 3_600_000 / milliseconds))
    unit, seconds = next((u, s) for u, s in (("s", 3600), ("m", 60), ("h", 1)) if hourly % s == 0)
    return f"{hourly // seconds}/{unit}"


def _read_pagination(parameters: Parameters, config: dict[str, Any]) -> dict[str, Any] | None:
    """Return the config value `pages`, and add the first page's parameters to `config`."""
    if parameters.peek("options.pagination.pagination") is None:
        return None
    options = parameters.get_group("options.pagination.pagination")
    by_parameter, by_url = "updateAParameterInEachRequest", "responseContainsNextURL"
    mode = options.require("paginationMode", by_parameter, "off", by_parameter, by_url)
    options.ignore("parameters", "nextURL", "completeExpression", "maxRequests")
    if mode == "off":
        parameters.ignore("options.pagination")
        return None
    pages: dict[str, Any] = {"next": options.get("nextURL", "")} if mode == by_url else {}
    for group in options.get_groups("parameters.parameters") if mode == by_parameter else ():
        key = group.get_choice("type", "qs", {"qs": "query", "body": "json"})
        name, value = group.get_literal("name", ""), group.get("value", "")
        if not isinstance(config.get(key), dict):
            raise NotConvertible("it pages through a body that is not a mapping")
        pages.setdefault(key, {})[name] = value
        if "$response" not in str(value):
            config[key][name] = re.sub(r"\$pageCount\b", "0", str(value))
        elif re.search(r"\?|\|\||\$if", value):
            raise NotConvertible(f"the first page's `{name}` depends on a missing `$response`")
    if (
        options.require("paginationCompleteWhen", "responseIsEmpty", "responseIsEmpty", "other")
        == "other"
    ):
        match = EXPRESSION.fullmatch(str(options.get("completeExpression", "")).strip()[1:])
        if not match:
            raise NotConvertible("`completeExpression` is not one expression")
        condition = f"!({match[1].strip()})"
    else:
        condition = "(Array.isArray($response.body) ? $response.body.length : $response.body)"
    if options.get_literal("limitPagesFetched", False):
        condition += f" && $page < {options.get_literal('maxRequests', 100)}"
    config["rate"] = _format_rate(1, options.get_literal("requestInterval", 0)) or config["rate"]
    pages["while"] = f"={{{{ {condition} }}}}"
    return dict(map_strings(pages, _rename_page_variables))


def _rename_page_variables(text: str) -> str:
    renamed = text.replace("$pageCount", "$page").replace(
        "$response.statusCode", "$response.status"
    )
    if "$request" in renamed:
        raise NotConvertible("its pagination reads `$request`")
    return text if renamed == text else renamed


MAPPING = NodeMapping(convert_http_request, 4.5, min_version=3)
