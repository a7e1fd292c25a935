"""The graph on which the conversion restructures a workflow, and its traversals."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dejarun_n8n.mappings.base import ConvertedNode
from dejarun_n8n.model import N8nNode


class Edge(NamedTuple):
    """An input of a vertex. If `source` is the enclosing loop, it carries the iteration's items."""

    source: Vertex
    output_index: int = 0
    input_index: int = 0


@dataclass(eq=False, repr=False)
class Vertex:
    """A node of the dejarun workflow."""

    label: str
    position: tuple[float, float] = (0, 0)
    node: N8nNode | None = None
    """None for a generated vertex."""
    inputs: list[Edge] = field(default_factory=list)
    converted: ConvertedNode | None = None
    is_trigger: bool = False
    is_sink: bool = False
    """Whether this is the `output` or the `carry` of a loop, which is not written as a node."""
    loop: Loop | None = None
    opaque_reason: str | None = None
    comment: str | None = None
    id: str = ""

    def walk(self) -> Iterator[Vertex]:
        yield self
        for child in self.loop.body if self.loop else ():
            yield from child.walk()


@dataclass(eq=False)
class Loop:
    kind: Literal["batch", "cycle", "edges", "items"]
    header: Vertex
    body: list[Vertex] = field(default_factory=list)
    output: Vertex = field(default_factory=lambda: Vertex("output", is_sink=True))
    carry: Vertex = field(default_factory=lambda: Vertex("carry", is_sink=True))


class Graph:
    """A snapshot of the edges among `vertices`. Edges from other vertices are ignored."""

    def __init__(self, vertices: Iterable[Vertex]) -> None:
        self.outgoing: dict[Vertex, list[tuple[Edge, Vertex]]] = {v: [] for v in vertices}
        for target in self.outgoing:
            for edge in target.inputs:
                if edge.source in self.outgoing:
                    self.outgoing[edge.source].append((edge, target))

    def list_targets(self, source: Vertex, output_index: int | None = None) -> list[Vertex]:
        edges = self.outgoing[source]
        return [target for edge, target in edges if output_index in (None, edge.output_index)]

    def find_descendants(
        self, starts: Iterable[Vertex], excluded: Collection[Vertex] = ()
    ) -> set[Vertex]:
        """Return `starts` and all that they reach without passing through `excluded`."""
        reached: set[Vertex] = set()
        pending = list(starts)
        while pending:
            if (vertex := pending.pop()) not in reached and vertex not in excluded:
                reached.add(vertex)
                pending += self.list_targets(vertex)
        return reached

    def find_ancestors(self, start: Vertex, excluded: Collection[Vertex] = ()) -> set[Vertex]:
        """Return `start` and all that reach it without passing through `excluded`."""
        reached: set[Vertex] = set()
        pending = [start]
        while pending:
            vertex = pending.pop()
            if vertex in self.outgoing and vertex not in reached and vertex not in excluded:
                reached.add(vertex)
                pending += (edge.source for edge in vertex.inputs)
        return reached

    def iterate_cycles(self) -> Iterator[set[Vertex]]:
        """Yield each strongly connected component that has a cycle, upstream ones first."""
        assigned: set[Vertex] = set()
        for vertex in reversed(self._list_in_postorder()):
            component = self.find_ancestors(vertex, assigned)
            assigned |= component
            if len(component) > 1 or (component and vertex in self.list_targets(vertex)):
                yield component

    def _list_in_postorder(self) -> list[Vertex]:
        visited: set[Vertex] = set()
        finished = []
        pending = [(vertex, False) for vertex in reversed(self.outgoing)]
        while pending:
            vertex, is_finished = pending.pop()
            if is_finished:
                finished.append(vertex)
            elif vertex not in visited:
                visited.add(vertex)
                pending.append((vertex, True))
                pending += ((target, False) for target in self.list_targets(vertex))
        return finished


def create_generated_vertex(
    label: str, converted: ConvertedNode, near: Vertex, inputs: Iterable[Edge] = ()
) -> Vertex:
    return Vertex(label, near.position, inputs=list(inputs), converted=converted)
