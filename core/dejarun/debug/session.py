"""The base class and events shared by live and recorded debug sessions."""

from __future__ import annotations

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Literal, Protocol

from dejarun.common.errors import Conflict, DejarunError, Failure
from dejarun.common.items import Json
from dejarun.debug.breakpoints import Breakpoint, Breakpoints, Match
from dejarun.debug.stack_frames import StackFrame
from dejarun.engine.context import StepExecution

if TYPE_CHECKING:
    from dejarun.project import Project

StopReason = Literal["entry", "step", "breakpoint", "pause", "failure", "write", "approval", "end"]


class StepMode(Enum):
    CONTINUE = "continue"
    OVER = "over"
    INTO = "into"
    OUT = "out"

    def get_max_stop_depth(self, depth: int) -> int:
        """Return the maximum block depth at which execution next stops, when the user continues in
        this mode from a stop at `depth`."""
        return {"continue": -1, "over": depth, "into": sys.maxsize, "out": depth - 1}[self.value]


@dataclass
class StopEvent:
    reason: StopReason
    text: str = ""
    """An optional description that supplements `reason`."""
    item: int = 0
    failure: Failure | None = None
    breakpoints: Sequence[Breakpoint] = ()
    stack: list[StackFrame] = field(default_factory=list)
    """The frame of the step, then of each enclosing block."""


class SessionListener(Protocol):
    def on_stopped(self, stop: StopEvent) -> None: ...

    def on_output(self, text: str, *, is_problem: bool = False) -> None: ...

    def on_ended(self, status: int) -> None:
        """Handle the end of the session. `status` is the exit code that `dejarun run` would
        have."""


class Session(ABC):
    def __init__(
        self, project: Project, listener: SessionListener, breakpoints: Breakpoints
    ) -> None:
        self.project = project
        self.listener = listener
        self.breakpoints = breakpoints
        self.stop: StopEvent | None = None
        """The current stop; None while execution is in progress."""
        self.title = ""
        self._task: asyncio.Task[None] | None = None

    @abstractmethod
    def start_execution(self) -> None:
        """Start execution in the background. Call it after the breakpoints are set."""

    @abstractmethod
    def continue_execution(self, mode: StepMode, *, backwards: bool = False) -> None: ...

    @abstractmethod
    def request_pause(self) -> None: ...

    @abstractmethod
    async def close(self, *, cancel: bool = False) -> None:
        """End the session. An unfinished run stays paused, unless `cancel` is set."""

    @abstractmethod
    async def set_variable(self, stack_frame: StackFrame, name: str, user_input: str) -> Json:
        """Assign the value of the expression `user_input` to the variable `name`, and return it."""

    def get_current_stop(self) -> StopEvent:
        if self.stop is None:
            raise Conflict("The run is not stopped.")
        return self.stop

    def _publish_stop(self, stop: StopEvent) -> None:
        stop.stack[0].item = stop.item if stop.item < len(stop.stack[0].step.items) else 0
        self.stop = stop
        self.listener.on_stopped(stop)

    def _run_in_background(self, coroutine: Coroutine[None, None, None]) -> None:
        async def run_and_report_errors() -> None:
            try:
                await coroutine
            except DejarunError as error:
                self.listener.on_output(error.message, is_problem=True)
                self.listener.on_ended(2)
            except Exception:
                self.listener.on_ended(1)  # otherwise the editor would wait indefinitely
                raise

        self._task = asyncio.create_task(run_and_report_errors())

    def _report_warning(self, text: str) -> None:
        self.listener.on_output(text, is_problem=True)

    async def _trigger_breakpoints(
        self, step: StepExecution, matches: Sequence[tuple[Breakpoint, Match, int]]
    ) -> StopEvent | None:
        """Print the matched log points, and return a stop event if any other matched breakpoint
        fires.

        Each entry of `matches` is a breakpoint, its matching items and its hit number.
        """
        stopping = []
        for breakpoint, match, hit in matches:
            if match.error:
                self._report_warning(match.error)
            elif not breakpoint.matches_hit_count(hit):
                continue
            if not breakpoint.message:
                stopping.append((breakpoint, match))
            elif not match.error:
                self.listener.on_output("\n".join(await breakpoint.format_log_lines(step, match)))
        if not stopping:
            return None
        match = stopping[0][1]
        fired = [breakpoint for breakpoint, _ in stopping]
        return StopEvent("breakpoint", match.error or "", match.items[0], breakpoints=fired)


def create_failure_stop(failure: Failure) -> StopEvent:
    return StopEvent("failure", failure.message, failure.item or 0, failure)
