"""Telegram's operations, as `http` requests to the Bot API, whose response is n8n's output."""

from __future__ import annotations

import json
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
from dejarun_n8n.mappings.services.attribution import drop_attribution

_CHAT = {"chat_id": "chatId"}
_MESSAGE = _CHAT | {"message_id": "messageId"}
_MEDIA_FIELDS = {
    f"send{kind}": kind.lower()
    for kind in ("Animation", "Audio", "Document", "Photo", "Sticker", "Video")
}
_OPERATIONS: dict[tuple[str, str], tuple[str | None, dict[str, str]]] = {
    ("message", "sendMessage"): (None, _CHAT | {"text": "text"}),
    ("message", "editMessageText"): (None, _MESSAGE | {"text": "text"}),
    ("message", "deleteMessage"): (None, _MESSAGE),
    ("message", "pinChatMessage"): (None, _MESSAGE),
    ("message", "unpinChatMessage"): (None, _MESSAGE),
    ("message", "sendChatAction"): (None, _CHAT | {"action": "action"}),
    ("message", "sendLocation"): (None, _CHAT | {"latitude": "latitude", "longitude": "longitude"}),
    **{("message", name): (None, _CHAT | {key: "file"}) for name, key in _MEDIA_FIELDS.items()},
    ("callback", "answerQuery"): ("answerCallbackQuery", {"callback_query_id": "queryId"}),
    ("chat", "get"): ("getChat", _CHAT),
    ("chat", "member"): ("getChatMember", _CHAT | {"user_id": "userId"}),
    ("file", "get"): ("getFile", {"file_id": "fileId"}),
}
"""For each resource and operation: the API method if it has another name, and the parameter for
each of its arguments."""
_DEFAULT_OPERATIONS = {"message": "sendMessage", "callback": "answerQuery"}
_LINK_PATTERN = r"(https?|ftp|file)://\S+|\S+\.\S+"


def convert_telegram(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    resource = parameters.get_literal("resource", "message")
    operation = parameters.get_literal("operation", _DEFAULT_OPERATIONS.get(resource, "get"))
    if (resource, operation) not in _OPERATIONS:
        raise NotConvertible(f"the operation `{operation}` of `{resource}` has no equivalent")
    method, arguments = _OPERATIONS[resource, operation]
    method = method or operation
    parameters.require("messageType", "message")
    if resource == "file":
        parameters.require("download", True, False)
    body = {
        name: parameters.get(path, "typing" if name == "action" else "")
        for name, path in arguments.items()
    }
    if operation == "sendMessage":
        drop_attribution(context, "additionalFields.appendAttribution", context.version >= 1.1)
        body |= _build_text_defaults(context, body["text"])
    fields = parameters.get_group("additionalFields")
    body |= {key: fields.get(key) for key in fields.list_keys() if key != "appendAttribution"}
    if (markup := _read_reply_markup(parameters)) is not None:
        body["reply_markup"] = markup
    config: dict[str, Any] = {
        "method": "POST",
        "url": f"=https://api.telegram.org/bot{{{{ $credential }}}}/{method}",
        "credential": context.declare_credential(
            "telegramApi", type="value", hosts=["api.telegram.org"]
        ),
    }
    binary_name = parameters.get("binaryPropertyName", "data")
    if parameters.get_literal("binaryData", False) and operation in _MEDIA_FIELDS:
        del body[key := _MEDIA_FIELDS[operation]]
        config |= {"form": _convert_to_form(body), "files": {key: binary_name}}
    else:
        config["json"] = body
    return ConvertedNode(
        "http", config, keys={"side_effects": False} if method.startswith("get") else {}
    )


def _build_text_defaults(context: NodeContext, text: Any) -> dict[str, Any]:
    defaults: dict[str, Any] = {"parse_mode": "Markdown"}
    # Before 1.2 the preview is disabled only for a text without a link, which has none anyway.
    if context.version >= 1.2 or not (is_expression(text) or re.search(_LINK_PATTERN, str(text))):
        defaults["disable_web_page_preview"] = True
    return defaults


def _convert_to_form(body: dict[str, Any]) -> dict[str, Any]:
    if body.pop("fileName", None):
        raise NotConvertible("it renames the uploaded file")
    if "reply_markup" in body:
        if "{{" in (markup := json.dumps(body["reply_markup"], ensure_ascii=False)):
            raise NotConvertible("the keyboard of an upload has an expression")
        body["reply_markup"] = markup.replace('": "=', '": "')
    return body


def _read_reply_markup(parameters: Parameters) -> Any:
    keyboards = {"inlineKeyboard": "inline_keyboard", "replyKeyboard": "keyboard"}
    kinds = ("none", "forceReply", "replyKeyboardRemove", *keyboards)
    kind = parameters.require("replyMarkup", "none", *kinds)
    parameters.ignore(*kinds, "replyKeyboardOptions")
    if kind not in keyboards:
        return None if kind == "none" else parameters.get(kind, {})
    rows = [
        [
            {"text": button.get("text", ""), **button.get("additionalFields", {})}
            for button in buttons
        ]
        for row in parameters.get_groups(f"{kind}.rows")
        if (buttons := row.get_groups("row.buttons"))
    ]
    options = parameters.get("replyKeyboardOptions", {}) if kind == "replyKeyboard" else {}
    return {keyboards[kind]: rows, **options}


MAPPING = NodeMapping(convert_telegram, 1.2)
