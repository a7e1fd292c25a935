"""Collects the credential declarations that a converted workflow needs."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dejarun.common.errors import UsageError
from dejarun.config.settings import Settings
from dejarun.secrets.credentials import read_credentials
from dejarun_n8n.conversion.identifiers import create_slug, make_unique
from dejarun_n8n.mappings.base import CredentialReference, NotConvertible

Declarations = dict[str, dict[str, Any]]


class CredentialCollector:
    def __init__(self, existing: Mapping[str, Mapping[str, Any]]) -> None:
        """`existing` has the project's declarations, which are reused if they fit."""
        self._existing = existing
        self._names: dict[tuple[str, str], str] = {}
        self.declarations: Declarations = {}
        """The declarations that the project lacks."""

    def declare_credential(self, reference: CredentialReference) -> str:
        """Return the name of the declaration for `reference`."""
        keys = {key: value for key, value in reference.keys.items() if value is not None}
        slug = create_slug(reference.label, "credential", is_ascii=True)
        for name, table in self._existing.items():
            if re.fullmatch(rf"{slug}(_\d+)?", name) and _is_compatible(table, keys):
                return name
        identity = reference.label, json.dumps(keys | {"hosts": None}, sort_keys=True)
        if identity not in self._names:
            name = self._names[identity] = make_unique(slug, {*self._existing, *self.declarations})
            location = {} if "file" in keys else {"env": f"N8N_{name.upper()}"}
            self.declarations[name] = {"type": keys.get("type"), **location, **keys}
        declaration = self.declarations[self._names[identity]]
        if "hosts" in keys:
            declaration["hosts"] = list(
                dict.fromkeys([*declaration.get("hosts", []), *keys["hosts"]])
            )
        return self._names[identity]


def check_declaration(reference: CredentialReference) -> None:
    """Raise `NotConvertible` if the declaration would make `dejarun.toml` invalid."""
    collector = CredentialCollector({})
    collector.declare_credential(reference)
    try:
        read_credentials(Settings(Path(), {"credentials": collector.declarations}))
    except UsageError as error:
        reason = error.message.partition("]: ")[2].rstrip(".")
        raise NotConvertible(f"its credential cannot be declared: {reason}") from None


def _is_compatible(table: Mapping[str, Any], keys: dict[str, Any]) -> bool:
    """Return whether `table` can be an earlier declaration for `keys` that a user filled in."""
    hosts = table.get("hosts", [])
    return table.get("type") == keys.get("type") and all(h in hosts for h in keys.get("hosts", []))


def format_declarations(declarations: Declarations) -> str:
    """Return `declarations` as tables of `dejarun.toml`."""
    tables = (
        f"[credentials.{name}]\n"
        + "".join(f"{key} = {_format_toml_value(value)}\n" for key, value in keys.items())
        for name, keys in declarations.items()
    )
    return "\n".join(tables)


def _format_toml_value(value: Any) -> str:
    """JSON's strings, numbers, booleans and lists are valid TOML, except for a raw U+007F."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
