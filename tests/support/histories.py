"""Direct access to a project's history, on either back end."""

import os
import sqlite3
from contextlib import closing

import psycopg


def get_postgres_url():
    """Return the URL of the test's history, or None if it is on SQLite."""
    url = os.environ.get("DEJARUN_HISTORY", "")
    return url if url.startswith("postgresql://") else None


def connect_to_history(project_directory):
    if url := get_postgres_url():
        return psycopg.connect(url, autocommit=True, options="-c search_path=dejarun")
    return closing(sqlite3.connect(project_directory / ".dejarun/history.db"))


def list_tables(connection):
    if isinstance(connection, sqlite3.Connection):
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    else:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'dejarun'"
    return [name for (name,) in connection.execute(query).fetchall()]


def select_shared_scope(fixture_name, config):
    """The scope of a fixture that starts a shared process. On PostgreSQL each test has its own URL."""
    return "function" if config.getoption("history") == "postgres" else "module"
