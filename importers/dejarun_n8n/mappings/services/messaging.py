"""Text messages through WhatsApp, Twilio, Discord's webhooks, Mattermost and X, as `http`."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, is_expression
from dejarun_n8n.mappings.services.credentials import (
    FILL_IN,
    declare_credential,
    declare_http_credential,
    find_hosts,
)
from dejarun_n8n.mappings.templates import convert_to_javascript, join_templates


def _build_post(context: NodeContext, url: str, n8n_type: str, **config: Any) -> ConvertedNode:
    if FILL_IN in url:
        context.add_warning(f"Replace `{FILL_IN}` in its `url`.")
    credential = declare_http_credential(context, n8n_type, find_hosts(url))
    return ConvertedNode("http", {"method": "POST", "url": url, "credential": credential, **config})


def convert_whatsapp(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "message")
    parameters.require("operation", "sendTemplate", "send")
    parameters.require("messageType", "text")
    parameters.require("messagingProduct", "whatsapp")
    recipient = parameters.get("recipientPhoneNumber", "")
    if is_expression(recipient):
        recipient = f"={{{{ String({convert_to_javascript(recipient)}).replace(/[-()+]/g, '') }}}}"
    else:
        recipient = re.sub(r"[-()+]", "", str(recipient))
    text = {"body": parameters.get("textBody", "")}
    if (has_preview := parameters.get("additionalFields.previewUrl")) is not None:
        text["preview_url"] = has_preview
    sender = parameters.get("phoneNumberId") or FILL_IN
    url = join_templates("https://graph.facebook.com/v13.0/", sender, "/messages")
    body = {"messaging_product": "whatsapp", "to": recipient, "type": "text", "text": text}
    return _build_post(context, url, "whatsAppApi", json=body)


def convert_twilio(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "sms")
    parameters.require("operation", "send")
    form = {"From": parameters.get("from", ""), "To": parameters.get("to", "")}
    if parameters.get_literal("toWhatsapp", False):
        form = {name: join_templates("whatsapp:", number) for name, number in form.items()}
    form["Body"] = parameters.get("message", "")
    if callback := parameters.get("options.statusCallback"):
        form["StatusCallback"] = callback
    url = f"https://api.twilio.com/2010-04-01/Accounts/{FILL_IN}/Messages.json"
    return _build_post(context, url, "twilioApi", form=form)


def convert_discord(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("authentication", "botToken", "webhook")
    parameters.require("operation", "sendLegacy")
    options = {
        name: parameters.get(f"options.{name}") for name in ("username", "avatar_url", "tts")
    }
    waits = parameters.get_literal("options.wait", False)
    config = {
        "method": "POST",
        "url": "={{ $credential }}",
        "credential": declare_credential(
            context, "discordWebhookApi", type="value", hosts=["discord.com"]
        ),
        "query": {"wait": True} if waits else None,
        "json": {"content": parameters.get("content", "")}
        | {k: v for k, v in options.items() if v},
        "output": None if waits else {"success": True},
    }
    return ConvertedNode("http", config)


def convert_mattermost(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "message")
    parameters.require("operation", "post")
    body = {"channel_id": parameters.get("channelId", ""), "message": parameters.get("message", "")}
    if root_id := parameters.get("otherOptions.root_id"):
        body["root_id"] = root_id
    return _build_post(
        context, f"https://{FILL_IN}.invalid/api/v4/posts", "mattermostApi", json=body
    )


def convert_twitter(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "tweet")
    parameters.require("operation", "create")
    body = {"text": parameters.get("text", "")}
    if media_id := parameters.get("additionalFields.attachments"):
        body["media"] = {"media_ids": [media_id]}
    url, output = "https://api.twitter.com/2/tweets", "={{ $response.body.data }}"
    return _build_post(context, url, "twitterOAuth2Api", json=body, output=output)


WHATSAPP = NodeMapping(convert_whatsapp, 1.1)
TWILIO = NodeMapping(convert_twilio, 1)
DISCORD = NodeMapping(convert_discord, 2, min_version=2)
MATTERMOST = NodeMapping(convert_mattermost, 1)
TWITTER = NodeMapping(convert_twitter, 2, min_version=2)
