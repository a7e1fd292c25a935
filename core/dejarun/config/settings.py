"""Finds a project's root directory, and reads its `dejarun.toml`."""

from __future__ import annotations

import os
import tomllib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dejarun.common.errors import UsageError
from dejarun.common.items import Json
from dejarun.common.plugins import list_plugin_names, load_plugin_class
from dejarun.common.suggestions import format_suggestion
from dejarun.common.text_files import read_text
from dejarun.config.environments import (
    EnvironmentTable,
    HistoryTable,
    convert_to_json,
    merge_credential,
    parse_environments,
)

T = TypeVar("T")

SETTINGS_FILE = "dejarun.toml"
HISTORY_VARIABLE = "DEJARUN_HISTORY"
_ENTRY_POINT_GROUP = "dejarun.settings"
_BUILTIN_TABLES = ("credentials", "files", "history", "limits", "retention", "server", "slack")
_BUILTIN_KEYS = (*_BUILTIN_TABLES, "environments", "n8n", "on_failure", "variables")
_MB = 2**20


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[limits]` table. docs/limits.md describes each entry."""

    file_bytes: int = 8 * _MB
    nesting: int = 100
    yaml_values: int = 500_000
    input_bytes: int = 256 * _MB
    items: int = 1_000_000
    output_bytes: int = 512 * _MB
    iterations: int = 1_000_000
    call_depth: int = 20
    request_bytes: int = 64 * _MB
    reply_bytes: int = 256 * _MB
    import_bytes: int = 1024 * _MB
    log_bytes: int = 1 * _MB
    state_bytes: int = 1 * _MB
    script_seconds: float = 10
    script_bytes: int = 512 * _MB
    confirmation_seconds: float = 600


@dataclass(frozen=True)
class Settings:
    root: Path
    tables: dict[str, Any]
    environment: str | None = None
    """The name of the selected `[environments.NAME]` table."""

    @classmethod
    def from_path(cls, start: Path) -> Settings:
        """Read the settings of the project that contains the file or directory `start`."""
        start = start.resolve()
        directory = start if start.is_dir() else start.parent
        roots = (
            ancestor
            for ancestor in (directory, *directory.parents)
            if (ancestor / SETTINGS_FILE).is_file() or (ancestor / ".git").exists()
        )
        return _read_settings(next(roots, directory))

    def reread_file(self) -> Settings:
        """Return the settings that the project's file contains now."""
        return _read_settings(self.root).select_environment(self.environment)

    def select_environment(self, name: str | None) -> Settings:
        """Return these settings for the environment `name`. Raises UsageError if it is unknown."""
        if name is not None and name not in self.environments:
            suggestion = format_suggestion(name, self.environments)
            raise UsageError(f"{self.file} has no [environments.{name}]{suggestion}")
        return replace(self, environment=name)

    @cached_property
    def environments(self) -> dict[str, EnvironmentTable]:
        return parse_environments(self.file, self.tables.get("environments", {}))

    @property
    def environment_table(self) -> EnvironmentTable:
        return self.environments[self.environment] if self.environment else EnvironmentTable()

    @cached_property
    def shared_variables(self) -> dict[str, Json]:
        """The `[variables]` table."""
        return convert_to_json(self.parse_section("variables", dict[str, Any]))

    @cached_property
    def environment_variables(self) -> dict[str, Json]:
        """The `variables` of the selected environment."""
        return convert_to_json(self.environment_table.variables)

    @property
    def credential_tables(self) -> dict[str, dict[str, Any]]:
        """The `[credentials.NAME]` tables, with the overrides of the selected environment."""
        tables = self.tables.get("credentials", {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise UsageError(f"{self.file}: write each credential as a table, [credentials.NAME].")
        overridden = {name for table in self.environments.values() for name in table.credentials}
        shared = {  # without the tables that leave the location of the value to the environments
            name: table
            for name, table in tables.items()
            if name not in overridden or "env" in table or "file" in table
        }
        return shared | {
            name: merge_credential(tables.get(name, {}), table)
            for name, table in self.environment_table.credentials.items()
        }

    @property
    def on_failure(self) -> str | None:
        """The project's failure handler, as a path relative to `root`."""
        file = self.tables.get("on_failure")
        if file is not None and not (isinstance(file, str) and file):
            raise UsageError(f"{self.file}: `on_failure` must be the path of a workflow file.")
        return file

    @property
    def file(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def history_file(self) -> Path:
        """The SQLite history, which is not used if `has_postgres_history`."""
        override = os.environ.get(HISTORY_VARIABLE)
        if override and not is_database_url(override):
            return Path(override).resolve()
        return self.root / ".dejarun" / "history.db"

    @property
    def history_url(self) -> str | None:
        """The value of `DEJARUN_HISTORY`, if it is a URL."""
        override = os.environ.get(HISTORY_VARIABLE, "")
        return override if is_database_url(override) else None

    @property
    def history_credential(self) -> str | None:
        """The name of the credential that locates the history, unless `DEJARUN_HISTORY` is set."""
        if os.environ.get(HISTORY_VARIABLE):
            return None
        table = self.environment_table.history or self.parse_section("history", HistoryTable)
        return table.credential

    @property
    def has_postgres_history(self) -> bool:
        return self.history_url is not None or self.history_credential is not None

    def parse_section(self, name: str, schema: type[T]) -> T:
        """Convert the table `name` to the msgspec type `schema`. Raise UsageError if invalid."""
        table = self.tables.get(name, {})
        known = getattr(schema, "__struct_encode_fields__", None)
        for key in table if known and isinstance(table, dict) else ():
            if key not in known:  # type: ignore[operator]
                suggestion = format_suggestion(key, known or ())
                raise UsageError(f"{self.file}: [{name}] has no setting `{key}`{suggestion}")
        try:
            return msgspec.convert(table, schema)
        except msgspec.ValidationError as error:
            raise UsageError(f"{self.file}: [{name}]: {str(error).replace('$.', '')}") from None


def is_database_url(location: str) -> bool:
    """Return whether `location` is not a path: it has a scheme, or is a libpq connection string."""
    prefixes = ("postgres:", "postgresql:", "host=", "dbname=", "user=", "service=")
    return "://" in location or location.lstrip().startswith(prefixes)


def _read_settings(root: Path) -> Settings:
    file = root / SETTINGS_FILE
    if not file.is_file():
        return Settings(root, {})
    try:
        settings = Settings(root, tomllib.loads(read_text(file, Limits().file_bytes)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{file}: {error}") from None
    for name in settings.tables:
        if name in _BUILTIN_KEYS:  # validated on use, which spares a scan of entry points
            continue
        schema = load_plugin_class(_ENTRY_POINT_GROUP, name, msgspec.Struct, "settings table")
        if schema is None:
            known = [*_BUILTIN_KEYS, *list_plugin_names(_ENTRY_POINT_GROUP)]
            raise UsageError(f"{file}: there is no table [{name}]{format_suggestion(name, known)}")
        settings.parse_section(name, schema)
    _ = settings.environments, settings.shared_variables, settings.on_failure  # validates them
    return settings
