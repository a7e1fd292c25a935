"""The nodes of OpenAI, Anthropic and Gemini, whose output has the shape of the vendor's API."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.services.credentials import declare_http_credential
from dejarun_n8n.mappings.services.models.chains import build_conversation
from dejarun_n8n.mappings.services.models.providers import (
    ANTHROPIC,
    GEMINI,
    OPENAI,
    RESPONSES_API_WARNING,
    Provider,
    build_model_settings,
)
from dejarun_n8n.mappings.templates import (
    quote_literals,
    read_literal_json,
    read_names,
    remove_empty,
)
from dejarun_nodes.llm.config import find_schema_error

_TEXT = "={{ $response.text }}"
_PARSED_TEXT = "={{ JSON.parse($response.text) }}"
_JSON_INSTRUCTION = {"role": "system", "content": "Answer in JSON."}
_ROLES = {"user": "user", "system": "system", "assistant": "assistant", "model": "assistant"}


def convert_openai(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    resource = parameters.require("resource", "text", "text", "audio", "image")
    if resource == "audio":
        return _convert_transcription(context)
    parameters.require("simplify", True)
    if resource == "image":
        parameters.require("operation", "generate", "analyze")
        parameters.require("inputType", "url", "base64")
        parameters.require("options.detail", "auto")
        config = _read_model(context, OPENAI)
        config["max_tokens"] = config["max_tokens"] or 300
        config["prompt"] = parameters.get("text", "What's in this image?")
        config["images"] = read_names(parameters, "binaryPropertyName", "data")
        if context.version >= 2:
            raise NotConvertible("its output is a list, which is not an item")
        return ConvertedNode("llm", config | {"output": {"content": _TEXT}})
    parameters.require("operation", "response" if context.version >= 2 else "message")
    parameters.ignore("hideTools", "options.maxToolsIterations", "options.maxToolCalls")
    if context.version >= 2:
        context.add_warning(f"{RESPONSES_API_WARNING} The output message has no `id`.")
    elif parameters.peek("jsonOutput"):
        context.add_warning("Its system message that asks for JSON is worded differently.")
    convert = _read_response_request if context.version >= 2 else _read_chat_request
    return ConvertedNode("llm", convert(parameters, _read_model(context, OPENAI)))


def _read_model(context: NodeContext, provider: Provider) -> dict[str, Any]:
    _, model = context.parameters.get_locator("modelId")
    if model in ("", "="):
        context.add_warning("It names no model. Fill in `model`.")
        model = "FILL_IN"
    return build_model_settings(context, provider, model).config


def _read_messages(parameters: Parameters, path: str) -> list[dict[str, Any]]:
    messages = []
    for group in parameters.get_groups(path):
        group.require("type", "text")
        role = group.get_choice("role", "user", _ROLES)
        messages.append({"role": role, "content": group.get("content", "")})
    if messages and not any(message["role"] == "user" for message in messages):
        raise NotConvertible("it has no message from the user")
    return messages or [{"role": "user", "content": ""}]


def _read_chat_request(parameters: Parameters, config: dict[str, Any]) -> dict[str, Any]:
    messages, content = _read_messages(parameters, "messages.values"), _TEXT
    parameters.require("options.n", 1)
    if effort := parameters.get("options.reasoning_effort"):
        config["options"]["reasoning_effort"] = effort
    if parameters.get_literal("jsonOutput", False):
        config["options"]["response_format"] = {"type": "json_object"}
        messages, content = [_JSON_INSTRUCTION, *messages], _PARSED_TEXT
    message: dict[str, Any] = {
        "role": "assistant",
        "content": content,
        "refusal": None,
        "annotations": [],
    }
    output = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    return config | build_conversation(messages) | {"output": output}


def _read_response_request(parameters: Parameters, config: dict[str, Any]) -> dict[str, Any]:
    messages, text = _read_messages(parameters, "responses.values"), _TEXT
    parameters.ignore("options.store")
    if instructions := parameters.get("options.instructions"):
        messages.insert(0, {"role": "system", "content": instructions})
    if effort := parameters.get("options.reasoning.reasoningOptions.effort"):
        config["options"]["reasoning_effort"] = effort
    options = parameters.get_group("options.textFormat.textOptions")
    options.ignore("name", "strict", "description", "schema")
    options.require("verbosity", "medium")
    format = options.require("type", "text", "text", "json_object", "json_schema")
    if format == "json_object":
        config["options"]["response_format"] = {"type": format}
        messages, text = [_JSON_INSTRUCTION, *messages], _PARSED_TEXT
    elif format == "json_schema":
        schema = read_literal_json(options, "schema")
        if not isinstance(schema, dict) or find_schema_error(schema):
            raise NotConvertible("its schema is not a JSON Schema")
        config["schema"], text = quote_literals(schema), "={{ $response.value }}"
    content = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
    message = {"type": "message", "status": "completed", "content": [content], "role": "assistant"}
    return config | build_conversation(messages) | {"output": {"output": [message]}}


def _convert_transcription(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("fileSizeLimitNotice")
    paths = {"transcribe": "transcriptions", "translate": "translations"}
    path = parameters.get_choice("operation", "generate", paths)
    options = {name: parameters.get(f"options.{name}") for name in ("language", "temperature")}
    config = {
        "method": "POST",
        "url": f"{OPENAI.base_url}/audio/{path}",
        "credential": declare_http_credential(context, "openAiApi", ["api.openai.com"]),
        "form": {"model": "whisper-1"} | remove_empty(options),
        "files": {"file": parameters.get("binaryPropertyName", "data")},
    }
    return ConvertedNode("http", config, keys={"side_effects": False})


def _read_text_request(
    context: NodeContext, provider: Provider, system_path: str
) -> dict[str, Any]:
    parameters = context.parameters
    parameters.require("resource", "text")
    parameters.require("operation", "message")
    parameters.require("simplify", True)
    parameters.ignore("options.maxToolsIterations")
    messages = _read_messages(parameters, "messages.values")
    if system := parameters.get(system_path):
        messages.insert(0, {"role": "system", "content": system})
    return _read_model(context, provider) | build_conversation(messages)


def _build_merged_response(parameters: Parameters, name: str) -> dict[str, str]:
    return {name: _TEXT} if parameters.get_literal("options.includeMergedResponse") else {}


def convert_anthropic(context: NodeContext) -> ConvertedNode:
    config = _read_text_request(context, ANTHROPIC, "options.system")
    context.parameters.require("addAttachments", False)
    config["max_tokens"] = config["max_tokens"] or 1024
    output = {"content": [{"type": "text", "text": _TEXT}]}
    merged = _build_merged_response(context.parameters, "merged_response")
    return ConvertedNode("llm", config | {"output": output | merged})


def convert_gemini(context: NodeContext) -> ConvertedNode:
    config = _read_text_request(context, GEMINI, "options.systemMessage")
    if context.parameters.get_literal("jsonOutput", False):
        config["options"]["response_format"] = {"type": "json_object"}
    content = {"parts": [{"text": _TEXT}], "role": "model"}
    output = {"content": content, "finishReason": "STOP", "index": 0}
    merged = _build_merged_response(context.parameters, "mergedResponse")
    return ConvertedNode("llm", config | {"output": output | merged})


OPENAI_NODE = NodeMapping(convert_openai, 2.3, min_version=1.1)
ANTHROPIC_NODE = NodeMapping(convert_anthropic, 1)
GEMINI_NODE = NodeMapping(convert_gemini, 1.2)
