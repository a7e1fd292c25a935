"""Versions 1 and 2 of HTTP Request, which have other parameters and do not detect the format."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, NotConvertible
from dejarun_n8n.mappings.services.credentials import declare_http_credential, find_hosts
from dejarun_n8n.mappings.services.http import read_credential
from dejarun_n8n.mappings.templates import (
    format_milliseconds,
    parse_json_parameter,
    read_pairs,
)

_CREDENTIAL_TYPES = {
    "none": None,
    "basicAuth": "httpBasicAuth",
    "headerAuth": "httpHeaderAuth",
    "queryAuth": "httpQueryAuth",
    "oAuth2": "oAuth2Api",
}


def convert_legacy_request(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("allowUnauthorizedCerts", False)
    parameters.require("sendBinaryData", False)
    method, url = parameters.get_literal("requestMethod", "GET"), parameters.get("url", "")
    config: dict[str, Any] = {"method": method, "url": url}
    config["query"] = _read_fields(context, "query")
    config["headers"] = headers = _read_fields(context, "header")
    if context.version >= 2:
        config["credential"] = read_credential(context, url, headers)
    elif n8n_type := parameters.get_choice("authentication", "none", _CREDENTIAL_TYPES):
        config["credential"] = declare_http_credential(context, n8n_type, find_hosts(url))
    keys = {"json": "json", "form-urlencoded": "form"}
    body_key = parameters.get_choice("options.bodyContentType", "json", keys)
    if body_key == "json" and parameters.peek("jsonParameters"):
        parameters.ignore("bodyParametersUi")
        body = parameters.get("bodyParametersJson")
    else:
        body = _read_fields(context, "body")
    if body and method in ("POST", "PUT", "PATCH", "DELETE"):
        config[body_key] = body
    formats = {"json": "json", "string": "text", "file": "binary"}
    config["response"] = parameters.get_choice("responseFormat", "json", formats)
    field = parameters.get("dataPropertyName", "data")
    config["field"] = None if field == "data" else field
    config["full_response"] = parameters.get_literal("options.fullResponse", False)
    config["accept"] = "any" if parameters.get_literal("options.ignoreResponseCode") else None
    config["redirects"] = None if parameters.get_literal("options.followRedirect", True) else 0
    is_split = parameters.get_literal("options.splitIntoItems", False)
    if config["response"] == "json" and not (is_split or config["full_response"]):
        # n8n gives an array as one item, which is not an object.
        context.add_warning("A response that is a JSON array now gives one item for each element.")
    timeout = parameters.get_literal("options.timeout")
    node_keys = {"timeout": format_milliseconds(timeout)} if timeout else {}
    return ConvertedNode("http", config | {"compat": "n8n"}, keys=node_keys)


def _read_fields(context: NodeContext, section: str) -> dict[str, Any]:
    parameters, json_path = context.parameters, f"{section}ParametersJson"
    parameters.ignore(json_path, f"{section}ParametersUi")
    if not parameters.get_literal("jsonParameters", False):
        groups = parameters.get_groups(f"{section}ParametersUi.parameter")
        return dict(read_pairs(groups, "name", "value"))
    fields = parse_json_parameter(parameters.get(json_path) or {}, json_path)
    if not isinstance(fields, dict):
        raise NotConvertible(f"`{json_path}` is not an object")
    return fields


MAPPING = NodeMapping(convert_legacy_request, 2)
