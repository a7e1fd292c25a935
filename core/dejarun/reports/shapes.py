"""The types of the JSON objects that `dejarun.reports` builds.

docs/commands.md is generated from them, including the docstring of each key. A feature package
declares its own shapes beside the code that builds them.
"""

from typing import Literal, NotRequired, TypedDict

from dejarun.common.decisions import Question
from dejarun.common.errors import Command, Failure, Problem
from dejarun.common.items import Item, Json
from dejarun.nodes.results import Effects
from dejarun.records.entries import Decision, RunStatus, StepStatus, WaitCondition
from dejarun.records.usage import Usage
from dejarun.rerun.result import Confirmation, Verdict


class FailureJson(TypedDict):
    step: str | None
    """The address of the step that failed."""
    item: int | None
    """The index of the input item that failed."""
    message: str
    line: int | None
    column: int | None
    file: str | None
    kind: str
    """The category, such as `http-status` or `in-doubt`."""
    summary: str
    """A short description that contains no value from the data."""
    details: dict[str, Json] | None
    """Depends on `kind`: for example, the request and the response."""


class RunResultJson(TypedDict):
    run: str
    """The run's id."""
    status: RunStatus
    output: list[Item]
    """The items of the last top-level node that ran."""
    error: FailureJson | None
    waiting: WaitCondition | None
    """What a paused run waits for."""
    warnings: list[str]
    """Up to 100 distinct warnings of the steps that this call executed, each as `STEP: message`,
    and then a count of the rest."""
    notes: list[str]


class RunInfoJson(TypedDict):
    run: str
    """The run's id."""
    workflow: str
    """The workflow's name."""
    status: RunStatus
    file: str
    trigger: str
    """The id of the node at which the run started."""
    origin: str
    """`local`, `debug` or `imported`."""
    environment: str | None
    failed_run: str | None
    """For a run of a failure handler, the id of the run that failed."""
    partial: bool
    """Whether the run was started with `--until`."""
    attempt: int
    """1, plus 1 for each resume."""
    started: float
    """Unix time."""
    ended: float | None
    """Unix time."""
    error: FailureJson | None
    waiting: WaitCondition | None
    steps_with_failed_items: int
    """In a completed run, the number of steps in which `on_error` handled a failure."""
    steps_with_warnings: int


class StepSummaryJson(TypedDict):
    step: str
    """The step's address."""
    status: StepStatus
    node: str
    type: str
    """The node's type, or `iteration`."""
    attempt: int
    items: int
    """The number of output items."""
    started: float
    """Unix time."""
    seconds: float
    reason: str | None
    """Why the step was skipped."""


class SegmentJson(TypedDict):
    attempt: int
    reason: str
    """Why the segment started."""
    at: float
    """Unix time."""
    by: str | None
    """The user who started the segment."""
    decision: Decision | None
    """The approval or rejection that started the segment."""
    notes: list[str]


class RecordedRunJson(RunInfoJson):
    legs: list[SegmentJson]
    """The parts of the run. Each start, resume or continuation begins a new one."""
    usage: Usage | None
    """The model calls of all attempts."""
    steps: list[StepSummaryJson]


class RecordedStepJson(StepSummaryJson):
    run: str
    input: list[Item]
    outputs: dict[str, list[Item]]
    """The items of each port."""
    error: FailureJson | None
    effects: str
    """`pure`, `reads`, `undeclared` or `writes`."""
    config: list[Json] | None
    """The resolved config for each item; one for all if it has no expression."""
    variables: dict[str, Json]
    state: dict[str, Json] | None
    """The node's own recorded state, such as a deadline. This is not `$state`."""
    usage: Usage | None
    logs: list[str]
    warnings: list[str]
    notes: list[str]
    tries: list[Failure]
    """The failure of each try that was retried."""
    failed_items: list[Failure]
    """The failures that `on_error` handled."""
    swallowed_errors: list[Failure]
    """The errors that `expressions: n8n` replaced with `undefined`."""


class ChangeJson(TypedDict):
    path: str
    """The location of the value, in JavaScript notation."""
    kind: Literal["added", "removed", "changed"]
    before: Json
    after: Json


class RerunResultJson(TypedDict):
    run: str | None
    """Null if `--input` was used without a recorded run."""
    step: str
    status: Literal["completed", "failed", "skipped", "needs-confirmation"]
    verdict: Verdict
    outputs: dict[str, list[Item]]
    """The items of each port."""
    error: FailureJson | None
    notes: list[str]
    warnings: list[str]
    logs: list[str]
    effects: Effects
    executed: bool
    """False if only the config was resolved."""
    config: list[Json] | None
    """The resolved config for each item, if `executed` is false."""
    variables: dict[str, Json]
    """The variables that the step assigned."""
    changes: list[ChangeJson]
    """Up to 200 differences from the recorded step."""
    more_changes: bool
    confirmation: Confirmation | None
    """The writes that need a confirmation. None of them was sent."""


class RerunsJson(TypedDict):
    scratch: bool
    """Always true: the result is not stored in the run."""
    results: list[RerunResultJson]


class ProblemsJson(TypedDict):
    problems: list[Problem]


class CommandErrorDetailsJson(TypedDict):
    step: str | None
    """The first step that a question concerns."""
    item: None
    message: str
    line: int | None
    """The line of the first problem of an invalid workflow."""
    kind: NotRequired[str]
    """The kind of the first question."""
    steps: NotRequired[list[str]]


class CommandErrorJson(TypedDict):
    error: CommandErrorDetailsJson
    hint: str | None
    """A suggested next command."""
    next_command: Command | None
    """`hint` in parts, if it lists, shows or resumes runs."""
    problems: NotRequired[list[Problem]]
    """The problems of an invalid workflow."""
    questions: NotRequired[list[Question]]
    """The open questions of a refused resume."""
    token: NotRequired[str | None]
    """The value for `resume --token`."""
