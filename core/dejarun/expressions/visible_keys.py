"""Finds the keys of an item's json that a script can observe, although it receives whole items.

A script such as `items.map(({json}) => ({...json, total: json.price * 2}))` copies the other keys
but cannot depend on them. The analysis allows only constructs that are known not to enumerate,
serialize or index an item, and gives up on any other.
"""

from __future__ import annotations

from functools import lru_cache

from dejarun.expressions import accesses
from dejarun.expressions.parser import SyntaxNode, SyntaxTree, parse_script, strip_parentheses
from dejarun.expressions.type_inference import InferredTypes

# The runtime and the allowed built-ins read these from any object.
_IMPLICIT_KEYS = frozenset(
    {"json", "binary", "pairedItem", "item", "index", "error", "data", "length", "cause", "then"}
    | {"toJSON", "toString", "valueOf", "constructor", "__proto__", "NaN", "Infinity"}
    | {"isValid", "isLuxonDateTime"}
)
_FORBIDDEN_KEYS = frozenset({"constructor", "__proto__", "prototype", "toJsonString"})
_FORBIDDEN_TYPES = frozenset({"this", "class", "class_declaration", "with_statement"})
_SAFE_GLOBALS = frozenset(
    {"$", "$input", "$json", "$vars", "$itemIndex", "$now", "$today", "$loop", "$run", "$binary"}
    | {"$workflow", "items", "item", "Math", "Number", "String", "Boolean", "Array", "Map", "Set"}
    | {"Date", "Error", "NaN", "Infinity", "parseInt", "parseFloat", "isNaN", "isFinite"}
)
_LIBRARY_GLOBALS = frozenset(
    {"Object", "JSON", "console", "DateTime", "Duration", "Buffer", "crypto", "RegExp", "BigInt"}
    | {"URL", "encodeURIComponent", "decodeURIComponent", "btoa", "atob"}
)
_ARRAY_METHODS = frozenset({"all", "map", "flatMap", "filter", "slice", "concat", "sort", "split"})
_STORING_METHODS = frozenset({"push", "unshift", "splice", "fill"})
# These read only `_IMPLICIT_KEYS` from their arguments.
_SAFE_METHODS = frozenset(
    {*_ARRAY_METHODS, *_STORING_METHODS, "forEach", "reduce", "find", "findIndex", "some", "every"}
    | {"toSorted", "at", "from", "isArray", "includes", "indexOf", "join", "get", "has", "add"}
    | {"min", "max", "abs", "floor", "ceil", "round", "pow", "sqrt", "toFixed", "test", "match"}
    | {"replace", "replaceAll", "substring", "startsWith", "endsWith", "padStart", "padEnd"}
)
_PRIMITIVE_TYPES = frozenset(
    {"string", "template_string", "number", "regex", "true", "false", "null", "undefined"}
    | {"unary_expression", "update_expression"}
)
_PROPERTY_ACCESS = ("member_expression", "subscript_expression")
_KEY_TYPES = ("property_identifier", "shorthand_property_identifier")


@lru_cache(maxsize=512)
def find_visible_keys(source: str) -> frozenset[str] | None:
    """Return the keys that the script `source` can observe, or None if it can observe any key.

    Keys that start with a digit or `-` are not listed, and must be treated as visible too.
    """
    tree = parse_script(source)
    try:
        return None if tree.has_error else _Analysis(tree).find_keys()
    except RecursionError:
        return None


