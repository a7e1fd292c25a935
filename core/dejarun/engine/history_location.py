"""Resolving the URL or credential of a PostgreSQL history to connection options."""

from __future__ import annotations

from typing import Any

from dejarun.common.errors import HistoryError, NodeError
from dejarun.common.extras import require_extra
from dejarun.config.settings import HISTORY_VARIABLE, Settings
from dejarun.secrets import Secrets
from dejarun.secrets.server_credentials import PostgresCredential


def resolve_configured_history(settings: Settings, secrets: Secrets) -> dict[str, Any]:
    """Return libpq's options for the PostgreSQL history that `settings` select."""
    if url := settings.history_url:
        return resolve_history_url(url, HISTORY_VARIABLE, settings, secrets)
    return resolve_history_credential(settings.history_credential or "", settings, secrets)


def resolve_history_credential(name: str, settings: Settings, secrets: Secrets) -> dict[str, Any]:
    """Return libpq's options for the credential `name`. Raises HistoryError."""
    try:
        credential = secrets.get_credential(name)
        if not isinstance(credential, PostgresCredential):
            raise NodeError(f"The credential `{name}` must have the type `postgres`.")
        url = secrets.read_credential_value(credential)
    except NodeError as error:
        raise HistoryError(f"The history cannot be opened. {error}") from None
    return resolve_history_url(url, f"the credential `{name}`", settings, secrets, credential)


def resolve_history_url(
    url: str,
    subject: str,
    settings: Settings,
    secrets: Secrets,
    credential: PostgresCredential | None = None,
) -> dict[str, Any]:
    """Return libpq's options for `url`, whose source is `subject`. Raises HistoryError."""
    try:
        with require_extra("postgres"):
            from dejarun.secrets.postgres_url import parse_postgres_url
        return parse_postgres_url(url, subject, settings.root, secrets, credential)
    except (NodeError, ValueError) as error:
        raise HistoryError(f"The history cannot be opened. {error}") from None
