"""Spelling suggestions for unknown names."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

_MAX_CANDIDATES = 2000
_TYPO_SIMILARITY = 0.75


def find_closest_match(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    folded = {other.lower(): other for other in islice(candidates, _MAX_CANDIDATES)}
    name = name.lower()
    for match in difflib.get_close_matches(name, folded, n=5, cutoff=cutoff):
        # Unrelated words that share a suffix, such as `email` and `fail`, pass `cutoff`.
        if (
            match[:1] == name[:1]
            or match in name
            or name in match
            or difflib.SequenceMatcher(None, match, name).ratio() >= _TYPO_SIMILARITY
        ):
            return folded[match]
    return None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return "; did you mean `x`?" for the closest of `candidates` to `name`, or "."."""
    match = find_closest_match(name, candidates)
    return f"; did you mean `{match}`?" if match else "."
