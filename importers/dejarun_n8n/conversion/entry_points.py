"""Builds the graph of an n8n workflow, in which every vertex descends from a trigger."""

from __future__ import annotations

import re

from dejarun_n8n.conversion.batches import get_done_output_index, is_batch_node
from dejarun_n8n.conversion.graph import Edge, Graph, Vertex
from dejarun_n8n.conversion.result import ImportProblem
from dejarun_n8n.mappings.base import ConvertedNode
from dejarun_n8n.model import MAIN, N8nNode, N8nWorkflow

_TRIGGER_TYPE = re.compile(r"(?i:trigger(V\d+)?)$|\.(webhook|cron|interval|start|emailReadImap)$")


def is_trigger_type(node: N8nNode) -> bool:
    return bool(_TRIGGER_TYPE.search(node.type))


def find_sub_node_roots(workflow: N8nWorkflow) -> dict[str, str]:
    """Return the name of the root node of each attached sub-node."""
    roots = {}
    for name in workflow.nodes:
        connections = workflow.outgoing[name]
        if connections and all(c.kind != MAIN for c in connections):
            roots[name] = ""
    for name in workflow.nodes:
        pending = [] if name in roots else [name]
        while pending:
            for connection in workflow.incoming[pending.pop()]:
                if roots.get(connection.source) == "":
                    roots[connection.source] = name
                    pending.append(connection.source)
    return {name: root for name, root in roots.items() if root}


def build_vertices(workflow: N8nWorkflow, problems: list[ImportProblem]) -> list[Vertex]:
    """Return a vertex for each node other than sub-nodes, and the triggers that they need."""
    sub_nodes = find_sub_node_roots(workflow)
    by_name = {
        name: Vertex(name, node.position, node, is_trigger=is_trigger_type(node))
        for name, node in workflow.nodes.items()
        if name not in sub_nodes
    }
    for connection in workflow.connections:
        source, target = by_name.get(connection.source), by_name.get(connection.target)
        if connection.kind != MAIN or not source or not target or target.is_trigger:
            continue
        # A disabled node passes on only its first input.
        if connection.input_index == 0 or not workflow.nodes[connection.target].is_disabled:
            target.inputs.append(Edge(source, connection.output_index, connection.input_index))
    vertices = list(by_name.values())
    if not any(vertex.is_trigger for vertex in vertices):
        vertices.insert(0, _create_start(vertices, problems))
    _remove_unused_done_edges(vertices)
    _attach_unreachable_vertices(vertices, problems)
    return vertices


def _create_start(vertices: list[Vertex], problems: list[ImportProblem]) -> Vertex:
    start = Vertex("start", converted=ConvertedNode("manual"), is_trigger=True)
    graph = Graph(vertices)
    sources = [vertex for vertex in vertices if not vertex.inputs]
    connected = [vertex for vertex in sources if graph.outgoing[vertex]]
    for vertex in connected or [min(sources or vertices, key=lambda v: v.position)]:
        vertex.inputs.append(Edge(start))
    problems.append(ImportProblem(None, "The workflow has no trigger, so a manual one was added."))
    return start


def _remove_unused_done_edges(vertices: list[Vertex]) -> None:
    """Remove the edges from `done` of each batch node that is in no cycle, and so never ends."""
    graph = Graph(vertices)
    cyclic = {vertex for component in graph.iterate_cycles() for vertex in component}
    for vertex in vertices:
        if vertex.node and is_batch_node(vertex.node) and vertex not in cyclic:
            for edge, target in graph.outgoing[vertex]:
                if edge.output_index == get_done_output_index(vertex.node):
                    target.inputs.remove(edge)


def _attach_unreachable_vertices(vertices: list[Vertex], problems: list[ImportProblem]) -> None:
    """Connect the vertices that no trigger reaches to a disabled trigger, so that none runs."""
    graph = Graph(vertices)
    reached = graph.find_descendants(vertex for vertex in vertices if vertex.is_trigger)
    unreachable = [vertex for vertex in vertices if vertex not in reached]
    if not unreachable:
        return
    for vertex in reached:
        # An edge that never carries items is kept only if a merge has no other for that input.
        used_indexes = {edge.input_index for edge in vertex.inputs if edge.source in reached}
        vertex.inputs = [
            e for e in vertex.inputs if e.source in reached or e.input_index not in used_indexes
        ]
    trigger = Vertex(
        "unconnected",
        converted=ConvertedNode("manual", keys={"disabled": True}),
        is_trigger=True,
        comment="No trigger leads to the nodes that follow from this one, so they never run.",
    )
    for vertex in sorted(unreachable, key=lambda v: (bool(v.inputs), v.position)):
        if vertex not in reached:
            vertex.inputs.append(Edge(trigger))
            reached |= graph.find_descendants([vertex], reached)
            message = "No trigger leads to this node, so it never runs."
            problems.append(ImportProblem(vertex.label, message))
    vertices.append(trigger)
