"""Idempotency keys, which make a repeated request start no second run."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, NamedTuple

from dejarun.common.errors import NodeError, UsageError
from dejarun.common.items import Item, Json
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.rerun.target import RerunTarget
from dejarun.workflow.model import Node, Workflow

if TYPE_CHECKING:
    from dejarun.project import Project

log = logging.getLogger(__name__)

_FIELD = "idempotency_key"


class IdempotencyKey(NamedTuple):
    value: Json
    binds_content: bool = False
    """Whether a repeat with other content is an error. The id of an event does not bind it,
    because a redelivery may differ in fields such as the number of attempts."""


async def evaluate_idempotency_key(
    project: Project, workflow: Workflow, trigger: Node, item: Item
) -> IdempotencyKey | None:
    """Evaluate the `idempotency_key` of `trigger` for `item`. Returns None for null or "".

    Raises UsageError if the expression fails or warns, as it does for a missing field: such a
    key could be equal for different events.
    """
    target = RerunTarget(workflow, trigger)
    target.supplied = [item]
    step = await target.create_step_context(project.services, BlockingPolicy())
    try:
        value = await step.evaluate_field(_FIELD, item=0)
        if step.messages and step.messages.warnings:
            raise NodeError(step.messages.warnings[0], summary="a value is missing or inexact")
    except NodeError as error:
        # The message may hold data of the request, and the summary does not.
        location = f"{workflow.source.name}:{step.get_line_number((_FIELD,))}"
        log.warning("%s: a request was refused: `%s` failed: %s", location, _FIELD, error.summary)
        raise UsageError(
            f"The webhook's `{_FIELD}` cannot be computed for this request: {error.summary}."
        ) from None
    return None if value in (None, "") else IdempotencyKey([_FIELD, value])