class _Analysis:
    def __init__(self, tree: SyntaxTree) -> None:
        self._nodes = [node for node in tree.root.walk() if node.is_named]
        self._types = InferredTypes(tree)
        self._literal_keys = {
            _get_key_text(node)
            for node in self._nodes
            if node.parent
            and node.field != "value"
            and node.parent.type in ("object", "pair", "method_definition")
        }
        self._item_free_results: dict[SyntaxNode, bool] = {}
        self._are_fields_item_free = True
        self._are_fields_item_free = not any(map(self._can_store_item, self._nodes))
        self._item_free_results.clear()

    def find_keys(self) -> frozenset[str] | None:
        keys = {key for node in self._nodes if (key := _get_key_text(node)) is not None}
        if (
            keys & _FORBIDDEN_KEYS
            or any("\\" in key for key in keys)
            or not all(map(self._is_global_allowed, self._types.bindings.globals))
            or not all(map(self._is_node_allowed, self._nodes))
        ):
            return None
        return _IMPLICIT_KEYS | keys

    def _is_global_allowed(self, identifier: SyntaxNode) -> bool:
        """A library may only be called, so that `_is_call_allowed` sees its arguments."""
        callee = accesses.get_access(identifier) or identifier
        is_called = callee.field in ("function", "constructor")
        return identifier.text in _SAFE_GLOBALS or (
            is_called and identifier.text in _LIBRARY_GLOBALS
        )

    def _is_node_allowed(self, node: SyntaxNode) -> bool:
        children = node.named_children
        if node.type == "subscript_expression":
            return (
                accesses.get_access_key(node) is not None
                or self._types.get_type(children[-1]).is_number
                or (self._is_container(children[0]) and node.field != "function")
            )
        if node.type == "for_in_statement" and node.get_field_text("operator") == "in":
            return self._is_container(node.get_field("right"))
        if node.type == "binary_expression" and node.get_field_text("operator") == "in":
            return _get_key_text(children[0]) is not None or self._is_container(children[-1])
        if node.type == "pair_pattern":
            return _get_key_text(children[0]) is not None
        if node.type in ("call_expression", "new_expression"):
            return self._is_call_allowed(node, children[0])
        return node.type not in _FORBIDDEN_TYPES

    def _is_call_allowed(self, call: SyntaxNode, callee: SyntaxNode) -> bool:
        arguments, name = accesses.get_arguments(call), self._types.get_builtin_name(callee)
        if any(argument.field == "arguments" for argument in arguments):
            return False  # a tagged template
        if self._types.is_local(callee) or name in _SAFE_GLOBALS or name == "Object.fromEntries":
            return True
        if not arguments:
            return True
        if name in ("Object.keys", "Object.values", "Object.entries"):
            return self._is_container(arguments[0]) or self._is_item_free(arguments[0])
        if name == "Object.assign":
            return arguments[0].type == "object"
        method = callee.get_field_text("property")
        if method == "hasOwnProperty":
            return _get_key_text(arguments[0]) is not None or self._is_container(callee.children[0])
        if method == "set" and self._types.get_type(callee.children[0]).kind == "map":
            return True
        is_safe = method in _SAFE_METHODS and name.partition(".")[0] not in _LIBRARY_GLOBALS
        return is_safe or all(map(self._is_item_free, arguments))

    def _get_initializer(self, node: SyntaxNode) -> SyntaxNode:
        """Return the value of the variable `node` if it is never reassigned, or else `node`."""
        node = strip_parentheses(node)
        if self._types.is_local(node) and not self._types.is_reassigned(node):
            name = self._types.bindings.declarations[node]
            if name.parent and name.parent.type == "variable_declarator":
                return name.parent.get_field("value") or node
        return node

    def _is_container(self, node: SyntaxNode | None) -> bool:
        """Whether `node` is an array or an object that is neither an item's json nor a copy."""
        if node is None:
            return False
        value = self._get_initializer(node)
        if value.type == "object":
            return all(child.type != "spread_element" for child in value.children)
        if value.type == "call_expression":
            method = value.children[0].get_field_text("property")
            if method in _ARRAY_METHODS and method not in self._literal_keys:
                return True
        return self._types.get_type(node).kind != "unknown" or self._is_item_free(node)

    def _can_store_item(self, node: SyntaxNode) -> bool:
        """Whether `node` can put an item's json in an existing object, or under a computed key."""
        parent = node.parent
        if parent is None:
            return False
        if node.type == "computed_property_name":
            return not self._is_item_free(parent.named_children[-1])
        if node.type not in _PROPERTY_ACCESS:
            return False
        key = accesses.get_access_key(node)
        if key in _STORING_METHODS and self._get_initializer(node.children[0]).type != "array":
            call = accesses.get_call(node)
            return not (call and all(map(self._is_item_free, accesses.get_arguments(call))))
        if node.field == "left" and parent.type.endswith("assignment_expression"):
            return not self._is_item_free(parent.named_children[-1])
        is_loop_target = node.field == "left" and parent.type == "for_in_statement"
        return key == "fromEntries" or is_loop_target or parent.type.endswith("pattern")

    def _is_item_free(self, node: SyntaxNode) -> bool:
        """Whether the value of `node` neither is nor contains an item's json or a copy of it."""
        if node not in self._item_free_results:
            self._item_free_results[node] = False  # for `const a = b, b = a`
            self._item_free_results[node] = self._check_item_free(strip_parentheses(node))
        return self._item_free_results[node]

    def _check_item_free(self, node: SyntaxNode) -> bool:
        children = node.named_children
        if node.type in _PRIMITIVE_TYPES or self._types.get_type(node).kind in ("number", "string"):
            return True
        if node.type == "binary_expression":
            is_logical = node.get_field_text("operator") in ("&&", "||", "??")
            return not is_logical or all(map(self._is_item_free, children))
        if node.type == "ternary_expression":
            return all(map(self._is_item_free, children[1:]))
        if node.type in ("object", "array"):
            return all(map(self._is_item_free, children))
        if node.type == "pair":
            return self._is_item_free(children[-1])
        if node.type in ("call_expression", "new_expression"):
            callee = children[0]
            name = self._types.get_builtin_name(callee).partition(".")[0]
            if name in ("String", "Number", "Math", "Date"):
                return True
            receiver = callee.get_field("object")
            return (
                name in _LIBRARY_GLOBALS or (receiver is not None and self._is_item_free(receiver))
            ) and all(map(self._is_item_free, accesses.get_arguments(node)))
        if node.type in _PROPERTY_ACCESS:
            key, owner = accesses.get_access_key(node), children[0]
            if owner.text in ("$json", "json") or owner.get_field_text("property") == "json":
                is_own_key = key not in self._literal_keys and key not in ("json", "item")
                return self._are_fields_item_free and isinstance(key, str) and is_own_key
            return self._is_item_free(owner)
        if self._types.get_builtin_name(node) in ("$now", "$today", "$itemIndex"):
            return True
        value = self._get_initializer(node)
        # An object or array in a variable can be filled later.
        is_constant = value is not node and value.type not in ("object", "array", "new_expression")
        return is_constant and self._are_fields_item_free and self._is_item_free(value)


def _get_key_text(node: SyntaxNode) -> str | None:
    """Return the property key that a name or a string literal stands for, or else None."""
    if node.type.startswith(_KEY_TYPES):
        return node.text
    return accesses.get_string_value(node)
