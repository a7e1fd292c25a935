"""The unit of writing to a run: journal entries, payloads and operations, committed atomically."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import Entry, PayloadRef, RunInfo
from dejarun.records.triggers import ScheduleId, ScopedKey


class ClaimRun(Struct, frozen=True):
    """Start the next segment, if the run still has the status and segment count of `expected`."""

    expected: RunInfo
    attempt: int
    owner_id: str
    file: str | None = None
    """The workflow's new file, if it has moved."""
    on_failure: str | None = None
    """The failure handler of the new segment."""


class RequireUnchanged(Struct, frozen=True):
    """Require that the run still has the status and segment count of `expected`."""

    expected: RunInfo


class ClaimIdempotencyKey(Struct, frozen=True):
    """Assign `key` to the run, unless another run has it."""

    key: ScopedKey


class AdvanceSchedule(Struct, frozen=True):
    """Assign `occurrence` to the run, if the schedule's watermark is `expected_watermark`."""

    schedule_id: ScheduleId
    expected_watermark: float
    occurrence: float


class ClaimStop(Struct, frozen=True):
    """Make the run the failure handler of a stop of `run_id`, unless that stop has one."""

    run_id: str
    segment_number: int


class StateUpdate(NamedTuple):
    """A change of one state key from `expected_value` to `value`: JSON, or None if absent."""

    namespace: str
    key: str
    expected_value: bytes | None
    value: bytes | None


class CommitState(Struct, frozen=True):
    """Store the state `updates`, if each key still has its expected value."""

    environment: str
    updates: Sequence[StateUpdate]


Precondition: TypeAlias = (
    ClaimRun | RequireUnchanged | ClaimIdempotencyKey | AdvanceSchedule | ClaimStop | CommitState
)
"""A compare-and-set. If it fails, no part of the batch is stored."""


class CreateRun(Struct, frozen=True):
    run: RunInfo
    owner_id: str


class EnqueueRun(Struct, frozen=True):
    """Make the run pending and unowned, so that any server can claim it."""


class RecordCall(Struct, frozen=True):
    """Record that the run calls `workflow`, so that the run is listed under that workflow too."""

    workflow: str


class BeginEffect(Struct, frozen=True):
    """Store the ledger entry `intent` before its write is sent.

    An existing entry for the write prevents this, unless it is refused or in `replaceable_ids`.
    """

    intent: Effect
    replaceable_ids: Collection[int] = ()


class SettleEffect(Struct, frozen=True):
    """Record the outcome of a write in its ledger entry.

    Fencing never rejects this operation, because only the sender knows the outcome.
    """

    effect_id: int
    state: EffectState
    reply: PayloadRef | None = None


class SkipEffects(Struct, frozen=True):
    """Record a user's decision not to send the in-doubt writes `effect_ids` again."""

    effect_ids: Collection[int]


class ReleaseEffects(Struct, frozen=True):
    """Allow the writes `effect_ids` to be sent again. Their entries remain, marked as replaced."""

    effect_ids: Collection[int]


class TransferEffects(Struct, frozen=True):
    """Move ledger entries to new keys: each of `transfers` replaces the entry with its id.

    The `displaced` entries first get a key that no item has, which frees their current keys.
    """

    transfers: Sequence[Effect]
    displaced: Sequence[Effect] = ()


class MarkStateUpdate(Struct, frozen=True):
    """Record that the run has state updates, which a later segment may have to commit."""


class ClaimDedupeKeys(Struct, frozen=True):
    """Assign to the run, for `seconds`, the deduplication `keys` that no other run holds."""

    environment: str
    scope: str
    keys: Sequence[str]
    seconds: float


class ReleaseUnusedDedupeKeys(Struct, frozen=True):
    """Delete the run's deduplication keys, if its ledger is empty."""


class RequestSlot(Struct, frozen=True):
    """Queue the run for one of the `slot_count` concurrency slots of `scope`, until it ends."""

    scope: str
    slot_count: int


class SendReply(Struct, frozen=True):
    """Relay `response` to the server whose caller waits for the run. Needs a job queue.

    If `has_idempotency_key`, it is also stored for repeated requests.
    """

    response: bytes
    has_idempotency_key: bool


Operation: TypeAlias = (
    EnqueueRun
    | RecordCall
    | BeginEffect
    | SettleEffect
    | SkipEffects
    | ReleaseEffects
    | TransferEffects
    | MarkStateUpdate
    | ClaimDedupeKeys
    | ReleaseUnusedDedupeKeys
    | RequestSlot
    | SendReply
)


class WriteBatch(Struct, frozen=True):
    """The changes to one run that are committed atomically.

    The order is: fencing, `precondition`, `creation`, payloads, entries, operations.
    """

    run_id: str
    segment_number: int | None
    """The fencing token: the run must be running this segment, unless the batch creates or claims
    it. None disables fencing, for a writer that does not own the run, such as a re-run."""
    entries: Sequence[Entry] = ()
    payloads: Mapping[PayloadRef, bytes] = {}
    operations: Sequence[Operation] = ()
    precondition: Precondition | None = None
    creation: CreateRun | None = None


class CommitResult(Struct, frozen=True):
    status: Literal["committed", "precondition-failed", "fenced"]
    """If `fenced`, only the batch's `SettleEffect` operations and their replies were stored."""
    effect_id: int = 0
    """The id of the intent that the batch's `BeginEffect` stored."""
    conflicting_effect: Effect | None = None
    """The entry that prevented the batch's `BeginEffect`. The write must not be sent."""
    key_holders: Mapping[str, str] = {}
    """For the batch's `ClaimDedupeKeys`: the run id of each key that another run holds."""

    @property
    def is_committed(self) -> bool:
        return self.status == "committed"
