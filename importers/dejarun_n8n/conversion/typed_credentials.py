"""Turns the marker of a secret that was typed into an HTTP request into a `value` credential."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.conversion.origins import iterate_leaves
from dejarun_n8n.conversion.secrets import MARKER
from dejarun_n8n.mappings.base import ConvertedNode, CredentialReference

_REQUEST_KEYS = ("url", "query", "headers", "json", "form", "body")
_LITERAL_ORIGIN = re.compile(r"=?(http://)?(?:https://)?([\w.-]+(?::\d+)?)(?=[/?]|$)")
_EXPRESSION = re.compile(r"\{\{.*?(?:\}\}|$)", re.DOTALL)


def declare_typed_credential(node: ConvertedNode) -> None:
    """Edit `node` if its request has one secret, outside of JavaScript, and a literal host."""
    for tool in node.tools.values():
        declare_typed_credential(tool)
    if node.type != "http" or node.config.get("credential"):
        return
    request = {key: node.config[key] for key in _REQUEST_KEYS if key in node.config}
    texts = [v for _, v in iterate_leaves(request) if isinstance(v, str) and MARKER.search(v)]
    names = {name for text in texts for name in MARKER.findall(text)}
    origin = _LITERAL_ORIGIN.match(str(request.get("url")))
    if len(names) == 1 and origin and all(map(_accepts_placeholder, texts)):
        node.config |= _insert_placeholders(request)
        host = (origin[1] or "") + origin[2]
        node.config["credential"] = CredentialReference(
            names.pop(), {"type": "value", "hosts": [host]}
        )


def _accepts_placeholder(text: str) -> bool:
    expressions = _EXPRESSION.findall(text)
    return not any(map(MARKER.search, expressions)) if text[0] == "=" else not expressions


def _insert_placeholders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _insert_placeholders(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_insert_placeholders(element) for element in value]
    if isinstance(value, str) and MARKER.search(value):
        return "=" + MARKER.sub("{{ $credential }}", value.removeprefix("="))
    return value
