"""The `[credentials.NAME]` tables of `dejarun.toml`, which give a secret's source only."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from dejarun.common.errors import UsageError
from dejarun.common.plugins import list_plugin_names, load_plugin_class
from dejarun.common.suggestions import format_suggestion
from dejarun.config.settings import Settings
from dejarun.secrets.credential_types import BUILTIN_CREDENTIAL_TYPES, Credential, HttpCredential
from dejarun.secrets.hosts import Host

_ENTRY_POINT_GROUP = "dejarun.credentials"
_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_INLINE_SECRET_KEYS = ("value", "token", "password", "secret", "client_secret")


def read_credentials(settings: Settings) -> dict[str, Credential]:
    credentials = {}
    for name, table in settings.credential_tables.items():
        try:
            credentials[name] = _parse_credential(name, table)
        except (ValueError, msgspec.ValidationError) as error:
            reason = str(error).replace("$.", "")
            is_override = name in settings.environment_table.credentials
            prefix = f"environments.{settings.environment}." if is_override else ""
            raise UsageError(f"{settings.file}: [{prefix}credentials.{name}]: {reason}") from None
    return credentials


def _find_credential_class(type_name: str) -> type[Credential]:
    if type_name in BUILTIN_CREDENTIAL_TYPES:
        return BUILTIN_CREDENTIAL_TYPES[type_name]
    from dejarun.secrets.server_credentials import SERVER_CREDENTIAL_TYPES

    credential_class = SERVER_CREDENTIAL_TYPES.get(type_name) or load_plugin_class(
        _ENTRY_POINT_GROUP, type_name, Credential, "credential type"
    )
    if credential_class is None:
        names = [
            *BUILTIN_CREDENTIAL_TYPES,
            *SERVER_CREDENTIAL_TYPES,
            *list_plugin_names(_ENTRY_POINT_GROUP),
        ]
        raise ValueError(f"`type` must be one of {', '.join(names)}.")
    return credential_class


def _parse_credential(name: str, table: dict[str, Any]) -> Credential:
    if not _NAME.fullmatch(name):
        raise ValueError("a name may hold only letters, digits, `_`, `.` and `-`.")
    type_name = str(table.get("type"))
    credential_class = _find_credential_class(type_name)
    fields = [field for field in msgspec.structs.fields(credential_class) if field.name != "name"]
    known = [field.encode_name for field in fields]
    for key in table:
        if key in _INLINE_SECRET_KEYS:
            raise ValueError(f"there is no `{key}`. Say where the value is, with `env` or `file`.")
        if key not in known:
            suggestion = format_suggestion(key, known)
            raise ValueError(f"a {type_name} credential has no `{key}`{suggestion}")
    has_default_hosts = any(field.name == "hosts" and field.default for field in fields)
    if issubclass(credential_class, HttpCredential) and not ("hosts" in table or has_default_hosts):
        raise ValueError('`hosts` is required, as in `hosts = ["api.example.com"]`.')
    for field in fields:
        if field.required and field.encode_name not in table:
            raise ValueError(f"`{field.encode_name}` is required.")
    credential = msgspec.convert({**table, "name": name}, credential_class)
    source_count = bool(credential.env) + bool(credential.file)
    if source_count > 1 or (source_count == 0 and credential.requires_value):
        raise ValueError("say where the value is, with either `env` or `file`.")
    if credential.env and not credential.env.isidentifier():
        raise ValueError("`env` must be the name of an environment variable.")
    for entry in credential.hosts:
        try:
            Host.from_entry(entry)
        except ValueError:
            raise ValueError(
                f"`{entry}` is not a host. Write `api.example.com`, `*.example.com` or "
                "`localhost:8080`, with no path."
            ) from None
    return credential
