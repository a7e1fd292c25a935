"""Sends a message, or saves a draft, through the Gmail API."""

from __future__ import annotations

from base64 import urlsafe_b64encode
from typing import Annotated

from dejarun import encode_json
from dejarun.nodes import FieldOption, Item, Json, StepContext
from dejarun_nodes.google_api import parse_resource, send_google_request
from dejarun_nodes.mail.addresses import Mailbox
from dejarun_nodes.mail.message import MessageConfig, MessageNode, build_message, parse_mailboxes


class GmailSendConfig(MessageConfig):
    credential: Annotated[str, FieldOption.CREDENTIAL]
    """The name of a `google` or `oauth2` credential."""
    to: str | list[str] = []
    """One address or a list. A value from data must be exactly one address."""
    sender_name: Annotated[str | None, FieldOption.TEXT] = None
    """The name shown with the account's address. Default: the account's."""
    draft: bool = False
    """Save a draft, which needs no recipient, and send nothing."""


class GmailSend(MessageNode[GmailSendConfig]):
    """Sends an e-mail from a Gmail account for each item, or saves a draft.

    Gmail's response replaces the item: `{id, threadId, labelIds}`, or `{id, message}` for a draft.
    See [E-mail](email.md#gmail).
    """

    config = GmailSendConfig
    example = (
        'credential: google\nto: "{{ $json.email }}"\nsubject: "Order {{ $json.id }}"\n'
        "text: It is on its way."
    )

    def build_request(self, config: GmailSendConfig, item: Item, step: StepContext) -> Json:
        parse_mailboxes(config, step, requires_recipient=not config.draft)
        return super().build_request(config, item, step)

    async def execute(self, config: GmailSendConfig, item: Item, step: StepContext) -> Json:
        mailboxes = parse_mailboxes(config, step, requires_recipient=not config.draft)
        if config.sender_name:
            profile = await _call_api(config, "profile", None, step)
            name = " ".join(config.sender_name.split())
            mailboxes["from"] = [Mailbox(name, str(profile.get("emailAddress", "")))]
        # Gmail takes the recipients from the headers, and removes `Bcc` before delivery.
        data = await build_message(config, mailboxes, None, item, step)
        message = {"raw": urlsafe_b64encode(data).decode()}
        if config.draft:
            return await _call_api(config, "drafts", {"message": message}, step)
        return await _call_api(config, "messages/send", message, step)


async def _call_api(config: GmailSendConfig, path: str, body: Json, step: StepContext) -> Json:
    """POST `body` to `path` of the account, or GET `path` if `body` is None."""
    data = None if body is None else encode_json(body)
    response = await send_google_request(
        step, config.credential, f"/gmail/v1/users/me/{path}", data
    )
    return parse_resource(response, step)
