"""Send Email as `email.send`, and Gmail as `gmail.send` or as a request to its API."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, NotConvertible
from dejarun_n8n.mappings.services.attribution import drop_attribution
from dejarun_n8n.mappings.services.credentials import (
    FILL_IN,
    declare_credential,
    declare_google_credential,
)
from dejarun_n8n.mappings.templates import join_templates, read_names, remove_empty

_GMAIL_URL = "https://gmail.googleapis.com/gmail/v1/users/me/"
_SMTP_OUTPUT = {
    "accepted": "={{ $response.envelope.to }}",
    "rejected": [],
    "response": "={{ $response.response }}",
    "envelope": "={{ $response.envelope }}",
    "messageId": "={{ $response.messageId }}",
}


def convert_email_send(context: NodeContext) -> ConvertedNode:
    parameters, version = context.parameters, context.version
    parameters.require("resource", "email")
    parameters.require("operation", "send")
    parameters.require("options.allowUnauthorizedCerts", False)
    drop_attribution(context, "options.appendAttribution", version >= 2.1)
    prefix = "options." if version >= 2 else ""
    default_format = "html" if version >= 2.1 else "text" if version >= 2 else "both"
    format = parameters.require("emailFormat", default_format, "text", "html", "both")
    bodies = {key: parameters.get(key) for key in ("text", "html")}
    attachments = read_names(parameters, f"{prefix}attachments")
    if attachments and "cid:" in str(bodies["html"]):
        raise NotConvertible("its HTML embeds an attachment")
    config = {
        "credential": declare_credential(
            context, "smtp", type="smtp", host=FILL_IN, username=FILL_IN
        ),
        "from": parameters.get("fromEmail", ""),
        "to": parameters.get("toEmail", ""),
        "subject": parameters.get("subject", ""),
    } | remove_empty(
        {
            "cc": parameters.get(f"{prefix}ccEmail"),
            "bcc": parameters.get(f"{prefix}bccEmail"),
            "reply_to": parameters.get("options.replyTo"),
            **{key: body for key, body in bodies.items() if format in (key, "both")},
            "attach": attachments + read_names(parameters, "options.fileAttachments"),
        }
    )
    return ConvertedNode("email.send", _allow_address_lists(config) | {"output": _SMTP_OUTPUT})


def _allow_address_lists(config: dict[str, Any]) -> dict[str, Any]:
    is_computed = any("{{" in str(config.get(key)) for key in ("to", "cc", "bcc", "reply_to"))
    return config | {"split_addresses": is_computed}


def convert_gmail(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    resource = parameters.require("resource", "message", "message", "draft", "thread")
    operation = parameters.get_literal("operation", {"draft": "create"}.get(resource, "send"))
    credential = declare_google_credential(context, "gmailOAuth2")
    if (resource, operation) in (("message", "send"), ("draft", "create")):
        message = _read_message(context, is_draft=resource == "draft")
        return ConvertedNode("gmail.send", {"credential": credential, **message})
    if resource == "draft":
        raise NotConvertible(f"the operation `{operation}` of a draft has no equivalent")
    url = join_templates(_GMAIL_URL, f"{resource}s/", parameters.get(f"{resource}Id", ""))
    config: dict[str, Any] = {"method": "POST", "url": join_templates(url, "/modify")}
    if operation in ("addLabels", "removeLabels"):
        config["json"] = {f"{operation[:-1]}Ids": parameters.get("labelIds", [])}
    elif operation in ("markAsRead", "markAsUnread"):
        key = "removeLabelIds" if operation == "markAsRead" else "addLabelIds"
        config["json"] = {key: ["UNREAD"]}
    elif operation == "delete":
        config = {"method": "DELETE", "url": url, "output": {"success": True}}
        context.add_warning(
            "To delete mail, its credential needs the scope https://mail.google.com/."
        )
    else:
        raise NotConvertible(f"the operation `{operation}` has no equivalent")
    return ConvertedNode("http", config | {"credential": credential})


def _read_message(context: NodeContext, *, is_draft: bool) -> dict[str, Any]:
    parameters = context.parameters
    drop_attribution(context, "options.appendAttribution", context.version >= 2.1 and not is_draft)
    body_key = parameters.require("emailType", "text" if is_draft else "html", "text", "html")
    attachments = parameters.get_groups("options.attachmentsUi.attachmentsBinary")
    config = remove_empty(
        {
            "to": parameters.get("options.sendTo" if is_draft else "sendTo"),
            "cc": parameters.get("options.ccList"),
            "bcc": parameters.get("options.bccList"),
            "reply_to": parameters.get("options.replyTo"),
            "sender_name": parameters.get("options.senderName"),
            "attach": [n for group in attachments for n in read_names(group, "property", "data")],
        }
    )
    config |= {"subject": parameters.get("subject", ""), body_key: parameters.get("message", "")}
    return _allow_address_lists(config) | {"draft": is_draft}


EMAIL_SEND = NodeMapping(convert_email_send, 2.1)
GMAIL = NodeMapping(convert_gmail, 2.2, min_version=2)
