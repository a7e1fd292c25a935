"""The node types `mcp.call` and `mcp.tools`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import Field

from dejarun.common.items import encode_json
from dejarun.common.suggestions import format_suggestion
from dejarun.nodes import (
    Config,
    DiscoveryNode,
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
    ToolProvider,
    ToolSpec,
)
from dejarun_nodes.mcp.results import build_response, join_text
from dejarun_nodes.mcp.tools import (
    Tool,
    build_list_request,
    format_unknown_server,
    get_client,
    list_servers,
    load_tools,
)

if TYPE_CHECKING:
    from dejarun.config.settings import Settings

_DEFAULT_TIMEOUT_SECONDS = 300
_MAX_ERROR_LENGTH = 2000


class ServerConfig(Config):
    server: Annotated[str, FieldOption.STATIC]
    """The name of a `[mcp.servers.NAME]` table in `dejarun.toml`."""


class McpCallConfig(ServerConfig):
    tool: str = ""
    """The name of the tool. In the `tools` of an `agent`, omit it to offer the server's tools."""
    only: Annotated[list[str] | None, FieldOption.STATIC] = Field(None, min_length=1)
    """The names of the tools that may be called, if an agent or an expression selects one."""
    arguments: dict[str, Any] = {}
    """The tool's arguments. They are validated against its schema before the call."""
    into: str | None = None
    """Keep the item, and put the result in this field."""
    concurrency: int = Field(1, ge=1, le=100)
    """How many calls run at once."""


C = TypeVar("C", bound=ServerConfig)


class _ServerNode(DiscoveryNode[C]):
    def check_settings(
        self, config: RawConfig, settings: Settings
    ) -> Iterable[tuple[KeyPath, str]]:
        if isinstance(name := config.get("server"), str) and name not in list_servers(settings):
            yield ("server",), format_unknown_server(name, settings)

    def list_secret_variables(self, config: RawConfig, settings: Settings) -> Iterable[str]:
        server = list_servers(settings).get(config["server"])
        return server.secrets if server else ()

    def build_key_schemas(
        self, config: RawConfig, settings: Settings, response: Json
    ) -> dict[str, Json]:
        return {"server": {"enum": list(list_servers(settings))}}


class McpCall(_ServerNode[McpCallConfig], ToolProvider):
    """Calls one tool of an [MCP server](models.md#mcp) for each item.

    The item is the tool's structured result or, without one, `{text}`. Images and other binary
    content are attached as `data`, `data_1` and so on.

    A call is a write, unless the server is `trusted` and declares the tool read-only. A write is in
    doubt if the connection is lost, or if its `timeout` (by default 5 minutes) expires.
    """

    config = McpCallConfig
    example = 'server: files\ntool: read_text_file\narguments: {path: "{{ $json.path }}"}'

    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    def check_config(self, config: RawConfig) -> Iterable[tuple[KeyPath, str]]:
        if "arguments" in config and "tool" not in config:
            yield ("arguments",), "`arguments` needs `tool`, the name of the tool to call."

    def provides_tools(self, config: RawConfig) -> bool:
        return "tool" not in config

    async def list_tools(self, config: RawConfig, step: StepContext) -> list[ToolSpec]:
        tools = _select_tools(await load_tools(step, config["server"]), config.get("only"))
        return [
            ToolSpec(name=name, description=tool["description"], parameters=tool["parameters"])
            for name, tool in tools.items()
        ]

    def get_schema_request(self, config: RawConfig) -> Json:
        return build_list_request(config["server"]) if "server" in config else None

    def build_key_schemas(
        self, config: RawConfig, settings: Settings, response: Json
    ) -> dict[str, Json]:
        schemas = super().build_key_schemas(config, settings, response)
        if tools := response:
            schemas["tool"] = {"enum": [tool["name"] for tool in tools]}
            schemas["only"] = schemas["tool"].copy()
            for tool in tools:
                if tool["name"] == config.get("tool"):
                    schemas["tool"]["description"] = tool["description"]
                    schemas["arguments"] = tool["parameters"]
        return schemas

    def get_destination(self, request: Json) -> Json:
        return {key: request.get(key) for key in ("server", "tool")}

    def get_concurrency(self, config: McpCallConfig) -> int:
        return config.concurrency

    async def prepare_step(self, configs: Sequence[McpCallConfig], step: StepContext) -> None:
        tools = await load_tools(step, configs[0].server)
        step.cache["tools"] = _select_tools(tools, configs[0].only)

    def is_read_only(self, config: McpCallConfig, item: Item, step: StepContext) -> bool:
        tool: Tool | None = step.cache["tools"].get(_resolve_call(config, item).tool)
        return tool is not None and tool["is_read_only"]

    def build_request(self, config: McpCallConfig, item: Item, step: StepContext) -> Json:
        config = _resolve_call(config, item)
        _validate_call(config, step)
        return {"server": config.server, "tool": config.tool, "arguments": config.arguments}

    def build_read_request(self, config: McpCallConfig, item: Item, step: StepContext) -> Json:
        return self.build_request(config, item, step)

    async def execute(self, config: McpCallConfig, item: Item, step: StepContext) -> Json:
        config = _resolve_call(config, item)
        client = await get_client(step, config.server)
        seconds = None if step.definition.timeout else _DEFAULT_TIMEOUT_SECONDS
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(
                    config.tool, config.arguments, is_write=step.is_writing
                )
        except TimeoutError:
            message = f"`{config.tool}` did not finish within {seconds} s. Set a longer `timeout`."
            raise NodeError(message, kind="timeout", in_doubt=step.is_writing) from None
        if result.get("isError"):
            text = client.mask_value(join_text(result))[:_MAX_ERROR_LENGTH]
            raise NodeError(
                f"The tool `{config.tool}` failed{f': {text}' if text else '.'}",
                kind="mcp-tool",
                summary="the tool reported an error",
                field=("tool",),
            )
        return build_response(result, step, client.mask_value)

    def parse_response(
        self, config: McpCallConfig, item: Item, reply: Json, step: StepContext
    ) -> list[Item]:
        if not config.into:
            return [Item(reply["value"], reply.get("binary"))]
        binary = {**(item.binary or {}), **reply.get("binary", {})}
        return [Item({**item.json, config.into: reply["value"]}, binary or None)]


