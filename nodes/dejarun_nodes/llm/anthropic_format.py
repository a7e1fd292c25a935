"""The wire format of Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from dejarun.nodes import Json
from dejarun_nodes.llm.messages import Message, ModelRequest, ParsedResponse, ToolCall
from dejarun_nodes.llm.schemas import restrict_schema

HEADERS = {"anthropic-version": "2023-06-01"}
_DEFAULT_MAX_TOKENS = 4096
_OUTCOMES: dict[str | None, Json] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Json = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Response(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


def build_url(base_url: str | None) -> str:
    base = "https://api.anthropic.com" if base_url is None else base_url
    return f"{base.rstrip('/').removesuffix('/v1/messages').removesuffix('/v1')}/v1/messages"


def build_body(request: ModelRequest, images: Mapping[str, str]) -> dict[str, Json]:
    """Build the JSON body of `request`. `images` maps image ids to Base64 data."""
    messages: list[Json] = []
    system_prompts = []
    for message in request["messages"]:
        if message["role"] == "system":
            system_prompts.append(message["content"])
            continue
        role = "assistant" if message["role"] == "assistant" else "user"
        # All results of one turn's tool calls must be in one message.
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _convert_to_blocks(message, images)
    body: dict[str, Json] = {
        "model": request["model"],
        "max_tokens": request.get("max_tokens", _DEFAULT_MAX_TOKENS),
        "messages": messages,
    }
    if system_prompts:
        body["system"] = "\n\n".join(system_prompts)
    if "tools" in request:
        body["tools"] = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in request["tools"]
        ]
    if "schema" in request:
        schema = restrict_schema(request["schema"])
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def parse_body(body: Json) -> ParsedResponse:
    """Parse the `body` of a Messages API response into a provider-neutral response.

    Raises msgspec.ValidationError if `body` is not a message.
    """
    response = msgspec.convert(body, _Response)
    blocks, usage = response.content, response.usage or _Usage()
    text = "".join(block.text for block in blocks if block.type == "text")
    message: Message = {"role": "assistant", "content": text}
    if calls := [block for block in blocks if block.type == "tool_use"]:
        message["tool_calls"] = [ToolCall(id=c.id, name=c.name, arguments=c.input) for c in calls]
        if thinking := [block for block in body["content"] if block["type"].endswith("thinking")]:
            message["provider_data"] = thinking
    cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
    return ParsedResponse(
        message,
        _OUTCOMES.get(response.stop_reason, "incomplete"),
        response.stop_reason or "",
        (usage.input_tokens or 0) + cached,
        usage.output_tokens or 0,
    )


def _convert_to_blocks(message: Message, images: Mapping[str, str]) -> list[Json]:
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return [{"type": "tool_result", **result, "is_error": message.get("is_error", False)}]
    blocks: list[Json] = list(message.get("provider_data", ()))
    for entry in message.get("images", ()):
        source = {"type": "base64", "media_type": entry["mimeType"], "data": images[entry["id"]]}
        blocks.append({"type": "image", "source": source})
    if message["content"]:
        blocks.append({"type": "text", "text": message["content"]})
    for call in message.get("tool_calls", ()):
        arguments = call["arguments"] if isinstance(call["arguments"], dict) else {}
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": arguments}
        )
    return blocks
