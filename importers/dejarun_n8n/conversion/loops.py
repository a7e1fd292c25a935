"""Replaces the cycles of a graph with loop blocks."""

from __future__ import annotations

from collections.abc import Iterator

from dejarun_n8n.conversion import batches
from dejarun_n8n.conversion.graph import Edge, Graph, Loop, Vertex, create_generated_vertex
from dejarun_n8n.conversion.result import ImportProblem
from dejarun_n8n.mappings.base import ConvertedNode
from dejarun_n8n.model import InvalidN8nData

MAX_LOOP_DEPTH = 20
TAG_FIELD = "_n8n_route"
"""The field that identifies an item's exit while the item leaves a loop with several exits."""
_TWO_WAY_TYPES = ("n8n-nodes-base.if", "n8n-nodes-base.filter")

Port = tuple[Vertex, int]
Targets = frozenset[tuple[Vertex, int]]
"""Vertices, each with an input index."""


def structure_loops(
    vertices: list[Vertex], problems: list[ImportProblem], enclosing: tuple[Loop, ...] = ()
) -> list[Vertex]:
    """Return the acyclic top level of `vertices`, in which each cycle is a vertex with a body."""
    while cycle := next((graph := Graph(vertices)).iterate_cycles(), None):
        if len(enclosing) == MAX_LOOP_DEPTH:
            raise InvalidN8nData(f"The n8n workflow nests more than {MAX_LOOP_DEPTH} cycles.")
        vertices = _LoopBuilder(graph, cycle, problems, enclosing).build_level()
    return vertices


def create_tag_vertex(tag: str | int, label: str, edges: list[Edge]) -> Vertex:
    converted = ConvertedNode("set", {"fields": {TAG_FIELD: tag}})
    return create_generated_vertex(f"tag {label}", converted, edges[0].source, edges)


def create_untag_vertex(label: str, edge: Edge) -> Vertex:
    converted = ConvertedNode("set", {"remove": [TAG_FIELD]})
    return create_generated_vertex(f"untag {label}", converted, edge.source, [edge])


