"""The first step of each turn: it calls the model, and outputs the arguments of the tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from dejarun.nodes import Effects, Item, Json, ListNode, NodeError, Output, RawConfig, StepContext
from dejarun_nodes.agent.config import AgentConfig, MemoryConfig
from dejarun_nodes.agent.conversation import Conversation, ModelOutput, OfferedTool
from dejarun_nodes.agent.tool_calls import list_offered_tools, route_calls
from dejarun_nodes.llm.config import build_answer_fields, build_model_request
from dejarun_nodes.llm.images import select_images
from dejarun_nodes.llm.messages import Message, ToolDefinition


class ModelStepConfig(AgentConfig):
    tools: list[Any] = []
    """Set by the loader, and never evaluated. Read it from `step.definition.config`."""


class ModelStep(ListNode[ModelStepConfig]):
    """Calls the model of an agent. Its input is the agent's item, then the conversation."""

    config = ModelStepConfig
    is_billed = True

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    async def execute(
        self, config: ModelStepConfig, items: list[Item], step: StepContext
    ) -> Output:
        conversation = cast(Conversation, items[1].json if len(items) > 1 else {})
        update = ModelOutput(messages=[])
        tools = await list_offered_tools(
            step.definition.config["tools"], conversation, update, step
        )
        if calls := conversation.get("queued_calls"):
            step.add_note("The model was not called: this turn continues its last tool calls.")
        else:
            response = await _call_model(config, items[0], conversation, tools, update, step)
            calls = response["message"].get("tool_calls")
        if calls:
            output = route_calls(calls, tools, update, step)
        else:
            output = Output()
            update["result"] = await build_answer_fields(config, response, items[0], step)
            if config.memory:
                await _store_exchange(config.memory, config.prompt, response["message"], step)
        output.add(Item(dict(update)), 0)
        return output


async def _call_model(
    config: AgentConfig,
    item: Item,
    conversation: Conversation,
    tools: Mapping[str, OfferedTool],
    update: ModelOutput,
    step: StepContext,
) -> Json:
    """Return the model's response, and add the new messages to `update`."""
    from dejarun_nodes.llm.client import send_model_request

    call_count = conversation.get("model_calls", 0)
    if call_count >= config.max_turns:
        raise NodeError(
            f"The model has no final answer after {call_count:,} calls (`max_turns`). "
            "To continue the conversation, raise `max_turns` and resume.",
            kind="max-turns",
            summary="the agent reached its `max_turns`",
            field=("max_turns",),
            retryable=False,
        )
    if not call_count:
        if not config.prompt.strip():
            message = "`prompt` is empty, so the model was not called."
            raise NodeError(message, kind="bad-config", field=("prompt",), retryable=False)
        update["messages"] += await _load_memory(config.memory, step) if config.memory else []
        update["messages"].append(Message(role="user", content=config.prompt))
        if images := select_images(item, config.images):
            update["messages"][-1]["images"] = images
    definitions = [
        ToolDefinition(name=name, description=tool["description"], parameters=tool["parameters"])
        for name, tool in tools.items()
    ]
    messages = [*conversation.get("messages", ()), *update["messages"]]
    request = build_model_request(config, messages, tools=definitions, schema=config.schema_)
    response = await step.perform_read(
        request, lambda: send_model_request(request, step), is_billed=True
    )
    update["messages"].append(response["message"])
    update["model_calls"] = call_count + 1
    return response


def _get_namespace(memory: MemoryConfig, step: StepContext) -> str:
    """Return the shared state namespace that stores this conversation.

    Each conversation has a namespace, so a run loads and records no other conversation.
    """
    return f"memory:{step.services.secrets.mask_text(memory.key)}"


async def _load_memory(memory: MemoryConfig, step: StepContext) -> list[Message]:
    state = await step.load_state(_get_namespace(memory, step))
    return list(state.get("messages", ())[-2 * memory.window :])


async def _store_exchange(
    memory: MemoryConfig, prompt: str, answer: Message, step: StepContext
) -> None:
    messages = [
        *await _load_memory(memory, step),
        Message(role="user", content=prompt),
        Message(role="assistant", content=answer["content"]),
    ]
    values = {"messages": messages[-2 * memory.window :]}
    await step.update_state(values, _get_namespace(memory, step))
