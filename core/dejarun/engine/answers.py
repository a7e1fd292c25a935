"""Questions that arise only while a step executes, and the answers given to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from dejarun.common import addresses
from dejarun.common.decisions import KEEP, RECHECK, Choice, Question
from dejarun.common.errors import Failure, NodeError


class RecordedQuestion(msgspec.Struct, frozen=True):
    """A question that a step raised, stored as the `details` of its `needs-decision` failure.

    The next resume lists `question`.
    """

    question: Question
    answers: dict[str, str]
    """The answers of the failed attempt, which stay valid while the files are unchanged."""

    @classmethod
    def from_failure(cls, failure: Failure | None) -> Self | None:
        if failure and failure.question:
            return msgspec.convert(failure.details, cls)
        return None


class StepAnswers:
    """The user's answers for one attempt, each for one kind of question at one node."""

    def __init__(self, answers: Mapping[str, str] | None = None, *, keep: bool = False) -> None:
        """Store `answers`, which maps question ids to choice ids.

        With `keep`, an unanswered question that offers KEEP gets that choice, which sends nothing.
        """
        self._answers = dict(answers or {})
        self._keep = keep

    def require_answer(
        self, kind: str, address: str, message: str, choices: Sequence[Choice], *, summary: str
    ) -> Choice:
        """Return the selected choice, or raise a NodeError that records the question."""
        node_path = addresses.strip_iterations(address)
        question_id = f"{kind}:{node_path}"
        for choice in choices:
            if choice.id == self._answers.get(question_id):
                return choice
        if self._keep and KEEP in choices:
            return KEEP
        description = f"`{address}`: {message} The answer applies to all writes of this node."
        question = Question(question_id, kind, description, [address], [RECHECK, *choices])
        details = msgspec.to_builtins(RecordedQuestion(question, self._answers))
        raise NodeError(message, kind="needs-decision", summary=summary, details=details)
