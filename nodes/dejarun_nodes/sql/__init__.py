"""SQLite and PostgreSQL databases."""

from dejarun_nodes.sql.nodes import Sql, SqlOpen

__all__ = ["Sql", "SqlOpen"]
