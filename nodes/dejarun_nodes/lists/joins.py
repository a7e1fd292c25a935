"""Join algorithms that compute the input indexes of each `merge` output item."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import zip_longest
from typing import Literal, TypeAlias

Join = Literal["inner", "left", "right", "outer", "left_only", "right_only"]
SemiJoin = Literal["left_matched", "right_matched", "unmatched"]

Row: TypeAlias = tuple[int | None, ...]
"""For each input, the index of its item in this row, if it has one."""

Keys: TypeAlias = Mapping[int, Hashable | None]
"""The key of each item of one input, by index. None matches nothing."""


def join_by_position(inputs: Sequence[range], join: Join) -> list[Row]:
    rows: list[Row] = list(zip_longest(*inputs))
    shortest = min(map(len, inputs))
    start = shortest if join.endswith("_only") else 0
    ends = {"inner": shortest, "left": len(inputs[0]), "right": len(inputs[-1])}
    return rows[start : ends.get(join.removesuffix("_only"))]


def join_by_keys(
    inputs: Sequence[Keys], join: Join, check_count: Callable[[int], None], first_match: bool
) -> list[Row]:
    """Hash-join `inputs` from left to right.

    Rows keep the order of the first input. Rows without an item from it come last.
    """
    rows: list[tuple[Hashable | None, Row]] = [(key, (index,)) for index, key in inputs[0].items()]
    for width, keys in enumerate(inputs[1:], 1):
        table: dict[Hashable | None, list[int]] = {}
        for index, key in keys.items():
            table.setdefault(key, []).append(index)
        table.pop(None, None)
        if first_match:
            table = {key: indexes[:1] for key, indexes in table.items()}
        joined: list[tuple[Hashable | None, Row]] = []
        if not join.endswith("_only"):
            check_count(sum([len(table.get(key, ())) for key, _ in rows]))
        for key, row in rows:
            if key not in table:
                if join in ("left", "outer", "left_only"):
                    joined.append((key, (*row, None)))
            elif not join.endswith("_only"):
                joined += [(key, (*row, index)) for index in table[key]]
        if join in ("right", "outer", "right_only"):
            matched = {i for key in {key for key, _ in rows} for i in table.get(key, ())}
            padding = (None,) * width
            joined += [
                (key, (*padding, index)) for index, key in keys.items() if index not in matched
            ]
        rows = joined
    return [row for _, row in rows]


def select_semi_join(rows: Sequence[Row], join: SemiJoin) -> list[Row]:
    """Return the rows for `join`, given the `rows` of an outer join of two inputs."""
    if join == "unmatched":
        return [row for row in rows if None in row]
    side = 0 if join == "left_matched" else -1
    return [(index,) for index in sorted({row[side] or 0 for row in rows if None not in row})]