class McpTools(_ServerNode[ServerConfig]):
    """Lists the tools of an [MCP server](models.md#mcp), one item for each.

    An item has `name`, `description`, `parameters`, `is_read_only` and, if the tool declares one,
    `output_schema`.
    """

    config = ServerConfig
    example = "server: files"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def build_read_request(self, config: ServerConfig, item: Item, step: StepContext) -> Json:
        return build_list_request(config.server)

    async def execute(self, config: ServerConfig, item: Item, step: StepContext) -> Json:
        return await (await get_client(step, config.server)).list_tools()


def _select_tools(tools: list[Tool], only: list[str] | None) -> dict[str, Tool]:
    """Index `tools` by name. Raises NodeError if a name in `only` is not among them."""
    by_name = {tool["name"]: tool for tool in tools}
    for name in only or ():
        if name not in by_name:
            message = f"`only` names `{name}`, which the server does not offer"
            message += format_suggestion(name, by_name)
            raise NodeError(message, kind="unknown-tool", field=("only",), retryable=False)
    return {name: by_name[name] for name in only or by_name}


def _resolve_call(config: McpCallConfig, item: Item) -> McpCallConfig:
    """Return `config`, taking `tool` and `arguments` from `item` if `config` names no tool.

    In that case `item` is the call that an agent selected.
    """
    if "tool" in config.model_fields_set:
        return config
    return config.model_copy(update={key: item.json.get(key) for key in ("tool", "arguments")})


def _validate_call(config: McpCallConfig, step: StepContext) -> None:
    """Raise NodeError if the tool is unknown, or if the arguments must not be sent."""
    from dejarun.modules.schemas import Schema

    tools = step.cache["tools"]
    if config.tool not in tools:
        message = f"The MCP server `{config.server}` has no tool `{config.tool}`"
        message += " that `only` allows" if config.only else ""
        message += format_suggestion(config.tool, tools)
        raise NodeError(message, kind="unknown-tool", field=("tool",), retryable=False)
    step.services.secrets.reject_markers(encode_json(config.arguments), "`arguments`")
    if (key := ("schema", config.tool)) not in step.cache:
        try:
            step.cache[key] = Schema(tools[config.tool]["parameters"])
        except ValueError as error:
            step.cache[key] = Schema({})
            step.warn(f"The schema of `{config.tool}` is invalid, so it is not enforced: {error}.")
    if issues := step.cache[key].list_issues(config.arguments):
        raise NodeError(
            f"The arguments of `{config.tool}` are not valid. {issues[0].message}",
            kind="bad-arguments",
            summary="the tool's arguments are not valid",
            field=("arguments", *issues[0].path),
            retryable=False,
        )
