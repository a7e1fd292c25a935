"""Appends to a list variable without sending the list to JavaScript.

An expression such as `[...$vars.all, x]` or `($vars.all ?? []).concat(x)` is evaluated with an
empty list as the variable, and its result is added to the real list. This applies only if that list
is the result of an earlier append, because JavaScript then would not respell any of its values.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from dejarun.common.items import Json
from dejarun.engine.variables import Append, Variables
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.compiler import Expression
from dejarun.expressions.parser import SyntaxNode, parse_expression, strip_parentheses


class AppendPlan:
    """The appends among the expressions of one evaluation, for one item."""

    def __init__(self, variables: Variables, expressions: tuple[Expression, ...]) -> None:
        self._variables = variables
        self._names = _find_appends(expressions)
        self._bases = {
            name: append.result
            for name in self._names.values()
            if (append := variables.appends.get(name))
            and append.result is variables.loaded_values.get(name)
        }

    def get_script_variables(self) -> Mapping[str, Json]:
        return {**self._variables.loaded_values, **{name: [] for name in self._bases}}

    def complete_results(self, columns: dict[Expression, list[Json]]) -> None:
        """Prepend the real lists to the results in `columns`."""
        for expression, name in self._names.items():
            if type(result := columns[expression][0]) is not list:
                continue
            if (base := self._bases.get(name)) is not None:
                result = columns[expression][0] = base + result
            self._variables.appends[name] = Append(base, result)


@lru_cache(maxsize=256)
def _find_appends(expressions: tuple[Expression, ...]) -> dict[Expression, str]:
    """Return the variable that each expression appends to, if nothing else reads that variable."""
    if any(expression.code.vars_projection is None for expression in expressions):
        return {}
    read_names = [
        reference.path[0]
        for expression in expressions
        for reference in expression.code.references.references
        if reference.root == "$vars"
    ]
    return {
        expression: name
        for expression in expressions
        if expression.code.vars_projection
        and not expression.is_condition
        and (name := _find_appended_variable(expression.code))
        and read_names.count(name) == 1
    }


def _find_appended_variable(code: ScriptSource) -> str | None:
    root = parse_expression(code.text).expression
    if not (operand := root and _find_leading_list(strip_parentheses(root))):
        return None
    operand = strip_parentheses(operand)
    if operand.type == "binary_expression" and operand.get_field_text("operator") in ("??", "||"):
        operand = strip_parentheses(operand.named_children[0])
    for reference in code.references.paths:
        if (reference.root, reference.start, reference.ends[0]) == (
            "$vars",
            operand.start,
            operand.end,
        ):
            return name if isinstance(name := reference.path[0], str) else None
    return None


def _find_leading_list(node: SyntaxNode) -> SyntaxNode | None:
    """Return `list` if `node` is `[...list, ...]` or `list.concat(...)`."""
    if node.type == "array" and (first := node.children[1]).type == "spread_element":
        return first.named_children[0]
    callee = node.get_field("function") if node.type == "call_expression" else None
    if callee and callee.get_field_text("property") == "concat":
        return callee.get_field("object")
    return None
