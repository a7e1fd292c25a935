"""Translates uses of n8n's globals into the references that every analysis understands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dejarun.expressions import accesses
from dejarun.expressions.parser import SyntaxNode, SyntaxTree
from dejarun.expressions.references import Reference, ReferenceSet
from dejarun.expressions.scopes import Bindings

_EQUIVALENT_ROOTS = {
    "$env": "$vars",
    "$data": "$json",
    **dict.fromkeys(("$fromAI", "$fromAi", "$fromai"), "$args"),
    **dict.fromkeys(("$execution", "$executionId", "$mode"), "$run"),
    **dict.fromkeys(("$runIndex", "$thisRunIndex", "$prevNode"), "$run"),
}
"""`$run` also stands for a value that depends on the earlier steps of the run."""


class N8nReferenceSet(ReferenceSet):
    """The references of code, with `$node.x` as `$('x')`, `$env` as `$vars`, and so on."""

    def __init__(self, tree: SyntaxTree, bindings: Bindings) -> None:
        super().__init__(tree, bindings)
        identifiers = {node.start: node for node in bindings.globals}
        self.references = [
            translated
            for reference in self.references
            for translated in _translate_reference(reference, identifiers[reference.start])
        ]
        self.roots = frozenset(reference.root for reference in self.references)
        if "getWorkflowStaticData" in tree.source:  # also as a method of `this`
            self.roots |= {"$state"}
        if not {"item", "items"}.isdisjoint(node.text for node in bindings.globals):
            self.roots |= {"$input"}


def _translate_reference(reference: Reference, identifier: SyntaxNode) -> Iterator[Reference]:
    root = reference.root
    if root not in ("$node", "$items", "$item", "$thisItem"):
        yield replace(reference, root=_EQUIVALENT_ROOTS.get(root, root))
        return
    reference = replace(reference, root="$input", path=(), ends=(), optional=frozenset())
    call = accesses.get_call(identifier)
    if root == "$node":
        yield _build_node_reference(reference, _get_key_node(identifier))
    elif root == "$items":
        arguments = accesses.get_arguments(call) if call else [identifier]
        yield _build_node_reference(reference, arguments[0]) if arguments else reference
    elif root == "$item":
        access = accesses.get_access(call) if call else None
        key = accesses.get_access_key(access) if access else None
        if access and key == "$node":
            yield _build_node_reference(reference, _get_key_node(access))
            return
        yield reference
        if key not in ("$json", "$data", "$binary"):
            yield _build_node_reference(reference, None)
    else:
        yield reference


def _get_key_node(owner: SyntaxNode) -> SyntaxNode | None:
    access = accesses.get_access(owner)
    return access and (access.get_field("property") or access.get_field("index"))


def _build_node_reference(reference: Reference, name: SyntaxNode | None) -> Reference:
    """Return `reference` as a look-up of the node that `name` spells, or else of any node."""
    if name and name.type == "property_identifier":
        return replace(reference, root="$", node=name.text, node_span=(name.start, name.end))
    if name and (text := accesses.get_string_value(name)) is not None:
        return replace(reference, root="$", node=text, node_span=(name.start + 1, name.end - 1))
    return replace(reference, root="$")
