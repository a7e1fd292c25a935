"""Ledger entries of external writes, and confirmation requests for re-runs."""

from __future__ import annotations

from enum import StrEnum

from msgspec import Struct

from dejarun.records.entries import PayloadRef


class EffectState(StrEnum):
    SENDING = "sending"
    """Only the intent is recorded. If its owner is dead, the effect is in doubt."""
    DONE = "done"
    REFUSED = "refused"
    """The write certainly did not happen, so it may be sent again."""
    IN_DOUBT = "in-doubt"
    SKIPPED = "skipped"
    """The write was in doubt, and a user chose not to send it again."""
    TRANSFERRED = "transferred"
    """Another step adopted the write, and a copy under that step's key replaces this entry."""


class Effect(Struct, frozen=True):
    """The ledger entry of one write. `run`, `place` and `key` identify the write."""

    id: int
    run: str
    place: str
    """The step's address, with each iteration identified by its items instead of its index."""
    key: str
    """The item's digest and occurrence, and the index of the write among the item's writes."""
    step: str
    item: int
    state: EffectState
    request: PayloadRef
    reply: PayloadRef | None
    confirmed_by: str | None
    by_rerun: bool
    clock: int
    seed: str
    at: float
    owner: str
    request_fingerprint: str | None = None
    """`compute_fingerprint` of the request. None in an entry that was written in format 1."""
    attempt: int = 0
    """The run's attempt when the entry was stored, or 0 if unknown. Storage assigns it."""
    segment_number: int = 0
    """The run's segment, from 1, when the entry was stored, or 0 if unknown. Storage assigns it."""

    @property
    def in_doubt(self) -> bool:
        return self.state in (EffectState.SENDING, EffectState.IN_DOUBT)

    @property
    def settled(self) -> bool:
        return self.state in (EffectState.DONE, EffectState.SKIPPED)


class PendingConfirmation(Struct, frozen=True):
    """A request to confirm a re-run's writes. `digest` must still match when it is redeemed."""

    token: str
    asker: str
    run: str | None
    step: str
    digest: str
    clock: int
    seed: str
    expires: float
