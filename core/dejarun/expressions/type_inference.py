"""Infers which JavaScript values are numbers, strings, arrays or maps, and bounds the numbers.

The analysis is flow-insensitive: the type of a `let` or `const` variable covers every value that
is assigned to it. It relies on the sandbox's built-ins being frozen.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from math import inf
from typing import Literal, NamedTuple

from dejarun.expressions.accesses import get_arguments, include_parentheses
from dejarun.expressions.parser import SyntaxNode, SyntaxTree
from dejarun.expressions.scopes import Bindings

BITWISE_OPERATORS = frozenset({"&", "|", "^", "<<", ">>", ">>>"})
# QuickJS needs hours to execute one statement this many times.
_MAX_EXECUTIONS = 2.0**40
_PASSES_BEFORE_WIDENING = 3
_MAX_PASSES = 12


class ValueType(NamedTuple):
    kind: Literal["number", "string", "array", "map", "unknown"]
    bound: float = inf
    """For a number: the largest magnitude that it can have."""
    can_be_nan: bool = True
    min_magnitude: float = 0

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    def is_within(self, limit: float) -> bool:
        """Whether the value is a number other than NaN, with a magnitude of at most `limit`."""
        return self.is_number and not self.can_be_nan and self.bound <= limit


UNKNOWN, NUMBER = ValueType("unknown"), ValueType("number")
STRING, ARRAY = ValueType("string"), ValueType("array")
_INT32 = ValueType("number", 2.0**32, can_be_nan=False)
_ONE = ValueType("number", 1, can_be_nan=False)
_LITERAL_TYPES = {"string": STRING, "template_string": STRING, "array": ARRAY}
_BOUNDED_FUNCTIONS = {f"Math.{n}" for n in ("abs", "ceil", "floor", "round", "trunc", "min", "max")}
_GLOBAL_RESULTS = {
    **dict.fromkeys((*_BOUNDED_FUNCTIONS, "Number", "parseInt", "parseFloat"), NUMBER),
    **{f"Math.{n}": NUMBER for n in ("sqrt", "pow", "exp", "log", "sin", "cos", "tan", "hypot")},
    **dict.fromkeys(("Array", "Array.from", "Object.keys", "Object.values"), ARRAY),
    "Object.entries": ARRAY,
    "String": STRING,
    "Math.imul": _INT32,
    "Math.random": _ONE,
}
_STRING_METHOD_RESULTS = {
    **dict.fromkeys(("toLowerCase", "toUpperCase", "trim", "slice", "substring"), STRING),
    **dict.fromkeys(("charAt", "repeat", "padStart", "padEnd"), STRING),
    "indexOf": _INT32,
    "charCodeAt": ValueType("number", 2.0**16),
}
_ASSIGNMENTS = ("assignment_expression", "augmented_assignment_expression")
_PATTERNS = frozenset({"array_pattern", "object_pattern", "rest_pattern"})


def infer_operation_type(operator: str, left: ValueType, right: ValueType) -> ValueType:
    """Return the type of `left OPERATOR right`."""
    if operator in ("||", "&&", "??"):
        if operator == "||" and left.is_number:
            left = left._replace(can_be_nan=False)
        return _join_types(left, right)
    if operator == "+" and STRING in (left, right):
        return STRING
    # With one number as an operand, a BigInt as the other throws.
    has_number, are_numbers = left.is_number or right.is_number, left.is_number and right.is_number
    if operator in BITWISE_OPERATORS:
        return _INT32 if has_number else UNKNOWN
    if operator not in ("+", "-", "*", "/", "%", "**") or not has_number:
        return UNKNOWN
    if operator == "%":
        is_valid = left.is_within(1e300) and not right.can_be_nan and right.min_magnitude > 0
        return ValueType("number", min(left.bound, right.bound), not is_valid)
    if not are_numbers:
        return UNKNOWN if operator == "+" else NUMBER
    if operator == "**" or inf in (left.bound, right.bound):
        return NUMBER
    can_be_nan = left.can_be_nan or right.can_be_nan
    if operator == "/":
        divisor = right.min_magnitude
        return ValueType("number", left.bound / divisor, can_be_nan) if divisor else NUMBER
    bound = left.bound * right.bound if operator == "*" else left.bound + right.bound
    return ValueType("number", bound, can_be_nan)


def _join_types(first: ValueType, second: ValueType) -> ValueType:
    if first.kind != second.kind:
        return UNKNOWN
    return ValueType(
        first.kind,
        max(first.bound, second.bound),
        first.can_be_nan or second.can_be_nan,
        min(first.min_magnitude, second.min_magnitude),
    )


class InferredTypes:
    """The types of the expressions of one syntax tree."""

    def __init__(self, tree: SyntaxTree) -> None:
        self.bindings = bindings = Bindings(tree)
        self._types: dict[SyntaxNode, ValueType] = {}
        self._variable_types: dict[SyntaxNode, ValueType] = {}
        self._writes: dict[SyntaxNode, list[SyntaxNode]] = defaultdict(list)
        """For each declaration, the parent nodes of the identifiers that assign to it."""
        self._has_eval = any(node.text == "eval" or "\\" in node.text for node in bindings.globals)
        self._builtins: set[SyntaxNode] = set()
        if not self._has_eval:
            shadowed = bindings.implicit_variables
            self._builtins = {node for node in bindings.globals if node.text not in shadowed}
        for identifier, declaration in bindings.declarations.items():
            if identifier is not declaration and (write := _find_write(identifier)):
                self._writes[declaration].append(write)
        self._infer_types(tree.root)

    def get_type(self, node: SyntaxNode) -> ValueType:
        return self._types.get(node, UNKNOWN)

    def is_local(self, node: SyntaxNode) -> bool:
        return node in self.bindings.declarations

    def is_reassigned(self, identifier: SyntaxNode) -> bool:
        """Whether the local variable `identifier` can change after its initialization."""
        declaration = self.bindings.declarations[identifier]
        declarator = declaration.parent
        is_var = declarator and declarator.parent and declarator.parent.type.startswith("variable")
        return bool(is_var) or self._has_eval or declaration in self._writes

    def get_builtin_name(self, callee: SyntaxNode) -> str:
        """Return a name such as `Number` or `Math.abs` if `callee` is that global, else ""."""
        owner = callee.get_field("object") if callee.type == "member_expression" else callee
        return callee.text if owner in self._builtins else ""

    def _infer_types(self, root: SyntaxNode) -> None:
        """Iterate to a fixed point. A variable's type starts as that of its initializer."""
        nodes, pending = [], [root]
        while pending:
            nodes.append(node := pending.pop())
            pending += node.named_children
        nodes.reverse()  # post-order
        declarators = [] if self._has_eval else list(filter(_is_lexical_declarator, nodes))
        tracked = set(declarators)
        for pass_index in range(_MAX_PASSES + 1):
            if pass_index == _MAX_PASSES:
                self._variable_types, tracked, declarators = {}, set(), []
            for node in nodes:
                if node in tracked and pass_index == 0:
                    name, *_, value = node.named_children
                    self._variable_types[name] = self.get_type(value)
                self._types[node] = self._infer_expression(node)
            is_widening = pass_index >= _PASSES_BEFORE_WIDENING
            changes = [self._update_variable(node, is_widening) for node in declarators]
            if not any(changes):
                return

    def _update_variable(self, declarator: SyntaxNode, is_widening: bool) -> bool:
        """Extend the type of a variable by its assignments, and return whether it changed."""
        name, *_, value = declarator.named_children
        assigned, increments = [self.get_type(value)], []
        for write in self._writes.get(name, ()):
            increment = self._get_increment(write)
            if increment.is_number and assigned[0].is_number:
                increments.append(increment)
            else:
                assigned.append(self.get_type(write) if write.type in _ASSIGNMENTS else UNKNOWN)
        inferred = reduce(_join_types, assigned)
        if increments and inferred.is_number:
            growth = _MAX_EXECUTIONS * sum(increment.bound for increment in increments)
            bound = inferred.bound + min(growth, self._get_loop_limit(name) + 1)
            can_be_nan = bound == inf or any(t.can_be_nan for t in (inferred, *increments))
            inferred = ValueType("number", bound, can_be_nan)
        elif increments:
            inferred = UNKNOWN
        previous = self._variable_types[name]
        inferred = _join_types(previous, inferred)
        if is_widening and inferred != previous and inferred.is_number:
            inferred = NUMBER
        self._variable_types[name] = inferred
        return inferred != previous

    def _get_increment(self, write: SyntaxNode) -> ValueType:
        """Return the type of the amount that `write` adds or subtracts, or UNKNOWN."""
        if write.type == "update_expression":
            return _ONE
        is_increment = write.get_field_text("operator") in ("+=", "-=")
        return self.get_type(write.named_children[-1]) if is_increment else UNKNOWN

    def _get_loop_limit(self, name: SyntaxNode) -> float:
        """Return the bound of `limit` if only `for (...; name < limit; name++)` changes `name`."""
        write, *others = self._writes[name]
        if others or write.field != "increment" or write.get_field_text("operator") != "++":
            return inf
        condition = write.parent.get_field("condition") if write.parent else None
        if condition is None or condition.get_field_text("operator") not in ("<", "<="):
            return inf
        left, *_, limit = condition.named_children
        is_counter = self.bindings.declarations.get(left) is name
        return self.get_type(limit).bound if is_counter else inf

    def _infer_expression(self, node: SyntaxNode) -> ValueType:
        node_type, children = node.type, node.named_children
        if node_type in _LITERAL_TYPES:
            return _LITERAL_TYPES[node_type]
        if node_type == "number":
            return _infer_number_literal(node.text)
        if node_type == "identifier":
            return self._variable_types.get(self.bindings.declarations.get(node, node), UNKNOWN)
        if not children:
            return UNKNOWN
        first, last = self.get_type(children[0]), self.get_type(children[-1])
        if node_type in ("parenthesized_expression", "assignment_expression"):
            return last
        if node_type == "binary_expression":
            return infer_operation_type(node.get_field_text("operator"), first, last)
        if node_type == "augmented_assignment_expression":
            return infer_operation_type(node.get_field_text("operator")[:-1], first, last)
        if node_type == "ternary_expression":
            return _join_types(self.get_type(children[1]), last)
        if node_type == "unary_expression":
            operator = node.get_field_text("operator")
            if last.is_number and operator in ("-", "+", "~"):
                return _INT32 if operator == "~" else last
            return NUMBER if operator == "+" else UNKNOWN
        if node_type == "update_expression" and last.is_number:
            return last  # the variable's type covers its value before and after
        if node_type == "member_expression" and first in (STRING, ARRAY):
            return _INT32 if children[-1].text == "length" else UNKNOWN
        if node_type == "new_expression":
            constructors = {"Array": ARRAY, "Map": ValueType("map")}
            return constructors.get(self.get_builtin_name(children[0]), UNKNOWN)
        return self._infer_call(node, children[0]) if node_type == "call_expression" else UNKNOWN

    def _infer_call(self, call: SyntaxNode, callee: SyntaxNode) -> ValueType:
        if name := self.get_builtin_name(callee):
            arguments = list(map(self.get_type, get_arguments(call)))
            if name in _BOUNDED_FUNCTIONS and arguments and all(t.is_number for t in arguments):
                return infer_operation_type("+", reduce(_join_types, arguments), _ONE)
            if name in ("Math.sin", "Math.cos") and arguments and arguments[0].is_within(1e300):
                return _ONE
            return _GLOBAL_RESULTS.get(name, UNKNOWN)
        receiver = callee.get_field("object")
        if receiver and self.get_type(receiver) == STRING:
            return _STRING_METHOD_RESULTS.get(callee.get_field_text("property"), UNKNOWN)
        return UNKNOWN


def _infer_number_literal(text: str) -> ValueType:
    if text.endswith("n"):
        return UNKNOWN
    try:
        value = float(int(text, 0) if text[1:2].lower() in ("x", "o", "b") else text)
    except (ValueError, OverflowError):
        return NUMBER
    return ValueType("number", value, can_be_nan=False, min_magnitude=value)


def _is_lexical_declarator(node: SyntaxNode) -> bool:
    """Whether `node` is `name = value` in a `let` or `const`, so that `name` is never unset."""
    return (
        node.type == "variable_declarator"
        and node.parent is not None
        and node.parent.type == "lexical_declaration"
        and node.children[0].type == "identifier"
        and node.get_field("value") is not None
    )


def _find_write(identifier: SyntaxNode) -> SyntaxNode | None:
    """Return the assignment, update, loop or pattern that writes to `identifier`, if any."""
    target = include_parentheses(identifier)
    parent = target.parent
    if parent is None:
        return None
    is_target = target.field == "left" and parent.type != "binary_expression"
    is_pattern = parent.type in _PATTERNS or (parent.type, target.field) == (
        "pair_pattern",
        "value",
    )
    return parent if is_target or is_pattern or parent.type == "update_expression" else None
