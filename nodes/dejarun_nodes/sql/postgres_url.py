"""The connection options for a `postgres` credential."""

from __future__ import annotations

from typing import Any

from dejarun.nodes import ProjectServices
from dejarun.secrets.postgres_url import parse_postgres_url
from dejarun.secrets.server_credentials import PostgresCredential
from dejarun_nodes.credentials import build_credential_error, get_typed_credential

_DEFAULT_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "fallback_application_name": "dejarun",
}


def build_connection_options(services: ProjectServices, name: str) -> dict[str, Any]:
    """Return libpq's options for the credential `name`. Raise NodeError if it is invalid."""
    credential = get_typed_credential(services, name, PostgresCredential, "postgres")
    url = services.secrets.read_credential_value(credential)
    try:
        return _DEFAULT_OPTIONS | parse_postgres_url(
            url, f"the credential `{name}`", services.settings.root, services.secrets, credential
        )
    except ValueError as error:
        raise build_credential_error(str(error)) from None
