"""The response bodies of the API, from which msgspec derives their OpenAPI schemas.

`dejarun.reports` builds the bodies, and may add keys. A class name is the published schema name.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from dejarun import Command, Confirmation, Item, Question, RunStatus, StepStatus, WaitCondition


class Waiting(WaitCondition, frozen=True):
    """What a paused run waits for."""


class Error(Struct):
    message: str
    step: str | None
    item: int | None
    line: int | None
    kind: str | UnsetType = UNSET


class Refusal(Struct):
    error: Error
    hint: str | None
    questions: list[Question] | UnsetType = UNSET
    token: str | UnsetType = UNSET
    next_command: Command | UnsetType | None = UNSET


class RunSummary(Struct):
    run: str
    workflow: str
    file: str
    trigger: str
    origin: str
    status: RunStatus
    partial: bool
    attempt: int
    started: float
    ended: float | None
    error: Error | None
    waiting: Waiting | None
    steps_with_failed_items: int
    steps_with_warnings: int
    environment: str | None
    failed_run: str | None


class ListedRun(RunSummary):
    step: str | UnsetType = UNSET


class Runs(Struct):
    runs: list[ListedRun]
    next: str | None


class ResumedRun(Struct):
    run: str
    status: RunStatus
    outcome: str
    message: str | None


class ResumedRuns(Struct):
    runs: list[ResumedRun]
    remaining: list[str]
    stopped: str | None
    replay: dict[str, Any] | UnsetType = UNSET


class StepSummary(Struct):
    step: str
    node: str
    type: str
    status: StepStatus
    attempt: int
    items: int
    started: float
    seconds: float


class RecordedRun(RunSummary):
    steps: list[StepSummary]
    next: int | None


class RecordedStep(StepSummary):
    input: list[Item]
    outputs: dict[str, list[Item]]
    error: Error | None
    config: list[Any] | None
    variables: dict[str, Any]
    logs: list[str]
    warnings: list[str]


class Outcome(Struct):
    run: str
    status: RunStatus
    output: list[Item] | UnsetType = UNSET
    error: Error | UnsetType | None = UNSET
    waiting: Waiting | UnsetType | None = UNSET
    notes: list[str] | UnsetType = UNSET
    warnings: list[str] | UnsetType = UNSET


class RerunResult(Struct):
    run: str | None
    step: str
    status: Literal["completed", "failed", "skipped", "needs-confirmation"]
    verdict: Literal["same", "changed", "fixed", "broken", "still-failing", "new"]
    outputs: dict[str, list[Item]]
    error: Error | None
    notes: list[str]


class Reruns(Struct):
    scratch: bool
    results: list[RerunResult]
    confirmation: Confirmation | UnsetType = UNSET
    summary: dict[str, Any] | UnsetType = UNSET


class ReplayFailure(Struct):
    step: str
    item: int | None
    message: str
    line: int | None


class ReplayWrite(Struct):
    step: str
    change: Literal["added", "removed", "changed"]
    request: Any


class ReplayedRun(Struct):
    run: str
    verdict: Literal["same", "changed", "fixed", "broken", "still-failing", "unverified"]
    failures: list[ReplayFailure]
    writes: list[ReplayWrite]
    unverified: list[str]


class Replays(Struct):
    scratch: bool
    runs: list[ReplayedRun]


class TriggerSummary(Struct):
    id: str
    type: str


class WorkflowSummary(Struct):
    workflow: str
    file: str
    triggers: list[TriggerSummary]


class SkippedOccurrences(Struct):
    reason: str
    first: float
    last: float
    count: int


class ScheduleSummary(Struct):
    workflow: str
    trigger: str
    timing: str
    next: float | None
    skipped: list[SkippedOccurrences]


class FileFault(Struct):
    file: str
    message: str


class Workflows(Struct):
    workflows: list[WorkflowSummary]
    schedules: list[ScheduleSummary]
    faults: list[FileFault]
