"""Moving a SQLite history to PostgreSQL, with every row and id, in one transaction."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from dejarun.common.errors import Conflict
from dejarun.storage.postgres.connection import Connection, escape_text
from dejarun.storage.postgres.session import Session
from dejarun.storage.sqlite.moving import SourceHistory, open_source


class CopyResult(NamedTuple):
    target: str
    """The target's URL, without its password."""
    run_count: int


def copy_to_postgres(file: Path, options: Mapping[str, Any]) -> CopyResult:
    """Copy the history `file` to the empty database of libpq's `options`, and make it read-only.

    The source becomes read-only before the target commits, so no crash leaves both writable.
    """
    with closing(Session(options)) as session, open_source(file, session.name) as source:
        try:
            connection = session.call_function(lambda connection: connection)
            session.check_writable()
            connection.execute_script(
                "SELECT set_config(name, '0', FALSE) FROM pg_settings WHERE name IN ("
                "'statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout')"
            )
            connection.execute("BEGIN")
            _lock_empty_tables(connection, source.list_tables(), session.name)
            run_count = _copy_tables(source, connection)
            source.mark_moved(session.name, is_complete=False)
            connection.execute_script("COMMIT")
        except psycopg.Error as error:
            raise session.convert_error(error, "written") from None
        source.mark_moved(session.name, is_complete=True)
        return CopyResult(session.name, run_count)


def _lock_empty_tables(connection: Connection, tables: list[str], name: str) -> None:
    connection.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
    for table in tables:
        if connection.execute(f"SELECT FROM {table} LIMIT 1").rowcount:
            raise Conflict(
                f"The history {name} is not empty: its table `{table}` has rows. Nothing was "
                "copied. Name a new database."
            )


def _copy_tables(source: SourceHistory, connection: Connection) -> int:
    """Copy the rows, continue each id sequence after them, and return the number of runs."""
    tables, last_ids = source.list_tables(), source.read_last_ids()
    for table in tables:
        columns, rows = source.read_table(table)
        if table == "journal":  # event cursors stay valid
            id_index = columns.index("id")
            columns, rows = [*columns, "position"], ((*row, row[id_index]) for row in rows)
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN".encode()
        with connection.driver_connection.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row([escape_text(value) for value in row])
    generated_columns = connection.execute(
        "SELECT table_name::text, column_name::text FROM information_schema.columns"
        " WHERE table_schema = current_schema() AND column_default LIKE 'nextval%'"
    ).fetchall()
    for table, column in generated_columns:
        if table in tables:
            connection.execute(
                f"SELECT setval(pg_get_serial_sequence(?, ?), greatest(max({column}), ?) + 1,"
                f" FALSE) FROM {table}",
                (table, column, last_ids.get(table, 0)),
            )
    connection.execute("UPDATE last_position SET position = ?", (last_ids.get("journal", 0),))
    connection.execute_script("ANALYZE runs, journal, effects, payloads, run_payloads")
    return int(connection.execute("SELECT count(*) FROM runs").fetchone()[0])
