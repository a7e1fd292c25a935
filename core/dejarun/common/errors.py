"""Exception classes, and the structs that record problems and failures."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from dejarun.common.decisions import Question, ResumeOptions, format_answer_commands
from dejarun.common.items import Json, KeyPath


class Problem(msgspec.Struct, frozen=True):
    """An error or warning in a workflow file. Positions are 1-based, columns in code points."""

    file: str
    line: int
    column: int
    severity: Literal["error", "warning"]
    code: str
    message: str
    end_line: int
    end_column: int
    node: str | None = None
    suggestion: str | None = None
    """Replacement text for the range that would fix the problem."""
    quote: str = ""
    """The source line, truncated for display."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


class Failure(msgspec.Struct):
    """Why a step failed."""

    step: str
    item: int | None
    message: str
    line: int | None
    column: int | None = None
    file: str | None = None
    kind: str = "error"
    summary: str = ""
    """A short description of the failure's category. It contains no value from the data."""
    details: dict[str, Json] | None = None

    @property
    def needs_decision(self) -> bool:
        return self.kind in ("in-doubt", "needs-decision")

    @property
    def is_rejection(self) -> bool:
        """Whether an approval was rejected or expired, so that there is nothing to fix."""
        return self.kind in ("rejected", "approval-expired")

    @property
    def is_unconditional(self) -> bool:
        """Whether the node fails every item, so that a resume at this step fails again."""
        return self.kind == "fail"

    @property
    def question(self) -> Question | None:
        """The question that stopped the step, which the next resume lists."""
        if self.kind == "needs-decision" and self.details and "question" in self.details:
            return msgspec.convert(self.details["question"], Question)
        return None


class Command(msgspec.Struct, frozen=True):
    """A dejarun command to suggest. Each front end formats it in its own syntax."""

    name: str
    arguments: list[str] = []

    def format_with_prefix(self, prefix: str) -> str:
        return f"{prefix} {shlex.join([self.name, *self.arguments])}"


class DejarunError(Exception):
    """An error with a user-facing `message` and an optional `hint`, the command to try next."""

    def __init__(self, message: str, *, hint: str | Command | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.next_command = hint if isinstance(hint, Command) else None
        self.hint = hint.format_with_prefix("dejarun") if isinstance(hint, Command) else hint


class UsageError(DejarunError):
    """The arguments are invalid, and nothing was changed."""


class NotFound(UsageError):
    """There is no such run, step, node or file."""


class NoRecord(NotFound):
    """No recorded input exists for the node to re-run, so the user must supply input."""


class Conflict(UsageError):
    """The state of the run or confirmation does not allow the operation."""


class InvalidWorkflow(UsageError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = list(problems)


class HistoryError(DejarunError):
    """The history cannot be opened, read or written."""


class NeedsDecision(DejarunError):
    """A resume could repeat an effect or miss a fix, so a person must choose. Nothing was done."""

    def __init__(
        self, run: str, questions: Sequence[Question], token: str, options: ResumeOptions
    ) -> None:
        """Create the error for a refused resume with `options`. `run` is the short run id."""
        super().__init__(
            "\n".join(question.message for question in questions),
            hint=format_answer_commands(f"dejarun resume {run}", questions, options, token),
        )
        self.questions = list(questions)
        self.token = token
        """Pass it with the answers. It is void once the files, attempt or writes change."""
        self.options = options
        self.kind = questions[0].kind
        self.steps = questions[0].steps


class NodeError(Exception):
    """Raised by a node type to fail an item or a step.

    `summary` may be posted in public, so it must contain no value from the data. `field` is the
    path of the offending config value, and `offset` an index into its text. A writing node sets
    `in_doubt` when the write may have happened; otherwise the engine treats it as not performed.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: str = "error",
        summary: str = "",
        field: KeyPath = (),
        offset: int | None = None,
        details: dict[str, Any] | None = None,
        in_doubt: bool = False,
        retryable: bool = True,
        retry_after: float | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.summary = summary or kind.replace("-", " ")
        self.field = field
        self.offset = offset
        self.details = details
        self.in_doubt = in_doubt
        self.retryable = retryable
        self.retry_after = retry_after
        self.file = file
        self.line = line
        self.item: int | None = None
        self._formatters_by_item: dict[int | None, Callable[[str], str]] = {}

    @classmethod
    def for_item(
        cls, index: int, format_message: Callable[[str], str], **options: Any
    ) -> NodeError:
        """Create an error whose message is `format_message("in item INDEX")`."""
        error = cls(format_message(f"in item {index}"), **options)
        error._formatters_by_item[index] = format_message
        return error

    def format_with_location(self, index: int | None, location: str) -> str:
        """Return the message with `location`, such as `in iteration 2`, for item `index`."""
        if format_message := self._formatters_by_item.get(index):
            return format_message(location)
        return f"{location.capitalize()}: {self.message}"

    @property
    def stops_run(self) -> bool:
        """Whether the error stops the run for a user's decision, regardless of `on_error`."""
        return self.in_doubt or self.kind == "needs-decision"
