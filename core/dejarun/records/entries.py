"""The entries of a run's append-only journal, and the summary of a run.

They are stored by position, so a new field goes at the end, with a default.
"""

from __future__ import annotations

from enum import StrEnum
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from dejarun.common.errors import Failure
from dejarun.common.items import Json
from dejarun.records.usage import Usage

PayloadRef: TypeAlias = bytes
"""The content hash that identifies a payload; see `payloads`."""

PortRef: TypeAlias = tuple[int, str]
"""A step's id, and one of its ports."""

ITERATION = "iteration"
"""The `type` of the step that records one loop iteration."""

SKIPPED_IN_DEBUGGER = "skipped in the debugger"
"""The `reason` of a step that a user skipped. It stays skipped when the run continues."""


class RunStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    PAUSED = "paused"


class StepStatus(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELED = "canceled"
    WAITING = "waiting"


class Port(Struct, array_like=True, frozen=True, gc=False):
    count: int
    payload: PayloadRef
    """Empty where the items are those of the step's input that `parents` names."""
    parents: list[int | list[int] | None] | None = None
    """For each item, the input items that it came from. None: item i came from input item i."""


class StepMessages(Struct, omit_defaults=True):
    """The logs, warnings and handled failures of a step."""

    logs: list[str] = []
    warnings: list[str] = []
    notes: list[str] = []
    tries: list[Failure] = []
    """The failure of each try that was retried."""
    failed_items: list[Failure] = []
    """The item failures that `on_error` handled."""
    swallowed_errors: list[Failure] = []
    """The errors that `expressions: n8n` swallowed. Their `details` have the config `key`."""
    usage: Usage | None = None
    """The model calls of this execution. A response from an earlier one is not counted again."""

    def list_warnings(self) -> list[str]:
        """Return `warnings`, followed by a warning for the first of `failed_items`."""
        failures = [
            f"passed on with an error: {failure.message}" for failure in self.failed_items[:1]
        ]
        return self.warnings + failures


class Step(Struct, array_like=True, frozen=True, gc=False, tag=0, tag_field="entry"):
    """One execution of a node, or one iteration of a loop.

    A long-running step has two journal entries with one id: one as running, and one when it ends.
    """

    id: int
    address: str
    node: str
    type: str
    status: StepStatus
    attempt: int
    source: int
    """The `number` of the `WorkflowSnapshot` that it ran from."""
    started: int
    """Microseconds since 1970."""
    inputs: tuple[PortRef, ...]
    variables: PayloadRef
    """The variables that differed from the file's defaults when it started."""
    effects: str = "pure"
    clock: int = 0
    """What `$now` was, in milliseconds since 1970."""
    seed: str = ""
    elapsed: int = 0
    """Microseconds."""
    outputs: dict[str, Port] = {}
    announced: bool = False
    """Whether the journal has an earlier entry for it."""
    variables_after: PayloadRef | None = None
    config: PayloadRef | None = None
    """The resolved config for each item. A pure node's is not stored, as it can be derived."""
    error: Failure | None = None
    reason: str | None = None
    """Why it was skipped."""
    messages: StepMessages | None = None
    state: dict[str, Json] | None = None
    """Node state that must survive a restart, such as a deadline."""
    ends: list[PortRef] | None = None
    """For a loop or an iteration: the ports inside it whose items make its output."""
    key: str | None = None
    """For an iteration: its key in the ledger, derived from its items and not its index."""
    digest: str | None = None
    """For an iteration: the fingerprint of its items."""
    total: int | None = None
    """For an iteration: how many the loop has, if that is known."""
    carry: list[PortRef] | None = None
    """For an iteration of a `while` loop: the ports that feed the next one."""
    reads: PayloadRef | None = None
    """The newest `ReadBatch` of the step. None if it read nothing, and in format 1."""
    state_access: PayloadRef | None = None
    """The step's `StateAccess`, if it used `$state` or deduplication keys."""

    @property
    def seconds(self) -> float:
        return self.elapsed / 1e6

    @property
    def usage(self) -> Usage | None:
        return self.messages.usage if self.messages else None

    @property
    def finished(self) -> bool:
        return self.status is StepStatus.COMPLETED or self.status is StepStatus.SKIPPED

    @property
    def item_count(self) -> int:
        return sum(port.count for port in self.outputs.values())

    def count_items(self, port: str) -> int:
        output = self.outputs.get(port)
        return output.count if output else 0


class WaitCondition(Struct, frozen=True):
    """What a paused run waits for."""

    reason: Literal["pause", "approval", "wait"]
    step: str
    message: str | None = None
    """An approval's question. It may hold data."""
    until: float | None = None
    """When the run continues automatically: a wait's end, or an approval's deadline."""


class Decision(Struct, frozen=True):
    step: str
    approved: bool
    by: str
    at: float
    comment: str | None = None


class Handover(Struct, frozen=True, omit_defaults=True):
    """What the worker of an enqueued segment needs from the process that enqueued it."""

    has_caller: bool = False
    has_idempotency_key: bool = False
    answers: dict[str, str] = {}
    """With the following fields, the decisions of a resume."""
    keep: bool = False
    discards_state_updates: bool = False
    released_effects: list[int] = []


class SegmentStarted(Struct, array_like=True, frozen=True, tag=1, tag_field="entry"):
    """Starts a segment: the part of a run that one process executes.

    Only a segment that a resume starts is a new attempt.
    """

    attempt: int
    reason: str
    at: float
    first_step: int
    """Steps with a lower id are from earlier segments."""
    by: str | None = None
    input: PayloadRef | None = None
    variables: dict[str, PayloadRef] = {}
    decision: Decision | None = None
    notes: list[str] = []
    set_before: str | None = None
    """The step from which `variables` apply, if they were set in the debugger."""
    handover: Handover | None = None

    @property
    def is_enqueued(self) -> bool:
        """Whether this entry only enqueued the run, so that the next segment executes it."""
        return self.reason == "queue" or self.handover is not None


class WorkflowSnapshot(Struct, array_like=True, frozen=True, tag=2, tag_field="entry"):
    number: int
    file: str
    name: str
    text: PayloadRef
    modules: dict[str, PayloadRef] = {}
    project_variables: bytes = b"{}"
    """The variables that dejarun.toml supplied, as JSON."""


class StepsDiscarded(Struct, array_like=True, frozen=True, tag=3, tag_field="entry"):
    """A journal entry that removes the steps at `addresses` from the run's current state.

    The steps remain in the attempt that executed them.
    """

    addresses: list[str]


class SegmentEnded(Struct, array_like=True, frozen=True, tag=4, tag_field="entry"):
    attempt: int
    status: RunStatus
    at: float
    error: Failure | None = None
    waiting: WaitCondition | None = None
    notes: list[str] = []
    """Notes on the segment, such as how many writes it repeated."""
    last_step: int | None = None
    """The id of the step whose output is the run's output."""


Entry: TypeAlias = Step | SegmentStarted | WorkflowSnapshot | StepsDiscarded | SegmentEnded

pack_value = msgspec.msgpack.Encoder().encode
unpack_entries = msgspec.msgpack.Decoder(list[Entry]).decode
unpack_refs = msgspec.msgpack.Decoder(dict[str, PayloadRef]).decode


class RunInfo(Struct, frozen=True):
    """The metadata and current status of a run."""

    id: str
    workflow: str
    file: str
    trigger: str
    until: str | None
    """The last node of a partial run."""
    origin: str
    """`local`, `debug` or `imported`."""
    status: RunStatus
    attempt: int
    legs: int
    started: float
    ended: float | None = None
    error: Failure | None = None
    waiting: WaitCondition | None = None
    steps_with_failed_items: int = 0
    """In a completed run, the number of steps in which `on_error` handled an item's failure."""
    steps_with_warnings: int = 0
    """In a completed run, the number of steps that have a warning."""
    environment: str | None = None
    """The `[environments.NAME]` table whose variables and credentials every segment uses."""
    on_failure: str | None = None
    """The workflow file that runs if the current segment fails."""
    failed_run: str | None = None
    """For a run of a failure handler, the id of the run that failed."""

    @property
    def short_id(self) -> str:
        return self.id[:8]

    def format_status(self) -> str:
        """Return the status for a list of runs, such as `completed with failed items`."""
        counts = {
            "failed items": self.steps_with_failed_items,
            "warnings": self.steps_with_warnings,
        }
        problems = " and ".join(name for name, count in counts.items() if count)
        return f"{self.status} with {problems}" if problems else str(self.status)

    @property
    def needs_decision(self) -> bool:
        return self.status is RunStatus.PAUSED or bool(self.error and self.error.needs_decision)
