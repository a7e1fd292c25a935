"""Exceptions that end a step for a reason other than its own failure.

Most derive from BaseException, so that a node's `except Exception` cannot swallow them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from dejarun.common.errors import Failure, NodeError
from dejarun.common.items import Json
from dejarun.records.entries import WaitCondition


class WriteRequest(NamedTuple):
    """A write that a step is about to make."""

    item: int
    key: str
    request: Json


class RunPaused(BaseException):
    def __init__(self, waiting: WaitCondition) -> None:
        self.waiting = waiting


class EffectBlocked(BaseException):
    """Raised when the effect policy blocks a step's I/O, after its config was resolved."""


class ConfirmationRequired(BaseException):
    """Raised when a re-run reaches writes that the user has not confirmed."""

    def __init__(self, writes: Sequence[WriteRequest], digest: str) -> None:
        self.writes = writes
        self.digest = digest


class CanceledAfterWrite(asyncio.CancelledError):
    """A cancellation that was deferred until a write finished. `reply` is the write's response."""

    def __init__(self, reply: Json) -> None:
        self.reply = reply


class StepFailed(NodeError):
    """A step's failure, propagating through its enclosing blocks."""

    def __init__(self, failure: Failure, *, only_branch: bool = False) -> None:
        super().__init__(failure.message, kind=failure.kind, in_doubt=failure.kind == "in-doubt")
        self.failure = failure
        self.only_branch = only_branch
        """Set by `on_error: stop_branch`: nodes that do not depend on the step still run."""


def mark_fault_point(name: str) -> None:
    """Mark a fault injection point. Tests replace this function to crash the process there."""