class _LoopBuilder:
    def __init__(
        self,
        graph: Graph,
        cycle: set[Vertex],
        problems: list[ImportProblem],
        enclosing: tuple[Loop, ...],
    ) -> None:
        self._graph, self._cycle = graph, cycle
        self._problems, self._enclosing = problems, enclosing
        self._vertices = list(graph.outgoing)
        self._entries = [
            vertex
            for vertex in self._vertices
            if vertex in cycle and any(edge.source not in cycle for edge in vertex.inputs)
        ]
        self._header = min(
            self._entries or [vertex for vertex in self._vertices if vertex in cycle],
            key=lambda vertex: (not self._is_batch_header(vertex), vertex.position),
        )
        self._downstream = graph.find_descendants(cycle) - cycle

    def build_level(self) -> list[Vertex]:
        """Return the vertices of the level, with the cycle replaced by a loop."""
        header = self._header
        second_entries = self._detach_second_entries()
        back_edges = [edge for edge in header.inputs if edge.source in self._cycle]
        entry_edges = [edge for edge in header.inputs if edge.source not in self._cycle]
        if self._is_batch_header(header):
            block = header
            loop = block.loop = Loop("batch", header)
            body, exits = self._split_batch_loop(loop, back_edges)
            block.inputs = entry_edges
        else:
            converted = ConvertedNode("loop", {"while": "={{ true }}"})
            block = create_generated_vertex(f"repeat {header.label}", converted, header)
            block.inputs = [Edge(e.source, e.output_index) for e in entry_edges + second_entries]
            loop = block.loop = Loop("cycle", header)
            body = min(self._iterate_cycle_bodies(), key=lambda b: len(self._find_exits(b)) > 1)
            exits = self._find_exits(body)
            loop.carry.inputs = back_edges
            input_indexes = {edge.input_index for edge in header.inputs}
            if len(input_indexes) > 1:
                header.opaque_reason = "a cycle returns to another input than the one it starts at"
            header.inputs = [Edge(block, 0, min(input_indexes))]
        if has_parallel_edges(self._graph, back_edges, self._cycle, header):
            reason = "parallel branches return to it, and n8n starts an iteration for each"
            self._mark_irregular(header, reason)
        outside = [v for v in self._vertices if v not in body and v is not block]
        inside = [vertex for vertex in self._vertices if vertex in body]
        outside += self._connect_exits(block, loop, exits, inside)
        inside += [loop.output, loop.carry]
        structured = structure_loops(inside, self._problems, (*self._enclosing, loop))
        loop.body = [vertex for vertex in structured if not vertex.is_sink]
        return [*outside, block]

    def _is_batch_header(self, vertex: Vertex) -> bool:
        if not vertex.node or vertex.loop or not batches.is_batch_node(vertex.node):
            return False
        edges = self._graph.outgoing[vertex]
        returning = {edge.output_index for edge, target in edges if target in self._cycle}
        return returning == {batches.get_body_output_index(vertex.node)}

    def _mark_irregular(self, vertex: Vertex, reason: str) -> None:
        """Make `vertex` opaque or, if it is a loop, the first node of its body."""
        if vertex.loop and vertex.node:
            index = batches.get_body_output_index(vertex.node)
            reason = (
                f"it starts the body of {vertex.label!r}, and {reason.replace(' it,', ' that,')}"
            )
            vertex = self._graph.list_targets(vertex, index)[0]
        vertex.opaque_reason = reason

    def _detach_second_entries(self) -> list[Edge]:
        """Remove and return the edges that enter the cycle elsewhere than at its header."""
        detached = []
        for vertex in self._entries:
            if vertex is not self._header:
                edges = [edge for edge in vertex.inputs if edge.source not in self._cycle]
                vertex.inputs = [edge for edge in vertex.inputs if edge.source in self._cycle]
                vertex.opaque_reason = (
                    f"{edges[0].source.label!r} enters a cycle here, which also starts at "
                    f"{self._header.label!r}; a loop has one entry"
                )
                detached += edges
        return detached

    def _find_body(self, kept_outside: list[Vertex]) -> set[Vertex]:
        """Return the cycle and the vertices that only it reaches, except from `kept_outside`."""
        unrelated = (v for v in self._vertices if v not in self._downstream or v.is_sink)
        shared = self._graph.find_descendants([*unrelated, *kept_outside], self._cycle)
        return self._cycle | (self._downstream - shared)

    def _find_exits(self, body: set[Vertex]) -> dict[Targets, list[Port]]:
        """Return the ports of `body` that lead out of it, grouped by their targets."""
        targets_by_port: dict[Port, set[tuple[Vertex, int]]] = {}
        for source in self._vertices:
            for edge, target in self._graph.outgoing[source] if source in body else ():
                if target not in body and target not in self._cycle:
                    port = source, edge.output_index
                    targets_by_port.setdefault(port, set()).add((target, edge.input_index))
        exits: dict[Targets, list[Port]] = {}
        for port, targets in targets_by_port.items():
            exits.setdefault(frozenset(targets), []).append(port)
        return exits

    def _iterate_cycle_bodies(self) -> Iterator[set[Vertex]]:
        """Yield the possible bodies of a polling cycle, from the smallest to the largest."""
        graph = self._graph
        # A port that also continues the cycle starts a side branch, which runs in each iteration.
        exit_targets = [
            [target for target, _ in targets]
            for targets, ports in self._find_exits(self._cycle).items()
            if any(self._cycle.isdisjoint(graph.list_targets(*port)) for port in ports)
        ]
        descendants = [graph.find_descendants(targets) for targets in exit_targets]
        yield self._find_body([target for targets in exit_targets for target in targets])
        if descendants:
            largest = max(descendants, key=len)
            yield self._find_body(list(largest))
            yield self._find_body(list(set.intersection(*descendants)))
        yield self._find_body([])

    def _split_batch_loop(
        self, loop: Loop, back_edges: list[Edge]
    ) -> tuple[set[Vertex], dict[Targets, list[Port]]]:
        header, graph = self._header, self._graph
        assert header.node
        done_index = batches.get_done_output_index(header.node)
        done_edges = [(e, t) for e, t in graph.outgoing[header] if e.output_index == done_index]
        body = self._find_body([target for _, target in done_edges]) - {header}
        exits = self._find_exits(body)
        returning = [(edge.source, edge.output_index) for edge in back_edges]
        if done_edges or not exits:
            targets = frozenset((target, edge.input_index) for edge, target in done_edges)
            exits = {targets: []} | exits
            exits[targets] += returning
        for edge, target in done_edges:
            target.inputs.remove(edge)
        # The body output can also lead straight to a vertex that is outside of the body.
        direct = [
            (edge, target)
            for edge, target in graph.outgoing[header]
            if edge.output_index != done_index and target not in body and target is not header
        ]
        for edge, target in direct:
            target.inputs.remove(edge)
        if direct:
            targets = frozenset((target, edge.input_index) for edge, target in direct)
            exits.setdefault(targets, []).append((header, 0))
        is_nested = any(outer.kind == "batch" for outer in self._enclosing)
        if is_nested and not batches.resets_when_finished(header.node):
            message = (
                "n8n runs the body of this nested loop only in the first iteration of the outer "
                "loop. Here it runs in each."
            )
            self._problems.append(ImportProblem(header.label, message))
        if header.node.version >= 2:
            self._warn_of_dead_ends()
        return body, exits

    def _warn_of_dead_ends(self) -> None:
        """Report the nodes of a batch loop from which a batch may not return to the loop."""
        for vertex in self._vertices:
            if vertex not in self._cycle or not vertex.node or batches.is_batch_node(vertex.node):
                continue
            edges = self._graph.outgoing[vertex]
            outputs = {edge.output_index for edge, _ in edges}
            if vertex.node.has_error_output or vertex.node.type in _TWO_WAY_TYPES:
                outputs |= {0, 1}
            if outputs - {edge.output_index for edge, target in edges if target in self._cycle}:
                message = (
                    f"One of its outputs does not return to {self._header.label!r}. If a whole "
                    "batch takes it, n8n stops the loop and skips `done`. Here the loop continues."
                )
                self._problems.append(ImportProblem(vertex.label, message))

    def _connect_exits(
        self, block: Vertex, loop: Loop, exits: dict[Targets, list[Port]], body: list[Vertex]
    ) -> list[Vertex]:
        """Route `exits` through the loop's output, and return the vertices added after the loop."""
        members = set(body)
        for target in {target for targets in exits for target, _ in targets}:
            target.inputs = [edge for edge in target.inputs if edge.source not in members]
        tags = [f"exit_{number}" for number in range(1, len(exits) + 1)]
        cases = {tag: f"={{{{ $json.{TAG_FIELD} === '{tag}' }}}}" for tag in tags}
        converted = ConvertedNode("switch", {"cases": cases}, tags)
        switch = create_generated_vertex(f"{block.label} exits", converted, block, [Edge(block)])
        added = [switch] if len(exits) > 1 else []
        for index, (targets, ports) in enumerate(exits.items()):
            edges, source = [Edge(*port) for port in ports], block
            if added:
                body.append(create_tag_vertex(tags[index], tags[index], edges))
                edges = [Edge(body[-1])]
                added.append(source := create_untag_vertex(tags[index], Edge(switch, index)))
            elif any(edge.source is block for edge in edges):
                # `output` cannot name the iteration's own items.
                body.append(create_generated_vertex("batch", ConvertedNode("set"), block, edges))
                edges = [Edge(body[-1])]
            loop.output.inputs += edges
            for target, input_index in sorted(targets, key=lambda target: target[1]):
                target.inputs.append(Edge(source, 0, input_index))
        return added


def has_parallel_edges(graph: Graph, edges: list[Edge], scope: set[Vertex], target: Vertex) -> bool:
    """Return whether one output in `scope` forks to branches that end in different `edges`."""
    if len(edges) < 2:
        return False
    ancestors = [graph.find_ancestors(edge.source, [target]) for edge in edges]
    for vertex in scope:
        ends_by_output: dict[int, set[frozenset[int]]] = {}
        for edge, branch in graph.outgoing[vertex]:
            ends = frozenset(
                index
                for index, end in enumerate(edges)
                if branch in ancestors[index] or (branch is target and end == edge)
            )
            if ends:
                ends_by_output.setdefault(edge.output_index, set()).add(ends)
        if any(len(branch_ends) > 1 for branch_ends in ends_by_output.values()):
            return True
    return False
