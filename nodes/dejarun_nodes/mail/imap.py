"""Reads the messages after a cursor from an IMAP mailbox. Importing it loads the driver."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from dejarun.nodes import Json, NodeError
from dejarun.nodes.event_sources import PolledEvent, PollResult
from dejarun.secrets.server_credentials import ImapCredential
from dejarun_nodes.mail.parsing import parse_message

_TIMEOUT_SECONDS = 30
_MAX_MESSAGES_PER_POLL = 50
_MAX_UIDS_PER_COMMAND = 500


class Cursor(msgspec.Struct, frozen=True):
    since: int
    """The Unix time from which messages are new, if `uid_validity` is not the mailbox's."""
    uid_validity: int | None = None
    last_uid: int = 0


class MailboxReader(NamedTuple):
    credential: ImapCredential
    password: str
    tls_context: ssl.SSLContext
    mailbox: str
    max_bytes: int

    def read_messages(self, stored_cursor: Json) -> PollResult:
        """Return the next messages, oldest first. It blocks, and changes nothing on the server."""
        credential = self.credential
        try:
            client = IMAPClient(
                credential.host,
                credential.server_port,
                ssl=credential.security == "tls",
                ssl_context=self.tls_context,
                timeout=_TIMEOUT_SECONDS,
            )
            try:
                client.normalise_times = False
                if credential.security == "starttls":
                    client.starttls(self.tls_context)
                is_ascii = f"{credential.username}{self.password}".isascii()
                login = client.login if is_ascii else client.plain_login
                login(credential.username, self.password)
                events = list(self._iter_events(client, msgspec.convert(stored_cursor, Cursor)))
                with suppress(IMAPClientError, OSError):
                    client.logout()
                return PollResult(events, has_more=bool(events))
            finally:
                with suppress(OSError):
                    client.shutdown()
        except (IMAPClientError, OSError) as error:
            server = f"{credential.host}:{credential.server_port}"
            message = f"Cannot read `{self.mailbox}` on {server}: {error}"
            raise NodeError(message, kind="imap") from None

    def _iter_events(self, client: Any, cursor: Cursor) -> Iterator[PolledEvent]:
        uid_validity = client.select_folder(self.mailbox, readonly=True)[b"UIDVALIDITY"]
        if uid_validity != cursor.uid_validity:
            cursor = Cursor(cursor.since, uid_validity, _find_last_uid_before(client, cursor.since))
            yield PolledEvent(msgspec.to_builtins(cursor), None)
        # `N:*` matches the last message even if its UID is below N.
        matches = client.search(["UID", f"{cursor.last_uid + 1}:*"])
        uids = sorted(uid for uid in matches if uid > cursor.last_uid)[:_MAX_MESSAGES_PER_POLL]
        metadata = client.fetch(uids, ["INTERNALDATE", "RFC822.SIZE"])
        total_bytes = 0
        for uid in uids:
            if uid not in metadata:  # another client deleted it
                continue
            size, received = metadata[uid][b"RFC822.SIZE"], metadata[uid][b"INTERNALDATE"]
            if total_bytes and total_bytes + size > self.max_bytes:
                return
            total_bytes += size
            fields = {"uid": uid, "received": f"{received.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"}
            section = "HEADER" if size > self.max_bytes else ""
            if section:
                fields["problem"] = (
                    f"The message has {size:,} bytes, over `limits.request_bytes`, so only its "
                    "headers were read."
                )
            response = client.fetch([uid], [f"BODY.PEEK[{section}]"]).get(uid, {})
            if (data := response.get(f"BODY[{section}]".encode())) is not None:
                cursor = Cursor(max(cursor.since, int(received.timestamp()) + 1), uid_validity, uid)
                yield PolledEvent(msgspec.to_builtins(cursor), parse_message(data, fields))


def _find_last_uid_before(client: Any, since: int) -> int:
    """Return the UID that precedes the first message received at or after the Unix time `since`.

    If there is no such message, return the mailbox's last UID.
    """
    if not since:
        return 0
    # Read first, so that a message that arrives between the two searches is after it.
    last_uid: int = max(client.search(["UID", "*"]), default=0)
    # SINCE compares dates in the server's time zone.
    first_date = (datetime.fromtimestamp(since, UTC) - timedelta(days=1)).date()
    uids: list[int] = sorted(client.search(["SINCE", first_date]))
    for start in range(0, len(uids), _MAX_UIDS_PER_COMMAND):
        dates = client.fetch(uids[start : start + _MAX_UIDS_PER_COMMAND], ["INTERNALDATE"])
        for uid in sorted(dates):
            if dates[uid][b"INTERNALDATE"].timestamp() >= since:
                return int(uid) - 1
    return last_uid
