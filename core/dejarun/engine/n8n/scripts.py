"""Runs a script as n8n's Code node does, with `sandbox/js/libraries/n8n/scripts.js`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.common.errors import NodeError
from dejarun.common.items import Item, Json, decode_json
from dejarun.engine.coercions import Coercion, CoercionWarnings, map_to_source
from dejarun.engine.hidden_fields import run_with_hidden_fields
from dejarun.engine.n8n.binary_fields import add_binary_fields, remove_binary_fields
from dejarun.engine.n8n.host import N8nHost
from dejarun.expressions.compiler import Expression
from dejarun.expressions.instrumentation import instrument_script
from dejarun.sandbox.script_error import ScriptError

if TYPE_CHECKING:
    from dejarun.engine.state import StepState

_ALL_ITEMS_METHODS = ("all", "first", "last")


async def run_script(
    step: StepState, script: Expression, each: bool
) -> tuple[list[Json], dict[int, NodeError]]:
    """Return the `[json, binary, parents]` of each returned item, and the errors by input index."""
    if each:
        _reject_all_items_methods(script)
    code, count = script.code, len(step.items)
    rows = range(max(1, count) if each else 1)
    host = N8nHost(step, rows, await step.frame.variables.load_values())
    instrumented = instrument_script(code.text)

    async def send_script(items: list[Item]) -> Json:
        return await host.send_request(
            "n8n",
            [script],
            "script",
            instrumented.text,
            code.implicit_variables,
            each,
            list(map(add_binary_fields, items)),
        )

    returned, script_errors, extras, coercions = await run_with_hidden_fields(
        step, code.text, send_script
    )
    static_data, warnings = extras or ("{}", [])  # empty if a promise never settled
    coercion_warnings = CoercionWarnings.create_for_expression(step, script, instrumented)
    for coercion in map(Coercion._make, coercions):
        coercion_warnings.add(coercion, coercion.row if each or count == 1 else None)
    for message in warnings:
        step.warn(f"Line {step.get_line_number(script.path)}: {message}.")
    errors = {
        row: _build_error(host, script, row, map_to_source(ScriptError(*error), instrumented))
        for row, error in script_errors
    }
    if errors and not each:
        raise errors[0]
    for scope, values in decode_json(static_data).items():
        await _save_static_data(step, host.get_state_namespace(scope), values)
    for index, item in enumerate(returned):
        item[1] = item[1] and remove_binary_fields(item[1])
        item[2] = _resolve_parents(item[2], index, len(returned), count)
    return returned, errors


def _build_error(host: N8nHost, script: Expression, row: int, cause: ScriptError) -> NodeError:
    """Return the error for `cause`. One that `on_error` puts into an item has n8n's message."""
    error = host.build_node_error(script, row, cause)
    is_handled = host.step.node.on_error in ("continue", "route")
    if not is_handled or cause.host_error is not None or cause.line is None:
        return error
    first_line = cause.message.partition("\n")[0].strip()
    return NodeError(
        f"{first_line} [line {cause.line}]",
        kind=error.kind,
        summary=error.summary,
        field=error.field,
        offset=error.offset,
        retryable=error.retryable,
    )


def _reject_all_items_methods(script: Expression) -> None:
    text = script.code.text
    for reference in script.code.references.references:
        for method in _ALL_ITEMS_METHODS:
            if text.startswith(f"$input.{method}", reference.start):
                raise NodeError(
                    f"n8n does not allow `$input.{method}()` with `mode: each`. Use `$json`.",
                    kind="code",
                    summary=f"`$input.{method}()` needs `mode: all`",
                    field=script.path,
                    offset=reference.start,
                    retryable=False,
                )


async def _save_static_data(step: StepState, namespace: str, values: dict[str, Json]) -> None:
    previous = await step.load_state(namespace)
    keys = dict.fromkeys([*previous, *values])
    if changes := {k: values.get(k) for k in keys if repr(values.get(k)) != repr(previous.get(k))}:
        await step.update_state(changes, namespace)


def _resolve_parents(declared: Json, index: int, output_count: int, input_count: int) -> Json:
    """Return the input indexes of the output item at `index`, with n8n's guess if none is declared.

    An invalid `pairedItem` fails only a later look-up, as in n8n.
    """
    if declared is None:
        if output_count == input_count:
            return index
        return 0 if input_count and 1 in (input_count, output_count) else None
    indexes = declared if isinstance(declared, list) else [declared]
    return declared if all(type(i) is int and 0 <= i < input_count for i in indexes) else None
