"""The result of converting an n8n workflow."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dejarun.common.items import KeyPath
from dejarun_n8n.model import N8nWorkflow


class Origin(NamedTuple):
    """The n8n parameter from which a config value came."""

    node_name: str
    parameter_path: KeyPath
    is_verbatim: bool
    """False if the config value only contains the parameter's JavaScript."""


class ImportProblem(NamedTuple):
    node_name: str | None
    message: str
    kind: Literal["opaque", "secret", "difference"] = "difference"


@dataclass
class NodePlacement:
    """The position of an n8n node in the dejarun workflow."""

    id: str
    type: str
    ports: list[str | None]
    """The port for each of n8n's output indexes, the error output included. The output of a Loop
    Over Items node that feeds its body is None."""
    loops: tuple[str, ...] = ()
    """The ids of the enclosing loops, outermost first."""
    root_name: str | None = None
    """For a sub-node: the name of its root. `id` is the root's, unless the sub-node is a tool."""
    is_opaque: bool = False
    origins: dict[KeyPath, Origin] = field(default_factory=dict)
    """The origin of each string in the node's config, by its path in the config."""


@dataclass
class LoopPlacement:
    id: str
    kind: Literal["batch", "cycle", "edges", "items"]
    header_name: str
    """The n8n node of which each run starts an iteration: the Loop Over Items node, which is the
    loop itself, or the first node of a cycle, which is in the body."""
    loops: tuple[str, ...] = ()


@dataclass
class Conversion:
    name: str
    text: str
    """The workflow file."""
    source: N8nWorkflow
    """The n8n workflow, with its secrets replaced."""
    nodes: dict[str, NodePlacement]
    """By n8n name."""
    loops: dict[str, LoopPlacement]
    """By id."""
    generated_ids: list[str]
    """The ids of the nodes, other than loops, that correspond to no n8n node."""
    credentials: dict[str, dict[str, Any]]
    """The declarations for `dejarun.toml`, by name."""
    secrets: dict[str, str]
    """The `[secret:NAME]` marker for each secret value that was removed. Never store the keys."""
    problems: list[ImportProblem]

    @property
    def opaque_names(self) -> list[str]:
        return [name for name, placement in self.nodes.items() if placement.is_opaque]
