"""Parsing of workflow text into a Workflow, collecting all problems. Nothing is executed."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dejarun.common.errors import UsageError
from dejarun.common.items import Json, KeyPath
from dejarun.common.suggestions import find_closest_match, format_suggestion
from dejarun.config.settings import Limits
from dejarun.expressions.compiler import CompiledConfig
from dejarun.nodes.base import Config, NodeType
from dejarun.nodes.registry import find_node_type, list_node_type_names
from dejarun.nodes.tools import ToolBlockNode
from dejarun.workflow import tool_blocks
from dejarun.workflow.connections import resolve_connections
from dejarun.workflow.model import N8N_DEFAULT_TIMEZONE, Node, NodeKeys, Workflow, WorkflowKeys
from dejarun.workflow.node_cache import NodeCache
from dejarun.workflow.plain_scalars import ScalarResolver, check_comments
from dejarun.workflow.references import check_references
from dejarun.workflow.source import Source
from dejarun.workflow.validation import validate_model
from dejarun.workflow.yaml_reader import read_yaml

LoadModule = Callable[[str], NodeType[Any]]
"""Returns the node type of a module, given its path as written in the workflow."""

MODULE_SUFFIXES = (".js", ".mjs", ".cjs")
NODE_ID = re.compile(r"(?!\d+$)\w[\w-]*")


def get_default_name(file: Path) -> str:
    return re.sub(r"(\.flow)?\.ya?ml$", "", file.name)


def parse_workflow(
    text: str,
    file: Path,
    display_name: str,
    limits: Limits,
    load_module: LoadModule,
    previous: Workflow | None = None,
) -> Workflow:
    """Parse `text` into a Workflow, with any errors in its `problems`.

    Unchanged nodes of `previous`, another version of the file, are reused to save time.
    """
    if previous:
        from dejarun.workflow.incremental_yaml import reread_yaml

        source = reread_yaml(text, display_name, limits, previous.source)
    else:
        source = read_yaml(text, display_name, limits)
    data = source.data
    if not isinstance(data, dict):
        if source.complete:
            message = "A workflow is a mapping with the key `nodes`."
            source.report_problem(source.get_key_span(()), "missing-key", message)
        data = {"nodes": {"": None}}
    # Keys that start with `x-` are ignored, so that they can define anchors.
    raw_mapping = {key: value for key, value in data.items() if not key.startswith("x-")}
    keys = _read_keys(WorkflowKeys, raw_mapping, source, (), None, {"nodes": {"": None}})
    is_n8n = keys.expressions == "n8n"
    node_cache = NodeCache(previous if previous and previous.is_n8n == is_n8n else None, source)
    builder = _Builder(source, load_module, node_cache, is_n8n=is_n8n)
    nodes = builder.build_block(
        source.data.get("nodes") if data is source.data else None, ("nodes",), ()
    )
    workflow = Workflow.from_fields(
        name=keys.name or get_default_name(file),
        id=keys.id,
        title=keys.title,
        file=file,
        source=source,
        description=keys.description,
        declared_variables=keys.variables or {},
        project_variables={},
        on_failure=keys.on_failure,
        expressions=keys.expressions,
        timezone=N8N_DEFAULT_TIMEZONE if is_n8n and "timezone" not in data else keys.timezone,
        max_concurrent_runs=keys.max_concurrent_runs,
        nodes=nodes,
        by_id=builder.by_id,
    )
    check_comments(source)
    resolve_connections(workflow)
    check_references(workflow)
    return workflow


def _read_keys(
    model: type[Config],
    data: dict[str, Json],
    source: Source,
    key_path: KeyPath,
    node: str | None,
    required: dict[str, Json],
) -> Any:
    """Validate `data` as `model`, with defaults for invalid keys so that checking continues."""
    data = ScalarResolver(source, node).resolve_model(
        model, data, key_path, ("config", "nodes", "tools")
    )
    keys, invalid_keys = validate_model(model, data, source, key_path, node=node)
    valid_data = (
        {key: value for key, value in data.items() if key not in invalid_keys}
        if invalid_keys
        else data
    )
    return keys or model.model_validate(required | valid_data)


class _Builder:
    def __init__(
        self, source: Source, load_module: LoadModule, node_cache: NodeCache, *, is_n8n: bool
    ) -> None:
        self.is_n8n = is_n8n
        self.source = source
        self.node_cache = node_cache
        self.load_module = load_module
        self.by_id: dict[str, Node] = {}

    def build_block(
        self, raw_mapping: Json, path: KeyPath, within: tuple[str, ...]
    ) -> tuple[Node, ...]:
        entries = raw_mapping.items() if isinstance(raw_mapping, dict) else ()
        built = (self._build_node(id, data, (*path, id), within) for id, data in entries)
        return tuple(node for node in built if node is not None)

    def _build_node(
        self, id: str, data: Json, path: KeyPath, within: tuple[str, ...]
    ) -> Node | None:
        source = self.source
        if id in self.by_id:
            message = f"The id `{id}` is already used on line {self.by_id[id].line}."
            source.report_problem(source.get_key_span(path), "repeated-id", message, node=id)
            return None
        if unchanged := self.node_cache.find_unchanged_node(id, data, path, len(self.by_id)):
            self.by_id[id] = unchanged
            return unchanged
        if not NODE_ID.fullmatch(id):
            message = f"`{id}` cannot be an id: use letters, digits, `_` and `-`, not only digits."
            source.report_problem(source.get_key_span(path), "bad-id", message, node=id)
        keys = _read_keys(
            NodeKeys, data if isinstance(data, dict) else {}, source, path, id, {"type": ""}
        )
        node_type = self._resolve_node_type(keys.type, (*path, "type"), id) if keys.type else None
        if node_type:
            resolver = ScalarResolver(source, id)
            keys.config = resolver.resolve_model(node_type.config, keys.config, (*path, "config"))
        if node_type and self.is_n8n:
            from dejarun.expressions.n8n.template import resolve_constant_templates

            field_options = node_type.get_field_options(keys.config)
            keys.config = resolve_constant_templates(keys.config, field_options)
        ports = list(node_type.get_ports(keys.config)) if node_type else ["main"]
        if keys.on_error == "route":
            ports.append("error")
        node = self.by_id[id] = Node.from_fields(
            **vars(keys),
            id=id,
            path=path,
            within=within,
            order=len(self.by_id),
            source=source,
            node_type=node_type,
            compiled_config=CompiledConfig(
                keys.config,
                (),
                node_type.get_field_options(keys.config) if node_type else {},
                is_n8n=self.is_n8n,
            ),
            ports=tuple(ports),
            inputs=(),
            body=(),
            ends=(),
            carry=(),
        )
        if not node.is_tool:
            tool_blocks.check_tool_keys(node, None)
        if keys.nodes and not isinstance(node_type, ToolBlockNode):
            node.body = self.build_block(keys.nodes, (*path, "nodes"), (*within, id))
        if node_type:
            self._check_config(node, node_type)
            if isinstance(node_type, ToolBlockNode):
                self._build_tools(node, node_type)
        elif isinstance(data, dict) and data.get("type") == "":
            source.report_problem(
                source.get_span((*path, "type")), "unknown-type", "`type` is empty.", node=id
            )
        return node

    def _build_tools(self, block: Node, block_type: ToolBlockNode[Any]) -> None:
        body = [
            self._register_implicit_node(
                tool_blocks.create_model_node(block, block_type, len(self.by_id))
            )
        ]
        for id, data in (block.tools or {}).items():
            if isinstance(data, dict) and data.get("approval") not in (None, False):
                approval = tool_blocks.create_approval_node(block, block_type, id, len(self.by_id))
                body.append(self._register_implicit_node(approval))
            path = (*block.path, "tools", id)
            if tool := self._build_node(id, data, path, (*block.within, block.id)):
                tool_blocks.check_tool_keys(tool, block_type)
                body.append(tool)
        block.body = tuple(body)
        tool_blocks.move_config_to_model(block)

    def _register_implicit_node(self, node: Node) -> Node:
        if (other := self.by_id.setdefault(node.id, node)) is not node:
            message = f"The id `{node.id}` is reserved for a step of `{node.within[-1]}`."
            self.source.report_problem(other.get_span(), "repeated-id", message, node=node.id)
        return node

    def _resolve_node_type(self, name: str, path: KeyPath, id: str) -> NodeType[Any] | None:
        try:
            if name.endswith(MODULE_SUFFIXES):
                return self.load_module(name)
            if node_type := find_node_type(name):
                return node_type
            names = list_node_type_names()
            message = f"There is no node type `{name}`{format_suggestion(name, names)}"
            suggestion = find_closest_match(name, names)
        except UsageError as error:
            message, suggestion = error.message, None
        span = self.source.get_span(path)
        self.source.report_problem(span, "unknown-type", message, node=id, suggestion=suggestion)
        return None

    def _check_config(self, node: Node, node_type: NodeType[Any]) -> None:
        source, compiled = self.source, node.compiled_config
        unresolved_paths = {e.path for e in compiled.expressions} | {
            path for path, _, _ in compiled.errors
        }
        key_path = (*node.path, "config")
        validate_model(
            node_type.config,
            node.config,
            source,
            key_path,
            node=node.id,
            unresolved_paths=unresolved_paths,
        )
        for path, offset, message in compiled.errors:
            source.report_problem(
                node.get_span(path, offset), "bad-expression", message, node=node.id
            )
        for path, message in node_type.check_config(node.config):
            source.report_problem(node.get_span(path), "bad-value", message, node=node.id)
        if node_type.has_body and not node.nodes and source.complete:
            message = f"A `{node.type}` needs `nodes`, its body."
            source.report_problem(node.get_span(), "missing-key", message, node=node.id)
        if node.tools is not None and not isinstance(node_type, ToolBlockNode):
            span = source.get_key_span((*node.path, "tools"))
            source.report_problem(span, "unknown-key", "Only an agent has `tools`.", node=node.id)
        for key in () if node_type.has_body else ("nodes", "output"):
            if getattr(node, key) is not None:
                span = source.get_key_span((*node.path, key))
                source.report_problem(
                    span, "unknown-key", f"Only a loop has `{key}`.", node=node.id
                )
