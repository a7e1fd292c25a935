"""The interface of a mapping: a function from an n8n node to a dejarun node.

A mapping reads `context.parameters` and returns a `ConvertedNode`, or raises `NotConvertible`. The
node also becomes `opaque` if a parameter or a sub-node was left unconsumed. The converter adds the
id, `name`, `from` and the node's settings, and removes config values that equal their defaults.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dejarun_n8n.mappings.parameters import (
    NotConvertible,
    Parameters,
    format_parameter_path,
    is_expression,
)
from dejarun_n8n.model import MAIN, N8nNode, N8nWorkflow

__all__ = [
    "ConvertedNode",
    "CredentialReference",
    "InputReference",
    "MappingTable",
    "NodeContext",
    "NodeMapping",
    "NodeReference",
    "NotConvertible",
    "Parameters",
    "WorkflowReference",
    "is_expression",
]


@dataclass(frozen=True)
class CredentialReference:
    """In a config: the name of a credential, which the import declares in `dejarun.toml`."""

    label: str
    """The text from which the name is derived."""
    keys: dict[str, Any]
    """The declaration's keys. `env` is added unless there is a `file`."""


class InputReference(NamedTuple):
    """In a config: the entry of `from` for n8n's input `input_index`."""

    input_index: int


class WorkflowReference(NamedTuple):
    """In a config: the relative path of the file for another n8n workflow."""

    n8n_id: str
    name: str | None = None


@dataclass(frozen=True)
class NodeReference:
    """In a config: the id of a setup node, such as `sql.open`, that is placed above this node."""

    label: str
    node: ConvertedNode


@dataclass
class ConvertedNode:
    type: str
    config: dict[str, Any] = field(default_factory=dict)
    """Keys whose value is None are omitted."""
    ports: Sequence[str | None] = ("main",)
    """The port for each of n8n's outputs, without the error output. If an output that has no port
    is connected, the node becomes opaque."""
    inputs: Sequence[int] | None = None
    """For a node that distinguishes its inputs: n8n's input index for each entry of `from`. All
    must be connected. With None, `from` lists every connection."""
    keys: dict[str, Any] = field(default_factory=dict)
    """Other keys of the node, such as `timeout`, or a tool's `description` and `parameters`."""
    tools: dict[str, ConvertedNode] = field(default_factory=dict)
    """The block's tools, by the name of the n8n sub-node."""
    is_per_item: bool = False
    """Whether the converter puts the node into a loop with one iteration for each item."""


class NodeContext:
    """One n8n node, as its mapping sees it."""

    def __init__(self, node: N8nNode, workflow: N8nWorkflow) -> None:
        self.node = node
        self.workflow = workflow
        self.version = node.version
        self.parameters = Parameters(node.name, node.parameters)
        self.warnings: list[str] = []
        self._sub_contexts: dict[str, list[NodeContext]] = {}

    @property
    def connected_inputs(self) -> list[int]:
        connections = self.workflow.incoming[self.node.name]
        return sorted({c.input_index for c in connections if c.kind == MAIN})

    @property
    def connected_outputs(self) -> list[int]:
        connections = self.workflow.outgoing[self.node.name]
        return sorted({c.output_index for c in connections if c.kind == MAIN})

    def add_warning(self, message: str) -> None:
        """Report a sentence in `problems`, although the node converts."""
        self.warnings.append(message)

    def declare_credential(self, n8n_type: str, **keys: Any) -> CredentialReference:
        """Return the config value for the node's credential of type `n8n_type`.

        `keys` are those of `dejarun.toml`, such as `type="bearer", hosts=["api.openai.com"]`.
        Nodes that use one n8n credential share a declaration, with the union of their `hosts`.
        """
        return CredentialReference(self.node.credentials.get(n8n_type, n8n_type), keys)

    def get_sub_nodes(self, kind: str) -> list[NodeContext]:
        """Consume the enabled sub-nodes of `kind`, such as `ai_tool`, in order of input index.

        Their parameters and their own sub-nodes must be consumed too.
        """
        if kind not in self._sub_contexts:
            self._sub_contexts[kind] = [
                NodeContext(node, self.workflow) for node in self._find_sub_nodes().get(kind, [])
            ]
        return self._sub_contexts[kind]

    def get_sub_node(self, kind: str) -> NodeContext | None:
        """Consume the only sub-node of `kind`. More than one is not convertible."""
        contexts = self.get_sub_nodes(kind)
        if len(contexts) > 1:
            raise NotConvertible(f"it has {len(contexts)} sub-nodes of kind `{kind}`")
        return contexts[0] if contexts else None

    def list_consumed_contexts(self) -> list[NodeContext]:
        """Return this context and, recursively, those of the consumed sub-nodes."""
        children = (child for group in self._sub_contexts.values() for child in group)
        return [self, *(c for child in children for c in child.list_consumed_contexts())]

    def check_consumed(self) -> None:
        """Raise `NotConvertible` for a parameter or a sub-node that the mapping did not read."""
        for context in self.list_consumed_contexts():
            owner = "" if context is self else f" of {context.node.name!r}"
            if paths := context.parameters.find_unconsumed_paths():
                path = format_parameter_path(paths[0])
                raise NotConvertible(f"the parameter `{path}`{owner} has no equivalent")
            for kind in context._find_sub_nodes():
                if kind not in context._sub_contexts:
                    raise NotConvertible(f"the sub-node of kind `{kind}`{owner} has no equivalent")

    def _find_sub_nodes(self) -> dict[str, list[N8nNode]]:
        result: dict[str, list[N8nNode]] = {}
        for connection in sorted(
            self.workflow.incoming[self.node.name], key=lambda c: c.input_index
        ):
            source = self.workflow.nodes[connection.source]
            if connection.kind != MAIN and not source.is_disabled:
                result.setdefault(connection.kind, []).append(source)
        return result


@dataclass(frozen=True)
class NodeMapping:
    convert: Callable[[NodeContext], ConvertedNode]
    max_version: float
    """The newest `typeVersion` whose behaviour is known. A newer node is opaque."""
    min_version: float = 1
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """n8n's defaults for parameters that `convert` does not read, by dotted path. An execution's
    workflow spells them out."""

    def apply(self, context: NodeContext) -> ConvertedNode:
        """Convert the node of `context`, and verify that nothing was left unconsumed."""
        context.parameters.allow_defaults(self.defaults)
        converted = self.convert(context)
        context.check_consumed()
        return converted


MappingTable = dict[str, NodeMapping | list[NodeMapping]]
"""Mappings by n8n's full type name. A list has one mapping for each range of versions."""
