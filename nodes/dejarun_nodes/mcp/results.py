"""Converts a tool's `CallToolResult` to the response that is recorded."""

from __future__ import annotations

import base64
from collections.abc import Callable

from dejarun.nodes import Attachment, Json, StepContext, store_binary


def build_response(result: Json, step: StepContext, mask_value: Callable[[Json], Json]) -> Json:
    """Return `{value, binary?}`: the item's json, and the entries of its binary data."""
    binary: dict[str, Json] = {}
    links = []
    for block in result.get("content", ()):
        source = block.get("resource", block)
        if (encoded := source.get("data", source.get("blob"))) is not None:
            try:
                attachment = Attachment(base64.b64decode(encoded), source.get("mimeType"))
            except ValueError:  # the tool has run, so its response must still be recorded
                step.warn("The tool returned binary content that is not Base64. It was omitted.")
                continue
            binary[f"data_{len(binary)}" if binary else "data"] = store_binary(step, attachment)
        elif block.get("type") == "resource_link":
            links.append({key: value for key, value in block.items() if key != "type"})
    value = result.get("structuredContent")
    if value is None:
        value = {"text": join_text(result)} | ({"links": links} if links else {})
    elif not isinstance(value, dict):
        value = {"value": value}
    return {"value": mask_value(value)} | ({"binary": binary} if binary else {})


def join_text(result: Json) -> str:
    sources = (block.get("resource", block) for block in result.get("content", ()))
    return "\n".join(source["text"] for source in sources if "text" in source)
