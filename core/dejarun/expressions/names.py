"""Finds the globals that JavaScript uses, and unknown properties of objects such as `$run`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dejarun.expressions import accesses
from dejarun.expressions.parser import SyntaxNode
from dejarun.expressions.scopes import Bindings

_OUTPUT_PROPERTIES = ("item", "all", "first", "last")
_ITEM_PROPERTIES = ("json", "binary", "pairedItem")
OBJECT_PROPERTIES = {
    "$": _OUTPUT_PROPERTIES,
    "$input": _OUTPUT_PROPERTIES,
    "$loop": ("index", "count"),
    "$run": ("id", "trigger"),
    "$step": ("key",),
    "$workflow": ("name",),
}


class NameUse(NamedTuple):
    """A use of a global name or, if `owner` is set, of an unknown property of that object."""

    name: str
    start: int
    end: int
    is_in_try: bool
    owner: str | None = None
    owner_properties: tuple[str, ...] = ()


def find_name_uses(bindings: Bindings, *, is_script: bool) -> list[NameUse]:
    """Return the uses of globals, except those tested with `typeof`, and of unknown properties."""
    exempt = {"$json", *(bindings.implicit_variables if is_script else ())}
    exempt.update(node.text for node in bindings.globals if _is_typeof_operand(node))
    uses = []
    for node in bindings.globals:
        is_in_try = node in bindings.globals_in_try
        if node.text not in exempt and "\\" not in node.text:
            uses.append(NameUse(node.text, node.start, node.end, is_in_try))
        for owner, properties in _iter_builtin_objects(node, is_script=is_script):
            access = accesses.get_access(owner)
            key = accesses.get_access_key(access) if access else None
            if access and isinstance(key, str) and key not in properties:
                end = access.end - (2 if access.type == "subscript_expression" else 0)
                uses.append(NameUse(key, end - len(key), end, is_in_try, owner.text, properties))
    return uses


def _is_typeof_operand(node: SyntaxNode) -> bool:
    parent = accesses.include_parentheses(node).parent
    is_unary = parent is not None and parent.type == "unary_expression"
    return bool(parent and is_unary and parent.get_field_text("operator") == "typeof")


def _iter_builtin_objects(
    identifier: SyntaxNode, *, is_script: bool
) -> Iterator[tuple[SyntaxNode, tuple[str, ...]]]:
    """Yield the objects with fixed properties in the access chain that starts at `identifier`."""
    properties = OBJECT_PROPERTIES.get(identifier.text)
    owner = accesses.get_call(identifier) if identifier.text == "$" else identifier
    if properties is None or owner is None:
        return
    yield owner, properties
    # A script may add properties to its items.
    if properties is _OUTPUT_PROPERTIES and not is_script and (pick := accesses.get_access(owner)):
        key = accesses.get_access_key(pick)
        if key == "item":
            yield pick, _ITEM_PROPERTIES
        elif key in ("first", "last") and (call := accesses.get_call(pick)):
            yield call, _ITEM_PROPERTIES
