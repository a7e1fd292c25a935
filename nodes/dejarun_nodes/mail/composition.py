"""Encodes an outgoing message.

It uses the `email.mime` classes, because `EmailMessage` decodes encoded words in the values that it
is given, so `=?utf-8?q?=0A?=` in data would become a line break in a header.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from email import encoders
from email.charset import QP, Charset
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.policy import compat32
from email.utils import formataddr, formatdate

from dejarun.nodes import Attachment
from dejarun_nodes.mail.addresses import Mailbox

_LINE_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# The composite types do not allow base64.
_MIME_TYPE = re.compile(r"(?!multipart/|message/)([\w.+-]+)/([\w.+-]+)", re.ASCII)
_MAX_PLAIN_HEADER_LENGTH = 900
_MAX_FILE_NAME_LENGTH = 255


def compose_message(
    mailboxes: Mapping[str, Sequence[Mailbox]],
    subject: str,
    message_id: str | None,
    bodies: Mapping[str, str],
    attachments: Mapping[str, Attachment],
) -> bytes:
    """Return the serialized MIME message.

    `mailboxes` is keyed by header name, and `bodies` by text subtype, the preferred one last.
    """
    message = _join_parts("alternative", [_build_text_part(*body) for body in bodies.items()])
    files = [_build_attachment_part(*attachment) for attachment in attachments.items()]
    message = _join_parts("mixed", [message, *files])
    headers = {
        **{name: ",\n ".join(map(_format_mailbox, entries)) for name, entries in mailboxes.items()},
        "Subject": _encode_text(_LINE_BREAKS.sub(" ", subject).strip(), "Subject"),
        "Date": formatdate(usegmt=True),
        "Message-ID": message_id,
    }
    header_text = "".join(f"{name}: {value}\n" for name, value in headers.items() if value)
    content = message.as_bytes(policy=compat32.clone(linesep="\r\n"))
    return header_text.replace("\n", "\r\n").encode("ascii") + content


def _needs_encoding(text: str) -> bool:
    return not text.isascii() or "=?" in text or len(text) > _MAX_PLAIN_HEADER_LENGTH


def _encode_text(text: str, header_name: str) -> str:
    if not _needs_encoding(text):
        return text
    return Header(text, "utf-8", header_name=header_name).encode()


def _format_mailbox(mailbox: Mailbox) -> str:
    if _needs_encoding(mailbox.name):
        return f"{_encode_text(mailbox.name, 'Reply-To')} <{mailbox.address}>"
    return formataddr(mailbox)


def _join_parts(subtype: str, parts: list[MIMEBase]) -> MIMEBase:
    return parts[0] if len(parts) == 1 else MIMEMultipart(subtype, _subparts=parts)


def _build_text_part(subtype: str, text: str) -> MIMEBase:
    charset = Charset("utf-8")
    charset.body_encoding = QP
    part = MIMEBase("text", subtype, charset="utf-8")
    part.set_payload(text, charset)
    return part


def _build_attachment_part(name: str, attachment: Attachment) -> MIMEBase:
    match = _MIME_TYPE.match((attachment.mime_type or "").lower())
    part = MIMEBase(match[1], match[2]) if match else MIMEBase("application", "octet-stream")
    part.set_payload(attachment.data)
    encoders.encode_base64(part)
    file_name = _LINE_BREAKS.sub(" ", attachment.file_name or name)[-_MAX_FILE_NAME_LENGTH:]
    parameter = ("utf-8", "", file_name) if _needs_encoding(file_name) else file_name
    part.add_header("Content-Disposition", "attachment", filename=parameter)
    return part
