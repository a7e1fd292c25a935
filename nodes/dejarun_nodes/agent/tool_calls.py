"""Lists the tools that a model is offered, and validates and routes its calls."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from dejarun.common.items import compute_fingerprint
from dejarun.nodes import (
    TOOL_PORT_PREFIX,
    Item,
    Json,
    Output,
    StepContext,
    ToolProvider,
    find_node_type,
)
from dejarun_nodes.agent.conversation import (
    Conversation,
    ModelOutput,
    OfferedTool,
    create_tool_message,
)
from dejarun_nodes.llm.messages import ToolCall

_MAX_NAME_LENGTH = 64
_MAX_REPORTED_ISSUES = 5


async def list_offered_tools(
    declarations: Sequence[Json], conversation: Conversation, update: ModelOutput, step: StepContext
) -> dict[str, OfferedTool]:
    """Return the tools that the model is offered, by name and in file order.

    Tool lists that are newly fetched from provider nodes are stored in `update`.
    """
    tools: list[OfferedTool] = []
    listed = conversation.get("provider_tools", {})
    for entry in declarations:
        node = entry["id"]
        if "type" not in entry:
            description, parameters = entry["description"], entry["parameters"]
            tools.append(
                OfferedTool(name=node, description=description, parameters=parameters, node=node)
            )
            continue
        if node not in listed:
            update["provider_tools"] = listed = {**listed, node: await _fetch_tools(entry, step)}
        tools += listed[node]
    return {tool["name"]: tool for tool in tools}


async def _fetch_tools(declaration: Json, step: StepContext) -> list[OfferedTool]:
    provider, node = find_node_type(declaration["type"]), declaration["id"]
    assert isinstance(provider, ToolProvider)
    return [
        OfferedTool(
            name=_format_tool_name(f"{node}__{tool['name']}"),
            description=tool["description"],
            parameters=tool["parameters"],
            node=node,
            provider_tool=tool["name"],
        )
        for tool in await provider.list_tools(declaration["config"], step)
    ]


def _format_tool_name(name: str) -> str:
    """Return `name` in the form that both wire formats allow. Distinct names stay distinct."""
    allowed = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if allowed == name and len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{allowed[: _MAX_NAME_LENGTH - 9]}_{compute_fingerprint(name)[:8]}"


def route_calls(
    calls: Sequence[ToolCall],
    tools: Mapping[str, OfferedTool],
    update: ModelOutput,
    step: StepContext,
) -> Output:
    """Output the arguments of the leading `calls` on their tools' ports, and queue the others.

    A turn runs each tool once, in file order. So a call that would repeat a tool or change the
    model's order is queued. An invalid call is answered with an error message.
    """
    output, last_position = Output(), -1
    positions = {tool["node"]: position for position, tool in enumerate(tools.values())}
    update["call_ids"], update["queued_calls"] = {}, []
    for index, call in enumerate(calls):
        if error := _find_call_error(call, tools):
            step.warn(f"A tool call was not executed, and the model is told why. {error}")
            update["messages"].append(create_tool_message(call["id"], error, is_error=True))
            continue
        tool, arguments = tools[call["name"]], call["arguments"]
        if positions[tool["node"]] <= last_position:
            update["queued_calls"] = list(calls[index:])
            break
        last_position = positions[tool["node"]]
        update["call_ids"][tool["node"]] = call["id"]
        if "provider_tool" in tool:
            arguments = {"tool": tool["provider_tool"], "arguments": arguments}
        output.add(Item(arguments), 0, TOOL_PORT_PREFIX + tool["node"])
    return output


def _find_call_error(call: ToolCall, tools: Mapping[str, OfferedTool]) -> str | None:
    from dejarun_nodes.llm.client import compile_schema

    name = call["name"]
    if name not in tools:
        return f"There is no tool `{name[:_MAX_NAME_LENGTH]}`. The tools are: {', '.join(tools)}."
    if not isinstance(call["arguments"], dict):
        return f"The arguments of `{name}` are not a JSON object."
    if issues := compile_schema(tools[name]["parameters"]).list_issues(call["arguments"]):
        messages = " ".join(issue.message for issue in issues[:_MAX_REPORTED_ISSUES])
        return f"The arguments of `{name}` do not match its schema. {messages}"
    return None
