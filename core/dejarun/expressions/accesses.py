"""Queries on the syntax tree around a value: property accesses, calls and guards."""

from __future__ import annotations

import re

from dejarun.expressions.parser import SyntaxNode, strip_parentheses

_UNCONDITIONAL_TYPES = frozenset(
    {
        *("program", "expression_statement", "return_statement", "lexical_declaration"),
        *("variable_declaration", "variable_declarator", "assignment_expression"),
        *("parenthesized_expression", "unary_expression", "sequence_expression"),
        *("member_expression", "subscript_expression", "call_expression", "new_expression"),
        *("arguments", "array", "object", "pair", "spread_element"),
        *("template_string", "template_substitution"),
    }
)
_LOGICAL_OPERATORS = ("??", "||", "&&")
_EQUALITY_OPERATORS = ("==", "===", "!=", "!==")
_GUARD_FUNCTIONS = ("Boolean", "Array.isArray", "$if", "$ifEmpty")
_NUMBER_CONVERSIONS = ("Number", "parseInt", "parseFloat", "Number.parseInt", "Number.parseFloat")
NAN_TESTS = frozenset(
    {"isNaN", "isFinite", "Number.isNaN", "Number.isFinite", "Number.isInteger"}
    | {"Number.isSafeInteger"}
)
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,14}")


def get_string_value(node: SyntaxNode) -> str | None:
    """Return the value of a one-line string literal that escapes only quotes and backslashes."""
    if node.type not in ("string", "template_string"):
        return None
    parts = []
    for child in node.named_children:
        if child.type == "string_fragment" and "\n" not in child.text and "\r" not in child.text:
            parts.append(child.text)
        elif child.type == "escape_sequence" and child.text[1] in "'\"`\\":
            parts.append(child.text[1])
        else:
            return None
    return "".join(parts)


def get_access_key(access: SyntaxNode) -> str | int | None:
    """Return the key of `a.key`, `a['key']` or `a[0]`, or None if it is computed or escaped."""
    if access.type == "member_expression":
        name = access.get_field_text("property")
        return name if name.replace("$", "_").isidentifier() else None
    index = access.get_field("index")
    if index is None:
        return None
    if index.type == "number":
        return int(index.text) if _ARRAY_INDEX.fullmatch(index.text) else None
    key = get_string_value(index)
    return None if key is None or "\\" in index.text else key


def get_access(node: SyntaxNode) -> SyntaxNode | None:
    """Return the member or subscript expression whose object is `node`."""
    return node.parent if node.field == "object" else None


def get_call(node: SyntaxNode) -> SyntaxNode | None:
    """Return the call expression whose callee is `node`, with or without parentheses."""
    node = include_parentheses(node)
    return node.parent if node.field == "function" else None


def get_arguments(call: SyntaxNode) -> list[SyntaxNode]:
    """Return the arguments of `call`. A tagged template is its own single argument."""
    arguments = call.get_field("arguments")
    if arguments is None:
        return []
    return arguments.named_children if arguments.type == "arguments" else [arguments]


def is_optional_chain(access_or_call: SyntaxNode | None) -> bool:
    return bool(access_or_call and access_or_call.get_field("optional_chain"))


def include_parentheses(node: SyntaxNode) -> SyntaxNode:
    while node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    return node


def is_guarded(node: SyntaxNode) -> bool:
    """Whether the code handles `undefined` as the value of `node`, or only assigns to it."""
    node = include_parentheses(node)
    if _is_nan_handled(node):
        return True
    while node.field == "right" and node.parent and _get_operator(node) in _LOGICAL_OPERATORS:
        node = include_parentheses(node.parent)
    parent, operator = node.parent, _get_operator(node)
    if parent is None:
        return False
    if node.field == "condition" or operator in (*_LOGICAL_OPERATORS, "!", "typeof", "delete"):
        return True
    if operator in _EQUALITY_OPERATORS:
        operands = map(strip_parentheses, parent.named_children)
        return any(operand.type in ("undefined", "null") for operand in operands)
    if parent.type == "arguments" and parent.parent:
        callee = parent.parent.get_field_text("function")
        return callee in _GUARD_FUNCTIONS and next(c for c in parent.children if c.is_named) is node
    if node.field == "left":
        return parent.type == "assignment_expression" or operator in ("??=", "||=", "&&=")
    return node.field in ("object", "function") and is_optional_chain(parent)


def _is_nan_handled(node: SyntaxNode) -> bool:
    """Whether `node` is converted to a number that `||` or a NaN test then handles."""
    operator = _get_operator(node)
    is_numeric = operator in ("-", "*", "/", "%") or (operator, node.field) == ("+", "argument")
    if node.parent and is_numeric:
        node = include_parentheses(node.parent)
    elif _get_callee_name(node) in _NUMBER_CONVERSIONS and node.parent and node.parent.parent:
        node = include_parentheses(node.parent.parent)
    return (node.field, _get_operator(node)) == ("left", "||") or _get_callee_name(
        node
    ) in NAN_TESTS


def _get_callee_name(argument: SyntaxNode) -> str:
    arguments = argument.parent
    if arguments is None or arguments.type != "arguments" or arguments.parent is None:
        return ""
    return arguments.parent.get_field_text("function")


def is_alternative(node: SyntaxNode) -> bool:
    """Whether `node` starts the right operand of `??` or `||`, or a branch of `c ? a : b`."""
    node = include_parentheses(node)
    while node.parent and node.field in ("object", "function"):
        node = include_parentheses(node.parent)
    if node.field in ("consequence", "alternative"):
        return True
    if node.field == "left" and _get_operator(node) in _LOGICAL_OPERATORS and node.parent:
        return include_parentheses(node.parent).field in ("consequence", "alternative")
    return node.field == "right" and _get_operator(node) in ("??", "||")


def is_always_evaluated(node: SyntaxNode) -> bool:
    """Whether `node` is outside every branch, loop, function and `try`."""
    while parent := node.parent:
        if parent.type == "ternary_expression":
            is_evaluated = node.field == "condition"
        elif parent.type == "binary_expression":
            is_evaluated = node.field == "left" or _get_operator(node) not in _LOGICAL_OPERATORS
        else:
            is_evaluated = parent.type in _UNCONDITIONAL_TYPES
        if not is_evaluated:
            return False
        node = parent
    return True


def is_modified(node: SyntaxNode) -> bool:
    """Whether `node` can be the target of an assignment, an update or `delete`."""
    node = include_parentheses(node)
    parent_type = node.parent.type if node.parent else ""
    if parent_type == "unary_expression":
        return _get_operator(node) == "delete"
    is_left_target = node.field == "left" and parent_type != "binary_expression"
    return is_left_target or parent_type == "update_expression" or parent_type.endswith("_pattern")


def _get_operator(operand: SyntaxNode) -> str:
    is_operand = operand.field in ("left", "right", "argument")
    return operand.parent.get_field_text("operator") if operand.parent and is_operand else ""
