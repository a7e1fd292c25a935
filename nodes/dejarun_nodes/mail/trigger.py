from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import Annotated

from pydantic import Field

from dejarun.nodes import (
    Config,
    Duration,
    FieldOption,
    Json,
    ProjectServices,
    TriggerNode,
    require_extra,
)
from dejarun.nodes.event_sources import PollResult, PollSource
from dejarun.secrets.server_credentials import ImapCredential
from dejarun_nodes.credentials import get_typed_credential
from dejarun_nodes.mail.tls import create_tls_context


class EmailTriggerConfig(Config):
    credential: Annotated[str, FieldOption.STATIC, FieldOption.CREDENTIAL]
    """The name of an `imap` credential."""
    mailbox: Annotated[str, FieldOption.STATIC] = Field("INBOX", pattern=r"^[^\r\n]+$")
    """The mailbox to watch."""
    every: Annotated[Duration, FieldOption.STATIC] = Field(10, ge=0.1)
    """The interval between polls."""
    include_existing: Annotated[bool, FieldOption.STATIC] = False
    """Also start runs for the messages that the mailbox has when the trigger is first served."""


class EmailTrigger(TriggerNode[EmailTriggerConfig]):
    """Starts one run for each new message of an IMAP mailbox, under `dejarun serve`.

    Its item has `from`, `to`, `subject`, `text` and `html`, and the attachments as binary data. See
    [E-mail](email.md#receiving).
    """

    config = EmailTriggerConfig
    example = "credential: inbox"

    def get_event_source(self, config: EmailTriggerConfig) -> PollSource:
        return PollSource(
            label=f"IMAP {config.mailbox}",
            every=config.every,
            initial_cursor={"since": 0 if config.include_existing else int(time.time())},
            identify=partial(_identify_mailbox, config),
            poll=partial(_poll_mailbox, config),
        )


def _identify_mailbox(config: EmailTriggerConfig, services: ProjectServices) -> Json:
    credential = get_typed_credential(services, config.credential, ImapCredential, "imap")
    return [credential.host, credential.username, config.mailbox]


async def _poll_mailbox(
    config: EmailTriggerConfig, services: ProjectServices, cursor: Json
) -> PollResult:
    with require_extra("email"):
        from dejarun_nodes.mail.imap import MailboxReader

    credential = get_typed_credential(services, config.credential, ImapCredential, "imap")
    reader = MailboxReader(
        credential,
        services.secrets.read_credential_value(credential),
        create_tls_context(services, credential),
        config.mailbox,
        services.limits.request_bytes,
    )
    return await asyncio.to_thread(reader.read_messages, cursor)
