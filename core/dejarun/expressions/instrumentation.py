"""Rewrites JavaScript so that its operators report implicit coercions.

`a + b` becomes `$$add(a, b, SITE)`, where `SITE` is an index into `InstrumentedCode.sites`. The
`$$` functions are in `sandbox/js/operators.js`. A check is omitted if the inferred types prove it
redundant, and inside a function or script it gets an inline fast path. Line numbers do not change.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import accumulate, count
from typing import NamedTuple

from dejarun.expressions.accesses import NAN_TESTS, get_arguments
from dejarun.expressions.inline_checks import (
    SAFE_MAGNITUDE,
    Operand,
    Temporaries,
    format_operation,
    format_value_test,
    is_operation_valid,
    is_value_valid,
)
from dejarun.expressions.operand_syntax import (
    PROPERTY_ACCESS,
    can_return_invalid,
    get_fields,
    has_optional_link,
    is_always_valid,
    is_free_of_writes,
    is_invalid_value_text,
    is_loop_condition,
    is_path,
)
from dejarun.expressions.parser import (
    SyntaxNode,
    SyntaxTree,
    parse_expression,
    parse_script,
    strip_parentheses,
)
from dejarun.expressions.type_inference import BITWISE_OPERATORS, STRING, InferredTypes

_ARITHMETIC = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "%": "remainder",
    "**": "power",
}
_ORDER = {"<": "less", "<=": "lessOrEqual", ">": "greater", ">=": "greaterOrEqual"}
_LOOSE_EQUALITY = {"==": "equal", "!=": "notEqual"}
_CONVERSIONS = frozenset(
    {"String", "encodeURI", "encodeURIComponent", "btoa", "Number", "parseInt", "parseFloat"}
    | {"Number.parseInt", "Number.parseFloat"}
)
# Luxon ignores a unit whose amount is undefined.
_DATE_ARITHMETIC = frozenset({"plus", "minus", "set", "fromObject"})
# Methods that silently replace an undefined or NaN argument by a default, and the check for each.
_ARGUMENT_CHECKS = {
    **dict.fromkeys(("slice", "substring", "substr", "at", "charAt", "repeat"), "amount"),
    **dict.fromkeys(("toFixed", "toPrecision", "plus", "minus"), "amount"),
    **dict.fromkeys(("padStart", "padEnd", "split", "match", "matchAll", "search"), "property"),
}
# A chain such as `a + b + ...` becomes nested calls, which QuickJS parses recursively.
_MAX_CALL_DEPTH = 500


class Span(NamedTuple):
    start: int
    end: int


class _Edit(NamedTuple):
    """Replaces `source[start:end]`. `order` nests the edits that share a `start`."""

    start: int
    order: int
    end: int
    text: str
    depth_change: int = 0


@dataclass
class InstrumentedCode:
    source: str
    text: str
    is_instrumented: bool = True
    """False if `text` is `source` unchanged, after a parse error or past `_MAX_CALL_DEPTH`."""
    sites: list[list[Span]] = field(default_factory=list)
    """For each check, the span of the operation, followed by those of its operands."""
    calls: list[Span] = field(default_factory=list)
    result_spans: list[Span] = field(default_factory=list)
    """The subexpressions whose value can be the result, such as `a` and `b` in `a ?? b`."""
    segments: list[tuple[int, int, int]] = field(default_factory=list)
    """Each run copied from `source`: its offset in `text`, its offset in `source`, its length."""

    def get_source_offset(self, line: int, column: int) -> int:
        """Map a QuickJS position in `text` (from 1, columns in UTF-8 bytes) to `source`."""
        lines = self.text.split("\n")
        if line > len(lines):
            return len(self.source)
        prefix = lines[line - 1].encode(errors="replace")[: column - 1].decode(errors="ignore")
        offset = sum(len(previous_line) + 1 for previous_line in lines[: line - 1]) + len(prefix)
        if not self.segments:
            return offset
        index = bisect_right(self.segments, offset, key=lambda segment: segment[0]) - 1
        text_start, source_start, length = self.segments[index]
        return source_start + min(offset - text_start, length)


@lru_cache(maxsize=4096)
def instrument_expression(source: str) -> InstrumentedCode:
    tree = parse_expression(source.rstrip().removesuffix(";"))
    if (expression := tree.expression) is None:
        return InstrumentedCode(source, source, is_instrumented=False)
    code = _Rewriter(source, tree).rewrite_tree(expression)
    code.result_spans = _find_result_spans(expression)
    return code


@lru_cache(maxsize=512)
def instrument_script(source: str) -> InstrumentedCode:
    tree = parse_script(source)
    if tree.has_error:
        return InstrumentedCode(source, source, is_instrumented=False)
    return _Rewriter(source, tree).rewrite_tree(tree.root)


class _Rewriter:
    def __init__(self, source: str, tree: SyntaxTree) -> None:
        self._code = InstrumentedCode(source, source)
        self._edits: list[_Edit] = []
        self._orders = count(1)
        self._types = InferredTypes(tree)
        self._temporaries = Temporaries(tree.root, is_script=tree.expression is None)

    def rewrite_tree(self, root: SyntaxNode) -> InstrumentedCode:
        orders = {}
        for node in root.walk():
            if node is root or node.field == "body" or node.type == "expression_statement":
                orders[node] = next(self._orders)
            if node.is_named and (visit := getattr(self, f"_visit_{node.type}", None)):
                visit(node)
        self._complete_statements(orders)
        code, source = self._code, self._code.source
        edits = sorted(self._edits)
        depths = accumulate(edit.depth_change for edit in edits)
        if max(depths, default=0) > _MAX_CALL_DEPTH:
            return InstrumentedCode(source, source, is_instrumented=False)
        parts, position, length = [], 0, 0
        for start, _, end, text, _ in [*edits, _Edit(len(source), 0, len(source), "")]:
            code.segments.append((length, position, start - position))
            parts += [source[position:start], text]
            length += start - position + len(text)
            position = end
        code.text = "".join(parts)
        return code

    def _complete_statements(self, orders: dict[SyntaxNode, int]) -> None:
        """Declare the temporaries, and keep a statement that starts with `(` from being a call."""
        parenthesis_starts = {edit.start for edit in self._edits if edit.text.startswith(" (")}
        for node, order in orders.items():
            start, end = node.start, node.end
            if node.type == "expression_statement" and start in parenthesis_starts:
                self._edits.append(_Edit(start, order, start, " 0,"))
            elif not (declaration := self._temporaries.format_declaration(node)):
                continue
            elif node.type == "program":
                self._edits.append(_Edit(end, next(self._orders), end, f"\n{declaration}"))
            elif node.type == "statement_block":
                self._edits.append(_Edit(end - 1, 0, end - 1, declaration))
            else:
                self._edits.append(_Edit(start, order, start, f"{{{declaration}return("))
                self._edits.append(_Edit(end, -order, end, ")}"))

    def _register_operator_spans(self, *nodes: SyntaxNode) -> int:
        self._code.sites.append([Span(node.start, node.end) for node in nodes])
        return len(self._code.sites) - 1

    def _wrap_node(self, node: SyntaxNode, prefix: str, suffix: str) -> None:
        """Insert `prefix` before `node` and `suffix` after it. Later calls nest further inside."""
        order = next(self._orders)
        self._edits.append(_Edit(node.start, order, node.start, f" {prefix}", 1))
        self._edits.append(_Edit(node.end, -order, node.end, suffix, -1))

    def _replace_text(self, node: SyntaxNode, text: str) -> None:
        self._edits.append(_Edit(node.start, next(self._orders), node.end, text))

    def _instrument_value(self, node: SyntaxNode, function: str) -> None:
        if not is_always_valid(node):
            self._check_value(node, function)

    def _check_value(self, node: SyntaxNode, function: str) -> None:
        value_type = self._types.get_type(node)
        if is_value_valid(function, value_type):
            return
        site = self._register_operator_spans(node)
        if self._temporaries.can_allocate(node):
            name = self._temporaries.allocate_variable(node)
            if test := format_value_test(function, Operand(name, value_type)):
                self._wrap_node(node, f"({name}=(", f"),{test}?{name}:$${function}({name},{site}))")
                return
        self._wrap_node(node, f"$${function}((", f"), {site})")

    def _replace_operator(self, node: SyntaxNode, function: str, extra_arguments: str = "") -> None:
        """Replace `a OP b` by its checked form, or `a OP= b` by an assignment of that form."""
        left, token, right = get_fields(node, "left", "operator", "right")
        is_assignment = node.type != "binary_expression"
        operator = token.text[:-1] if is_assignment else token.text
        left_type, right_type = self._types.get_type(left), self._types.get_type(right)
        if is_operation_valid(operator, left_type, right_type) or (
            is_assignment and left_type.is_within(SAFE_MAGNITUDE)  # the bound covers the sum
        ):
            return
        if operator == "+" and STRING in (left_type, right_type):
            self._check_value(left, "text")
            self._check_value(right, "text")
            return
        site = f"{self._register_operator_spans(node, left, right)}{extra_arguments}"
        if operator == "**" or not self._temporaries.can_allocate(node):
            self._wrap_node(node, f"$${function}(", f", {site})")
            self._edits.append(_Edit(token.start, 0, token.end, ","))
            return
        allocate_variable = partial(self._temporaries.allocate_variable, node)
        copies_left, copies_right = self._can_copy(left, right), self._can_copy(right, None)
        first = Operand(left.text if copies_left else allocate_variable(), left_type)
        second = Operand(right.text if copies_right else allocate_variable(), right_type)
        call = f"$${function}({first.text},{second.text},{site})"
        checked = format_operation(operator, first, second, call, allocate_variable)
        self._wrap_node(
            node,
            f"{left.text}=" * is_assignment + ("(" if copies_left else f"({first.text}="),
            f"{'' if copies_right else ','}{checked})",
        )
        separator = ("" if copies_left else ",") + ("" if copies_right else f"{second.text}=")
        self._edits.append(_Edit(token.start, 0, token.end, separator))
        for operand in [left] * copies_left + [right] * copies_right:
            self._replace_text(operand, "")

    def _can_copy(self, operand: SyntaxNode, following: SyntaxNode | None) -> bool:
        """Whether `operand` has the same value each time that it is evaluated after `following`."""
        if operand.type == "number":
            return len(operand.text) < 16
        if not self._types.is_local(operand):
            return False
        return (
            following is None
            or not self._types.is_reassigned(operand)
            or is_free_of_writes(following)
        )

    def _guard_fallback(self, node: SyntaxNode) -> None:
        """Discard the records of `node` if it gives NaN or null, which its parent handles."""
        value = strip_parentheses(node)
        if not can_return_invalid(value) or self._is_map_lookup(value):
            return
        if not self._temporaries.can_allocate(node):
            self._wrap_node(node, "$$fallback($$mark(), ", ")")
            return
        mark, name = (self._temporaries.allocate_variable(node) for _ in range(2))
        test = f"{name}==={name}&&{name}!==null"
        self._wrap_node(
            node, f"({mark}=$$mark(),{name}=", f",{test}?{name}:$$ignore({mark},{name}))"
        )

    def _is_map_lookup(self, node: SyntaxNode) -> bool:
        """Whether `node` is `map.get(path)`, which adds no record."""
        callee = node.get_field("function")
        receiver = callee.get_field("object") if callee else None
        return (
            receiver is not None
            and (receiver.type, self._types.get_type(receiver).kind) == ("identifier", "map")
            and node.get_field_text("function").endswith(".get")
            and all(map(is_path, get_arguments(node)))
        )

    def _visit_binary_expression(self, node: SyntaxNode) -> None:
        left, right = get_fields(node, "left", "right")
        operator = node.get_field_text("operator")
        if operator in _ARITHMETIC:
            is_increment = operator in "+-" and is_always_valid(left) and right.text == "1"
            if not is_increment or left.type == "number":
                self._replace_operator(node, _ARITHMETIC[operator])
        elif operator in _ORDER:
            if is_operation_valid(operator, *map(self._types.get_type, (left, right))):
                return
            if is_loop_condition(node) and is_path(left) and is_path(right):
                # A comparison with NaN is false, so a true one needs no check.
                self._wrap_node(node, f"({left.text} {operator} {right.text} ||", ")")
            optional_operands = has_optional_link(left) + 2 * has_optional_link(right)
            self._replace_operator(node, _ORDER[operator], f", {optional_operands}")
        elif operator in BITWISE_OPERATORS:
            self._instrument_value(left, "operand")
            self._instrument_value(right, "operand")
        elif operator in ("||", "??"):
            self._guard_fallback(left)
        elif operator in ("==", "!=", "===", "!=="):
            if any(is_invalid_value_text(operand) for operand in (left, right)):
                self._wrap_node(node, "$$ignore($$mark(), ", ")")
            elif operator in _LOOSE_EQUALITY and not {left.type, right.type} & {
                "null",
                "undefined",
            }:
                self._replace_operator(node, _LOOSE_EQUALITY[operator])

    def _visit_catch_clause(self, node: SyntaxNode) -> None:
        parameter, body = node.get_field("parameter"), node.get_field("body")
        if parameter and body and parameter.type == "identifier":
            start = body.start + 1
            self._edits.append(_Edit(start, -1, start, f"$$caught({parameter.text});"))

    def _visit_unary_expression(self, node: SyntaxNode) -> None:
        (argument,) = get_fields(node, "argument")
        operator = node.get_field_text("operator")
        if operator in ("-", "~"):
            self._instrument_value(argument, "operand")
        elif operator == "+":
            self._instrument_value(argument, "digits")

    def _visit_update_expression(self, node: SyntaxNode) -> None:
        if node.field != "increment":
            self._instrument_value(node, "result")

    def _visit_augmented_assignment_expression(self, node: SyntaxNode) -> None:
        left, right = get_fields(node, "left", "right")
        operator = node.get_field_text("operator").removesuffix("=")
        if operator == "+" and self._types.get_type(left) == STRING:
            self._check_value(right, "text")
        elif operator == "+" and self._can_inline_addition(node, left, right):
            self._replace_operator(node, "add")
        elif operator == "+" and is_path(left):
            site = self._register_operator_spans(node, left, right)
            self._wrap_node(right, f"$$addend({left.text}, ", f", {site})")
        elif operator in _ARITHMETIC:
            self._instrument_value(node, "result")
            self._instrument_value(right, "text" if operator == "+" else "operand")
        elif operator in BITWISE_OPERATORS:
            self._instrument_value(right, "operand")

    def _can_inline_addition(self, node: SyntaxNode, left: SyntaxNode, right: SyntaxNode) -> bool:
        """Whether `left += right` can become `left = left + right`, with an inline check."""
        return (
            self._types.is_local(left)
            and self._types.get_type(right) != STRING
            and self._temporaries.can_allocate(node)
        )

    def _visit_assignment_expression(self, node: SyntaxNode) -> None:
        (left,) = get_fields(node, "left")
        index = left.get_field("index")
        if index and not is_value_valid("text", self._types.get_type(index)):
            if index.type == "identifier":
                self._wrap_node(index, f"{index.text} ??", "")
            self._instrument_value(index, "text")

    def _visit_computed_property_name(self, node: SyntaxNode) -> None:
        if node.parent and node.parent.type == "pair":
            self._instrument_value(node.named_children[0], "text")

    def _visit_template_string(self, node: SyntaxNode) -> None:
        if node.field != "arguments":  # a tag function receives the values unconverted
            for child in node.children:
                if child.type == "template_substitution":
                    self._instrument_value(child.named_children[0], "text")

    def _visit_number(self, node: SyntaxNode) -> None:
        digits = node.text.replace("_", "")
        is_value = node.field not in ("key", "name", "property")
        if is_value and digits.isdecimal() and len(digits) < 22 and int(digits) != float(digits):
            self._wrap_node(node, "$$inexact(", f", {self._register_operator_spans(node)})")

    def _visit_new_expression(self, node: SyntaxNode) -> None:
        self._code.calls.append(Span(node.start, node.end))
        arguments = node.get_field("arguments")
        if arguments and node.get_field_text("constructor") == "RegExp":
            for pattern in arguments.named_children[:1]:
                self._instrument_argument(pattern, "property")

    def _visit_call_expression(self, node: SyntaxNode) -> None:
        self._code.calls.append(Span(node.start, node.end))
        callee, argument_list = get_fields(node, "function", "arguments")
        method = callee.get_field_text("property")
        if method == "toJsonString":
            self._instrument_properties(
                strip_parentheses(*get_fields(callee, "object")), "property"
            )
        if argument_list.type != "arguments" or not (arguments := argument_list.named_children):
            return
        for argument in arguments if method in _ARGUMENT_CHECKS else ():
            self._instrument_argument(argument, _ARGUMENT_CHECKS[method])
        # Slicing `callee.text` for each call of a long method chain would take quadratic time.
        name = callee.text if callee.end - callee.start < 30 else ""
        if name in _CONVERSIONS:
            if self._types.get_type(arguments[0]).is_within(SAFE_MAGNITUDE):
                return
            self._wrap_node(
                callee, "$$conversion(", f", {self._register_operator_spans(arguments[0])})"
            )
        elif name in NAN_TESTS:
            self._guard_fallback(arguments[0])
        elif name == f"Math.{method}":
            self._instrument_value(node, "result")
        elif name == "JSON.stringify":
            self._instrument_properties(arguments[0], "property")
        elif method in _DATE_ARITHMETIC:
            self._instrument_properties(arguments[0], "amount")
        elif method in ("map", "flatMap", "from") and arguments[-1].text in _CONVERSIONS:
            self._wrap_node(arguments[-1], "$$conversion(", ", null)")

    def _instrument_argument(self, argument: SyntaxNode, function: str) -> None:
        """Add a runtime check to `argument` if it is a call or a non-optional property access.

        A variable or an optional chain may be intentionally undefined, to select the default.
        """
        if argument.type == "call_expression":
            self._instrument_value(argument, "result")
        elif argument.type in PROPERTY_ACCESS and not has_optional_link(argument):
            self._instrument_value(argument, function)

    def _instrument_properties(self, literal: SyntaxNode, function: str) -> None:
        """Add a runtime check to each non-optional property access in the object `literal`.

        The function that receives `literal` would silently drop an undefined property.
        """
        pending = [literal]
        while pending:
            node = pending.pop()
            if node.type in ("object", "array"):
                pending += node.named_children
            elif node.type == "pair":
                (value,) = get_fields(node, "value")
                if value.type not in PROPERTY_ACCESS:
                    pending.append(value)
                elif not has_optional_link(value):
                    self._instrument_value(value, function)


def _find_result_spans(expression: SyntaxNode) -> list[Span]:
    spans, pending = [], [expression]
    while pending:
        node = strip_parentheses(pending.pop())
        if node.type == "ternary_expression":
            pending += get_fields(node, "alternative", "consequence")
        elif node.get_field_text("operator") in ("??", "||", "&&"):
            pending += get_fields(node, "right", "left")
        else:
            spans.append(Span(node.start, node.end))
    return spans
