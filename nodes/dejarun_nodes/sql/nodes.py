from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import field_validator

from dejarun import encode_json
from dejarun.nodes import (
    ActionNode,
    Attachment,
    Config,
    Effects,
    FieldOption,
    HandleNode,
    Item,
    Json,
    KeyPath,
    KeyRoles,
    NodeError,
    RawConfig,
    StepContext,
    require_extra,
    store_binary,
)
from dejarun_nodes.files.paths import get_display_path, resolve_allowed_path, resolve_writable_path
from dejarun_nodes.output import OutputTemplate, check_output_config, evaluate_output
from dejarun_nodes.sql.results import build_sql_error
from dejarun_nodes.sql.sqlite import SqliteDatabase
from dejarun_nodes.sql.statements import DIALECTS, list_query_errors, split_statements

if TYPE_CHECKING:
    from dejarun_nodes.sql.postgres import PostgresDatabase

_IN_MEMORY = ":memory:"
_DATABASE_URL = re.compile(r"\s*([a-z][a-z0-9+._:-]+://|(file|sqlite3?|jdbc):)", re.IGNORECASE)
_SOURCE_ERROR = "A `sql.open` takes either `path`, for SQLite, or `credential`, for PostgreSQL."


@dataclass(frozen=True)
class Connection:
    """The handle of a `sql.open`."""

    database: SqliteDatabase | PostgresDatabase


class SqlOpenConfig(Config):
    path: str | None = None
    """The SQLite file, relative to the workflow's. The first write creates it."""
    credential: Annotated[str | None, FieldOption.CREDENTIAL] = None
    """Instead of `path`: a `postgres` credential, whose value is the connection URL."""
    read_only: bool = False
    """Refuse every write through this connection."""
    compat: Literal["n8n"] | None = None
    """PostgreSQL: give columns as n8n does: `bigint` as text, and dates and timestamps in UTC with
    milliseconds."""

    @field_validator("path")
    @classmethod
    def _reject_url(cls, path: str | None) -> str | None:
        if path and _DATABASE_URL.match(path):
            raise ValueError(
                "write the path of a SQLite file, such as `shop.db`, not a URL. "
                "PostgreSQL needs a `credential`"
            )
        return path


class SqlOpen(HandleNode[SqlOpenConfig]):
    """Opens a SQLite or PostgreSQL database for `sql` nodes, and passes its input on.

    The connection is a live handle: a resume or re-run opens it again, with the config that this
    node had in the run. Temporary tables, and a database with `path: ":memory:"`, do not survive
    that. Foreign keys are enforced. See [Databases](databases.md).
    """

    config = SqlOpenConfig
    example = "path: shop.db"

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        if (config.get("path") is None) == (config.get("credential") is None):
            yield (), _SOURCE_ERROR

    @asynccontextmanager
    async def open(self, config: SqlOpenConfig, step: StepContext) -> AsyncIterator[Connection]:
        database = _create_database(config, step)
        try:
            await database.check_connection()
            yield Connection(database)
        finally:
            await database.close()


def _create_database(config: SqlOpenConfig, step: StepContext) -> SqliteDatabase | PostgresDatabase:
    if config.credential is not None:
        with require_extra("postgres"):
            from dejarun_nodes.sql.postgres import PostgresDatabase
        return PostgresDatabase(
            step.services, config.credential, read_only=config.read_only, is_n8n=bool(config.compat)
        )
    if config.path is None:
        raise build_sql_error(_SOURCE_ERROR, ())
    resolve_path = resolve_allowed_path if config.read_only else resolve_writable_path
    path = None if config.path == _IN_MEMORY else resolve_path(config.path, step)
    if path is None and step.is_reopening:
        step.warn(f"`{step.definition.id}` is in memory and was opened again, so it is empty now.")
    name = get_display_path(path, step) if path else _IN_MEMORY
    return SqliteDatabase(path, name, step.services.limits.items, read_only=config.read_only)


class SqlConfig(Config):
    connection: Annotated[str, FieldOption.STATIC]
    """The id of a `sql.open` above."""
    query: Annotated[str, FieldOption.RAW]
    """One or more statements, which take effect together or not at all. It takes no expressions."""
    params: dict[str, Any] | list[Any] = []
    """The values to bind: a mapping for `:name`, or a list for `?`. A list or mapping as a value is
    bound as JSON text, which `json_each` reads."""
    rows: list[dict[str, Any] | list[Any]] | None = None
    """A batch: the statement runs once with each entry as its parameters, all in one transaction.
    `params` adds the names that all entries share."""
    require_match: bool = False
    """Fail if the query neither gives nor changes a row, as an `UPDATE` of a missing row does."""
    into: str | None = None
    """Keep the item, and put `{rows, changes}` in this field."""
    output: OutputTemplate = None
    """The output items, built from `$response`: `rows` and `changes`."""


