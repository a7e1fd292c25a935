"""The form, chat and Telegram triggers."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    CredentialReference,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.services.credentials import FILL_IN
from dejarun_n8n.mappings.templates import (
    join_templates,
    quote_literals,
    read_names,
    remove_empty,
)

_FIELD_TYPES = {
    **{name: name for name in ("text", "textarea", "email", "password", "number", "date", "file")},
    **dict.fromkeys(("dropdown", "radio", "checkbox"), "select"),
}


def _derive_path(context: NodeContext, path: Any = None) -> str:
    """Return a valid webhook path from `path`, or else from the workflow's and the node's names."""
    parts = [path] if path else [context.workflow.name, context.node.name]
    slugs = (re.sub(r"[^a-z0-9_]+", "-", str(part or "").lower())[:40].strip("-") for part in parts)
    return "/".join(filter(None, slugs)) or "trigger"


def convert_form_trigger(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("options.appendAttribution", "options.customCss", "formNotice", "addFormPage")
    parameters.require("responseMode", "onReceived", "onReceived", "responseNode")
    parameters.require("options.ignoreBots", False)
    parameters.require("options.useWorkflowTimezone", False)
    response = parameters.get_group("options.respondWithOptions.values")
    response.require("respondWith", "text")
    paths = [parameters.get_literal(key) for key in ("path", "options.path")]
    path = _derive_path(context, paths[0] or paths[1])
    fields = [
        _read_field(group, context.version) for group in parameters.get_groups("formFields.values")
    ]
    if len(dict(fields)) < len(fields):
        raise NotConvertible("two fields have one name")
    texts = {
        "title": parameters.get_literal("formTitle"),
        "description": parameters.get_literal("formDescription"),
        "fields": dict(fields),
        "button": parameters.get_literal("options.buttonLabel"),
        "confirmation": response.get_literal("formSubmittedText"),
    }
    config = {"path": path, **quote_literals(remove_empty(texts))}
    if parameters.require("authentication", "none", "none", "basicAuth") == "basicAuth":
        config["credential"] = context.declare_credential(
            "httpBasicAuth", type="basic", username=FILL_IN, hosts=[]
        )
    context.add_warning(f"Its form is now at /webhook/{path}, as plain text without custom styles.")
    return ConvertedNode("form", config)


def _read_field(group: Parameters, version: float) -> tuple[str, dict[str, Any]]:
    label, name = group.get_literal("fieldLabel", ""), group.get_literal("fieldName", "")
    kind = group.require("fieldType", "text", *_FIELD_TYPES)
    group.require("limitSelection", "unlimited")
    group.ignore("multiselectLegacyNotice")
    is_multiselect, has_files = (
        group.get_literal("multiselect"),
        group.get_literal("multipleFiles", True),
    )
    options = [str(o.get_literal("option", "")) for o in group.get_groups("fieldOptions.values")]
    name = str(name if (version >= 2.4 and name) or not label else label)
    is_multiple = {"checkbox": True, "dropdown": is_multiselect, "file": has_files}.get(kind)
    field = {
        "label": None if label == name else label,
        "type": None if kind == "text" else _FIELD_TYPES[kind],
        "required": group.get_literal("requiredField") or None,
        "placeholder": str(group.get_literal("placeholder", "")),
        "options": options,
        "multiple": is_multiple or None,
        "accept": group.get_literal("acceptFileTypes"),
    }
    return name, remove_empty(field)


def convert_form_ending(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("operation", "page", "completion")
    parameters.require("limitWaitTime", False)
    parameters.ignore("triggerNote", "options.customCss", "options.formTitle")
    texts = [parameters.get(path, "") for path in ("completionTitle", "completionMessage")]
    html, url = parameters.get("responseText", ""), parameters.get("redirectUrl", "")
    html_headers = {"Content-Type": "text/html", "Content-Security-Policy": "sandbox allow-popups"}
    configs: dict[str, dict[str, Any]] = {
        "text": {"body": join_templates(texts[0], "\n\n", texts[1])},
        "showText": {"headers": html_headers, "body": html},
        "redirect": {"status": 303, "headers": {"Location": url}, "body": ""},
    }
    context.add_warning(
        "Its page is now the response to the form, without n8n's styles or scripts."
    )
    return ConvertedNode("respond", parameters.get_choice("respondWith", "text", configs))


def convert_chat_trigger(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("availableInChat", False)
    mode = parameters.require("options.responseMode", "lastNode", "lastNode", "responseNode")
    if not parameters.get_literal("public", False):  # such a chat exists only in n8n's editor
        parameters.ignore("options.allowFileUploads", "options.allowedFilesMimeTypes")
        context.add_warning("Start it with an item that has `chatInput` and `sessionId`.")
        return ConvertedNode("manual")
    parameters.require("authentication", "none")
    parameters.require("options.allowFileUploads", False)
    parameters.require("options.loadPreviousSession", "notSupported")
    page_options = ("title", "subtitle", "inputPlaceholder", "customCss", "showWelcomeScreen")
    parameters.ignore("initialMessages", *(f"options.{name}" for name in page_options))
    path = _derive_path(context)
    if parameters.require("mode", "hostedChat", "hostedChat", "webhook") == "hostedChat":
        context.add_warning(f"No chat page is hosted. Point a chat widget at /webhook/{path}.")
    config = {
        "path": path,
        "item": "body",
        "cors": read_names(parameters, "options.allowedOrigins", "*"),
        "respond_with": "first" if mode == "lastNode" else None,
    }
    return ConvertedNode("webhook", config)


def convert_telegram_trigger(context: NodeContext) -> ConvertedNode:
    parameters, path = context.parameters, _derive_path(context)
    parameters.require("additionalFields.download", False)
    parameters.ignore("telegramTriggerNotice", "attachmentNotice")
    updates = ", ".join(parameters.get_literal("updates", []))
    context.add_warning(
        f"Call Telegram's `setWebhook` with /webhook/{path}, a `secret_token`, and "
        f"`allowed_updates` of: {updates}."
    )
    keys = {"type": "header", "header": "X-Telegram-Bot-Api-Secret-Token", "hosts": []}
    credential = CredentialReference("telegram webhook", keys)
    return ConvertedNode("telegram.trigger", {"path": path, "credential": credential})


FORM = NodeMapping(convert_form_trigger, 2.6, min_version=2)
FORM_ENDING = NodeMapping(convert_form_ending, 2.6)
CHAT = NodeMapping(convert_chat_trigger, 1.4)
TELEGRAM = NodeMapping(convert_telegram_trigger, 1.3)
