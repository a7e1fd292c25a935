"""The wire format of OpenAI's Chat Completions, which compatible servers also accept."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from dejarun.common.items import decode_json, encode_json
from dejarun.nodes import Json
from dejarun_nodes.llm.messages import Message, ModelRequest, ParsedResponse, ToolCall
from dejarun_nodes.llm.schemas import is_strict_schema

HEADERS: dict[str, str] = {}
_OUTCOMES: dict[str | None, Json] = {
    "length": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
    "error": "incomplete",
    "abort": "incomplete",
    "insufficient_system_resource": "incomplete",
}


class _Function(msgspec.Struct):
    name: str = ""
    arguments: Json = ""


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None
    extra_content: Json = None


class _ContentPart(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: tuple[_Choice]
    usage: _Usage | None = None


def build_url(base_url: str | None) -> str:
    base, separator, query = (
        "https://api.openai.com/v1" if base_url is None else base_url
    ).partition("?")
    base = base.rstrip("/").removesuffix("/chat/completions")
    return f"{base}/chat/completions{separator}{query}"


def build_body(request: ModelRequest, images: Mapping[str, str]) -> dict[str, Json]:
    """Build the JSON body of `request`. `images` maps image ids to Base64 data."""
    body: dict[str, Json] = {
        "model": request["model"],
        "messages": [_convert_message(message, images) for message in request["messages"]],
    }
    if "max_tokens" in request:
        body["max_completion_tokens"] = request["max_tokens"]
    if "tools" in request:
        body["tools"] = [{"type": "function", "function": tool} for tool in request["tools"]]
    if "schema" in request:
        schema = request["schema"]
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema, "strict": is_strict_schema(schema)},
        }
    return body


def parse_body(body: Json) -> ParsedResponse:
    """Parse the `body` of a Chat Completions response into a provider-neutral response.

    Raises msgspec.ValidationError if `body` is not a completion.
    """
    completion = msgspec.convert(body, _Completion)
    choice, usage = completion.choices[0], completion.usage or _Usage()
    content = choice.message.refusal or choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    message: Message = {"role": "assistant", "content": text}
    if calls := choice.message.tool_calls:
        message["tool_calls"] = [_parse_tool_call(call, index) for index, call in enumerate(calls)]
    return ParsedResponse(
        message,
        "refused" if choice.message.refusal else _OUTCOMES.get(choice.finish_reason, "complete"),
        choice.finish_reason or "",
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
    )


def _parse_tool_call(call: _ToolCall, index: int) -> ToolCall:
    arguments = call.function.arguments
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            if isinstance(decoded := decode_json(arguments or "{}"), dict):
                arguments = decoded
    result = ToolCall(id=call.id or f"call_{index}", name=call.function.name, arguments=arguments)
    if call.extra_content:
        result["provider_data"] = call.extra_content
    return result


def _convert_message(message: Message, images: Mapping[str, str]) -> Json:
    result: dict[str, Json] = {"role": message["role"], "content": message["content"]}
    if "tool_call_id" in message:
        result["tool_call_id"] = message["tool_call_id"]
    if entries := message.get("images"):
        urls = [f"data:{entry['mimeType']};base64,{images[entry['id']]}" for entry in entries]
        result["content"] = [
            *({"type": "image_url", "image_url": {"url": url}} for url in urls),
            {"type": "text", "text": message["content"]},
        ]
    if calls := message.get("tool_calls"):
        result["content"] = message["content"] or None
        result["tool_calls"] = list(map(_convert_tool_call, calls))
    return result


def _convert_tool_call(call: ToolCall) -> Json:
    # Some servers parse the history, and reject malformed arguments in it.
    arguments = call["arguments"] if isinstance(call["arguments"], dict) else {}
    function = {"name": call["name"], "arguments": encode_json(arguments).decode()}
    extra = {"extra_content": call["provider_data"]} if "provider_data" in call else {}
    return {"id": call["id"], "type": "function", "function": function, **extra}
