"""Static analysis of what JavaScript reads: item fields, variables, nodes and other globals.

The result is an over-approximation, so it is safe to send a worker only what is found here.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from dejarun.common.items import KeyPath
from dejarun.expressions import accesses
from dejarun.expressions.parser import SyntaxNode, SyntaxTree, parse_script, strip_parentheses
from dejarun.expressions.projection import Projection, build_projection
from dejarun.expressions.scopes import Bindings

_REFLECTIVE_GLOBALS = frozenset({"eval", "Function", "globalThis"})
_INPUT_GLOBALS = frozenset({"$input", "$binary", "items"})


@dataclass(frozen=True, slots=True)
class Reference:
    """One occurrence of `$json.a.b`, `$vars.x` or `$('node').item.json.a`."""

    root: str
    """`$json`, `$vars` and the like, or `$` for a node."""
    node: str | None
    node_span: tuple[int, int]
    """The offsets of the node name in the code, without its quotes."""
    pick: str | None
    """For a node or `$input`: `item`, `first` or `last`, if the path starts at that item's json."""
    path: KeyPath
    ends: tuple[int, ...]
    """The end offset of each key of `path` in the code."""
    start: int
    end: int
    optional: frozenset[int]
    """The indexes of the keys of `path` whose absence the code handles."""
    is_call: bool
    """Whether the last key of `path` is called as a method."""
    is_alternative: bool
    """Whether the reference is evaluated conditionally, as `b` in `a ?? b` or `c ? a : b`."""
    is_certain_lookup: bool
    """Whether the reference is to a node, and is outside every branch, loop and function."""
    is_modified: bool

    @property
    def field_path(self) -> KeyPath:
        """`path` without a trailing method name."""
        return self.path[:-1] if self.is_call else self.path


class ReferenceSet:
    def __init__(self, tree: SyntaxTree, bindings: Bindings) -> None:
        names = {identifier.text for identifier in bindings.globals}
        self.references = [
            _build_reference(node) for node in bindings.globals if node.text[0] == "$"
        ]
        self.reflects = (
            bindings.uses_global_this
            or not names.isdisjoint(_REFLECTIVE_GLOBALS)
            or any("\\" in name for name in names)
            or ("constructor" in tree.source and any(map(_is_constructor_use, tree.root.walk())))
        )
        """Whether the code can reach a global without naming it, as with `eval`."""
        self._is_incomplete = self.reflects or tree.has_error
        self.roots = frozenset(reference.root for reference in self.references)
        self.only_item = self.roots <= {"$json"} and not self._is_incomplete
        self.needs_items = self._is_incomplete or not names.isdisjoint(_INPUT_GLOBALS)
        """Whether a script needs its whole input items, and not only fields of `$json`."""
        self.bare_reference = self._find_bare_reference(tree)
        """The reference, if the code is only a path into an item or the variables."""
        self.certain_lookups = [
            (reference.node, reference.pick)
            for reference in self.references
            if reference.node and reference.pick and reference.is_certain_lookup
        ]
        """The node and pick of each look-up that every evaluation makes."""

    @cached_property
    def nodes(self) -> list[Reference]:
        return [reference for reference in self.references if reference.node is not None]

    @cached_property
    def paths(self) -> list[Reference]:
        """The references that have a path into an item or a variable."""
        return [
            reference
            for reference in self.references
            if reference.path and (reference.pick or reference.root in ("$json", "$vars"))
        ]

    @cached_property
    def has_dynamic_node(self) -> bool:
        """Whether the code can read any node, as with a computed name in `$(name)` or `eval`."""
        return self.reflects or any(r.root == "$" and r.node is None for r in self.references)

    @property
    def has_static_lookups(self) -> bool:
        """Whether `nodes` lists every look-up, and the code assigns to none of their paths."""
        return not (
            self._is_incomplete or self.has_dynamic_node or any(r.is_modified for r in self.nodes)
        )

    def get_projection(self, root: str) -> Projection:
        if self._is_incomplete:
            return None
        return build_projection(
            reference.field_path for reference in self.references if reference.root == root
        )

    def _find_bare_reference(self, tree: SyntaxTree) -> Reference | None:
        if tree.expression is None or len(self.references) != 1:
            return None
        reference, node = self.references[0], strip_parentheses(tree.expression)
        is_whole_code = (node.start, node.end) == (reference.start, reference.end)
        # The grammar skips zero-width characters that are syntax errors in JavaScript.
        is_valid = "".join(tree.source.split()).isprintable()
        is_path = reference.root in ("$json", "$vars") or bool(reference.node and reference.pick)
        return reference if is_whole_code and is_valid and is_path else None


