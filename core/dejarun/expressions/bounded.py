"""Recognizes expressions whose time is linear in their memory, so that they need no timeout.

Such an expression has operators, paths and a few calls of built-in functions. It has no loop,
recursion, regular expression, nested iteration or search for a computed substring.
"""

from __future__ import annotations

from dejarun.expressions import accesses
from dejarun.expressions.parser import SyntaxNode, SyntaxTree

_MAX_SOURCE_LENGTH = 300
_MAX_CALL_COUNT = 8
_NODE_TYPES = frozenset(
    {
        *("binary_expression", "unary_expression", "ternary_expression"),
        *("parenthesized_expression", "member_expression", "subscript_expression"),
        *("property_identifier", "optional_chain", "arguments", "formal_parameters"),
        *("string", "string_fragment", "escape_sequence"),
        *("template_string", "template_substitution", "true", "false", "null", "undefined"),
    }
)
_UNBOUNDED_OPERATORS = frozenset({"**", "<<", ">>", "instanceof", "delete", "async"})
_DATA_GLOBALS = frozenset({"$json", "$itemIndex", "$loop", "$run", "$workflow"})
_FUNCTIONS = frozenset(
    {"$", "Boolean", "Number", "String", "encodeURIComponent", "isNaN", "parseFloat", "parseInt"}
)
_STATIC_FUNCTIONS = frozenset(
    {
        *(f"Math.{name}" for name in ("abs", "ceil", "floor", "max", "min", "round", "trunc")),
        *("Array.isArray", "JSON.stringify", "Number.isFinite", "Number.isInteger", "Object.keys"),
    }
)
_METHODS = frozenset(
    {
        *("at", "charAt", "endsWith", "join", "slice", "startsWith", "substr", "substring"),
        *("toFixed", "toLowerCase", "toString", "toUpperCase", "trim", "trimEnd", "trimStart"),
    }
)
# These take quadratic time if both operands are long.
_SEARCH_METHODS = frozenset({"includes", "indexOf", "replace", "replaceAll", "split"})
_ITERATION_METHODS = frozenset({"every", "filter", "find", "findIndex", "map", "some"})


def is_bounded(tree: SyntaxTree) -> bool:
    if tree.expression is None or len(tree.source) > _MAX_SOURCE_LENGTH:
        return False
    nodes = list(tree.expression.walk())
    call_count = sum(node.type == "call_expression" for node in nodes)
    return call_count <= _MAX_CALL_COUNT and all(map(_is_bounded_node, nodes))


def _is_bounded_node(node: SyntaxNode) -> bool:
    if not node.is_named:
        return node.type not in _UNBOUNDED_OPERATORS
    if node.field == "index" and node.type not in ("string", "number"):
        return False
    match node.type:
        case "identifier":
            return _is_bounded_identifier(node)
        case "number":
            return not node.text.endswith("n")
        case "call_expression":
            return _is_bounded_call(node)
        case "array":  # in a callback, it could share values exponentially often
            return _find_callback(node) is None
        case "arrow_function":
            call = node.parent and node.parent.parent
            is_callback = call is not None and _get_method_name(call) in _ITERATION_METHODS
            return is_callback and _find_callback(node) is None
    return node.type in _NODE_TYPES


def _is_bounded_identifier(node: SyntaxNode) -> bool:
    if node.field == "function":
        return node.text in _FUNCTIONS and (node.text != "$" or _find_callback(node) is None)
    if node.parent and node.parent.field == "function" and node.parent.text in _STATIC_FUNCTIONS:
        return True
    if callback := _find_callback(node):  # its work depends on its element alone
        return node.text == _get_sole_parameter(callback)
    return node.text in _DATA_GLOBALS


def _is_bounded_call(call: SyntaxNode) -> bool:
    callee, argument_list = call.get_field("function"), call.get_field("arguments")
    if callee is None or argument_list is None or argument_list.type != "arguments":
        return False
    arguments, name = argument_list.named_children, _get_method_name(call)
    if callee.type == "identifier" or name in _METHODS:
        return True
    if callee.text in _STATIC_FUNCTIONS:
        return callee.text != "JSON.stringify" or len(arguments) == 1
    if name in _ITERATION_METHODS:
        return [argument.type for argument in arguments] == ["arrow_function"]
    if name in _SEARCH_METHODS:
        receiver = callee.get_field("object")
        is_list_literal = receiver is not None and receiver.type == "array"
        return is_list_literal or all(a.type in ("string", "number") for a in arguments)
    return name in ("first", "last") and callee.text.startswith("$(") and not arguments


def _get_method_name(call: SyntaxNode) -> str | int | None:
    callee = call.get_field("function")
    is_method = callee is not None and callee.type == "member_expression"
    return accesses.get_access_key(callee) if callee and is_method else None


def _find_callback(node: SyntaxNode) -> SyntaxNode | None:
    """Return the arrow function that encloses `node`."""
    ancestor = node.parent
    while ancestor and ancestor.type != "arrow_function":
        ancestor = ancestor.parent
    return ancestor


def _get_sole_parameter(callback: SyntaxNode) -> str:
    parameters = callback.get_field_text("parameter") or callback.get_field_text("parameters")
    return parameters.strip("() ")
