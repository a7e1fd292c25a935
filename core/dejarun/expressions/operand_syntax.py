"""Predicates on the syntax of an operand, which select its coercion checks."""

from __future__ import annotations

from dejarun.expressions.parser import SyntaxNode, strip_parentheses
from dejarun.expressions.type_inference import BITWISE_OPERATORS

_LITERALS = frozenset({"number", "string", "template_string", "true", "false", "null"})
_LOOPS = frozenset({"for_statement", "while_statement", "do_statement"})
PROPERTY_ACCESS = frozenset({"member_expression", "subscript_expression"})
_PATH_TYPES = PROPERTY_ACCESS | {"identifier", "property_identifier", "this", "number"}
_PURE_TYPES = _PATH_TYPES | {"binary_expression", "parenthesized_expression"}
_INVALID_VALUE_TEXTS = frozenset({"undefined", "NaN", "Invalid Date", "Invalid DateTime"})


def get_fields(node: SyntaxNode, *names: str) -> list[SyntaxNode]:
    children = {child.field: child for child in node.children}
    return [children[name] for name in names]


def is_always_valid(node: SyntaxNode) -> bool:
    """Whether `node` is a literal, a bitwise operation or `x || LITERAL`."""
    node = strip_parentheses(node)
    if node.type != "binary_expression":
        return node.type in _LITERALS
    operator = node.get_field_text("operator")
    (right,) = get_fields(node, "right")
    return operator in BITWISE_OPERATORS or (operator == "||" and right.type in _LITERALS)


def is_path(node: SyntaxNode) -> bool:
    """Whether `node` is a one-line path such as `a.b[c]`, which is safe to evaluate twice."""
    is_path = all(child.type in _PATH_TYPES for child in node.walk() if child.is_named)
    return is_path and "\n" not in node.text


def is_loop_condition(node: SyntaxNode) -> bool:
    if node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    return node.field == "condition" and node.parent is not None and node.parent.type in _LOOPS


def has_optional_link(node: SyntaxNode) -> bool:
    link: SyntaxNode | None = strip_parentheses(node)
    while link and (link.type in PROPERTY_ACCESS or link.type == "call_expression"):
        if any(child.type in ("optional_chain", "?.") for child in link.children):
            return True
        link = link.get_field("object") or link.get_field("function")
    return False


def is_invalid_value_text(node: SyntaxNode) -> bool:
    return node.type == "string" and node.text[1:-1] in _INVALID_VALUE_TEXTS


def can_return_invalid(node: SyntaxNode) -> bool:
    """Whether `node` can pass an invalid operand on as NaN or null, which a guard can test."""
    if node.type in ("binary_expression", "unary_expression"):
        return node.get_field_text("operator") in ("+", "-", "*", "/", "%", "**")
    return node.type in ("call_expression", "update_expression")


def is_free_of_writes(node: SyntaxNode) -> bool:
    """Whether `node` has only paths and binary operators, so that it assigns no variable."""
    return all(child.type in _PURE_TYPES for child in node.walk() if child.is_named)
