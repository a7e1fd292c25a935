"""Diagnostics for unknown globals, and for unknown properties of dejarun's own objects."""

from __future__ import annotations

from typing import NamedTuple

from dejarun.common.suggestions import find_closest_match
from dejarun.expressions.compiler import Expression
from dejarun.expressions.names import NameUse
from dejarun.sandbox.unsupported import describe_unsupported
from dejarun.workflow.model import Node, Workflow


class SandboxGlobals(NamedTuple):
    names: frozenset[str]
    inherited_properties: frozenset[str]
    """The properties of `Object.prototype`, which every object has."""


def check_names(
    workflow: Workflow, node: Node, expression: Expression, sandbox_globals: SandboxGlobals
) -> None:
    """Report the unknown globals and properties that `expression` uses.

    They are warnings instead of errors inside `try`, or if `workflow` is lenient.
    """
    reported = set()
    for use in expression.code.name_uses:
        is_known_global = use.owner is None and use.name in sandbox_globals.names
        if is_known_global or use.name in sandbox_globals.inherited_properties:
            continue
        if (identity := (use.owner, use.name, use.is_in_try)) in reported:
            continue
        reported.add(identity)
        message, suggestion = (
            _describe_property(use) if use.owner else _describe_global(use.name, sandbox_globals)
        )
        offset = expression.code.offset
        workflow.source.report_problem(
            node.get_span(expression.path, offset + use.start, offset + use.end),
            "unknown-property" if use.owner else "unknown-global",
            message,
            node=node.id,
            suggestion=suggestion,
            severity="warning" if use.is_in_try or workflow.lenient else "error",
        )


def _describe_global(name: str, sandbox_globals: SandboxGlobals) -> tuple[str, str | None]:
    if name == "$credential":
        return (
            "No expression can read `$credential`. Write `{{ $credential }}` alone, in the `url`, "
            "`query`, `headers`, `json`, `form` or `body` of an `http` node."
        ), None
    if message := describe_unsupported(name):
        return message, None
    if suggestion := find_closest_match(
        name, ["$json", *sorted(sandbox_globals.names)], cutoff=0.75
    ):
        return f"`{name}` is not defined; did you mean `{suggestion}`?", suggestion
    field = name.lstrip("$")
    return f"`{name}` is not defined. For a field of the item, write `$json.{field}`.", None


def _describe_property(use: NameUse) -> tuple[str, str | None]:
    message = f"`{use.owner}` has no property `{use.name}`"
    if suggestion := find_closest_match(use.name, use.owner_properties, cutoff=0.75):
        return f"{message}; did you mean `{suggestion}`?", suggestion
    if "json" in use.owner_properties and use.name.isidentifier():
        return f"{message}. For a field of the item, write `.json.{use.name}`.", None
    return f"{message}. It has {', '.join(f'`{name}`' for name in use.owner_properties)}.", None
