"""Facebook Graph API, as `http`."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping
from dejarun_n8n.mappings.services.credentials import declare_http_credential
from dejarun_n8n.mappings.templates import join_templates, read_pairs

_HOSTS = ("graph.facebook.com", "graph-video.facebook.com")


def convert_graph_request(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("authType", "accessToken")
    parameters.require("allowUnauthorizedCerts", False)
    parameters.require("sendBinaryData", False)
    parameters.require("options.queryParametersJson", "{}")
    host = parameters.require("hostUrl", _HOSTS[0], *_HOSTS)
    version, edge = parameters.get_literal("graphApiVersion", ""), parameters.get("edge", "")
    prefix = f"https://{host}/{version}/" if version else f"https://{host}/"
    query: dict[str, Any] = {}
    if fields := [group.get("name", "") for group in parameters.get_groups("options.fields.field")]:
        query["fields"] = join_templates(*[part for name in fields for part in (",", name)][1:])
    query |= read_pairs(parameters.get_groups("options.queryParameters.parameter"), "name", "value")
    if context.node.settings.get("continueOnFail") or "continue" in str(
        context.node.settings.get("onError")
    ):
        context.add_warning("A failed item has only `error`, not the fields of the API's error.")
    config = {
        "method": parameters.get("httpRequestMethod", "GET"),
        "url": join_templates(prefix, parameters.get("node", ""), "/" if edge else "", edge),
        "credential": declare_http_credential(context, "facebookGraphApi", [str(host)]),
        "query": query,
    }
    return ConvertedNode("http", config)


MAPPING = NodeMapping(convert_graph_request, 1)
