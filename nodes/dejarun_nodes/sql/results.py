"""The results and errors that both database drivers produce."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from dejarun.nodes import KeyPath, NodeError


class Result(NamedTuple):
    rows: list[dict[str, Any]] | None
    """The rows of the last statement, or None if it has no result set."""
    changes: int


def build_rows(
    names: Sequence[str], rows: Sequence[Sequence[Any]], max_rows: int
) -> list[dict[str, Any]]:
    """Convert each of `rows` to a dict keyed by the column `names`.

    Raises NodeError for a duplicate column name, or for more than `max_rows` rows.
    """
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise build_sql_error(f"Two columns are called `{duplicates[0]}`. Rename one with `AS`.")
    if len(rows) > max_rows:
        raise build_sql_error(f"The query gives more than {max_rows:,} rows (`limits.items`).")
    return [dict(zip(names, row, strict=True)) for row in rows]


def build_sql_error(
    message: str, field: KeyPath = ("query",), code: str = "", *, retryable: bool = False
) -> NodeError:
    summary = code or "the query failed"
    return NodeError(message, kind="sql", summary=summary, field=field, retryable=retryable)
