"""Finds references to nodes, variables and files in a workflow, and renames nodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dejarun.common.errors import UsageError
from dejarun.common.items import KeyPath
from dejarun.expressions.compiler import Expression
from dejarun.expressions.missing_paths import get_path_value
from dejarun.expressions.references import Reference
from dejarun.workflow.connections import iter_link_names
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.parse import NODE_ID
from dejarun.workflow.source import Span
from dejarun.workflow.yaml_reader import parse_plain_scalar

# Keys of a node whose value is `id` or `id.port`, or a list of those.
_LINKS = (("from",), ("output",))


class SymbolReference(NamedTuple):
    kind: Literal["node", "variable", "file"]
    name: str
    """A node id, a variable name, or a path relative to the workflow's directory."""
    span: Span
    defines: bool = False
    by_name: bool = False
    """Whether it uses the node's `name`, and not its id."""


def list_link_keys(node: Node) -> list[KeyPath]:
    roles = node.key_roles
    config_keys = roles.body_output, roles.body_carry, *roles.handles
    return [*_LINKS, *(("config", key) for key in config_keys if key)]


def find_node_at_offset(workflow: Workflow, offset: int) -> Node | None:
    """Return the innermost node whose text contains `offset`; for an agent, its model node."""
    innermost, nodes = None, workflow.nodes
    keys = workflow.source.get_key_span
    while nodes:
        low, high = 0, len(nodes)
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (middle + 1, high) if keys(nodes[middle].path).start <= offset else (low, middle)
            )
        if not low or offset > get_node_span(nodes[low - 1]).end:
            break
        innermost = nodes[low - 1]
        nodes = innermost.body
        if innermost.model_node:
            nodes = tuple(node for node in nodes if not node.is_implicit)
    return innermost and (innermost.model_node or innermost)


def get_node_span(node: Node) -> Span:
    """Return the span from the id of `node` to the end of its last value."""
    id, value = node.get_span(), node.source.get_span(node.path)
    if value.start < id.start:  # an alias, whose value is written further up
        return id
    text, end = node.source.text, value.end
    while end > id.end and text[end - 1].isspace():
        end -= 1
    return Span(id.start, end)


def get_code_span(
    node: Node, expression: Expression, start: int = 0, end: int | None = None
) -> Span:
    """Return the file span of a range of `expression`; by default all of it, without whitespace."""
    code = expression.code
    if end is None:
        start, end = len(code.text) - len(code.text.lstrip()), len(code.text.rstrip())
    return node.get_span(expression.path, code.offset + start, code.offset + end)


def get_key_span(node: Node, expression: Expression, reference: Reference, depth: int) -> Span:
    """Return the span of key `depth` in a path such as `$json.a['b']`, without dot or quotes."""
    key, end = str(reference.path[depth]), reference.ends[depth]
    start = expression.code.text.rindex(key, 0, end)
    return get_code_span(node, expression, start, start + len(key))


def iter_symbol_references(
    workflow: Workflow, node: Node | None = None
) -> Iterator[SymbolReference]:
    """Yield the references in `node`, excluding its body, or by default in the whole file."""
    if node is None:
        for name in workflow.declared_variables:
            yield SymbolReference(
                "variable", name, workflow.source.get_key_span(("variables", name)), True
            )
    for current_node in [node] if node else workflow.by_id.values():
        yield from _iter_key_references(current_node)
        yield from _iter_code_references(workflow, current_node)


def find_symbol_at_offset(workflow: Workflow, offset: int) -> SymbolReference | None:
    node = find_node_at_offset(workflow, offset)
    # The text of an implicit node also defines its block's id, so search the whole file.
    candidates = iter_symbol_references(workflow, None if node and node.is_implicit else node)
    return next((m for m in candidates if m.span.start <= offset <= m.span.end), None)


def find_all_references(workflow: Workflow, symbol: SymbolReference) -> list[SymbolReference]:
    """List every reference to `symbol`. Text that a YAML alias repeats is listed once."""
    by_span = {
        other.span: other for other in iter_symbol_references(workflow) if other[:2] == symbol[:2]
    }
    return [by_span[span] for span in sorted(by_span)]


def rename_node(workflow: Workflow, id: str, new: str) -> list[tuple[Span, str]]:
    """Return the text edits that change the node id `id` to `new`."""
    if not NODE_ID.fullmatch(new):
        raise UsageError(f"`{new}` cannot be an id: use letters, digits, `_` and `-`.")
    if new != id and (existing_node := workflow.by_name.get(new)) and existing_node.id != id:
        raise UsageError(f"`{new}` already names the node on line {existing_node.line}.")
    if not isinstance(parse_plain_scalar(new), str):
        raise UsageError(f"YAML would not read `{new}` as text, so it cannot be an id.")
    references = find_all_references(workflow, SymbolReference("node", id, Span(0, 0)))
    if any(workflow.source.text[slice(*m.span)] != id for m in references if not m.by_name):
        raise UsageError(f"`{id}` is written with escapes somewhere, so rename it by hand.")
    return [(reference.span, new) for reference in references if not reference.by_name]


def _iter_key_references(node: Node) -> Iterator[SymbolReference]:
    if node.is_implicit:
        return
    source = node.source
    id = node.get_span()
    quoted = source.text[id.start] in "\"'"
    yield SymbolReference("node", node.id, Span(id.start + quoted, id.end - quoted), True)
    for key in list_link_keys(node):
        path = (*node.path, *key)
        value = get_path_value(source.data, path)
        for link_text, link_path in iter_link_names(
            value if isinstance(value, str | list) else None, path
        ):
            if name := link_text.partition(".")[0]:
                yield SymbolReference(
                    "node", name, source.get_substring_span(link_path, link_text, 0, len(name))
                )
    if node.save_as:
        yield SymbolReference(
            "variable", node.save_as, source.get_span((*node.path, "save_as")), True
        )
    for name in node.assigned_variables - {node.save_as}:
        yield SymbolReference(
            "variable",
            name,
            source.get_key_span((*node.path, "config", node.key_roles.assigned_variables, name)),
            True,
        )
    if node.type.startswith("."):
        yield SymbolReference("file", node.type, source.get_span((*node.path, "type")))
    if node.callee:
        yield SymbolReference("file", node.callee, node.get_span((node.key_roles.called_workflow,)))


def _iter_code_references(workflow: Workflow, node: Node) -> Iterator[SymbolReference]:
    for expression in node.compiled_config.all_expressions:
        code = expression.code
        for reference in code.references.references:
            if reference.node:
                span = get_code_span(node, expression, *reference.node_span)
                id = named.id if (named := workflow.by_name.get(reference.node)) else reference.node
                yield SymbolReference("node", id, span, by_name=id != reference.node)
            elif reference.root == "$vars" and reference.field_path:
                yield SymbolReference(
                    "variable", str(reference.path[0]), get_key_span(node, expression, reference, 0)
                )
