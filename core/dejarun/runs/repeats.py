"""Counts the writes that an attempt sent again, from the ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from dejarun.common.text_formatting import format_count
from dejarun.records.effects import Effect


class RepeatCounter:
    """Counts how many of the writes that a resume allowed to repeat were really sent again.

    An attempt may stop or take another branch before it reaches one.
    """

    def __init__(self, effects: Sequence[Effect], released_ids: Collection[int]) -> None:
        """Store the run's ledger `effects` from before the attempt.

        `released_ids` are the entries that the attempt may send again.
        """
        released = set(released_ids)
        self._released = [effect for effect in effects if effect.id in released]
        self._retained = {
            _get_request_identity(effect) for effect in effects if effect.id not in released
        }
        self._last_id = max(effect.id for effect in effects)

    def build_notes(self, effects: Sequence[Effect]) -> list[str]:
        """Build notes on the repeated writes. `effects` is the run's ledger after the attempt."""
        # An adopted write has a new entry too, which is a copy of a retained one.
        added = [effect for effect in effects if effect.id > self._last_id]
        repeated = self._find_repeated_writes(
            [e for e in added if _get_request_identity(e) not in self._retained]
        )
        doubt_count = sum(effect.in_doubt for effect in repeated)
        notes = []
        if doubt_count:
            notes.append(f"{format_count(doubt_count, 'write')} in doubt: sent again, as asked.")
        if done_count := len(repeated) - doubt_count:
            notes.append(f"Repeated {format_count(done_count, 'write')}, as asked.")
        return notes

    def _find_repeated_writes(self, sent: Sequence[Effect]) -> list[Effect]:
        """Return the earlier ledger entries that the writes in `sent` repeat.

        Entries are paired by step and item, else by request.
        """
        unpaired = {(effect.place, effect.key): effect for effect in self._released}
        repeated, other_requests = [], []
        for effect in sent:
            if earlier := unpaired.pop((effect.place, effect.key), None):
                repeated.append(earlier)
            else:
                other_requests.append(effect.request)
        by_request = defaultdict(list)
        for effect in unpaired.values():
            by_request[effect.request].append(effect)
        return repeated + [by_request[r].pop() for r in other_requests if by_request[r]]


def _get_request_identity(effect: Effect) -> tuple[bytes, int, str]:
    return effect.request, effect.clock, effect.seed
