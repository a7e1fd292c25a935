from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated
from uuid import uuid4

from pydantic import Field

from dejarun.nodes import FieldOption, Item, Json, KeyPath, RawConfig, StepContext, require_extra
from dejarun.secrets.server_credentials import SmtpCredential
from dejarun_nodes.credentials import get_typed_credential
from dejarun_nodes.mail.message import (
    RECIPIENT_KEYS,
    MessageConfig,
    MessageNode,
    build_message,
    parse_mailboxes,
    require_mailbox,
)
from dejarun_nodes.output import OutputTemplate, check_output_config, evaluate_output


class EmailSendConfig(MessageConfig):
    credential: Annotated[str, FieldOption.CREDENTIAL]
    """The name of an `smtp` credential."""
    sender: str = Field(alias="from")
    """The sender, as `a@example.com` or `Name <a@example.com>`."""
    into: str | None = None
    """Put `{messageId, response}` in this field of the item."""
    output: OutputTemplate = None
    """The fields of the output item, built from `$response`: `messageId`, `response`, and
    `envelope` with the addresses `from` and `to`."""


class EmailSend(MessageNode[EmailSendConfig]):
    """Sends an e-mail over SMTP for each item, and passes the item on.

    If the server refuses one recipient, nothing is sent. See [E-mail](email.md).
    """

    config = EmailSendConfig
    example = (
        'credential: mail\nfrom: shop@example.com\nto: "{{ $json.email }}"\n'
        'subject: "Order {{ $json.id }}"\ntext: It is on its way.'
    )

    def preserves_fields(self, config: RawConfig) -> bool:
        return "output" not in config

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        return check_output_config(config)

    def build_request(self, config: EmailSendConfig, item: Item, step: StepContext) -> Json:
        get_typed_credential(step.services, config.credential, SmtpCredential, "smtp")
        request = super().build_request(config, item, step)
        _build_envelope(config, step)
        return request

    async def execute(self, config: EmailSendConfig, item: Item, step: StepContext) -> Json:
        with require_extra("email"):
            from dejarun_nodes.mail.smtp import deliver_message

        credential = get_typed_credential(step.services, config.credential, SmtpCredential, "smtp")
        envelope = _build_envelope(config, step)
        sender = require_mailbox(config.sender, ("from",))
        mailboxes = parse_mailboxes(config, step) | {"from": [sender], "bcc": []}
        message_id = f"<{uuid4().hex}@{sender.address.rpartition('@')[2]}>"
        message = await build_message(config, mailboxes, message_id, item, step)
        reply = await deliver_message(
            step.services, credential, sender.address, envelope["to"], message
        )
        return {"messageId": message_id, "response": reply}

    async def build_items(
        self, config: EmailSendConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.output is not None:
            return await evaluate_output(
                step, {**response, "envelope": _build_envelope(config, step)}
            )
        return [Item({**item.json, config.into: response}, item.binary) if config.into else item]


def _build_envelope(config: EmailSendConfig, step: StepContext) -> Json:
    """Return the SMTP envelope. Raise NodeError if an address is invalid."""
    sender, mailboxes = require_mailbox(config.sender, ("from",)), parse_mailboxes(config, step)
    recipients = {mailbox.address: None for key in RECIPIENT_KEYS for mailbox in mailboxes[key]}
    return {"from": sender.address, "to": list(recipients)}
