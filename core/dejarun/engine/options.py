"""The options and the result of executing a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypedDict

import msgspec

from dejarun.common.errors import Failure
from dejarun.common.items import Item, Json
from dejarun.records.entries import RunStatus, Step, WaitCondition

if TYPE_CHECKING:
    from dejarun.engine.runner import StepInterceptor


class RunOptionsDict(TypedDict, total=False):
    """The keyword arguments of every call that executes a run; see `RunOptions`."""

    by: str | None
    on_step: Callable[[Step], None] | None
    respond: Callable[[Json], bool | None] | None
    longest_sleep: float | None
    clock: int | None
    seed: str | None
    debugger: StepInterceptor | None


class RunOptions(msgspec.Struct, frozen=True):
    by: str | None = None
    """The name of the requesting user, stored in history."""
    on_step: Callable[[Step], None] | None = None
    """Called as each step or iteration starts, and as it ends."""
    respond: Callable[[Json], bool | None] | None = None
    """Receives the response of the first `respond` node; returns False if the caller has gone."""
    longest_sleep: float | None = None
    """A longer `wait` pauses the run instead of holding this process."""
    clock: int | None = None
    """Fixes `$now`, in milliseconds since 1970."""
    seed: str | None = None
    """Fixes `Math.random()`."""
    debugger: StepInterceptor | None = None


@dataclass(frozen=True)
class RunResult:
    run: str
    status: RunStatus
    output: list[Item]
    """The items of the last node that ran."""
    error: Failure | None = None
    waiting: WaitCondition | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """The distinct warnings of the steps that this call executed, as `ADDRESS: message`."""

    @property
    def needs_decision(self) -> bool:
        return self.status is RunStatus.PAUSED or bool(self.error and self.error.needs_decision)
