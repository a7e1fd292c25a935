"""Records the errors that n8n swallows, as warnings and as located failures of a step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import format_path
from dejarun.expressions.compiler import Expression

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

_MAX_RECORDED_ERRORS = 100


def can_record_error(step: StepState, expression: Expression) -> bool:
    """Whether `expression` has no swallowed error yet, or `step` is below the limit."""
    recorded_count = len(step.messages.swallowed_errors) if step.messages else 0
    return recorded_count < _MAX_RECORDED_ERRORS or _is_first_error(step, expression)


def record_error(step: StepState, expression: Expression, index: int, error: NodeError) -> None:
    """Record that `expression` swallowed `error` for the input item at `index`."""
    key = format_path(expression.path)
    error.item = index
    error.field = expression.path
    error.details = {**(error.details or {}), "key": key}
    failure = step.build_failure(error)
    if failure not in (failures := step.get_messages().swallowed_errors):
        failures.append(failure)
    if _is_first_error(step, expression):
        step.swallowed_errors = {**step.swallowed_errors, expression.salt: error}
        step.warn(f"Line {failure.line}: n8n hides this error in `{key}`: {failure.message}")


def _is_first_error(step: StepState, expression: Expression) -> bool:
    return expression.salt not in step.swallowed_errors
