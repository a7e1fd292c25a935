"""Builds the inline fast paths of checked operators.

A fast path tests that the operands are ordinary values and applies the native operator. Any other
value goes to the function of `sandbox/js/operators.js`, which alone decides what is recorded.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from dejarun.expressions.parser import SyntaxNode
from dejarun.expressions.type_inference import STRING, ValueType, infer_operation_type

SAFE_MAGNITUDE = 9e15
# QuickJS compares an integer fastest with another 32-bit integer.
_INT32_MAGNITUDE = 2e9
_FACTOR_MAGNITUDE = 9e7
_ORDER_COMPLEMENTS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_FUNCTIONS = frozenset(
    {"function_declaration", "function_expression", "arrow_function", "method_definition"}
    | {"generator_function_declaration", "generator_function"}
)
# An inline check needs more of QuickJS's parser stack than a call does.
_MAX_INLINE_DEPTH = 40


class Operand(NamedTuple):
    text: str
    """A variable or a literal, which can be evaluated more than once."""
    type: ValueType


class Temporaries:
    """Allocates the variables `$$1`, `$$2`, ... of each function. Statements reuse them."""

    def __init__(self, root: SyntaxNode, *, is_script: bool) -> None:
        self._counts_by_body: dict[SyntaxNode, int] = {}
        self._counts_by_statement: dict[SyntaxNode, int] = {}
        self._owners: dict[SyntaxNode, tuple[SyntaxNode, SyntaxNode, int]] = {}
        """For each node that can use temporaries: its function body, statement and depth."""
        if is_script:
            self._owners[root] = root, root, 0
        for node in root.walk():
            if node.parent is None or not node.is_named or node.type == "class_body":
                continue
            if node.parent.type in _FUNCTIONS:
                if node.field == "body":  # parameters cannot see the variables of the body
                    self._owners[node] = node, node, 0
            elif owner := self._owners.get(node.parent):
                body, statement, depth = owner
                is_statement = node.type.endswith(("_statement", "_declaration"))
                self._owners[node] = (
                    (body, node, 0) if is_statement else (body, statement, depth + 1)
                )

    def can_allocate(self, node: SyntaxNode) -> bool:
        return node in self._owners and self._owners[node][2] < _MAX_INLINE_DEPTH

    def allocate_variable(self, node: SyntaxNode) -> str:
        body, statement, _ = self._owners[node]
        count = self._counts_by_statement[statement] = (
            self._counts_by_statement.get(statement, 0) + 1
        )
        self._counts_by_body[body] = max(count, self._counts_by_body.get(body, 0))
        return f"$${count}"

    def format_declaration(self, body: SyntaxNode) -> str:
        """Return the `var` statement for the temporaries of `body`, or "" if it has none."""
        names = ",".join(f"$${index + 1}" for index in range(self._counts_by_body.get(body, 0)))
        return names and f";var {names};"


def is_operation_valid(operator: str, left: ValueType, right: ValueType) -> bool:
    """Whether the types prove that the checked form of `operator` would record nothing."""
    if operator in ("==", "!="):
        return left.kind == right.kind != "unknown"
    if operator in _ORDER_COMPLEMENTS and left == right == STRING:
        return True
    if not (left.is_within(inf) and right.is_within(inf)):
        return False
    if operator in ("+", "-", "*", "**"):
        return infer_operation_type(operator, left, right).is_within(SAFE_MAGNITUDE)
    return True


def is_value_valid(function: str, value: ValueType) -> bool:
    """Whether the type proves that `$$FUNCTION(value)` would record nothing."""
    if function == "text":
        return value == STRING or value.is_within(SAFE_MAGNITUDE)
    if function in ("operand", "result"):
        return value.is_within(inf)
    return value.is_number


def format_value_test(function: str, value: Operand) -> str | None:
    """Return a condition under which `$$FUNCTION(value)` records nothing, or None."""
    name = value.text
    if function == "text":
        if value.type.is_number:
            return _format_range_test(value, SAFE_MAGNITUDE, can_be_bigint=False)
        return f'typeof {name}==="string"'
    if function == "result" or (function == "operand" and value.type.is_number):
        return f"{name}==={name}"
    if function == "operand":
        return f"~~{name}==={name}"
    return None if function == "digits" else f"{name}!==void 0"


def format_operation(
    operator: str, left: Operand, right: Operand, call: str, allocate_variable: Callable[[], str]
) -> str:
    """Return an expression equal to `call`, the checked form of `left OPERATOR right`."""
    native = f"{left.text} {operator} {right.text}"
    has_number = left.type.is_number or right.type.is_number
    are_numbers = left.type.is_number and right.type.is_number
    if operator in ("==", "!=") or (operator in _ORDER_COMPLEMENTS and not has_number):
        if operator in _ORDER_COMPLEMENTS:  # NaN fails both a comparison and its complement
            native += f"||!({left.text}{_ORDER_COMPLEMENTS[operator]}{right.text})&&{call}"
        return f"typeof {left.text}===typeof {right.text}?{native}:{call}"
    if operator == "+" or (are_numbers and operator in ("-", "*")):
        result = Operand(allocate_variable(), infer_operation_type(operator, left.type, right.type))
        test = _format_range_test(result, SAFE_MAGNITUDE, can_be_bigint=not has_number)
        if are_numbers:
            return f"{result.text}={native},{test}?{result.text}:{call}"
        # `length` excludes a string, whose conversion to a number would take linear time.
        call = call.replace("$$add(", f"$$sum({result.text},")
        return f"!({result.text}={native}).length&&{test}?{result.text}:{call}"
    can_be_bigint = not has_number or operator in _ORDER_COMPLEMENTS
    tests = []
    for operand, other in ((left, right), (right, left)):
        limit = _get_operand_limit(operator, operand.type, other.type)
        if not operand.type.is_within(limit):
            tests.append(_format_range_test(operand, limit, can_be_bigint=can_be_bigint))
    return f"{'&&'.join(tests)}?{native}:{call}"


def _get_operand_limit(operator: str, operand: ValueType, other: ValueType) -> float:
    """Return the magnitude up to which `operand` cannot make the operation lose digits."""
    if operator == "-":
        return SAFE_MAGNITUDE / 2
    if operator != "*":
        return inf if operand.is_number else SAFE_MAGNITUDE
    if other.is_within(_FACTOR_MAGNITUDE):
        return SAFE_MAGNITUDE / max(other.bound, 1)
    return _FACTOR_MAGNITUDE


def _format_range_test(value: Operand, limit: float, *, can_be_bigint: bool) -> str:
    """Return a condition that fails if `value` converts to NaN or to a magnitude above `limit`."""
    name = value.text
    if value.type.is_number and value.type.bound <= limit:
        return f"{name}==={name}"
    if can_be_bigint and not value.type.is_number:  # squaring a large BigInt would be slow
        limit = int(min(limit, _INT32_MAGNITUDE))
        return f"{name}<{limit}&&{name}>-{limit}"
    return f"{name}*{name}<{limit * limit!r}"
