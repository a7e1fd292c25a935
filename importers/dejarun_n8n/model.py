"""The model of an n8n workflow, parsed from its JSON."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dejarun.common.errors import UsageError

MAIN = "main"
"""The kind of the connections that carry items. The other kinds attach sub-nodes."""
STICKY_NOTE_TYPE = "n8n-nodes-base.stickyNote"
MAX_PORT_COUNT = 1000
MAX_NODE_COUNT = 2000
MAX_CONNECTION_COUNT = 10_000
MAX_NESTING = 50
MAX_TEXT_LENGTH = 16 * 2**20
"""The limit for the strings of a workflow in total, without its pinned data."""
_WORKFLOW_KEYS = ("id", "name", "nodes", "connections", "settings")
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


class InvalidN8nData(UsageError):
    """The JSON does not have the structure that n8n writes."""


class Connection(NamedTuple):
    source: str
    output_index: int
    target: str
    input_index: int
    kind: str = MAIN


@dataclass(frozen=True)
class N8nNode:
    name: str
    type: str
    version: float = 1
    parameters: dict[str, Any] = field(default_factory=dict)
    credentials: dict[str, str] = field(default_factory=dict)
    """The name of the selected credential, by n8n's credential type."""
    position: tuple[float, float] = (0, 0)
    settings: dict[str, Any] = field(default_factory=dict)
    """All other keys of the node, such as `onError`, `executeOnce`, `webhookId` and `notes`."""

    @property
    def is_disabled(self) -> bool:
        return self.settings.get("disabled") is True

    @property
    def has_error_output(self) -> bool:
        return self.settings.get("onError") == "continueErrorOutput"


@dataclass(frozen=True)
class N8nWorkflow:
    id: str | None
    name: str | None
    nodes: dict[str, N8nNode]
    """The nodes by name, without sticky notes."""
    sticky_notes: list[N8nNode]
    connections: list[Connection]
    """The connections whose source and target both exist."""
    settings: dict[str, Any]
    dangling_connections: list[Connection] = field(default_factory=list)
    pinned_names: list[str] = field(default_factory=list)
    """The nodes that have `pinData`. The data itself is not kept."""

    @cached_property
    def incoming(self) -> dict[str, list[Connection]]:
        """The connections of every kind, by target."""
        result: dict[str, list[Connection]] = {name: [] for name in self.nodes}
        for connection in self.connections:
            result[connection.target].append(connection)
        return result

    @cached_property
    def outgoing(self) -> dict[str, list[Connection]]:
        """The connections of every kind, by source."""
        result: dict[str, list[Connection]] = {name: [] for name in self.nodes}
        for connection in self.connections:
            result[connection.source].append(connection)
        return result


def parse_workflow(data: Any) -> N8nWorkflow:
    """Parse an n8n workflow object. Raise `InvalidN8nData` with the path of the first fault."""
    _require_type(data, dict, "the workflow")
    pinned = data.get("pinData")
    data = _Normalizer().normalize_value({key: data.get(key) for key in _WORKFLOW_KEYS})
    entries = _require_type(data["nodes"], list, "`nodes`")
    if len(entries) > MAX_NODE_COUNT:
        raise InvalidN8nData(f"The n8n workflow has more than {MAX_NODE_COUNT:,} nodes.")
    nodes: dict[str, N8nNode] = {}
    sticky_notes = []
    for index, entry in enumerate(entries):
        node = _parse_node(entry, f"nodes[{index}]")
        if node.type == STICKY_NOTE_TYPE:
            sticky_notes.append(node)
        elif node.name in nodes:
            raise InvalidN8nData(
                f"`nodes[{index}]` repeats the name {node.name!r}, so its connections are "
                "ambiguous. Rename one of the nodes."
            )
        else:
            nodes[node.name] = node
    if not nodes:
        raise InvalidN8nData("The n8n workflow has no nodes.")
    connections = _parse_connections(data.get("connections") or {})
    if len(connections) > MAX_CONNECTION_COUNT:
        raise InvalidN8nData(
            f"The n8n workflow has more than {MAX_CONNECTION_COUNT:,} connections."
        )
    settings = data["settings"]
    return N8nWorkflow(
        id=str(data["id"]) if isinstance(data.get("id"), str | int) else None,
        name=data["name"] if isinstance(data.get("name"), str) and data["name"].strip() else None,
        nodes=nodes,
        sticky_notes=sticky_notes,
        connections=[c for c in connections if c.source in nodes and c.target in nodes],
        dangling_connections=[
            c for c in connections if c.source not in nodes or c.target not in nodes
        ],
        settings=settings if isinstance(settings, dict) else {},
        pinned_names=[name for name in pinned if name in nodes] if isinstance(pinned, dict) else [],
    )


