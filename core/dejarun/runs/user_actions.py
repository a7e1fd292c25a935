"""Lists who resumed, continued, approved or rejected a run, or confirmed a re-run's writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from dejarun.records.effects import Effect
    from dejarun.records.entries import SegmentStarted

ActionKind = Literal["resumed", "continued", "stepped", "approved", "rejected", "confirmed"]
_KINDS_BY_REASON: dict[str, ActionKind] = {
    "resume": "resumed",
    "continue": "continued",
    "step": "stepped",
}


class UserAction(Struct, frozen=True):
    action: ActionKind
    by: str
    at: float
    step: str | None = None
    comment: str | None = None


def list_user_actions(
    segments: Sequence[SegmentStarted], effects: Sequence[Effect]
) -> list[UserAction]:
    """Return the user actions recorded in a run's `segments` and ledger `effects`, oldest first.

    `effects` must include replaced and refused entries.
    """
    actions = []
    for segment in segments:
        if decision := segment.decision:
            kind: ActionKind = "approved" if decision.approved else "rejected"
            actions.append(
                UserAction(kind, decision.by, decision.at, decision.step, decision.comment)
            )
        elif segment.by and segment.reason in _KINDS_BY_REASON:
            actions.append(UserAction(_KINDS_BY_REASON[segment.reason], segment.by, segment.at))
    confirmations: dict[object, UserAction] = {}
    for effect in effects:
        # The writes of one re-run, and their copies after a transfer, share a clock and a seed.
        if effect.confirmed_by:
            confirmations.setdefault(
                (effect.confirmed_by, effect.clock, effect.seed),
                UserAction("confirmed", effect.confirmed_by, effect.at, effect.step),
            )
    return sorted([*actions, *confirmations.values()], key=lambda action: action.at)
