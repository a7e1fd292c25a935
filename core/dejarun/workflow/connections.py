"""Resolving `from`, and the ends of a loop's body, to ports of nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dejarun.common.items import Json, KeyPath
from dejarun.common.suggestions import find_closest_match, format_suggestion
from dejarun.workflow.model import FEED, Link, Node, Workflow
from dejarun.workflow.tool_blocks import connect_tools


def resolve_connections(workflow: Workflow) -> None:
    """Resolve the links between the nodes of `workflow`, and report invalid ones.

    Sets each node's `inputs`, and each loop's `ends` (its output) and `carry` (its next input).
    """
    _ConnectionResolver(workflow).resolve_block(workflow.nodes, None)


def iter_link_names(value: Json, path: KeyPath) -> Iterator[tuple[str, KeyPath]]:
    """Yield each name in `value`, a single name or a list, with its path."""
    if isinstance(value, list):
        yield from ((str(name), (*path, index)) for index, name in enumerate(value))
    elif value is not None:
        yield str(value), path


class _ConnectionResolver:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.source = workflow.source

    def resolve_block(self, nodes: Sequence[Node], loop: Node | None) -> None:
        preceding: dict[str, Node] = {}
        previous = None
        for node in nodes:
            node.inputs = self._resolve_inputs(node, previous, preceding, loop)
            self._resolve_body(node)
            preceding[node.id] = previous = node

    def _resolve_body(self, node: Node) -> None:
        if node.model_node:
            connect_tools(node, node.body)
            for tool in node.body:
                self._resolve_body(tool)
        elif node.body:
            self.resolve_block(node.body, node)
            self._resolve_loop_outputs(node)

    def _resolve_inputs(
        self, node: Node, previous: Node | None, preceding: dict[str, Node], loop: Node | None
    ) -> tuple[Link, ...]:
        path = (*node.path, "from")
        if node.is_trigger:
            if loop:
                self._report_problem(node, None, "A trigger cannot be inside a loop.")
            elif node.from_ is not None:
                self._report_problem(node, path, "A trigger takes no input, so it has no `from`.")
            return ()
        if node.from_ == []:
            self._report_problem(node, path, "`from` must name at least one node.")
        if node.from_ is not None:
            return self._resolve_links(node, node.from_, path, preceding, loop)
        if previous is None:
            if loop is None and node.node_type:
                message = "Nothing is above this node. Start with a trigger such as `type: manual`."
                self._report_problem(node, None, message)
            return (Link(loop.id, FEED),) if loop else ()
        if "main" not in previous.ports:
            self._report_problem(
                node, None, f"Say with `from` which port to take: {_format_ports(previous)}."
            )
        return (Link(previous.id, "main"),)

    def _resolve_loop_outputs(self, loop: Node) -> None:
        body = {node.id: node for node in loop.body}
        path: KeyPath = (*loop.path, "output")
        declared_outputs = loop.output
        if declared_outputs is None:
            key = loop.key_roles.body_output
            declared_outputs, path = loop.get_role_value(key), (*loop.path, "config", key)
        if declared_outputs is not None:
            loop.ends = self._resolve_links(loop, declared_outputs, path, body, None)
        else:
            used = {link.node for node in loop.body for link in node.inputs}
            ends = [node for node in loop.body if node.id not in used]
            loop.ends = tuple(Link(end.id, "main") for end in ends)
            invalid_ids = {
                problem.node for problem in self.source.problems if problem.code == "wiring"
            }
            if len(ends) > 1 and not invalid_ids & body.keys():
                names = ", ".join(end.id for end in ends)
                message = f"The body has several ends. Rejoin them, or write `output: [{names}]`."
                self._report_problem(loop, None, message)
            elif "main" not in ends[-1].ports:
                message = f"Say with `output` which port ends the body: {_format_ports(ends[-1])}."
                self._report_problem(loop, None, message)
        carried = loop.get_role_value(loop.key_roles.body_carry)
        path = (*loop.path, "config", loop.key_roles.body_carry)
        loop.carry = self._resolve_links(loop, carried, path, body, None) if carried else loop.ends

    def _resolve_links(
        self,
        node: Node,
        value: Json,
        path: KeyPath,
        visible_nodes: dict[str, Node],
        loop: Node | None,
    ) -> tuple[Link, ...]:
        links = []
        for link_name, link_path in iter_link_names(value, path):
            name, _, port = link_name.partition(".")
            target = visible_nodes.get(name)
            if loop and link_name == loop.id:
                links.append(Link(name, FEED))
            elif target is None:
                self._report_unreachable_node(node, link_path, name, port, visible_nodes)
            elif (port or "main") in target.ports or target.node_type is None:
                links.append(Link(name, port or "main"))
            else:
                cause = f"`{name}` has no port `{port}`" if port else f"`{name}` has several ports"
                closest = find_closest_match(port, target.ports) if port else None
                message = f"{cause}. Write {_format_ports(target)}."
                self._report_problem(node, link_path, message, closest and f"{name}.{closest}")
        return tuple(links)

    def _report_unreachable_node(
        self, node: Node, link_path: KeyPath, name: str, port: str, visible_nodes: dict[str, Node]
    ) -> None:
        other = self.workflow.by_id.get(name)
        if other is None:
            closest = find_closest_match(name, visible_nodes)
            message = f"There is no node `{name}`{format_suggestion(name, visible_nodes)}"
            self._report_problem(
                node, link_path, message, closest and f"{closest}.{port}".rstrip(".")
            )
        elif other.within == node.within and "from" in link_path[len(node.path) :]:
            self._report_problem(
                node, link_path, f"`{name}` is not above this node, so it has not run yet."
            )
        else:
            message = f"`{name}` is in another block. Read it in an expression, as `$('{name}')`."
            self._report_problem(node, link_path, message)

    def _report_problem(
        self, node: Node, link_path: KeyPath | None, message: str, suggestion: str | None = None
    ) -> None:
        span = self.source.get_span(link_path) if link_path else node.get_span()
        self.source.report_problem(span, "wiring", message, node=node.id, suggestion=suggestion)


def _format_ports(node: Node) -> str:
    return " or ".join(f"`{node.id}.{port}`".replace(".main", "") for port in node.ports)
