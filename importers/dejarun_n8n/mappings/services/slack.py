"""Slack's operation that posts a message, as `slack.post`."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, NotConvertible
from dejarun_n8n.mappings.services.attribution import drop_attribution
from dejarun_n8n.mappings.templates import join_templates, remove_empty

_CREDENTIAL_TYPES = {"accessToken": "slackApi", "oAuth2": "slackOAuth2Api"}
_OUTPUT = {
    "ok": True,
    "channel": "={{ $response.channel }}",
    "message": "={{ $response.message }}",
    "message_timestamp": "={{ $response.ts }}",
}
_COPIED_OPTIONS = ("link_names", "mrkdwn", "unfurl_links", "unfurl_media", "icon_emoji", "icon_url")


def convert_slack(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("resource", "message")
    parameters.require("operation", "post")
    n8n_type = parameters.get_choice("authentication", "accessToken", _CREDENTIAL_TYPES)
    other = parameters.get_group("otherOptions")
    options = {name: other.get(name) for name in _COPIED_OPTIONS}
    username = other.get("sendAsUser")
    options["username"] = username if n8n_type == "slackApi" else None
    config = {"channel": _read_channel(context), "text": parameters.get("text"), "markup": True}
    if context.version < 2:
        parameters.require("jsonParameters", False)
        options["attachments"] = _read_attachments(context)
        config["thread"] = other.get("thread_ts")
    else:
        drop_attribution(context, "otherOptions.includeLinkToWorkflow", context.version >= 2.1)
        kind = parameters.require("messageType", "text", "text", "block", "attachment")
        attachments, blocks = _read_attachments(context), parameters.get("blocksUi")
        config["blocks"] = blocks if kind == "block" else None
        if kind == "attachment":
            config["text"], options["attachments"] = None, attachments
        config["thread"] = other.get("thread_ts.replyValues.thread_ts")
        options["reply_broadcast"] = other.get("thread_ts.replyValues.reply_broadcast") or None
        profile = other.get_group("botProfile.imageValues")
        key = profile.get_choice(
            "profilePhotoType", "", {"": "icon_url", "image": "icon_url", "emoji": "icon_emoji"}
        )
        options[key] = profile.get(key)
    config["options"] = remove_empty(options)
    if not (config["text"] or config.get("blocks") or options.get("attachments")):
        raise NotConvertible("its message is empty")
    # An OAuth2 token of Slack does not expire, so both kinds are a constant bearer token.
    config["credential"] = context.declare_credential(n8n_type, type="bearer", hosts=["slack.com"])
    config["output"] = _OUTPUT if context.version >= 2 else "={{ $response }}"
    return ConvertedNode("slack.post", remove_empty(config))


def _read_channel(context: NodeContext) -> Any:
    parameters = context.parameters
    if context.version < 2:
        channel = parameters.get("channel", "")
    else:
        parameters.ignore("channelId", "user")
        paths = {"": "", "channel": "channelId", "user": "user"}
        path = parameters.get_choice("select", "", paths)
        mode, channel = parameters.get_locator(path) if path else ("id", "")
        if mode == "url":
            channel = (
                str(parameters.get_literal(f"{path}.value", "")).rstrip("/").rpartition("/")[2]
            )
        elif mode == "username" and not str(channel).lstrip("=").startswith("@"):
            channel = join_templates("@", channel)
    if channel in ("", "="):
        context.add_warning("It names no channel. Fill in `channel`.")
        return "FILL_IN"
    return channel


def _read_attachments(context: NodeContext) -> list[Any]:
    attachments = context.parameters.get("attachments", [])
    if not isinstance(attachments, list) or not all(isinstance(a, dict) for a in attachments):
        raise NotConvertible("`attachments` is not a list of objects")
    return [
        remove_empty({**entry, "fields": dict(entry.get("fields") or {}).get("item")})
        for entry in attachments
    ]


MAPPING = NodeMapping(convert_slack, 2.7)
