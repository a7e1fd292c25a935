"""The connection options of a PostgreSQL history, and its name in messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# A connection that is cut off fails after about 5 s, on the client as on the server.
CLIENT_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "fallback_application_name": "dejarun",
    "client_encoding": "UTF8",
}


def format_location(options: Mapping[str, Any]) -> str:
    """Return a URL for libpq's `options`, without the password."""
    user = f"{options['user']}@" if options.get("user") else ""
    port = f":{options['port']}" if options.get("port") else ""
    return f"postgresql://{user}{options.get('host', '')}{port}/{options.get('dbname', '')}"
