"""Resolves a step's config and runs its scripts, with one sandbox request for all its items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, KeyPath
from dejarun.engine.coercions import (
    Coercion,
    CoercionWarnings,
    create_coercion_error,
    is_coercion_fatal,
    map_to_source,
)
from dejarun.engine.hidden_fields import run_with_hidden_fields
from dejarun.engine.passthrough import restore_passthrough_values
from dejarun.engine.script_host import ScriptHost
from dejarun.expressions.compiler import CompiledConfig, Expression
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.instrumentation import (
    InstrumentedCode,
    instrument_expression,
    instrument_script,
)
from dejarun.expressions.missing_paths import ABSENT, get_path_value
from dejarun.expressions.projection import project_fields
from dejarun.nodes.results import Output, Parents
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

_MAX_IN_PROCESS_ITEMS = 100


async def evaluate_expressions(
    step: StepState,
    expressions: Sequence[Expression],
    indexes: Sequence[int],
    names: Mapping[str, Json] | None = None,
) -> tuple[dict[Expression, list[Json]], list[tuple[Expression, int, NodeError]]]:
    """Evaluate `expressions` for the items at `indexes`.

    Returns the values of each expression, and the failures with their position in `indexes`.
    """
    if step.frame.workflow.is_n8n:
        from dejarun.engine.n8n import expressions as n8n_expressions

        return await n8n_expressions.evaluate_expressions(step, expressions, indexes, names)
    variables, append_plan = await step.frame.variables.load_values(), None
    if step.node.assigned_variables and len(indexes) == 1:
        from dejarun.engine.appends import AppendPlan

        append_plan = AppendPlan(step.frame.variables, tuple(expressions))
        variables = append_plan.get_script_variables()
    host = ScriptHost(step, indexes, variables, names)
    items = step.items or [Item({})]
    jsons = [items[index].json for index in indexes]
    columns: dict[Expression, list[Json]] = {}
    computed, requested, are_bounded = [], [], len(jsons) <= _MAX_IN_PROCESS_ITEMS
    instrumented: list[InstrumentedCode] = []
    for expression in expressions:
        code = expression.code
        if code.references.bare_reference and (
            values := await _resolve_bare_path(expression, jsons, host)
        ):
            columns[expression] = values
        else:
            computed.append(expression)
            are_bounded = are_bounded and code.is_bounded
            script_input = (
                None if code.json_projection == {} else project_fields(jsons, code.json_projection)
            )
            instrumented.append(instrument_expression(code.text))
            requested.append(
                (instrumented[-1].text, expression.salt, expression.is_condition, script_input)
            )
    if not computed:
        return columns, []
    results, script_errors, records = (
        are_bounded and await host.evaluate_in_process(computed, requested, len(jsons))
    ) or await host.send_request("evaluate", computed, requested, len(jsons))
    causes: dict[tuple[int, int], Coercion | ScriptError] = {}
    for column, row, fields in script_errors:
        causes[row, column] = ScriptError(*fields)
    if records or not all(entry.is_instrumented for entry in instrumented):
        for coercion in _filter_fatal_coercions(host, computed, instrumented, records):
            # A coercion precedes, and usually causes, an exception in the same evaluation.
            cause = causes.get((coercion.row, coercion.column))
            if not isinstance(cause, ScriptError) or cause.host_error is None:
                causes[coercion.row, coercion.column] = coercion
    failed = {column for _, column in causes} if causes else ()
    for column, expression in enumerate(computed):
        columns[expression] = results[column]
        restore_passthrough_values(host, expression, instrumented[column], results[column])
        if column not in failed:
            host.warn_of_missing_paths(expression)
    if append_plan:
        append_plan.complete_results(columns)
    if not causes:
        return columns, []
    failures = []
    for row, column in sorted(causes)[: None if _requires_all_failures(step, computed) else 1]:
        expression, cause = computed[column], causes[row, column]
        results[column][row] = None
        if isinstance(cause, Coercion):
            error = create_coercion_error(host, expression, instrumented[column], cause)
        else:
            error = host.build_node_error(
                expression, row, map_to_source(cause, instrumented[column])
            )
        failures.append((expression, row, error))
    return columns, failures


def _filter_fatal_coercions(
    host: ScriptHost,
    expressions: Sequence[Expression],
    instrumented: Sequence[InstrumentedCode],
    records: list[Json],
) -> list[Coercion]:
    """Return the coercions that fail their item, and add a warning for each other one."""
    warnings = [
        CoercionWarnings.create_for_expression(host.step, expression, code)
        for expression, code in zip(expressions, instrumented, strict=True)
    ]
    fatal = []
    for coercion in map(Coercion._make, records):
        if coercion.operation != "digits" and is_coercion_fatal(host.step):
            fatal.append(coercion)
        else:
            warnings[coercion.column].add(coercion, host.indexes[coercion.row])
    return fatal


def _requires_all_failures(step: StepState, expressions: Sequence[Expression]) -> bool:
    return (
        step.continues_after_errors
        or step.frame.workflow.lenient
        or any(FieldOption.LAZY in expression.field_options for expression in expressions)
    )


async def _resolve_bare_path(
    expression: Expression, jsons: list[Json], host: ScriptHost
) -> list[Json] | None:
    """Return the value, for each item, of an expression that is only a path such as `$json.a`.

    The path is resolved in Python, because JavaScript would rewrite `1.0` and reorder keys.
    Returns None if any value is missing, so that JavaScript evaluates the expression instead.
    """
    reference = expression.code.references.bare_reference
    assert reference is not None
    if reference.root == "$json":
        values = [get_path_value(json, reference.path) for json in jsons]
    elif reference.node and reference.pick:
        values = [
            get_path_value(item.json, reference.path) if type(item) is Item else ABSENT
            for item in await host.prefetch_items(reference.node, reference.pick) or [None]
        ]
    else:
        values = [get_path_value(dict(host.variables), reference.path)] * len(jsons)
    if expression.is_condition:
        return values if all(type(value) is bool for value in values) else None
    return None if any(value is ABSENT for value in values) else values


async def resolve_config(
    step: StepState,
    compiled_config: CompiledConfig,
    indexes: Sequence[int],
    names: Mapping[str, Json] | None = None,
) -> list[Json]:
    """Return the resolved `compiled_config`, or its NodeError, for each item at `indexes`."""
    columns, failures = await evaluate_expressions(
        step, compiled_config.expressions, indexes, names
    )
    errors: dict[int, NodeError] = {}
    for expression, row, error in failures:
        code = expression.code
        if step.frame.workflow.lenient:
            step.log(
                f"Line {step.get_line_number(expression.path)}: {error.message} Its text was used."
            )
            columns[expression][row] = f"{{{{{code.text}}}}}" if code.offset > 1 else code.text
        elif FieldOption.LAZY in expression.field_options:
            columns[expression][row] = error
        else:
            errors.setdefault(row, error)
    values = compiled_config.fill_values(columns, len(indexes))
    for row, error in errors.items():
        values[row] = error
    return values


async def resolve_field(
    step: StepState, field: KeyPath, indexes: Sequence[int], names: Mapping[str, Json] | None
) -> list[Json]:
    values = await resolve_config(step, step.node.compile_field(field), indexes, names)
    for index, value in zip(indexes, values, strict=True):
        if isinstance(value, NodeError):
            value.item = index
            raise value
    return values


async def run_script(step: StepState, field: str, each: bool) -> Output:
    script = next(e for e in step.node.compiled_config.deferred_expressions if e.path == (field,))
    if step.frame.workflow.is_n8n:
        from dejarun.engine.n8n import scripts as n8n_scripts

        return build_script_output(step, *await n8n_scripts.run_script(step, script, each))
    code, items = script.code, step.items
    rows = range(max(1, len(items)) if each else 1)
    host = ScriptHost(step, rows, await step.frame.variables.load_values())
    instrumented = instrument_script(code.text)

    async def send_script(sent_items: list[Item]) -> Json:
        if code.references.needs_items:
            script_input: tuple[Json, Json] = sent_items, [None] * len(rows)
        else:
            jsons = [item.json for item in sent_items[: len(rows)]] or [{}]
            script_input = None, project_fields(jsons, code.json_projection)
        arguments = instrumented.text, code.implicit_variables, code.is_async, each, *script_input
        return await host.send_request("script", [script], *arguments)

    returned, script_errors, absent, records = await (
        run_with_hidden_fields(step, code.text, send_script)
        if code.references.needs_items or code.json_projection is None
        else send_script(items)
    )
    warnings = CoercionWarnings.create_for_expression(step, script, instrumented)
    for coercion in map(Coercion._make, records):
        warnings.add(coercion, coercion.row if each or len(items) == 1 else None)
    if not script_errors:
        host.warn_of_missing_paths(script)
    for key in absent:
        step.warn(f"The code returned `undefined` for `{key}`, so that field was left out.")
    errors = {
        row: host.build_node_error(script, row, map_to_source(ScriptError(*error), instrumented))
        for row, error in script_errors
    }
    if errors and not each:
        raise errors[0]
    return build_script_output(step, returned, errors)


def build_script_output(
    step: StepState, returned: list[Json], errors: dict[int, NodeError]
) -> Output:
    """Build the output from the script's `returned` items and its `errors`, in input order."""
    count = len(step.items)
    output_items: list[Any] = [
        _build_item_with_binary(step, json, binary) if binary else Item(json)
        for json, binary, _ in returned
    ]
    parents: list[Parents] = [
        parent
        if type(parent) is int and 0 <= parent < count
        else _validate_paired_item(parent, count)
        for _, _, parent in returned
    ]
    if not errors and NodeError not in map(type, output_items):
        return Output.from_items(output_items, parents)
    output = Output()
    rows = [*zip(parents, output_items, strict=True), *errors.items()]
    for row, result in sorted(rows, key=lambda pair: pair[0] if type(pair[0]) is int else 0):
        if isinstance(result, NodeError):
            if type(row) is not int:
                raise result
            step.handle_item_error(output, row, result)
        else:
            output.add(result, row)
    return output


def _build_item_with_binary(step: StepState, json: Json, binary: Json) -> Item | NodeError:
    from dejarun.engine.script_binary import store_new_entries

    try:
        return Item(json, store_new_entries(step, binary))
    except NodeError as error:
        return error


def _validate_paired_item(parent: Json, count: int) -> Parents:
    if parent is None or not count:
        return 0 if count == 1 else None
    if isinstance(parent, list) and all(
        type(index) is int and 0 <= index < count for index in parent
    ):
        return parent
    message = f"`pairedItem` must be the index of an input item, from 0 to {count - 1}."
    raise NodeError(message, kind="code", summary="bad `pairedItem`", retryable=False)
