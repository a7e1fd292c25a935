from __future__ import annotations

import time

from dejarun.nodes import Config, ControlNode, Duration, Item, NodeError, Output, StepContext


class ApprovalConfig(Config):
    message: str | None = None
    """The question that the approver sees."""
    deadline: Duration | None = None
    """How long the question stays open, such as `2h`. After that the step fails."""


class Approval(ControlNode[ApprovalConfig]):
    """Pauses the run until a person approves, then passes its input on. A rejection fails the step.

    No process waits meanwhile: the one that records the decision continues the run.
    """

    config = ApprovalConfig
    example = 'message: "Publish {{ $input.all().length }} posts?"\ndeadline: 1d'

    async def execute(self, config: ApprovalConfig, items: list[Item], step: StepContext) -> Output:
        until = None if config.deadline is None else time.time() + config.deadline
        request_approval(step, config.message, until)
        return Output.from_items(items)


def request_approval(step: StepContext, question: str | None, until: float | None) -> None:
    """Pause the run for a decision. Raises NodeError for a rejection, or after `until`."""
    decision = step.control.wait_for_approval(question, until)
    if decision is None:
        message = "Nobody decided before the deadline."
        raise NodeError(message, kind="approval-expired", retryable=False)
    comment = f": {decision.comment}" if decision.comment else "."
    if not decision.approved:
        raise NodeError(f"Rejected by {decision.by}{comment}", kind="rejected", retryable=False)
    step.add_note(f"Approved by {decision.by}{comment}")
