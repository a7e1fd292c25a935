"""Restores values that an expression returns unchanged, such as `$json.o` in `$json.o ?? null`.

JavaScript reorders integer-like keys and rewrites `1.0` as `1`. An expression that is only a path
is resolved in Python, and both kinds of expression must give the same value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from dejarun.common.items import Json, encode_json
from dejarun.expressions.missing_paths import get_path_value

if TYPE_CHECKING:
    from dejarun.engine.script_host import ScriptHost
    from dejarun.expressions.compiler import Expression
    from dejarun.expressions.instrumentation import InstrumentedCode


def restore_passthrough_values(
    host: ScriptHost, expression: Expression, code: InstrumentedCode, values: list[Json]
) -> None:
    """Replace each of `values` that the expression returned unchanged with its Python original.

    This restores the key order and number types that JavaScript changed.
    """
    references = [
        reference
        for reference in expression.code.references.references
        if (reference.start, reference.end) in code.result_spans
        and (reference.pick or reference.root in ("$json", "$vars"))
    ]
    if not references or expression.is_condition:
        return
    for row, value in enumerate(values):
        if type(value) not in (dict, list, int):
            continue
        originals = [
            get_path_value(host.get_root_value(reference, row), reference.path)
            for reference in references
        ]
        originals = [original for original in originals if original == value]
        if originals and encode_json(value) not in map(encode_json, originals):
            values[row] = next(
                (candidate for candidate in originals if _has_same_types(candidate, value)), value
            )


def _has_same_types(original: Json, value: Json) -> bool:
    """Return whether two equal values also have the same booleans: in Python, `True == 1`."""
    if type(value) is dict:
        return all(_has_same_types(original[key], inner) for key, inner in value.items())
    if type(value) is list:
        return all(map(_has_same_types, original, value))
    return (type(original) is bool) == (type(value) is bool)
