"""What a runner needs to know about the earlier segments of its run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

import msgspec

from dejarun.records.entries import Decision, SegmentStarted, Step
from dejarun.workflow.model import Workflow


class ResumeState(msgspec.Struct, frozen=True):
    """The state that a runner inherits from the earlier segments of its run.

    The defaults describe a new run. The recorded steps themselves are in the `StepIndex`.
    """

    is_continuation: bool = False
    """Whether the run had an earlier segment."""
    next_step_id: int = 0
    unfinished_steps: Mapping[str, Sequence[Step]] = {}
    """The steps at which earlier segments stopped, by block prefix."""
    decisions: Mapping[str, Decision] = {}
    """The approval decisions that no step has consumed yet, by step address."""
    debugger_assignments: Mapping[str, list[SegmentStarted]] = {}
    """Variable assignments made in the debugger, by the address of the step that they precede."""
    load_workflow: Callable[[Step], Awaitable[Workflow]] | None = None
    """Returns the version of the workflow that a recorded step ran from."""
