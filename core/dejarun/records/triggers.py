"""Stored trigger state that prevents duplicate runs: idempotency keys and schedule progress."""

from __future__ import annotations

from typing import Literal, NamedTuple

from msgspec import Struct

from dejarun.common.errors import Failure
from dejarun.records.entries import RunStatus


class ScopedKey(NamedTuple):
    """An idempotency key. `scope` names the workflow and trigger; `digest` hashes the content."""

    scope: str
    key: str
    digest: str
    route: str | None = None
    """A webhook's method and path. Equal keys are duplicates if `scope` or `route` is equal, so
    a key survives either a rename of the workflow or trigger, or a change of the path."""


class IdempotencyRecord(NamedTuple):
    run: str
    digest: str
    response: bytes | None
    status: RunStatus
    """The run's current status or, if the run was pruned, its last status."""


class UnhandledStop(NamedTuple):
    """A failure of a run, for which no run of its `on_failure` workflow exists yet."""

    run: str
    segment_number: int
    workflow: str
    environment: str | None
    handler: str
    in_doubt: bool
    error: Failure


class ScheduleId(NamedTuple):
    workflow: str
    trigger: str


class ScheduleState(NamedTuple):
    watermark: float
    """Every occurrence up to this timestamp has been started or skipped."""
    run: str | None
    """The id of the run that the latest occurrence started."""


class SkippedOccurrences(Struct, frozen=True):
    """Consecutive occurrences of a schedule that were skipped for the same reason."""

    reason: Literal["missed", "overlap"]
    first: float
    last: float
    count: int
