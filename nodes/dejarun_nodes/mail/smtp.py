"""Delivers one message to an SMTP server. Importing this module loads the driver."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import aiosmtplib

from dejarun.nodes import NodeError, ProjectServices
from dejarun.secrets.server_credentials import SmtpCredential
from dejarun_nodes.mail.tls import create_tls_context

_CONNECT_TIMEOUT_SECONDS = 30
# RFC 5321, section 4.5.3.2.6: a shorter wait for the final reply risks a duplicate.
_DATA_TIMEOUT_SECONDS = 600
_QUIT_TIMEOUT_SECONDS = 1


async def deliver_message(
    services: ProjectServices,
    credential: SmtpCredential,
    sender: str,
    recipients: Sequence[str],
    message: bytes,
) -> str:
    """Send `message` to all `recipients` or to none, and return the server's final reply."""
    password = services.secrets.read_credential_value(credential) if credential.username else None
    is_encrypted = credential.security != "none"
    client = aiosmtplib.SMTP(
        hostname=credential.host,
        port=credential.server_port,
        username=credential.username,
        password=password,
        use_tls=credential.security == "tls",
        start_tls=credential.security == "starttls",
        tls_context=create_tls_context(services, credential) if is_encrypted else None,
        timeout=_CONNECT_TIMEOUT_SECONDS,
    )
    subject, is_transmitting = "the connection", False
    try:
        await client.connect()
        subject = f"the sender {sender}"
        await client.mail(sender)
        for recipient in recipients:
            subject = f"the recipient {recipient}"
            await client.rcpt(recipient)
        subject, is_transmitting = "the message", True
        response = await client.data(message, timeout=_DATA_TIMEOUT_SECONDS)
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=_QUIT_TIMEOUT_SECONDS)
        return response.message.encode(errors="replace").decode()
    except (aiosmtplib.SMTPException, OSError) as error:
        if isinstance(error, aiosmtplib.SMTPAuthenticationError):
            subject = "the login"
        raise _convert_error(error, credential, subject, is_transmitting) from None
    finally:
        client.close()


def _convert_error(
    error: Exception, credential: SmtpCredential, subject: str, is_transmitting: bool
) -> NodeError:
    server = f"{credential.host}:{credential.server_port}"
    if isinstance(error, aiosmtplib.SMTPResponseException) and 400 <= error.code < 600:
        reply = " ".join(error.message.encode(errors="replace").decode().split())
        return NodeError(
            f"{server} refused {subject}, so nothing was sent: {error.code} {reply}",
            kind="smtp",
            summary=f"SMTP {error.code}",
            details={"code": error.code},
            retryable=error.code < 500,
        )
    outcome = (
        "before it confirmed the message, which it may or may not have accepted"
        if is_transmitting
        else f'with `security = "{credential.security}"`, and nothing was sent'
    )
    return NodeError(
        f"The connection to {server} failed {outcome}: {str(error).removesuffix('.')}.",
        kind="connection",
        summary="the SMTP connection failed",
        in_doubt=is_transmitting,
    )
