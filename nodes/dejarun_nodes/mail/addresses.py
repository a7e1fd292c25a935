"""Strict parsing of addresses, so that one value names exactly one mailbox."""

from __future__ import annotations

import re
from typing import NamedTuple

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LOCAL_PART = re.compile(rf"{_ATOM}(\.{_ATOM})*")
_DOMAIN = re.compile(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
_NAMED_ADDRESS = re.compile(
    r'(?:"(?P<quoted>(?:[^"<>\\]|\\[^<>])*)" *|(?P<name>[^<>]*))<(?P<address>[^<>]*)>'
)
_QUOTED_PAIR = re.compile(r"\\(.)")
_ADDRESS_IN_NAME = re.compile(r"\S@\S+\.\S")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LIST_ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,])+')
_MAX_ADDRESS_LENGTH = 254
_MAX_TEXT_LENGTH = 500


class Mailbox(NamedTuple):
    name: str
    address: str


def split_address_list(text: str) -> list[str]:
    return [entry for entry in _LIST_ENTRY.findall(text) if entry.strip()]


def parse_mailbox(text: str) -> Mailbox | None:
    """Parse `a@example.com` or `Name <a@example.com>`. Return None for any other `text`."""
    name, address = "", text.strip()
    if len(address) > _MAX_TEXT_LENGTH or _CONTROL_CHARACTER.search(address):
        return None
    if match := _NAMED_ADDRESS.fullmatch(address):
        name = (match["name"] or _QUOTED_PAIR.sub(r"\1", match["quoted"] or "")).strip()
        address = match["address"].strip()
        # An unquoted name that holds another address is probably a list of recipients.
        if match["name"] and name.lower() != address.lower() and _ADDRESS_IN_NAME.search(name):
            return None
    local_part, _, domain = address.rpartition("@")
    try:
        # Python's codec is IDNA 2003, which maps these characters to another domain than IDNA 2008.
        if not set("ßς\u200c\u200d").isdisjoint(domain):
            return None
        domain = domain.encode("idna").decode()
    except UnicodeError:
        return None
    address = f"{local_part}@{domain}"
    is_valid = _LOCAL_PART.fullmatch(local_part) and _DOMAIN.fullmatch(domain)
    # A relay may decode an encoded word in the local part into another address.
    if not is_valid or "=?" in local_part or len(address) > _MAX_ADDRESS_LENGTH:
        return None
    return Mailbox(name, address)
