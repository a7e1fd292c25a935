from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field

from dejarun.nodes import Config, FieldOption, RawConfig, RecordedOnlyNode

_MAX_OUTPUTS = 1000
_NODE_REFERENCE = re.compile(r"""(?:\$\(|\$items\(|\$node\[)\s*(["'`])([^\n]{1,200}?)\1""")


class OpaqueConfig(Config):
    n8n_type: Annotated[str, FieldOption.RAW]
    """The node's type in n8n."""
    version: Annotated[float, FieldOption.RAW] = 1
    """Its `typeVersion`."""
    parameters: Annotated[dict[str, Any], FieldOption.RAW] = {}
    """Its parameters, as n8n stores them."""
    sub_nodes: Annotated[dict[str, Any], FieldOption.RAW] = {}
    """The models, tools and other nodes that are attached to it, by name."""
    outputs: Annotated[int, FieldOption.RAW] = Field(1, ge=1, le=_MAX_OUTPUTS, exclude=True)
    """The number of ports: `main`, `output_1`, `output_2` and so on."""
    trigger: Annotated[bool, FieldOption.RAW] = False
    """Whether it is a trigger."""


class Opaque(RecordedOnlyNode[OpaqueConfig]):
    """An n8n node that `dejarun import` could not convert.

    `check` warns of it, and `run`, `serve` and `rerun` refuse it. A replay uses its recorded output
    while its input and config are unchanged, and is otherwise unverified from there on.
    """

    config = OpaqueConfig
    example = "n8n_type: n8n-nodes-base.notion\nversion: 2.2\nparameters: {resource: page}"

    def get_ports(self, config: RawConfig) -> Sequence[str]:
        count = config.get("outputs")
        count = min(count, _MAX_OUTPUTS) if isinstance(count, int) else 1
        return ("main", *(f"output_{index}" for index in range(1, count)))

    def is_trigger(self, config: RawConfig) -> bool:
        return config.get("trigger") is True

    def describe_original(self, config: RawConfig) -> str:
        return f"the n8n node type `{config.get('n8n_type')}`"

    def find_referenced_nodes(self, config: RawConfig) -> Iterator[str]:
        pending: list[object] = [config.get("parameters"), config.get("sub_nodes")]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield from (match[2] for match in _NODE_REFERENCE.finditer(value))
            elif isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
