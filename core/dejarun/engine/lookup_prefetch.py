"""Plans which `$('x')` look-ups accompany a sandbox request, so that they need no host call."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from dejarun.common.items import Json
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.projection import Projection, build_projection

_MAX_INLINE_TEXT_LENGTH = 1024


class PlannedLookup(NamedTuple):
    node: str
    pick: str
    """`item`, `first` or `last`."""
    projection: Projection
    """The fields of the item's json that are read. None if the code needs the whole item."""


@lru_cache(maxsize=4096)
def plan_lookups(sources: tuple[ScriptSource, ...]) -> list[PlannedLookup]:
    """Return the look-ups that `sources` make on every evaluation.

    A conditional look-up is left to a host call, because it may be expensive and never needed.
    """
    reference_sets = [source.references for source in sources]
    references = [reference for each in reference_sets for reference in each.nodes]
    is_analyzable = all(each.has_static_lookups for each in reference_sets)
    plan = []
    for node, pick in dict.fromkeys(key for each in reference_sets for key in each.certain_lookups):
        uses = [r for r in references if r.node == node and r.pick in (pick, None)]
        can_project = is_analyzable and all(use.pick for use in uses)
        projection = build_projection(use.field_path for use in uses) if can_project else None
        plan.append(PlannedLookup(node, pick, projection))
    return plan


def project_scalars(json: dict[str, Json], projection: Projection) -> dict[str, Json] | None:
    """Return the fields of `json` in `projection`, or None unless all are small scalars.

    Such a projection is cheap to send for every row, and expressions cannot mutate its values.
    """
    if projection is None:
        return None
    projected = {}
    for key, child_projection in projection.items():
        if key not in json:
            continue
        value_type = type(value := json[key])
        if value_type is dict:
            if (value := project_scalars(value, child_projection)) is None:
                return None
        elif value_type is list or (value_type is str and len(value) > _MAX_INLINE_TEXT_LENGTH):
            return None
        projected[key] = value
    return projected
