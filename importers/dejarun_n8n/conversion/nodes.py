"""Applies the mappings to the vertices, and falls back to `opaque`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from dejarun.nodes import TriggerNode
from dejarun.nodes.registry import find_node_type
from dejarun_n8n.conversion import batches
from dejarun_n8n.conversion.credentials import check_declaration
from dejarun_n8n.conversion.graph import Edge, Graph, Loop, Vertex, create_generated_vertex
from dejarun_n8n.conversion.opaque import build_opaque_node
from dejarun_n8n.conversion.origins import iterate_leaves
from dejarun_n8n.conversion.result import ImportProblem
from dejarun_n8n.conversion.typed_credentials import declare_typed_credential
from dejarun_n8n.mappings import find_mapping
from dejarun_n8n.mappings.base import (
    ConvertedNode,
    CredentialReference,
    NodeContext,
    NotConvertible,
    WorkflowReference,
)
from dejarun_n8n.model import N8nWorkflow

WorkflowResolver = Callable[[WorkflowReference], str | None]
"""Returns the relative path of the file of another n8n workflow, or None if there is none."""


class NodeConverter:
    def __init__(
        self,
        workflow: N8nWorkflow,
        problems: list[ImportProblem],
        resolve_workflow: WorkflowResolver,
        output_counts: Mapping[str, int],
        opaque_reasons: Mapping[str, str],
    ) -> None:
        self._workflow = workflow
        self._problems = problems
        self._resolve_workflow = resolve_workflow
        self._output_counts = output_counts
        self._opaque_reasons = opaque_reasons

    def convert_block(self, vertices: list[Vertex], sinks: tuple[Vertex, ...] = ()) -> None:
        """Set `converted` of `vertices`, and add a vertex for each input with several edges."""
        graph = Graph([*vertices, *sinks])
        for vertex in list(vertices):
            if vertex.node:
                used_outputs = {edge.output_index for edge, _ in graph.outgoing[vertex]}
                vertex.converted = self._convert_vertex(vertex, used_outputs)
                vertices += _join_edges_by_input(vertex)
            if loop := vertex.loop:
                self.convert_block(loop.body, (loop.output, loop.carry))
        for index, vertex in enumerate(vertices):
            if vertex.node and vertex.converted and vertex.converted.is_per_item:
                vertices[index] = _wrap_in_item_loop(vertex, [*vertices, *sinks])

    def _convert_vertex(self, vertex: Vertex, used_outputs: set[int]) -> ConvertedNode:
        assert vertex.node
        node, context = vertex.node, NodeContext(vertex.node, self._workflow)
        if vertex.loop:
            return batches.convert_batch_node(context, has_back_edge=True)
        try:
            if reason := vertex.opaque_reason or self._opaque_reasons.get(node.name):
                raise NotConvertible(reason)
            converted = _apply_mapping(context)
            _check_connections(vertex, converted, used_outputs)
            self._check_references(converted)
        except NotConvertible as error:
            vertex.opaque_reason = str(error)
            self._problems.append(ImportProblem(node.name, f"Not converted: {error}.", "opaque"))
            output_count = self._output_counts.get(node.name, 0)
            return build_opaque_node(
                node, self._workflow, is_trigger=vertex.is_trigger, output_count=output_count
            )
        declare_typed_credential(converted)
        for consumed in context.list_consumed_contexts():
            self._problems += (ImportProblem(node.name, text) for text in consumed.warnings)
        return converted

    def _check_references(self, converted: ConvertedNode) -> None:
        for _, value in iterate_leaves(converted.config):
            if isinstance(value, CredentialReference):
                check_declaration(value)
            if isinstance(value, WorkflowReference) and not self._resolve_workflow(value):
                raise NotConvertible(
                    f"it calls the workflow {value.name or value.n8n_id!r}, which must be "
                    "imported before this one"
                )
        for tool in converted.tools.values():
            self._check_references(tool)


def _apply_mapping(context: NodeContext) -> ConvertedNode:
    if batches.has_reset_option(context.node):
        raise NotConvertible("a loop cannot be restarted, as the option `reset` does")
    try:
        if batches.is_batch_node(context.node):
            return batches.convert_batch_node(context, has_back_edge=False)
        return find_mapping(context.node).apply(context)
    except (TypeError, AttributeError, LookupError, ValueError, ArithmeticError) as error:
        # n8n does not validate the types of parameters, so a mapping can meet any JSON value.
        message = f"its parameters have an unexpected structure ({type(error).__name__})"
        raise NotConvertible(message) from error


def _check_connections(vertex: Vertex, converted: ConvertedNode, used_outputs: set[int]) -> None:
    assert vertex.node
    if isinstance(find_node_type(converted.type), TriggerNode) != vertex.is_trigger:
        raise NotConvertible("it is a trigger in only one of n8n and dejarun")
    ports = [*converted.ports, "error" if vertex.node.has_error_output else None]
    for index in sorted(used_outputs):
        if index >= len(ports) or ports[index] is None:
            raise NotConvertible(f"its output {index} is connected, and has no equivalent")
    connected_inputs = {edge.input_index for edge in vertex.inputs}
    if missing := set(converted.inputs or ()) - connected_inputs:
        if not vertex.node.is_disabled:
            raise NotConvertible(f"no items can reach its input {min(missing)}")
        raise NotConvertible("it is disabled, and passes on only its first input")


def _wrap_in_item_loop(vertex: Vertex, siblings: list[Vertex]) -> Vertex:
    """Return a loop whose body is `vertex`, and which takes over its edges among `siblings`."""
    label, converted = f"each item of {vertex.label}", ConvertedNode("loop", {"batch": 1})
    block = create_generated_vertex(label, converted, vertex, vertex.inputs)
    for sibling in siblings:
        sibling.inputs = [
            edge._replace(source=block) if edge.source is vertex else edge
            for edge in sibling.inputs
        ]
    vertex.inputs = [Edge(block)]
    block.loop = Loop("items", vertex, [vertex])
    block.loop.output.inputs = [Edge(vertex)]
    return block


def _join_edges_by_input(vertex: Vertex) -> Iterator[Vertex]:
    """Leave one edge for each input that the node distinguishes, and yield the new vertices."""
    assert vertex.converted
    if vertex.converted.inputs is None:
        return
    inputs = []
    for index in vertex.converted.inputs:
        edges = [edge for edge in vertex.inputs if edge.input_index == index]
        if len(edges) > 1:
            label = f"{vertex.label} input {index + 1}"
            yield (joined := create_generated_vertex(label, ConvertedNode("set"), vertex, edges))
            edges = [Edge(joined, 0, index)]
        inputs += edges
    vertex.inputs = inputs
