"""Google Docs, version 2, as requests to the APIs of Docs and Drive."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
    is_expression,
)
from dejarun_n8n.mappings.services.credentials import FILL_IN, declare_google_credential
from dejarun_n8n.mappings.templates import convert_to_javascript, join_templates

_DOCUMENTS_URL = "https://docs.googleapis.com/v1/documents/"
_ID_IN_URL = r"^.*\/document\/d\/([\w-]+)\/.*"
_SIMPLE_DOCUMENT = {
    "documentId": "={{ $response.body.documentId }}",
    "content": "={{ $response.body.body.content.flatMap(part => part.paragraph?.elements ?? [])"
    ".map(element => element.textRun?.content).join('') }}",
}
_FIRST_REPLY = (
    "={{ ({ ...Object.values($response.body.replies[0])[0], "
    "documentId: $response.body.documentId }) }}"
)


def convert_google_docs(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "document")
    readers = {"create": _read_creation, "get": _read_retrieval, "update": _read_update}
    config = parameters.get_choice("operation", "create", readers)(parameters)
    if FILL_IN in config["url"]:
        context.add_warning(f"It names no document. Replace `{FILL_IN}`.")
    credential = declare_google_credential(context, "googleDocsOAuth2Api")
    return ConvertedNode("http", config | {"credential": credential})


def _read_creation(parameters: Parameters) -> dict[str, Any]:
    parameters.ignore("driveId")  # it only limits the folders that n8n's editor lists
    body = {"name": parameters.get("title", ""), "mimeType": "application/vnd.google-apps.document"}
    if (parent := parameters.get("folderId", "")) not in ("", "=", "default"):
        body["parents"] = [parent]
    return {"method": "POST", "url": "https://www.googleapis.com/drive/v3/files", "json": body}


def _read_url(parameters: Parameters) -> str:
    value = parameters.get("documentURL", "")
    if is_expression(value):
        code = f"String({convert_to_javascript(value)}).replace(/{_ID_IN_URL}/, '$1')"
        return f"={_DOCUMENTS_URL}{{{{ {code} }}}}"
    return _DOCUMENTS_URL + (re.sub(_ID_IN_URL, r"\1", value.removeprefix("=")) or FILL_IN)


def _read_retrieval(parameters: Parameters) -> dict[str, Any]:
    output = _SIMPLE_DOCUMENT if parameters.get_literal("simple", True) else None
    return {"url": _read_url(parameters), "output": output}


def _read_update(parameters: Parameters) -> dict[str, Any]:
    requests = list(map(_read_action, parameters.get_groups("actionsUi.actionFields")))
    if not requests:
        raise NotConvertible("it has no actions")
    return {
        "method": "POST",
        "url": join_templates(_read_url(parameters), ":batchUpdate"),
        "json": {"requests": requests},
        "output": _FIRST_REPLY if parameters.get_literal("simple", True) else None,
    }


def _read_action(group: Parameters) -> dict[str, Any]:
    group.require("object", "text")
    text = group.get("text", "")
    if group.require("action", "", "insert", "replaceAll") == "replaceAll":
        search = {"text": text, "matchCase": group.get("matchCase", False)}
        return {
            "replaceAllText": {"replaceText": group.get("replaceText", ""), "containsText": search}
        }
    group.require("insertSegment", "body")
    choice = group.require(
        "locationChoice", "endOfSegmentLocation", "endOfSegmentLocation", "location"
    )
    index = {"index": group.get("index", 1)} if choice == "location" else {}
    return {"insertText": {"text": text, str(choice): {"segmentId": "", **index}}}


MAPPING = NodeMapping(convert_google_docs, 2, min_version=2)
