"""Basic LLM Chain, Information Extractor and Text Classifier."""

from __future__ import annotations

import re
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NodeMapping,
    NotConvertible,
    Parameters,
)
from dejarun_n8n.mappings.services.models.providers import read_model_sub_node
from dejarun_n8n.mappings.services.models.schemas import (
    SCHEMA_WARNING,
    read_output_parser,
    read_schema,
    wrap_schema,
)

_ROLES = {
    "SystemMessagePromptTemplate": "system",
    "HumanMessagePromptTemplate": "user",
    "AIMessagePromptTemplate": "assistant",
}
_ATTRIBUTE_SCHEMAS = {
    **{name: {"type": name} for name in ("string", "number", "boolean")},
    "date": {"type": "string", "format": "date"},
}
_EXTRACTION_PROMPT = (
    "Extract the requested values from the user's text. Leave out any that it does not contain."
)


def read_prompt(parameters: Parameters) -> Any:
    """Return the user's message of a chain or an agent."""
    text = parameters.get("text", "")
    sources = {
        "define": text,
        "auto": "={{ $json.chatInput }}",
        "guardrails": "={{ $json.guardrailsInput }}",
    }
    return parameters.get_choice("promptType", "auto", sources)


def build_conversation(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the config keys for `messages`: `system` and `prompt` where they suffice."""
    roles = [message["role"] for message in messages]
    if roles in (["user"], ["system", "user"]):
        system = messages[0]["content"] if len(messages) > 1 else None
        return {"system": system, "prompt": messages[-1]["content"]}
    return {"messages": messages}


def _read_batch_size(parameters: Parameters, path: str) -> Any:
    parameters.require(f"{path}.delayBetweenBatches", 0)
    return parameters.get(f"{path}.batchSize")


def convert_chain(context: NodeContext) -> ConvertedNode:
    parameters, model = context.parameters, read_model_sub_node(context)
    parameters.ignore("needsFallback")  # a second model is refused as a sub-node
    messages, images = [], []
    for group in parameters.get_groups("messages.messageValues"):
        role = group.get_choice("type", "SystemMessagePromptTemplate", _ROLES)
        if group.require("messageType", "text", "text", "imageBinary") == "text":
            messages.append({"role": role, "content": group.get("message", "")})
        else:
            group.require("imageDetail", "auto")
            images.append(group.get("binaryImageDataKey", "data"))
    if context.version >= 1.4:
        prompt = read_prompt(parameters)
    else:
        field = (
            "chatInput"
            if context.version >= 1.3
            else "chat_input"
            if context.version > 1
            else "input"
        )
        prompt = parameters.get("prompt", f"={{{{ $json.{field} }}}}")
    config = model.config | build_conversation([*messages, {"role": "user", "content": prompt}])
    config |= {"images": images, "concurrency": _read_batch_size(parameters, "batching")}
    if schema := read_output_parser(context, model.keys):
        config["schema"] = schema
        config["options"].pop("response_format", None)
    elif "thinking" in config["options"]:
        raise NotConvertible("n8n parses the answer of a thinking model as JSON")
    elif not model.is_json_mode:
        config["output"] = {"text": "={{ $response.text.trim() }}"}
    elif context.version >= 1.6:
        config["output"] = "={{ JSON.parse($response.text) }}"
    else:
        config["output"] = {"text": "={{ JSON.stringify(JSON.parse($response.text)) }}"}
    return ConvertedNode("llm", config, keys=model.keys)


def convert_extractor(context: NodeContext) -> ConvertedNode:
    parameters, model = context.parameters, read_model_sub_node(context)
    model.config["options"].pop("response_format", None)
    if parameters.get_literal("schemaType", "fromAttributes") == "fromAttributes":
        parameters.ignore("jsonSchemaExample", "inputSchema")
        schema = _build_attribute_schema(parameters.get_groups("attributes.attributes"))
    else:
        parameters.ignore("attributes")
        schema = read_schema(parameters, "fromJson", context.version >= 1.2)
    context.add_warning(f"{SCHEMA_WARNING} An invalid answer is requested again, not repaired.")
    config = model.config | {
        "system": parameters.get("options.systemPromptTemplate", _EXTRACTION_PROMPT),
        "prompt": parameters.get("text", ""),
        "schema": wrap_schema(schema),
        "concurrency": _read_batch_size(parameters, "options.batching"),
    }
    return ConvertedNode("llm", config, keys={"retry": 2} | model.keys)


def _build_attribute_schema(attributes: list[Parameters]) -> dict[str, Any]:
    properties, required = {}, []
    for attribute in attributes:
        name = attribute.get_literal("name", "")
        schema = attribute.get_choice("type", "string", _ATTRIBUTE_SCHEMAS)
        properties[name] = schema | {"description": attribute.get_literal("description", "")}
        required += [name] if attribute.get_literal("required", False) else []
    if not properties:
        raise NotConvertible("it has no attributes")
    return {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}


def convert_classifier(context: NodeContext) -> ConvertedNode:
    parameters, model = context.parameters, read_model_sub_node(context)
    parameters.ignore("options.batching", "options.enableAutoFixing")
    model.config["options"].pop("response_format", None)
    categories: dict[str, Any] = {}
    for group in parameters.get_groups("categories.categories"):
        port = re.sub(r"[^\w -]+", "_", str(group.get_literal("category", ""))).strip()
        if port in ("", "default", "error", *categories):
            port = f"{port}_{len(categories) + 1}"
        categories[port] = group.get_literal("description", "")
    if not categories:
        raise NotConvertible("it has no categories")
    context.add_warning("It classifies with dejarun's prompt, so answers can differ from n8n's.")
    system = parameters.get_literal("options.systemPromptTemplate")
    config = model.config | {
        "system": system and system.replace("{categories}", ", ".join(categories)),
        "text": parameters.get("inputText", ""),
        "categories": categories,
        "multiple": parameters.get_literal("options.multiClass", False),
    }
    fallback = parameters.get_choice(
        "options.fallback", "discard", {"discard": [], "other": ["default"]}
    )
    return ConvertedNode("llm.classify", config, ports=[*categories, *fallback], keys=model.keys)


CHAIN = NodeMapping(convert_chain, 1.9)
EXTRACTOR = NodeMapping(convert_extractor, 1.2)
CLASSIFIER = NodeMapping(convert_classifier, 1.1)
