"""The conversation that each turn receives as an item, so that a re-run or a pin has all of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from dejarun.common.items import encode_json
from dejarun.nodes import Json, ToolOutput
from dejarun_nodes.llm.messages import Message, ToolCall, ToolDefinition


class OfferedTool(ToolDefinition):
    node: str
    provider_tool: NotRequired[str]
    """The name that the tool has at its `ToolProvider` node."""


class Conversation(TypedDict, total=False):
    """The state that an agent passes from one turn to the next. It is empty in the first turn."""

    messages: list[Message]
    model_calls: int
    provider_tools: dict[str, list[OfferedTool]]
    """The tools that each `ToolProvider` node listed in the first turn."""
    queued_calls: list[ToolCall]
    """The calls of the last answer that no turn has executed yet."""


class ModelOutput(Conversation, total=False):
    """A model step's update to the conversation. `messages` has only the new messages."""

    call_ids: dict[str, str]
    """The id of the call that each tool node executes in this turn."""
    result: Json
    """The fields of the agent's output item, in the last turn."""


def create_tool_message(call_id: str, content: str, *, is_error: bool) -> Message:
    message = Message(role="tool", content=content, tool_call_id=call_id)
    if is_error:
        message["is_error"] = True
    return message


def add_tool_results(
    conversation: Conversation, model_output: Json, tool_outputs: Mapping[str, ToolOutput]
) -> Json:
    """Return the conversation of the next turn."""
    messages = [*conversation.get("messages", ()), *model_output["messages"]]
    for node, call_id in model_output["call_ids"].items():
        if (output := tool_outputs.get(node)) is None:
            content, is_error = "The tool is no longer available.", True
        else:
            values = [item.json for item in output.items]
            content = encode_json(values[0] if len(values) == 1 else values).decode()
            is_error = output.is_error
        messages.append(create_tool_message(call_id, content, is_error=is_error))
    changes = {key: value for key, value in model_output.items() if key != "call_ids"}
    return {**conversation, **changes, "messages": messages}
