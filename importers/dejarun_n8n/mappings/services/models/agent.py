"""AI Agent, as an `agent`, or as an `llm` if it has neither tools nor memory."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import ConvertedNode, NodeContext, NodeMapping, NotConvertible
from dejarun_n8n.mappings.services.models.chains import read_prompt
from dejarun_n8n.mappings.services.models.providers import LANGCHAIN, read_model_sub_node
from dejarun_n8n.mappings.services.models.schemas import read_output_parser
from dejarun_n8n.mappings.services.models.tools import convert_tool


def convert_agent(context: NodeContext) -> ConvertedNode:
    parameters, model = context.parameters, read_model_sub_node(context)
    is_tool = context.node.type == f"{LANGCHAIN}agentTool"
    default_kind = "toolsAgent" if context.version >= 1.6 else "conversationalAgent"
    parameters.require("agent", default_kind, "toolsAgent", "openAiFunctionsAgent")
    parameters.require("options.returnIntermediateSteps", False)
    parameters.require("options.passthroughBinaryPdfs", False)
    parameters.require("options.batching.delayBetweenBatches", 0)
    parameters.ignore("needsFallback", "options.enableStreaming", "options.batching.batchSize")
    default_system = "You are a helpful assistant" if context.version < 1.9 else None
    has_images = parameters.get_literal("options.passthroughBinaryImages", True) and not is_tool
    config: dict[str, Any] = model.config | {
        "system": parameters.get("options.systemMessage", default_system),
        "prompt": parameters.get("text", "") if is_tool else read_prompt(parameters),
        "images": "*" if has_images else None,
    }
    if schema := read_output_parser(context, model.keys):
        config["schema"] = schema
        config["options"].pop("response_format", None)
    else:
        config["output"] = {"output": "={{ $response.text }}"}
    max_turns, memory = parameters.get("options.maxIterations", 10), _read_memory(context)
    tools = {
        tool.node.name: convert_tool(tool, context.node.name)
        for tool in context.get_sub_nodes("ai_tool")
    }
    if not tools and not memory:
        return ConvertedNode("llm", config, keys=model.keys)
    if is_tool:
        raise NotConvertible("an agent with tools or memory cannot be a tool")
    if model.keys.pop("timeout", None):
        context.add_warning("Its model's timeout was dropped: `timeout` limits the whole agent.")
    config |= {"max_turns": max_turns, "memory": memory}
    return ConvertedNode("agent", config, keys=model.keys, tools=tools)


def _read_memory(context: NodeContext) -> dict[str, Any] | None:
    if not (memory := context.get_sub_node("ai_memory")):
        return None
    if memory.node.type != f"{LANGCHAIN}memoryBufferWindow" or memory.version > 1.4:
        raise NotConvertible(f"the memory type `{memory.node.type}` has no equivalent")
    parameters, from_input = memory.parameters, "={{ $json.sessionId }}"
    key = parameters.get("sessionKey", from_input if memory.version > 1 else "chat_history")
    if memory.version >= 1.2:
        keys = {"fromInput": from_input, "customKey": key}
        key = parameters.get_choice("sessionIdType", "fromInput", keys)
    return {"key": key, "window": parameters.get("contextWindowLength", 5)}


MAPPING = NodeMapping(convert_agent, 3.1)
