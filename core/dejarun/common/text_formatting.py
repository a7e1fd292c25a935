"""Formatting of counts and lists in messages."""

from __future__ import annotations

from collections.abc import Sequence

_MAX_LISTED_NAMES = 4


def format_count(number: int, noun: str) -> str:
    """Format `number` with `noun`, as in `1 step` and `1,000 steps`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(names: Sequence[str], max_count: int = _MAX_LISTED_NAMES) -> str:
    """Format up to `max_count` of `names`, as in "`a`, `b` and 3 more"."""
    return join_truncated([f"`{name}`" for name in names], max_count)


def join_truncated(parts: Sequence[str], max_count: int = 5) -> str:
    """Join the first `max_count` of `parts` and count the rest, as in "a, b and 3 more"."""
    shown = list(parts[:max_count])
    if len(parts) > max_count:
        shown.append(f"{len(parts) - max_count:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def format_duration(seconds: float) -> str:
    """Format `seconds` with a unit, as in `250 ms`, `1.5 s`, `3 min` and `2.5 h`."""
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
