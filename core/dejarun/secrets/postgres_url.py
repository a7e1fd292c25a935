"""Converting a PostgreSQL URL to libpq's options. This module imports the driver."""

from __future__ import annotations

import os
import ssl
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dejarun.secrets.server_credentials import PostgresCredential, is_loopback_host
from dejarun.secrets.store import Secrets

_DEFAULT_PORT = 5432


def parse_postgres_url(
    url: str, subject: str, root: Path, secrets: Secrets, credential: PostgresCredential | None
) -> dict[str, Any]:
    """Return libpq's options for `url`, with verified TLS as the default for a remote host.

    Raises ValueError, whose message calls the URL's source `subject`, if `url` is malformed or
    outside the `hosts` of `credential`. Relative paths of certificates start at `root`.
    """
    try:
        if not (url := url.strip()).startswith(("postgresql://", "postgres://")):
            raise ValueError(subject)
        options: dict[str, Any] = conninfo_to_dict(url)
        hosts = (options.get("hostaddr") or options.get("host", "")).split(",")
        port = int(options.get("port", "").split(",")[0] or _DEFAULT_PORT)
        if "@" in options.get("host", "") + options.get("dbname", ""):
            raise ValueError(subject)
    except (psycopg.Error, ValueError):
        # The parser's message is omitted because it can quote a part of the password.
        raise ValueError(
            f"The value of {subject} must be a URL such as "
            "`postgresql://USER:PASSWORD@HOST:5432/DATABASE`, with any `@`, `/`, `%` or space in "
            "the password percent-encoded."
        ) from None
    if credential and not all(credential.is_host_allowed(host, port) for host in hosts):
        raise ValueError(f"The URL of {subject} is not in its `hosts`.")
    is_local = all(host[:1] in ("", "/") or is_loopback_host(host) for host in hosts)
    if not (is_local or os.environ.get("PGSSLMODE")):
        options.setdefault("sslmode", "verify-full")
    if options.get("sslmode") == "verify-full" and not os.environ.get("PGSSLROOTCERT"):
        # The driver's bundled OpenSSL does not know the location of the system's authorities.
        ca_file = secrets.get_variable("SSL_CERT_FILE")
        options.setdefault("sslrootcert", ca_file or ssl.get_default_verify_paths().cafile)
    for key in ("sslrootcert", "sslcert", "sslkey"):
        if options.get(key) not in (None, "system"):
            options[key] = str(root / options[key])
    return options | {"client_encoding": "UTF8"}
