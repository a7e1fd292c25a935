"""Evaluates expressions as n8n does, with `sandbox/js/libraries/n8n/expressions.js`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import Json, decode_json
from dejarun.engine.coercions import (
    Coercion,
    CoercionWarnings,
    create_coercion_error,
    map_to_source,
)
from dejarun.engine.n8n.host import N8nHost
from dejarun.engine.n8n.swallowed_errors import can_record_error, record_error
from dejarun.expressions.compiler import Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.instrumentation import Span
from dejarun.expressions.missing_paths import ABSENT, UNDEFINED, get_path_value
from dejarun.expressions.n8n.rewriting import rewrite_expression
from dejarun.expressions.projection import project_fields
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

_Cause = ScriptError | Coercion | str | None
"""An exception, a coercion, the text of a warning, or None for a result that is undefined."""


async def evaluate_expressions(
    step: StepState,
    expressions: Sequence[Expression],
    indexes: Sequence[int],
    names: Mapping[str, Json] | None,
) -> tuple[dict[Expression, list[Json]], list[tuple[Expression, int, NodeError]]]:
    """See `engine.evaluation.evaluate_expressions`. Swallowed errors are recorded on `step`."""
    host = N8nHost(step, indexes, await step.frame.variables.load_values(), names)
    jsons = [host.get_item(row).json for row in range(len(indexes))]
    columns = {e: values for e in expressions if (values := _resolve_bare_path(e, jsons))}
    if not (computed := [e for e in expressions if e not in columns]):
        return columns, []
    requested = [
        (
            rewrite_expression(expression.code.text).text,
            expression.salt,
            _select_conversion(expression),
            project_fields(jsons, expression.code.json_projection),
        )
        for expression in computed
    ]
    results, errors, undefined_rows, warnings, coercions = await host.send_request(
        "n8n", computed, "evaluate", requested, len(jsons)
    )
    for expression, encoded_values in zip(computed, results, strict=True):
        undefined = UNDEFINED if FieldOption.KEEP_UNDEFINED in expression.field_options else None
        columns[expression] = [
            value if type(value) is not list else decode_json(value[0]) if value else undefined
            for value in encoded_values
        ]
    # A later assignment replaces a cause with a more specific one.
    causes: dict[tuple[int, int], _Cause] = {(row, column): None for column, row in undefined_rows}
    for coercion in map(Coercion._make, coercions):
        if coercion.operation == "digits":
            expression = computed[coercion.column]
            code = rewrite_expression(expression.code.text)
            CoercionWarnings.create_for_expression(step, expression, code).add(coercion, None)
        else:
            causes[coercion.row, coercion.column] = coercion
    causes |= {(row, column): ScriptError(*error) for column, row, error, _ in errors}
    fatal = {(row, column) for column, row, _, is_swallowed in errors if not is_swallowed}
    causes |= {(row, column): text for column, row, text in warnings if (row, column) not in fatal}
    failures = []
    for row, column in sorted(causes):
        expression, is_fatal = computed[column], (row, column) in fatal
        if not (is_fatal or can_record_error(step, expression)):
            continue
        error = _build_error(host, expression, row, causes[row, column])
        if error and is_fatal:
            failures.append((expression, row, error))
        elif error:
            record_error(step, expression, indexes[row], error)
    return columns, failures


def _select_conversion(expression: Expression) -> str:
    if expression.is_text_part and FieldOption.STRING_PARTS in expression.field_options:
        return "string"
    if expression.is_text_part:
        return "json" if FieldOption.JSON_PARTS in expression.field_options else "text"
    return "condition" if expression.is_condition else "value"


def _resolve_bare_path(expression: Expression, jsons: list[Json]) -> list[Json] | None:
    """Return the values of an expression such as `$json.a`, unless JavaScript has to convert or
    explain one of them."""
    reference = expression.code.references.bare_reference
    if reference is None or reference.root != "$json" or expression.is_condition:
        return None
    values = [get_path_value(json, reference.path) for json in jsons]
    if expression.is_text_part:
        return values if all(type(value) is str for value in values) else None
    return None if any(value is ABSENT for value in values) else values


def _build_error(
    host: N8nHost, expression: Expression, row: int, cause: _Cause
) -> NodeError | None:
    """Return the error for `cause`, or None for an undefined result that the code allows."""
    text = expression.code.text
    code = rewrite_expression(text)
    if isinstance(cause, ScriptError):
        return host.build_node_error(expression, row, map_to_source(cause, code))
    if isinstance(cause, Coercion):
        return create_coercion_error(host, expression, code, cause)
    if cause is None:
        if error := host.explain_missing_path(expression, row, Span(-1, len(text)), "undefined"):
            return error
        if "?" in text or "undefined" in text:
            return None
    message = cause or "The expression gave undefined"
    return NodeError.for_item(
        host.indexes[row],
        lambda location: f"{message} ({location}).",
        kind="expression",
        summary="an invalid value" if cause else "the expression gave undefined",
        offset=expression.code.offset + len(text) - len(text.lstrip()),
        retryable=False,
    )
