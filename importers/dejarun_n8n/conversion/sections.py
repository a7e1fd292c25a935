"""Builds the YAML section of each vertex, and records where each n8n node was placed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from dejarun.nodes.registry import find_node_type
from dejarun_n8n.conversion.credentials import CredentialCollector
from dejarun_n8n.conversion.entry_points import find_sub_node_roots
from dejarun_n8n.conversion.graph import Edge, Vertex
from dejarun_n8n.conversion.identifiers import IdAllocator, create_slug
from dejarun_n8n.conversion.node_settings import convert_node_settings
from dejarun_n8n.conversion.nodes import WorkflowResolver
from dejarun_n8n.conversion.opaque import OPAQUE
from dejarun_n8n.conversion.origins import find_origins, iterate_leaves
from dejarun_n8n.conversion.result import LoopPlacement, NodePlacement
from dejarun_n8n.conversion.yaml_writer import InlineList, Section
from dejarun_n8n.mappings.base import (
    ConvertedNode,
    CredentialReference,
    InputReference,
    NodeReference,
    WorkflowReference,
)
from dejarun_n8n.model import N8nNode, N8nWorkflow

_PARAMETERS_REFERENCE = re.compile(r"""\$(?:node\[|\()(["'`])(.{1,200}?)\1[\])]\.param""")


class SectionBuilder:
    def __init__(
        self,
        workflow: N8nWorkflow,
        notes: dict[str | None, list[str]],
        credentials: CredentialCollector,
        resolve_workflow: WorkflowResolver,
    ) -> None:
        self._workflow = workflow
        self._notes = notes
        self._credentials = credentials
        self._resolve_workflow = resolve_workflow
        self._ids = IdAllocator(workflow.nodes)
        self._roots = find_sub_node_roots(workflow)
        self._names_with_read_parameters = {
            match[2]
            for node in workflow.nodes.values()
            for _, value in iterate_leaves(node.parameters)
            if isinstance(value, str)
            for match in _PARAMETERS_REFERENCE.finditer(value)
        }
        self._indexes: dict[Vertex, int] = {}
        self._setup_ids: list[tuple[NodeReference, Vertex, str]] = []
        self.nodes: dict[str, NodePlacement] = {}
        self.loops: dict[str, LoopPlacement] = {}
        self.generated_ids: list[str] = []

    def build_sections(self, vertices: list[Vertex]) -> dict[str, Section]:
        walked = [inner for vertex in vertices for inner in vertex.walk()]
        self._indexes = {vertex: index for index, vertex in enumerate(walked)}
        for vertex in sorted(walked, key=lambda vertex: vertex.node is None):
            vertex.id = self._allocate_id(vertex.label, vertex.node)
        sections = self._build_block(vertices, ())
        for name, root_name in self._roots.items():
            root = self.nodes[root_name]
            placement = NodePlacement(root.id, root.type, [], root.loops, root_name, root.is_opaque)
            self.nodes.setdefault(name, placement)
        return sections

    def _allocate_id(self, label: str, node: N8nNode | None) -> str:
        fallback = create_slug(node.type.rpartition(".")[2], "node") if node else "node"
        return self._ids.allocate_id(label, fallback, is_n8n_name=node is not None)

    def _build_block(self, vertices: list[Vertex], loops: tuple[str, ...]) -> dict[str, Section]:
        sections: dict[str, Section] = {}
        for vertex in vertices:
            assert vertex.converted
            is_ordered = (
                vertex.converted.inputs is not None or "each_input" in vertex.converted.config
            )
            links = self._format_links(vertex.inputs, sort=not is_ordered)
            for reference in _list_node_references(vertex.converted):
                self._add_setup_node(sections, reference, vertex, links, loops)
            keys = _build_from_key(links, sections, loops)
            section = self._build_node(
                vertex.id, vertex.node, vertex.converted, keys, vertex, loops
            )
            section.comments += filter(None, [vertex.comment])
            if vertex.opaque_reason and vertex.converted.type == OPAQUE:
                section.comments.append(f"Not converted: {vertex.opaque_reason}.")
            if vertex.loop:
                self._add_loop_body(section, vertex, loops)
            elif not vertex.node:
                self.generated_ids.append(vertex.id)
            sections[vertex.id] = section
        return sections

    def _add_setup_node(
        self,
        sections: dict[str, Section],
        reference: NodeReference,
        user: Vertex,
        links: list[str],
        loops: tuple[str, ...],
    ) -> None:
        """Add a node that has the same input as `user`, so that it runs whenever `user` does."""
        if any(entry[:2] == (reference, user) for entry in self._setup_ids):
            return
        setup_id = self._allocate_id(reference.label, None)
        self._setup_ids.append((reference, user, setup_id))
        self.generated_ids.append(setup_id)
        keys = _build_from_key(links, sections, loops)
        sections[setup_id] = self._build_node(setup_id, None, reference.node, keys, user, loops)

    def _build_node(
        self,
        node_id: str,
        node: N8nNode | None,
        converted: ConvertedNode,
        link_keys: dict[str, Any],
        vertex: Vertex,
        loops: tuple[str, ...],
    ) -> Section:
        config = _remove_defaults(converted)
        section = Section({"type": converted.type})
        if node:
            section.keys["name"] = node.name
            section.comments += self._notes.get(node.name, [])
            if isinstance(notes := node.settings.get("notes"), str) and notes.strip():
                section.comments.append(notes)
        section.keys |= link_keys
        if node:
            is_tool = node is not vertex.node
            if node.is_disabled:
                section.keys["disabled"] = True
            if not (vertex.is_trigger or vertex.loop or is_tool):
                section.keys |= convert_node_settings(node)
            if node.name in self._names_with_read_parameters:
                section.keys["params"] = node.parameters
            sub_nodes = [self._workflow.nodes[n] for n, r in self._roots.items() if r == node.name]
            ports = [*converted.ports, *(["error"] if node.has_error_output else [])]
            self.nodes[node.name] = NodePlacement(
                node_id,
                converted.type,
                ports,
                loops,
                root_name=vertex.label if is_tool else None,
                is_opaque=converted.type == OPAQUE,
                origins={}
                if converted.type == OPAQUE
                else find_origins(config, [node, *sub_nodes]),
            )
        section.keys |= self._resolve_value(converted.keys, vertex)
        section.keys = {key: value for key, value in section.keys.items() if value is not None}
        if config:
            section.keys["config"] = self._resolve_value(config, vertex)
        for name, tool in converted.tools.items():
            tool_node = self._workflow.nodes.get(name)
            tool_id = self._allocate_id(name, tool_node)
            tool_section = self._build_node(tool_id, tool_node, tool, {}, vertex, loops)
            section.children.setdefault("tools", {})[tool_id] = tool_section
        return section

    def _add_loop_body(self, section: Section, vertex: Vertex, loops: tuple[str, ...]) -> None:
        loop = vertex.loop
        assert loop
        self.loops[vertex.id] = LoopPlacement(vertex.id, loop.kind, loop.header.label, loops)
        body = section.children["nodes"] = self._build_block(loop.body, (*loops, vertex.id))
        outputs = self._format_links(loop.output.inputs or [_find_first_port(loop.body[-1])])
        if carry := self._format_links(loop.carry.inputs):
            section.keys["config"]["carry"] = _unwrap_links(carry)
        used = {edge.source.id for inner in loop.body for edge in inner.inputs}
        if outputs != [node_id for node_id in body if node_id not in used] or len(outputs) > 1:
            section.keys["output"] = _unwrap_links(outputs)

    def _format_links(self, edges: Sequence[Edge], *, sort: bool = True) -> list[str]:
        if sort:
            edges = sorted(
                edges, key=lambda e: (e.input_index, self._indexes[e.source], e.output_index)
            )
        return [_format_link(edge) for edge in edges]

    def _resolve_value(self, value: Any, vertex: Vertex) -> Any:
        """Return `value` as plain JSON data, with each reference replaced by its text."""
        if isinstance(value, CredentialReference):
            return self._credentials.declare_credential(
                CredentialReference(value.label, self._resolve_value(value.keys, vertex))
            )
        if isinstance(value, WorkflowReference):
            return self._resolve_workflow(value)
        if isinstance(value, InputReference):
            return next(_format_link(e) for e in vertex.inputs if e.input_index == value[0])
        if isinstance(value, NodeReference):
            return next(entry[2] for entry in self._setup_ids if entry[:2] == (value, vertex))
        if isinstance(value, dict):
            return {str(key): self._resolve_value(v, vertex) for key, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._resolve_value(element, vertex) for element in value]
        return str(value) if isinstance(value, str) else value


def _format_link(edge: Edge) -> str:
    source = edge.source
    assert source.converted
    ports = [*source.converted.ports, "error"]
    port = "main" if source.loop else ports[edge.output_index]
    return source.id if port == "main" else f"{source.id}.{port}"


def _find_first_port(vertex: Vertex) -> Edge:
    assert vertex.converted
    return Edge(vertex, next((i for i, port in enumerate(vertex.converted.ports) if port), 0))


def _unwrap_links(links: list[str]) -> str | InlineList:
    return links[0] if len(links) == 1 else InlineList(links)


def _build_from_key(
    links: list[str], preceding: dict[str, Section], loops: tuple[str, ...]
) -> dict[str, Any]:
    default = next(reversed(preceding), loops[-1] if loops else None)
    return {} if links in ([], [default]) else {"from": _unwrap_links(links)}


def _list_node_references(converted: ConvertedNode) -> list[NodeReference]:
    own = [v for _, v in iterate_leaves(converted.config) if isinstance(v, NodeReference)]
    return own + [r for tool in converted.tools.values() for r in _list_node_references(tool)]


def _remove_defaults(converted: ConvertedNode) -> dict[str, Any]:
    node_type = find_node_type(converted.type)
    fields = node_type.config.model_fields if node_type else {}
    defaults = {field.alias or name: field.default for name, field in fields.items()}

    def is_default(key: str, value: Any) -> bool:
        default = defaults.get(key)
        return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)

    return {k: v for k, v in converted.config.items() if v is not None and not is_default(k, v)}
