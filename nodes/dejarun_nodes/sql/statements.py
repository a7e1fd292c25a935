"""Splitting and classification of SQL statements."""

from __future__ import annotations

import re
import sqlite3
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

Dialect: TypeAlias = Literal["sqlite", "postgres"]
DIALECTS: tuple[Dialect, ...] = ("sqlite", "postgres")

_COMMON_QUOTED = r"""--[^\n]*|'[^']*'?|"[^"]*"?"""
_SQLITE_QUOTED = re.compile(rf"{_COMMON_QUOTED}|/\*.*?(?:\*/|\Z)|`[^`]*`?|\[[^\]]*\]?", re.DOTALL)
_POSTGRES_QUOTED = re.compile(
    r"/\*|(?<![\w$])(?:[eE]'(?:[^'\\]|\\.|'')*+'?|(\$(?:[^\W\d]\w*)?\$).*?(?:\1|\Z))"
    rf"|{_COMMON_QUOTED}",
    re.DOTALL,
)
_COMMENT_DELIMITER = re.compile(r"/\*|\*/|\Z")
_ATOMIC_BODY_START = re.compile(r"\bBEGIN\s+ATOMIC\b", re.IGNORECASE)
_ATOMIC_BODY_END = re.compile(r"(;|\bATOMIC)\s*END\s*;\Z", re.IGNORECASE)
_CHANGES = re.compile(r"\b(INSERT|UPDATE|DELETE|(?:REPLACE|MERGE)\s+INTO)\b")
_TRANSACTION_CONTROL = re.compile(
    r"\s*(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|PREPARE\s+TRANSACTION)\b"
)


class Statement(NamedTuple):
    text: str
    offset: int
    """The index of the statement's first token in the query."""
    masked_text: str
    """`text` with comments, strings and quoted names replaced by spaces."""

    @property
    def verb(self) -> str:
        return re.split(r"\W", self.masked_text.lstrip("( \t\r\n\f"), maxsplit=1)[0].upper()

    @property
    def is_read_only(self) -> bool:
        """Whether the statement is classified as a read. The database enforces that it is one."""
        if self.verb == "WITH":
            return not _CHANGES.search(self.masked_text.upper())
        return self.verb in ("SELECT", "VALUES", "EXPLAIN", "SHOW", "TABLE")

    @property
    def error_message(self) -> str | None:
        if "{{" in self.masked_text:
            return "`query` takes no expressions. Write `:name` in it, and give `name` in `params`."
        if match := _TRANSACTION_CONTROL.match(self.masked_text.upper()):
            return f"Leave `{match[1]}` out: the statements of a `query` are one transaction."
        return None


@lru_cache(maxsize=256)
def split_statements(query: str, dialect: Dialect) -> tuple[Statement, ...]:
    masked_query = (
        _SQLITE_QUOTED.sub(lambda match: " " * len(match[0]), query)
        if dialect == "sqlite"
        else _mask_postgres_literals(query)
    )
    statements, start = [], 0
    for end in [*(semicolon.end() for semicolon in re.finditer(";", masked_query)), len(query)]:
        text, masked_text = query[start:end], masked_query[start:end]
        if end == len(query) or _is_complete(text, masked_text, dialect):
            if masked_text.replace(";", "").strip():
                statements.append(Statement(text, end - len(masked_text.lstrip()), masked_text))
            start = end
    return tuple(statements)


def list_query_errors(query: str, dialect: Dialect, *, has_rows: bool) -> list[str]:
    statements = split_statements(query, dialect)
    if not statements:
        return ["`query` is empty."]
    if has_rows and len(statements) > 1:
        return ["With `rows`, `query` must be one statement."]
    messages = (statement.error_message for statement in statements)
    return [message for message in dict.fromkeys(messages) if message]


def _is_complete(text: str, masked_text: str, dialect: Dialect) -> bool:
    """Return False if the final semicolon is inside the body of a trigger, function or rule."""
    if dialect == "sqlite":
        return sqlite3.complete_statement(text.replace("\0", " "))
    if _ATOMIC_BODY_START.search(masked_text):
        return bool(_ATOMIC_BODY_END.search(masked_text))
    return masked_text.count("(") <= masked_text.count(")")


def _mask_postgres_literals(query: str) -> str:
    parts, position = [], 0
    while match := _POSTGRES_QUOTED.search(query, position):
        end, depth = match.end(), int(match[0] == "/*")
        while depth and end < len(query):  # block comments nest
            delimiter = _COMMENT_DELIMITER.search(query, end)
            assert delimiter is not None
            end, depth = delimiter.end(), depth + (1 if delimiter[0] == "/*" else -1)
        parts += [query[position : match.start()], " " * (end - match.start())]
        position = end
    return "".join(parts) + query[position:]
