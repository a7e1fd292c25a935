"""Handles an input with several edges, for each of which n8n runs the node and its descendants.

`from: [a, b]` gives the same items unless one of those nodes processes its input as a whole.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from dejarun.nodes import ControlNode, ListNode
from dejarun.nodes.registry import find_node_type
from dejarun_n8n.conversion.graph import Edge, Graph, Loop, Vertex, create_generated_vertex
from dejarun_n8n.conversion.loops import has_parallel_edges
from dejarun_n8n.conversion.opaque import OPAQUE
from dejarun_n8n.conversion.ordering import sort_inputs
from dejarun_n8n.conversion.result import ImportProblem
from dejarun_n8n.mappings.base import ConvertedNode

_MAX_DEPTH = 5
_ONE_TO_ONE_TYPES = frozenset(
    {"agent", "filter", "if", "llm", "llm.classify", "respond", "set", "slack.post", "wait"}
    | {"email.send", "gmail.send", "switch"}
)
_SINGLE_ITEM_TRIGGERS = frozenset(
    f"n8n-nodes-base.{name}Trigger" for name in ("error", "form", "manual", "schedule", "telegram")
) | {"n8n-nodes-base.webhook", "@n8n/n8n-nodes-langchain.chatTrigger"}


def separate_repeated_runs(
    vertices: list[Vertex],
    problems: list[ImportProblem],
    sinks: tuple[Vertex, ...] = (),
    depth: int = 0,
    *,
    is_depth_first: bool,
) -> list[Vertex]:
    """Return the sorted block `vertices`, with a loop over the edges where branches join.

    That applies if several edges can have items in one run. Where no loop fits, add a warning
    to `problems`.
    """
    graph = Graph([*vertices, *sinks])
    result: list[Vertex] = []
    moved: set[Vertex] = set()
    single_inputs: set[Vertex] = set()
    for vertex in vertices:
        if vertex in moved:
            continue
        is_repeated = _has_shared_input(vertex) and _can_run_repeatedly(
            graph, vertex, single_inputs
        )
        has_one_input = len(vertex.inputs) == 1 or (_has_shared_input(vertex) and not is_repeated)
        if has_one_input and all(
            _gives_one_item(e.source, graph, single_inputs) for e in vertex.inputs
        ):
            single_inputs.add(vertex)
        descendants = graph.find_descendants([vertex]) if is_repeated else set()
        body = [v for v in vertices if v in descendants] if descendants else []
        if list_node := next((v for v in body if _processes_whole_list(v)), None):
            is_closed = descendants.isdisjoint(sinks) and all(
                edge.source in descendants for inner in body[1:] for edge in inner.inputs
            )
            if is_closed and depth < _MAX_DEPTH:
                moved |= descendants
                edges = sort_inputs(vertex, vertices, is_depth_first=is_depth_first)
                vertex = _wrap_in_edge_loop(vertex, body, edges)
            else:
                message = (
                    "If several of its incoming connections have items, n8n runs "
                    f"{list_node.label!r} once for each. Here it runs once, on all the items."
                )
                problems.append(ImportProblem(vertex.label if vertex.node else None, message))
        if loop := vertex.loop:
            inner_sinks = loop.output, loop.carry
            loop.body = separate_repeated_runs(
                loop.body, problems, inner_sinks, depth + 1, is_depth_first=is_depth_first
            )
        result.append(vertex)
    return result


def _has_shared_input(vertex: Vertex) -> bool:
    indexes = {edge.input_index for edge in vertex.inputs}
    return len(vertex.inputs) > 1 and len(indexes) == 1


def _can_run_repeatedly(graph: Graph, vertex: Vertex, single_inputs: set[Vertex]) -> bool:
    """Return whether several edges of `vertex` can have items in one run.

    `single_inputs` has the earlier vertices that receive at most one item.
    """
    counts = Counter(a for edge in vertex.inputs for a in graph.find_ancestors(edge.source))
    return has_parallel_edges(graph, vertex.inputs, set(counts), vertex) or any(
        count > 1
        and len({edge.output_index for edge, _ in graph.outgoing[ancestor]}) > 1
        and (ancestor not in single_inputs or _get_config(ancestor).get("match") == "all")
        for ancestor, count in counts.items()
    )


def _gives_one_item(source: Vertex, graph: Graph, single_inputs: set[Vertex]) -> bool:
    """Return whether an edge from `source` carries at most one item."""
    config, type_name = _get_config(source), source.converted and source.converted.type
    if source.loop:
        is_enclosing = source not in graph.outgoing
        return is_enclosing and source.loop.kind == "batch" and config.get("batch") in (None, 1)
    if source.node and source.node.is_disabled:
        return source in single_inputs
    if source.is_trigger:
        return source.node is None or source.node.type in _SINGLE_ITEM_TRIGGERS
    is_one_to_one = type_name in _ONE_TO_ONE_TYPES or config.get("mode") == "each"
    return type_name == "aggregate" or (is_one_to_one and source in single_inputs)


def _get_config(vertex: Vertex) -> Mapping[str, Any]:
    return vertex.converted.config if vertex.converted and vertex.converted.type != OPAQUE else {}


def _processes_whole_list(vertex: Vertex) -> bool:
    if not (vertex.node and vertex.converted) or vertex.node.is_disabled:
        return False
    node_type = find_node_type(vertex.converted.type)
    return vertex.node.settings.get("executeOnce") is True or (
        isinstance(node_type, ListNode)
        and not isinstance(node_type, ControlNode)
        and not node_type.is_item_wise(vertex.converted.config)
    )


def _wrap_in_edge_loop(header: Vertex, body: list[Vertex], edges: list[Edge]) -> Vertex:
    """Return a loop that runs `body` once for each of `edges`, the inputs of `header`."""
    converted = ConvertedNode("loop", {"each_input": True})
    block = create_generated_vertex(f"each input of {header.label}", converted, header, edges)
    block.comment = "n8n runs these nodes once for each incoming connection."
    header.inputs = [Edge(block)]
    block.loop = Loop("edges", header, body)
    return block
