"""Sorts the vertices of a block into n8n's execution order."""

from __future__ import annotations

import json
import re
from collections import Counter, deque
from itertools import chain

from dejarun_n8n.conversion.graph import Edge, Graph, Vertex

_CALLED_TRIGGER_TYPES = ("n8n-nodes-base.executeWorkflowTrigger", "n8n-nodes-base.errorTrigger")
_NODE_REFERENCE = re.compile(r"""\$(?:node\[|items\(|\()\s*\\?["'`](.{1,200}?)\\?["'`]\s*[\]),]""")


def sort_vertices(vertices: list[Vertex], *, is_depth_first: bool) -> list[Vertex]:
    """Return `vertices` in topological order, and sort the bodies of their loops.

    n8n's `v1` order is depth-first with the topmost branch first, and its legacy order is
    breadth-first. A vertex also waits for those that its expressions read, where that is possible.
    """
    graph = Graph(vertices)
    owners = {inner.label: vertex for vertex in vertices for inner in vertex.walk() if inner.node}
    sources = {v: {e.source for e in v.inputs if e.source in graph.outgoing} for v in vertices}
    read_vertices = {
        vertex: {owners[name] for name in _find_read_names(vertex) if name in owners}
        for vertex in vertices
    }
    for vertex, others in read_vertices.items():
        if others:
            others -= graph.find_descendants([vertex])
    roots = deque(sorted((v for v in vertices if not sources[v]), key=_get_root_key))
    ordered: dict[Vertex, None] = {}
    ready: deque[Vertex] = deque()
    while ready or roots:
        candidates = (v for v in chain(ready, roots) if read_vertices[v] <= ordered.keys())
        vertex = next(candidates, (ready or roots)[0])
        (ready if sources[vertex] else roots).remove(vertex)
        ordered[vertex] = None
        targets = dict.fromkeys(graph.list_targets(vertex))
        released = [target for target in targets if sources[target] <= ordered.keys()]
        if is_depth_first:
            released.sort(key=lambda v: v.position[::-1])
            ready.extendleft(reversed(released))
        else:
            ready.extend(released)
        if vertex.loop:
            vertex.loop.body = sort_vertices(vertex.loop.body, is_depth_first=is_depth_first)
    return list(ordered)


def sort_inputs(target: Vertex, vertices: list[Vertex], *, is_depth_first: bool) -> list[Edge]:
    """Return the inputs of `target` in the order in which n8n runs it for them.

    `vertices` is its sorted block. Of two edges from one node, `v1` follows the later output first.
    """
    indexes = {vertex: index for index, vertex in enumerate(vertices)}
    if not is_depth_first:
        return sorted(target.inputs, key=lambda e: (indexes.get(e.source, -1), e.output_index))
    outgoing: dict[Vertex, list[tuple[Edge, Vertex]]] = {vertex: [] for vertex in vertices}
    for vertex in vertices:
        for edge in vertex.inputs:
            outgoing.setdefault(edge.source, []).append((edge, vertex))
    roots = [vertex for vertex in outgoing if vertex not in indexes or not vertex.inputs]
    ordered, arrival_counts = [], Counter[Vertex]()
    pending: list[tuple[Edge | None, Vertex]] = [(None, root) for root in reversed(roots)]
    while pending:
        arrival, vertex = pending.pop()
        arrival_counts[vertex] += 1
        if arrival and vertex is target:
            ordered.append(arrival)
        is_merge = arrival is not None and len({edge.input_index for edge in vertex.inputs}) > 1
        if arrival_counts[vertex] == (len(vertex.inputs) if is_merge else 1):
            by_position = sorted(
                outgoing[vertex], key=lambda pair: (pair[1].position[::-1], -pair[0].output_index)
            )
            pending += reversed(by_position)
    return ordered


def _get_root_key(vertex: Vertex) -> tuple[bool, bool, float, float]:
    """Sort first the trigger at which a `call` must start, and last that of unconnected nodes."""
    is_called = vertex.node is not None and vertex.node.type in _CALLED_TRIGGER_TYPES
    return vertex.is_trigger and vertex.comment is not None, not is_called, *vertex.position[::-1]


def _find_read_names(vertex: Vertex) -> set[str]:
    parameters = [inner.node.parameters for inner in vertex.walk() if inner.node]
    return set(_NODE_REFERENCE.findall(json.dumps(parameters, ensure_ascii=False)))
