"""Building blocks for portable queries."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from typing import Any

NO_LIMIT = 2**62


def format_placeholders(values: Sized) -> str:
    return ", ".join("?" * len(values))


def build_filter(terms: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Return the conjunction of the `terms` whose parameter is not None, and those parameters."""
    active_terms = {term: value for term, value in terms.items() if value is not None}
    return " AND ".join(active_terms) or "TRUE", list(active_terms.values())
