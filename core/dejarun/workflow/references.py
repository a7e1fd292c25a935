"""Finds the nodes that a node depends on, and checks that they run before it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from dejarun.common.items import KeyPath
from dejarun.common.suggestions import find_closest_match, format_suggestion
from dejarun.expressions.field_options import FieldOption
from dejarun.expressions.references import find_module_reads
from dejarun.nodes.base import HandleNode
from dejarun.workflow.model import Node, Workflow


def can_read(reader: Node, other: Node, *, after_body: bool = False) -> bool:
    """Whether `other` can have run by the time that an expression of `reader` is evaluated."""
    in_body = other is reader or reader.id in other.within
    return other.order < reader.order or (after_body and in_body)


def iter_direct_dependencies(workflow: Workflow, node: Node) -> Iterator[Node]:
    """Yield the nodes whose output or variables `node` reads."""
    yield from (workflow.by_id[link.node] for link in node.inputs)
    if node.node_type and node.node_type.source:
        yield from _iter_module_dependencies(workflow, node, node.node_type.source)
    yield from filter(None, (workflow.by_name.get(name) for _, name in _iter_used_handles(node)))
    for expression in node.compiled_config.all_expressions:
        references, variables = expression.code.references, expression.code.vars_projection
        yield from filter(
            None, (workflow.by_name.get(reference.node or "") for reference in references.nodes)
        )
        if not (references.has_dynamic_node or variables != {}):
            continue
        for other in workflow.by_id.values():
            # Inside a loop, a node below can have set the variable in the iteration before.
            is_earlier = other.order < node.order
            is_visible = is_earlier or (other.within[:1] == node.within[:1] != ())
            assigned = other.assigned_variables
            if (references.has_dynamic_node and is_earlier) or (
                is_visible and assigned and (variables is None or assigned & variables.keys())
            ):
                yield other


def _iter_module_dependencies(workflow: Workflow, node: Node, module: str) -> Iterator[Node]:
    """Yield the earlier nodes that `module` may read. A computed name may refer to any node."""
    references = find_module_reads(module)
    for other in workflow.by_id.values():
        is_named = references.reads_any_node or references.node_names & {other.id, other.name}
        is_read = is_named or (references.reads_variables and other.assigned_variables)
        if is_read and other.order < node.order:
            yield other


def collect_dependencies(workflow: Workflow, node: Node) -> set[str]:
    """Return the ids of `node`, its enclosing loops and its transitive dependencies."""
    dependency_ids: set[str] = set()
    pending = [node]
    while pending:
        current = pending.pop()
        if current.id in dependency_ids:
            continue
        dependency_ids.add(current.id)
        pending += iter_direct_dependencies(workflow, current)
        pending += (workflow.by_id[loop] for loop in current.within)
        if current.id not in node.within or current.model_node:  # a model can call any tool
            pending += current.body
    return dependency_ids


def check_references(workflow: Workflow) -> None:
    source = workflow.source
    names = Counter(node.name for node in workflow.by_id.values())
    for node in workflow.by_id.values():
        for expression in node.compiled_config.all_expressions:
            after_body = FieldOption.AFTER_BODY in expression.field_options
            for reference in expression.code.references.nodes:
                name = reference.node or ""
                other = workflow.by_name.get(name)
                suggestion = None
                if other is None:
                    readable_names = [n for n, o in workflow.by_name.items() if can_read(node, o)]
                    suggestion = find_closest_match(name, readable_names)
                    message = f"There is no node `{name}`{format_suggestion(name, readable_names)}"
                elif name not in workflow.by_id and names[name] > 1:
                    message = f"Several nodes have the name `{name}`. Use the id of one."
                elif workflow.is_n8n and other.within[:1] == node.within[:1] != ():
                    continue  # it can read the previous iteration
                elif not can_read(node, other, after_body=after_body):
                    message = f"`{name}` cannot have run yet: it is not above this node."
                else:
                    continue
                start, end = (expression.code.offset + offset for offset in reference.node_span)
                span = node.get_span(expression.path, start, end)
                code = "unknown-node" if other is None else "node-not-run"
                source.report_problem(
                    span,
                    code,
                    message,
                    node=node.id,
                    suggestion=suggestion,
                    severity="warning" if workflow.is_n8n else "error",
                )
        _check_handles(workflow, node)
        if node.assigned_variables:
            _check_concurrent_assignment(workflow, node)


def _iter_used_handles(node: Node) -> Iterable[tuple[KeyPath, str]]:
    for key in node.key_roles.handles:
        if isinstance(name := node.config.get(key), str):
            yield (key,), name


def _check_handles(workflow: Workflow, node: Node) -> None:
    for path, name in _iter_used_handles(node):
        providers = [
            other_name
            for other_name, other in workflow.by_name.items()
            if isinstance(other.node_type, HandleNode) and can_read(node, other)
        ]
        if name not in providers:
            ending = format_suggestion(name, providers)
            message = f"No node `{name}` above this one opens anything{ending}"
            span, suggestion = node.get_span(path), find_closest_match(name, providers)
            workflow.source.report_problem(
                span, "unknown-node", message, node=node.id, suggestion=suggestion
            )


def _check_concurrent_assignment(workflow: Workflow, node: Node) -> None:
    for loop in node.within:
        block = workflow.by_id[loop]
        if block.get_role_value(block.key_roles.body_concurrency) not in (None, 1):
            message = (
                f"`{node.id}` sets a variable inside `{loop}`, whose iterations run at the same "
                "time. Use the loop's output, or remove its `concurrency`."
            )
            workflow.source.report_problem(
                node.get_span(), "concurrent-variable", message, node=node.id
            )
            return
