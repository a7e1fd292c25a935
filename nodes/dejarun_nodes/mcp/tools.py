"""Lists the tools of a declared server, as a recorded read. Importing this starts nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, NotRequired, TypedDict

from dejarun.common.suggestions import format_suggestion
from dejarun.nodes import Json, NodeError, StepContext, require_extra
from dejarun_nodes.mcp.settings import McpSettings, ServerSettings

if TYPE_CHECKING:
    from dejarun.config.settings import Settings
    from dejarun_nodes.mcp.connection import ServerClient


class Tool(TypedDict):
    name: str
    description: str
    parameters: Json
    """The JSON Schema of the arguments."""
    output_schema: NotRequired[Json]
    is_read_only: bool
    """True only if the server is trusted and declares the tool read-only."""


def list_servers(settings: Settings) -> dict[str, ServerSettings]:
    return settings.parse_section("mcp", McpSettings).servers


def format_unknown_server(name: str, settings: Settings) -> str:
    suggestion = format_suggestion(name, list_servers(settings))
    return f"dejarun.toml has no `[mcp.servers.{name}]`{suggestion}"


def get_server_settings(step: StepContext, name: str) -> ServerSettings:
    if (server := list_servers(step.services.settings).get(name)) is None:
        message = format_unknown_server(name, step.services.settings)
        raise NodeError(message, kind="bad-config", field=("server",), retryable=False)
    return server


def build_list_request(server: str) -> Json:
    return {"server": server, "method": "tools/list"}


async def get_client(step: StepContext, name: str) -> ServerClient:
    """Return the project's client of the server `name`. It connects on first use."""
    server = get_server_settings(step, name)
    with require_extra("mcp"):
        from dejarun_nodes.mcp.connection import ServerClient

    services = step.services
    client: ServerClient = await services.resources.get_or_open(
        ("mcp", name), lambda: ServerClient(name, services)
    )
    client.configure(server)
    return client


async def load_tools(step: StepContext, server: str) -> list[Tool]:
    """Return the tools of `server`. The list is recorded, so a replay starts no server."""

    async def fetch_tools() -> Json:
        return await (await get_client(step, server)).list_tools()

    # A resume lists again, because `trusted` or the server may have changed.
    tools: list[Tool] = await step.perform_read(
        build_list_request(server), fetch_tools, is_reusable=False
    )
    return tools
