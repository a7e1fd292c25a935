"""Collects the open questions of a resume, and validates the answers and their token."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dejarun.common.decisions import RECHECK, Question, ResumeOptions
from dejarun.common.errors import Command, Conflict, Failure, NeedsDecision, UsageError
from dejarun.common.items import compute_fingerprint
from dejarun.engine.answers import RecordedQuestion
from dejarun.records.effects import Effect
from dejarun.records.entries import RunInfo, Step
from dejarun.workflow.model import Workflow


def compute_token(run: RunInfo, workflows: Iterable[Workflow], effects: Sequence[Effect]) -> str:
    """Return the token that ties a resume's answers to the run's attempt, files and ledger."""
    files = [(workflow.source.text, workflow.modules) for workflow in workflows]
    writes = [(effect.id, effect.state) for effect in effects]
    return compute_fingerprint([run.id, run.attempt, files, writes])[:12]


class QuestionCollector:
    """Answers a resume's questions from its `ResumeOptions`, and collects the unanswered ones."""

    def __init__(
        self,
        run: RunInfo,
        options: ResumeOptions,
        token: str,
        *,
        files_changed: bool,
        has_variables: bool,
        pending_failure: Failure | None = None,
    ) -> None:
        """Create a collector. Raises Conflict if `options` has a token other than `token`.

        `files_changed` is true if the workflow files differ from those of the previous attempt.
        `pending_failure` is the failure at which a debugger is stopped, which is not recorded yet.
        """
        if options.answers and options.token is None:
            raise UsageError("`answers` requires the `token` that came with the questions.")
        if options.token not in (None, token):
            raise Conflict(
                "The workflow or the run has changed since you were asked. Nothing was done.",
                hint=Command("resume", [run.short_id]),
            )
        self.options = options
        self._run = run
        self._token = token
        self._files_changed = files_changed
        self._has_variables = has_variables
        self._pending_failure = pending_failure
        self._unanswered: dict[str, Question] = {}

    def ask_question(self, question: Question) -> str | None:
        """Return the id of the choice that the options select for `question`.

        If they select none, collect the question as unanswered and return None.
        """
        choice_id = self.options.select_choice(question)
        valid_ids = [choice.id for choice in question.choices]
        if choice_id is None:
            self._unanswered.setdefault(question.id, question)
        elif choice_id not in valid_ids:
            raise UsageError(
                f"Question `{question.id}` has no choice `{choice_id}`; "
                f"its choices are {', '.join(valid_ids)}."
            )
        return choice_id

    def ask_recorded_questions(self, stopped_steps: Iterable[Step]) -> dict[str, str]:
        """Ask the questions that stopped the previous attempt, and return their answers.

        An edit of the files voids those questions and their answers. New variables may remove
        their cause, so they are then checked again unless `options` answers them.
        """
        answers: dict[str, str] = {}
        if self._files_changed:
            return answers
        for failure in (self._pending_failure, *(step.error for step in stopped_steps)):
            if (recorded := RecordedQuestion.from_failure(failure)) is None:
                continue
            question = recorded.question
            if self._has_variables and self.options.select_choice(question) is None:
                continue
            choice_id = self.ask_question(question)
            if choice_id and choice_id != RECHECK.id:
                answers |= {**recorded.answers, question.id: choice_id}
        return answers

    def raise_if_unanswered(self) -> None:
        if self._unanswered:
            questions = list(self._unanswered.values())
            raise NeedsDecision(self._run.short_id, questions, self._token, self.options)
