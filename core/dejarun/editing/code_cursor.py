"""Analyzes the cursor position in incomplete JavaScript, for completion and hover."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dejarun.expressions import accesses
from dejarun.expressions.parser import (
    SyntaxNode,
    SyntaxTree,
    parse_expression,
    parse_script,
    strip_parentheses,
)
from dejarun.expressions.scopes import Bindings

CALL = "()"
ELEMENT = "[]"

_PLACEHOLDER = "_"
_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": "}", "?": ":", "'": "'", '"': '"', "`": "`"}
_ELEMENT_CALLBACK_METHODS = frozenset(
    {"map", "flatMap", "filter", "find", "findLast", "forEach", "some", "every"}
)


@dataclass(frozen=True)
class Chain:
    """A member access chain, split into its root and its steps.

    `$('x').first().json.tags[0]` has the root `$`, the node `x` and the steps `first`, CALL,
    `json`, `tags`, ELEMENT.
    """

    root: str
    node: str | None
    steps: tuple[str, ...]


@dataclass(frozen=True)
class CodeCursor:
    kind: Literal["node_name", "property", "identifier", "other"]
    typed: str = ""
    """The part of the name before the cursor."""
    receiver: Chain | None = None
    """For a property: the object that it belongs to."""
    previous_token: str = ""
    """`.` or `?.` before a property, and a quote or `(` before a node name."""


def analyze_cursor(code: str, *, is_script: bool) -> CodeCursor:
    """Classify the cursor at the end of `code` as being in a node name, a property, an identifier
    or other text."""
    tree = _parse_prefix(code + _PLACEHOLDER, is_script)
    token = _find_token(tree, len(code))
    if token is None:
        return CodeCursor("other")
    prefix = code[token.start :]
    if token.type == "string_fragment" and token.parent and _is_node_argument(token.parent):
        return CodeCursor("node_name", prefix, previous_token=token.parent.text[0])
    if not token.type.endswith("identifier"):
        return CodeCursor("other")
    if not prefix and _is_node_argument(token):
        return CodeCursor("node_name", previous_token="(")
    if token.field == "property" and token.parent:
        receiver = _resolve_chain(token.parent.get_field("object"), Bindings(tree))
        dot = "?." if accesses.is_optional_chain(token.parent) else "."
        return CodeCursor("property", prefix, receiver, dot)
    return CodeCursor("identifier", prefix)


def find_chain_at_end(code: str, *, is_script: bool) -> Chain | None:
    """Return the access chain whose last name is at the end of `code`."""
    tree = _parse_prefix(code, is_script)
    token = _find_token(tree, len(code) - 1)
    if token is None or not token.type.endswith("identifier"):
        return None
    return _resolve_chain(token.parent if token.field == "property" else token, Bindings(tree))


def _parse_prefix(code: str, is_script: bool) -> SyntaxTree:
    """Parse `code` with its open brackets, quotes and conditional expressions closed."""
    parse = parse_script if is_script else parse_expression
    closers: list[str] = []
    for token in parse(code).root.walk():
        if token.is_named or token.start == token.end:
            continue
        if closers[-1:] == [token.type]:
            closers.pop()
        elif token.type in _CLOSERS and closers[-1:] not in (["'"], ['"']):
            closers.append(_CLOSERS[token.type])
    return parse(code + "".join(reversed(closers)).replace(":", f":{_PLACEHOLDER}"))


def _find_token(tree: SyntaxTree, offset: int) -> SyntaxNode | None:
    tokens = (node for node in tree.root.walk() if not node.children)
    return next((token for token in tokens if token.start <= offset < token.end), None)


def _get_enclosing_call(argument: SyntaxNode) -> SyntaxNode | None:
    """Return the call whose first argument is `argument`."""
    arguments = argument.parent
    if arguments and arguments.type == "arguments" and arguments.named_children[0] is argument:
        return arguments.parent
    return None


def _is_node_argument(argument: SyntaxNode) -> bool:
    call = _get_enclosing_call(argument)
    return call is not None and call.get_field_text("function") == "$"


def _resolve_chain(node: SyntaxNode | None, bindings: Bindings) -> Chain | None:
    """Return the chain that ends at `node`, replacing each local variable by its initializer."""
    reversed_steps: list[str] = []
    visited: set[SyntaxNode] = set()
    while node and node not in visited:
        visited.add(node)
        node = strip_parentheses(node)
        if node.type == "call_expression" and node.get_field_text("function") == "$":
            arguments = accesses.get_arguments(node)
            name = accesses.get_string_value(arguments[0]) if arguments else None
            return Chain("$", name, tuple(reversed(reversed_steps)))
        if node.type == "call_expression":
            reversed_steps.append(CALL)
            node = node.get_field("function")
        elif node.type in ("member_expression", "subscript_expression"):
            key = accesses.get_access_key(node)
            reversed_steps.append(key if isinstance(key, str) else ELEMENT)
            node = node.get_field("object")
        elif not node.type.endswith("identifier"):
            break
        elif declaration := bindings.declarations.get(node):
            node = _find_initializer(declaration, reversed_steps)
        else:
            return Chain(node.text, None, tuple(reversed(reversed_steps)))
    return None


def _find_initializer(declaration: SyntaxNode, reversed_steps: list[str]) -> SyntaxNode | None:
    """Return the expression from which the variable of `declaration` gets its value.

    That is VALUE in `const x = VALUE`, `for (const x of VALUE)` or `VALUE.map(x => ...)`.
    Appends the steps that lead from that value to the variable to `reversed_steps`.
    """
    pattern = declaration
    while (parent := pattern.parent) and parent.type in ("object_pattern", "pair_pattern"):
        if parent.type == "object_pattern":
            reversed_steps.append(pattern.get_field_text("key") or pattern.text)
        pattern = parent
    if parent is None:
        return None
    if parent.type == "variable_declarator":
        return parent.get_field("value")
    reversed_steps.append(ELEMENT)
    if parent.type == "for_in_statement":
        return parent.get_field("right") if parent.get_field_text("operator") == "of" else None
    is_first = parent.type == "formal_parameters" and parent.named_children[0] is pattern
    callback = parent.parent if is_first else parent if pattern.field == "parameter" else None
    call = _get_enclosing_call(callback) if callback else None
    method = call.get_field("function") if call else None
    if method and method.get_field_text("property") in _ELEMENT_CALLBACK_METHODS:
        return method.get_field("object")
    return None
