"""Which HTTP headers hold a secret, judged by their lower-case name."""

from __future__ import annotations

import re

SECRET_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})

_API_KEY = re.compile(r"(?:api|access|app|application|auth|functions|subscription)[-_]?key$")
_AUTHENTICATION = re.compile(
    r"(?:token|secret|password|passphrase|credentials?|authorization|authentication"
    r"|(?:^|[-_])(?:auth|jwt|jwt-assertion)|(?:secret|private|webhook)[-_]?key)$"
)


def is_secret_header(name: str) -> bool:
    """Return whether the header `name` is masked in both requests and responses.

    Returns False for token headers, because a later request can need one, as for pagination.
    """
    return name in SECRET_HEADERS or bool(_API_KEY.search(name))


def is_secret_request_header(name: str) -> bool:
    """Return whether the header `name` is secret in an incoming webhook request."""
    is_identifier = "idempotency" in name
    return not is_identifier and (is_secret_header(name) or bool(_AUTHENTICATION.search(name)))
