"""The JSON Schema of a structured answer, from an output parser or from a node's parameters."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import NodeContext, NotConvertible, Parameters
from dejarun_n8n.mappings.services.models.providers import LANGCHAIN
from dejarun_n8n.mappings.templates import quote_literals, read_literal_json
from dejarun_nodes.llm.config import find_schema_error

SCHEMA_WARNING = "Its schema is sent as the response format, not in n8n's prompt or as a tool."
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def read_output_parser(context: NodeContext, keys: dict[str, Any]) -> dict[str, Any] | None:
    """Return the schema of the answer `{output: ...}`, or None if the node has no parser.

    A parser that repairs invalid answers adds `retry` to the node's `keys`.
    """
    is_enabled = context.parameters.get_literal("hasOutputParser", False)
    parsers = context.get_sub_nodes("ai_outputParser")
    if not (parsers and is_enabled):
        for parser in parsers:
            discard_sub_node(parser)
        return None
    parser = parsers[0]
    is_repairing = parser.node.type == f"{LANGCHAIN}outputParserAutofixing"
    if is_repairing or parser.parameters.get_literal("autoFix", False):
        parser.parameters.ignore("options.prompt", "prompt", "customizeRetryPrompt")
        for model in parser.get_sub_nodes("ai_languageModel"):
            discard_sub_node(model)
        keys.setdefault("retry", 2)
        context.add_warning("After an invalid answer it asks again, where n8n asks for a repair.")
        parser = (parser.get_sub_node("ai_outputParser") if is_repairing else None) or parser
    parser.parameters.require("autoFix", False, False, True)
    if parser.node.type != f"{LANGCHAIN}outputParserStructured" or not 1.1 <= parser.version <= 1.3:
        raise NotConvertible(f"the output parser {parser.node.name!r} has no equivalent")
    context.add_warning(SCHEMA_WARNING)
    if parser.version < 1.2:
        return wrap_schema(read_literal_json(parser.parameters, "jsonSchema"))
    return wrap_schema(read_schema(parser.parameters, "fromJson", parser.version >= 1.3))


def discard_sub_node(context: NodeContext) -> None:
    """Consume a sub-node, and its own sub-nodes, that the converted node does not use."""
    context.parameters.ignore(*context.parameters.list_keys())
    for kind in ("ai_languageModel", "ai_outputParser"):
        for child in context.get_sub_nodes(kind):
            discard_sub_node(child)


def read_schema(parameters: Parameters, default_type: str, requires_all: bool) -> Any:
    """Return the schema that `parameters` give as an example or as a JSON Schema."""
    parameters.ignore("jsonSchemaExample", "inputSchema")
    if parameters.require("schemaType", default_type, "fromJson", "manual") == "manual":
        return read_literal_json(parameters, "inputSchema")
    return infer_schema(read_literal_json(parameters, "jsonSchemaExample"), requires_all)


def wrap_schema(schema: Any) -> dict[str, Any]:
    """Return the config value for an object whose field `output` has `schema`."""
    if not isinstance(schema, dict) or "'$ref'" in str(schema):
        raise NotConvertible("its schema is not an object, or has a `$ref`")
    if error := find_schema_error(schema):
        raise NotConvertible(f"its schema is not valid: {error}")
    inner = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    return {
        "type": "object",
        "properties": {"output": quote_literals(inner)},
        "required": ["output"],
    }


def infer_schema(example: Any, requires_all: bool) -> dict[str, Any]:
    if isinstance(example, dict):
        properties = {key: infer_schema(value, requires_all) for key, value in example.items()}
        required = {"required": list(example)} if requires_all and example else {}
        return {"type": "object", "properties": properties, **required}
    if not isinstance(example, list):
        return {"type": _JSON_TYPES[type(example)]}
    if example and all(isinstance(element, dict) for element in example):
        merged = {key: value for element in example for key, value in element.items()}
        return {"type": "array", "items": infer_schema(merged, requires_all)}
    schemas = [infer_schema(element, requires_all) for element in example]
    is_uniform = schemas and all(schema == schemas[0] for schema in schemas)
    return {"type": "array", "items": schemas[0] if is_uniform else {}}
