"""Evaluates the user's expressions: the console, watches, conditions and log points.

The engine evaluates them on a copy of the step context that blocks all external effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dejarun.common.errors import NodeError, UsageError
from dejarun.common.items import Json
from dejarun.engine.context import StepExecution
from dejarun.engine.effect_policies import BlockingPolicy
from dejarun.engine.evaluation import evaluate_expressions
from dejarun.engine.services import Services
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.compiler import Expression
from dejarun.expressions.template import UnclosedExpression, parse_template
from dejarun.sandbox.script_error import ScriptError


def copy_step_context(step: StepExecution) -> StepExecution:
    """Copy `step` with effects blocked, and with separate logs and warnings."""
    run_context = replace(step.run_context, policy=BlockingPolicy(), create_control=None)
    copy = StepExecution(
        run_context, step.frame, step.node, step.id, step.inputs, step.items, step.clock, step.seed
    )
    copy.has_own_input = step.has_own_input
    return copy


def strip_expression_delimiters(user_input: str) -> str:
    """Return the JavaScript in `user_input`, which may use the workflow's expression syntax."""
    user_input = user_input.strip()
    try:
        template = parse_template(user_input) if user_input.startswith(("=", "{{")) else None
    except UnclosedExpression:
        return user_input
    return (
        template.sole_expression.text.strip()
        if template and template.sole_expression
        else user_input.rstrip(";")
    )


async def compile_expression(services: Services, text: str) -> Expression:
    code = ScriptSource(text)
    if not code.references.bare_reference:
        (syntax_error,) = await services.sandbox.run_request(["check", [(text, False)]])
        if syntax_error:
            raise UsageError(
                f"This JavaScript has a syntax error: {ScriptError(*syntax_error).message}."
            )
    return Expression(code, (), frozenset())


async def evaluate_for_items(
    step: StepExecution, expression: Expression, items: Sequence[int]
) -> list[Json]:
    """Evaluate `expression` for each index in `items`. Raises the first failure."""
    columns, failures = await evaluate_expressions(step, [expression], items)
    for _, row, error in failures:
        error.item = items[row]
        raise error
    if swallowed_error := step.swallowed_errors.get(expression.salt):
        step.swallowed_errors = {}
        raise swallowed_error
    return columns[expression]


def format_error(step: StepExecution, error: NodeError) -> str:
    return step.services.secrets.mask_text(error.message)
