"""The declarations of a block whose body is a model step and the tools that it calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, TypedDict

from dejarun.common.items import Json
from dejarun.nodes.base import C, ControlNode, NodeType, RawConfig
from dejarun.nodes.context import StepContext

TOOL_PORT_PREFIX = "call_"
"""Followed by a tool's id, the port on which the model step outputs that tool's arguments."""


class ToolSpec(TypedDict):
    name: str
    description: str
    parameters: Json
    """The JSON Schema of the arguments."""


class ToolProvider(ABC):
    """A mixin for a node type of which one node offers several tools.

    A call executes the node with one input item, `{"tool": name, "arguments": {...}}`.
    """

    @abstractmethod
    def provides_tools(self, config: RawConfig) -> bool:
        """Return whether the node with `config` offers a list of tools instead of being one."""

    @abstractmethod
    async def list_tools(self, config: RawConfig, step: StepContext) -> list[ToolSpec]:
        """Return the specification of each tool that the node with `config` offers.

        `step` is the model step. Fetch the list through `step.perform_read`.
        """


class ToolBlockNode(ControlNode[C]):
    """A node type whose body is a model step and the tools, under `tools`, that the model calls.

    It runs each turn with `step.control.run_turn`.

    The loader gives it an implicit first node of `model_type`, which gets the block's config and
    `retry`. The config has the additional key `tools`, with one mapping for each enabled tool:
    `id`, and either `description` and `parameters`, or a `ToolProvider`'s `type` and `config`.
    """

    model_type: ClassVar[type[NodeType[Any]]]
    """Has the port `main`, and a port with `TOOL_PORT_PREFIX` for each tool. A replay executes it,
    so it must pass all I/O through `step.perform_read`."""
    approval_type: ClassVar[type[NodeType[Any]]]
    """Runs before a tool with `approval`, with the config `{"tool": id}`. It fails to reject."""

    def check_tool(self, id: str, parameters: Json) -> Iterable[tuple[str, str]]:
        """Return a (key of the tool or "", message) for each error in a tool's declaration."""
        return ()