class ModuleReferences(NamedTuple):
    node_names: frozenset[str]
    reads_any_node: bool
    reads_variables: bool


@lru_cache(maxsize=64)
def find_module_reads(source: str) -> ModuleReferences:
    """Find the nodes and variables that the module `source` references.

    A module also receives `$` as a property of its host, so every token `$` counts.
    """
    names: set[str | None] = set()
    reads_variables = False
    for node in parse_script(source).root.walk() if "$" in source else ():
        if not node.type.endswith("identifier"):
            continue
        reads_variables = reads_variables or node.text == "$vars"
        if node.text == "$":
            callee = node.parent if node.field == "property" and node.parent else node
            literal = _get_node_name_literal(callee)
            names.add(accesses.get_string_value(literal) if literal else None)
    return ModuleReferences(frozenset(filter(None, names)), None in names, reads_variables)


def _is_constructor_use(node: SyntaxNode) -> bool:
    """Return whether `node` uses `.constructor`, which can reach `Function` and compile code."""
    if node.type not in ("member_expression", "subscript_expression"):
        return False
    is_inspected = node.field in ("object", "left")  # `a.constructor.name`, `a.constructor === B`
    return accesses.get_access_key(node) == "constructor" and not is_inspected


def _get_node_name_literal(callee: SyntaxNode) -> SyntaxNode | None:
    call = accesses.get_call(callee)
    arguments = accesses.get_arguments(call) if call else []
    if len(arguments) == 1 and accesses.get_string_value(arguments[0]) is not None:
        return arguments[0]
    return None


def _match_item_json(output: SyntaxNode) -> tuple[str, SyntaxNode] | None:
    """Match `.item.json`, `.first().json` or `.last().json` on the output of a node."""
    item = accesses.get_access(output)
    pick = accesses.get_access_key(item) if item else None
    if item and pick in ("first", "last"):
        call = accesses.get_call(item)
        item = call if call and not accesses.get_arguments(call) else None
    elif pick != "item":
        return None
    json = accesses.get_access(item) if item else None
    return (str(pick), json) if json and accesses.get_access_key(json) == "json" else None


def _build_reference(identifier: SyntaxNode) -> Reference:
    root, current = identifier.text, identifier
    node_name, node_span, pick = None, (0, 0), None
    if root == "$" and (literal := _get_node_name_literal(identifier)):
        node_name = accesses.get_string_value(literal)
        node_span = literal.start + 1, literal.end - 1
        current = accesses.get_call(identifier) or identifier
    is_output = root in ("$", "$input")
    if is_output and (match := _match_item_json(current)):
        pick, current = match
    path: list[str | int] = []
    ends = []
    optional = set()
    while (pick or not is_output) and (access := accesses.get_access(current)):
        if (key := accesses.get_access_key(access)) is None:
            break
        if accesses.is_optional_chain(access):
            optional.add(len(path) - 1)
        path.append(key)
        ends.append(access.end)
        current = access
    # The root always exists, so `$json?.key` marks `key` itself as optional.
    if accesses.is_guarded(current) or (len(path) == 1 and -1 in optional):
        optional.add(len(path) - 1)
    return Reference(
        root=root,
        node=node_name,
        node_span=node_span,
        pick=pick,
        path=tuple(path),
        ends=tuple(ends),
        start=identifier.start,
        end=current.end,
        optional=frozenset(optional),
        is_call=accesses.get_call(current) is not None,
        is_alternative=accesses.is_alternative(current),
        is_certain_lookup=node_name is not None and accesses.is_always_evaluated(current),
        is_modified=accesses.is_modified(current),
    )
