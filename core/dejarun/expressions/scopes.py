"""Lexical scope analysis: resolves each identifier to its declaration, or finds it global."""

from __future__ import annotations

from collections.abc import Iterator

from dejarun.expressions.parser import SyntaxNode, SyntaxTree

_FUNCTION_DECLARATIONS = frozenset({"function_declaration", "generator_function_declaration"})
_FUNCTION_EXPRESSIONS = frozenset({"function_expression", "generator_function"})
_FUNCTIONS = _FUNCTION_DECLARATIONS | _FUNCTION_EXPRESSIONS | {"method_definition"}
_BLOCKS = frozenset(
    {"statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause"}
)
_SCOPES = _FUNCTIONS | _BLOCKS | {"arrow_function", "class", "class_body"}
_IDENTIFIERS = frozenset(
    {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
)
_PATTERN_LISTS = frozenset({"formal_parameters", "array_pattern", "object_pattern", "rest_pattern"})
_PATTERN_FIELDS = {
    "pair_pattern": "value",
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
}


class _Scope:
    __slots__ = ("declarations", "has_this", "is_in_try", "parent", "var_scope")

    def __init__(self, node: SyntaxNode, parent: _Scope | None) -> None:
        self.parent = parent
        self.declarations: dict[str, SyntaxNode] = {}
        owner = node.parent.type if node.parent and node.field == "body" else ""
        is_function_body = owner in _FUNCTIONS or owner in ("arrow_function", "class_static_block")
        self.var_scope: _Scope = parent.var_scope if parent and not is_function_body else self
        binds_this = node.type in _FUNCTIONS or node.type == "class_body"
        self.has_this: bool = binds_this or bool(parent and parent.has_this)
        self.is_in_try: bool = owner == "try_statement" or bool(parent and parent.is_in_try)
        if node.type in _FUNCTIONS:
            self.declarations["arguments"] = node

    def declare_pattern(self, pattern: SyntaxNode | None) -> None:
        for identifier in iter_bound_identifiers(pattern):
            self.declarations[identifier.text] = identifier


class Bindings:
    """The result of scope analysis for one syntax tree."""

    def __init__(self, tree: SyntaxTree) -> None:
        self.declarations: dict[SyntaxNode, SyntaxNode] = {}
        """Maps each local identifier to the identifier that declares it."""
        self.globals: list[SyntaxNode] = []
        """The identifiers without a declaration, in source order."""
        self.globals_in_try: set[SyntaxNode] = set()
        self.uses_global_this = False
        self._assigned: list[SyntaxNode] = []
        visited: list[tuple[SyntaxNode | None, _Scope]] = []
        top_scope = _Scope(tree.root, None)
        stack = [(tree.root, top_scope)]
        while stack:
            node, scope = stack.pop()
            if node.children:
                inner = self._enter_node(node, scope)
                if inner is not scope:
                    visited.append((None, inner))
                stack += [(child, inner) for child in reversed(node.children) if child.is_named]
            elif node.type in _IDENTIFIERS and node.start < node.end:
                visited.append((node, scope))
            elif node.type == "this" and not scope.has_this:
                self.uses_global_this = True
        self._resolve_identifiers([(None, top_scope), *visited])

    @property
    def implicit_variables(self) -> list[str]:
        """The names that the code assigns without declaring them, except `$` names."""
        names = {node.text for node in self._assigned if node not in self.declarations}
        return sorted(name for name in names if name and not name.startswith("$"))

    def _resolve_identifiers(self, visited: list[tuple[SyntaxNode | None, _Scope]]) -> None:
        """Resolve each identifier in `visited`, where None marks the start of a scope.

        This is a second pass, because declarations are hoisted.
        """
        open_scopes: list[_Scope] = []
        visible: dict[str, list[SyntaxNode]] = {}
        for node, scope in visited:
            while open_scopes and open_scopes[-1] is not (scope if node else scope.parent):
                for name in open_scopes.pop().declarations:
                    visible[name].pop()
            if node is None:
                open_scopes.append(scope)
                for name, declaration in scope.declarations.items():
                    visible.setdefault(name, []).append(declaration)
            elif declarations := visible.get(node.text):
                self.declarations[node] = declarations[-1]
            else:
                self.globals.append(node)
                if scope.is_in_try:
                    self.globals_in_try.add(node)

    def _enter_node(self, node: SyntaxNode, outer: _Scope) -> _Scope:
        """Record the declarations of `node`, and return the scope of its children."""
        node_type = node.type
        inner = _Scope(node, outer) if node_type in _SCOPES else outer
        if node_type in _FUNCTION_DECLARATIONS or node_type == "class_declaration":
            outer.declare_pattern(node.get_field("name"))
        elif node_type in _FUNCTION_EXPRESSIONS or node_type == "class":
            inner.declare_pattern(node.get_field("name"))
        elif node_type == "variable_declarator":
            is_var = node.parent is not None and node.parent.type == "variable_declaration"
            (outer.var_scope if is_var else outer).declare_pattern(node.get_field("name"))
        elif node_type == "for_in_statement" and (keyword := node.get_field_text("kind")):
            (outer.var_scope if keyword == "var" else inner).declare_pattern(node.get_field("left"))
        elif node_type in ("for_in_statement", "assignment_expression"):
            self._assigned += iter_bound_identifiers(node.get_field("left"))
        if inner is not outer:
            inner.declare_pattern(node.get_field("parameters") or node.get_field("parameter"))
        return inner


def iter_bound_identifiers(pattern: SyntaxNode | None) -> Iterator[SyntaxNode]:
    """Yield the identifiers that a name, a destructuring pattern or a parameter list binds."""
    stack = [pattern]
    while stack:
        if (node := stack.pop()) is None:
            continue
        if node.type in _IDENTIFIERS:
            yield node
        elif node.type in _PATTERN_LISTS:
            stack += reversed(node.named_children)
        elif field := _PATTERN_FIELDS.get(node.type):
            stack.append(node.get_field(field))
