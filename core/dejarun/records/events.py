"""The event that is derived from a journal entry."""

from __future__ import annotations

import msgspec

from dejarun.common.errors import Failure
from dejarun.records.entries import WaitCondition


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    cursor: int
    """Pass it as `after` to read the events that follow this one."""
    type: str
    """`run.started`, `step.started`, `step.finished`, `step.failed`, `run.paused`, `run.ended`."""
    run: str
    workflow: str
    attempt: int
    at: float
    status: str
    step: str | None = None
    """With `run` and `attempt`, the address identifies the step's resolved config and result."""
    error: Failure | None = None
    waiting: WaitCondition | None = None