class Sql(ActionNode[SqlConfig]):
    """Runs a query for each item.

    Each row of the last statement becomes an item, with any BLOB as binary data. A statement that
    has no result, such as an `INSERT` without `RETURNING`, passes the item on. A query that only
    selects is a read, and any other a write. Each item's write is committed on its own: to load
    many rows quickly, `aggregate` them and pass them as `rows`.
    """

    config = SqlConfig
    example = (
        "connection: db\nquery: SELECT * FROM orders WHERE customer = :id\n"
        "params:\n  id: ={{ $json.id }}"
    )
    key_roles = KeyRoles(handles=("connection",))

    def effects(self, config: RawConfig) -> Effects:
        query = config.get("query")
        # The dialect is unknown until the connection is open, so a read must be one in both.
        reads = isinstance(query, str) and all(
            statement.is_read_only
            for dialect in DIALECTS
            for statement in split_statements(query, dialect)
        )
        return Effects.READS if reads else Effects.WRITES

    def check_config(self, config: RawConfig) -> Iterator[tuple[KeyPath, str]]:
        yield from check_output_config(config)
        if isinstance(query := config.get("query"), str):
            has_rows = config.get("rows") is not None
            errors = [list_query_errors(query, dialect, has_rows=has_rows) for dialect in DIALECTS]
            if all(errors):
                yield from ((("query",), error) for error in errors[0])

    def build_request(self, config: SqlConfig, item: Item, step: StepContext) -> Json:
        step.services.secrets.reject_markers(encode_json(config.params), "`params`")
        step.services.secrets.reject_markers(encode_json(config.rows), "`rows`")
        keys = config.model_fields_set - {"into", "output"}
        return {key: value for key, value in config if key in keys}

    async def execute(self, config: SqlConfig, item: Item, step: StepContext) -> Json:
        connection = await step.get_handle(config.connection)
        if not isinstance(connection, Connection):
            message = f"`{config.connection}` is not a `sql.open`."
            raise NodeError(message, kind="no-handle", field=("connection",), retryable=False)
        if "{{ $" in config.query or "{{$" in config.query:
            step.warn("`query` takes no expressions, so its `{{ }}` stayed text. Use `params`.")
        database, batch = connection.database, _merge_shared_parameters(config)
        if errors := list_query_errors(config.query, database.dialect, has_rows=batch is not None):
            raise build_sql_error(errors[0])
        statements = split_statements(config.query, database.dialect)
        rows, changes = await database.run(statements, config.params, batch, step.is_writing)
        if config.require_match and not (rows or changes):
            raise NodeError(
                "The query matched no row, and `require_match` is set.",
                kind="no-match",
                summary="no row matches",
                field=("query",),
            )
        blobs = {name for row in rows or () for name, value in row.items() if type(value) is bytes}
        for row in rows or ():
            for name in blobs:
                if type(row[name]) is bytes:
                    row[name] = store_binary(step, Attachment(row[name]))
        return {"rows": rows, "changes": changes, "blobs": sorted(blobs)}

    async def build_items(
        self, config: SqlConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        if config.output is None:
            return self.parse_response(config, item, response, step)
        result = {"rows": response["rows"] or [], "changes": response["changes"]}
        return await evaluate_output(step, result)

    def parse_response(
        self, config: SqlConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        rows = response["rows"]
        if config.into:
            result = {"rows": rows or [], "changes": response["changes"]}
            return [Item({**item.json, config.into: result}, item.binary)]
        if rows is None:
            return [item]
        blobs = response["blobs"]
        return [_build_blob_item(row, blobs) if blobs else Item(row) for row in rows]


def _build_blob_item(row: dict[str, Json], blob_columns: list[str]) -> Item:
    binary = {name: row[name] for name in blob_columns if isinstance(row[name], dict)}
    return Item({name: value for name, value in row.items() if name not in binary}, binary or None)


def _merge_shared_parameters(config: SqlConfig) -> list[Json] | None:
    """Return `rows` with `params` in each entry. `params` wins, so data cannot override it."""
    rows: list[Json] | None = config.rows
    if not (rows and config.params):
        return rows
    if not (isinstance(config.params, dict) and all(isinstance(row, dict) for row in rows)):
        message = "With both `rows` and `params`, `params` and each row must be mappings."
        raise build_sql_error(message, ("params",))
    return [row | config.params for row in rows]