class _Normalizer:
    """Enforces the size limits, and replaces the values that UTF-8 JSON cannot hold."""

    def __init__(self) -> None:
        self._text_length = 0

    def normalize_value(self, value: Any, depth: int = 0) -> Any:
        self._text_length += len(value) if isinstance(value, str) else 8
        if self._text_length > MAX_TEXT_LENGTH:
            raise InvalidN8nData(f"The n8n workflow has more than {MAX_TEXT_LENGTH:,} characters.")
        if depth > MAX_NESTING:
            raise InvalidN8nData(f"The n8n workflow is nested more than {MAX_NESTING} levels deep.")
        if isinstance(value, dict):
            return {
                self.normalize_value(key): self.normalize_value(child, depth + 1)
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self.normalize_value(element, depth + 1) for element in value]
        if isinstance(value, str):
            return _LONE_SURROGATE.sub("\ufffd", value)
        return None if isinstance(value, float) and not math.isfinite(value) else value


def _require_type(value: Any, expected: type, location: str) -> Any:
    if not isinstance(value, expected):
        label = {"dict": "an object", "list": "a list", "str": "a string"}[expected.__name__]
        raise InvalidN8nData(f"The n8n workflow is damaged: {location} must be {label}.")
    return value


def _parse_number(value: Any, default: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return default
    if not math.isfinite(number):
        return default
    return int(number) if number.is_integer() else number


def _parse_node(entry: Any, path: str) -> N8nNode:
    settings = dict(_require_type(entry, dict, f"`{path}`"))
    node_type = _require_type(settings.pop("type", None), str, f"`{path}.type`")
    # n8n names a pasted node that has no name after its type.
    name = settings.pop("name", None) or node_type.rpartition(".")[2]
    position = settings.pop("position", None)
    x, y = position if isinstance(position, list) and len(position) == 2 else (0, 0)
    credentials = _require_type(settings.pop("credentials", 0) or {}, dict, f"`{path}.credentials`")
    return N8nNode(
        name=_require_type(name, str, f"`{path}.name`"),
        type=node_type,
        version=_parse_number(settings.pop("typeVersion", 1), 1),
        parameters=_require_type(settings.pop("parameters", 0) or {}, dict, f"`{path}.parameters`"),
        credentials={
            kind: str((value.get("name") if isinstance(value, dict) else value) or kind)
            for kind, value in credentials.items()
        },
        position=(_parse_number(x, 0), _parse_number(y, 0)),
        settings=settings,
    )


def _parse_connections(data: Any) -> list[Connection]:
    connections = []
    for source, kinds in _require_type(data, dict, "`connections`").items():
        for kind, outputs in _require_type(kinds or {}, dict, f"`connections.{source}`").items():
            path = f"connections.{source}.{kind}"
            for output_index, targets in enumerate(_require_type(outputs or [], list, f"`{path}`")):
                location = f"`{path}[{output_index}]`"
                for target in _require_type(targets or [], list, location):
                    _require_type(target, dict, f"each entry of {location}")
                    name = _require_type(target.get("node"), str, f"`node` in {location}")
                    input_index = int(_parse_number(target.get("index"), 0))
                    if not 0 <= input_index < MAX_PORT_COUNT or output_index >= MAX_PORT_COUNT:
                        raise InvalidN8nData(
                            f"The n8n workflow is damaged: {location} has an input or output "
                            f"index outside 0 to {MAX_PORT_COUNT - 1}."
                        )
                    connections.append(Connection(source, output_index, name, input_index, kind))
    return list(dict.fromkeys(connections))
