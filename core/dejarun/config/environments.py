"""The `[variables]` and `[environments.NAME]` tables of `dejarun.toml`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from dejarun.common.errors import UsageError
from dejarun.common.items import Json
from dejarun.common.suggestions import format_suggestion

_NAME = re.compile(r"\w[\w.-]*")


class HistoryTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    credential: str | None = None
    """The name of the `postgres` credential that locates the history. None selects SQLite."""


class EnvironmentTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    variables: dict[str, Any] = {}
    credentials: dict[str, dict[str, Any]] = {}
    history: HistoryTable | None = None


def parse_environments(file: Path, tables: object) -> dict[str, EnvironmentTable]:
    """Validate the value of `environments` in `file`. Raises UsageError."""
    if not isinstance(tables, dict):
        raise UsageError(f"{file}: write each environment as a table, [environments.NAME].")
    environments = {}
    for name, table in tables.items():
        location = f"{file}: [environments.{name}]"
        if not _NAME.fullmatch(name):
            raise UsageError(f"{location}: a name may hold only letters, digits, `_`, `.` and `-`.")
        known = EnvironmentTable.__struct_fields__
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                raise UsageError(
                    f"{location} has only `variables`, `credentials` and `history`, "
                    f"not `{key}`{format_suggestion(key, known)}"
                )
        try:
            environments[name] = msgspec.convert(table, EnvironmentTable)
        except msgspec.ValidationError as error:
            raise UsageError(f"{location}: {str(error).replace('$.', '')}") from None
    return environments


def convert_to_json(variables: Mapping[str, Any]) -> dict[str, Json]:
    """Return TOML `variables` as JSON values. Dates and times become ISO 8601 strings."""
    values: dict[str, Json] = msgspec.json.decode(msgspec.json.encode(variables))
    return values


def merge_credential(shared: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    """Merge an environment's credential table `override` into the project's table `shared`.

    A different `type` discards all of `shared`. Either `env` or `file` replaces both.
    """
    if override.get("type", shared.get("type")) != shared.get("type"):
        return dict(override)
    replaced = ("env", "file") if "env" in override or "file" in override else ()
    return {key: value for key, value in shared.items() if key not in replaced} | dict(override)


def describe_environment(name: str | None) -> str:
    return "no environment" if name is None else f"the environment `{name}`"
