"""An agent's tools. Their `$fromAI` calls give the schema of the model's arguments."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    NodeContext,
    NotConvertible,
    WorkflowReference,
    is_expression,
)
from dejarun_n8n.mappings.services.models.providers import LANGCHAIN
from dejarun_n8n.mappings.services.models.schemas import read_schema
from dejarun_n8n.mappings.templates import EXPRESSION, map_strings, remove_empty

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`)"""
_FROM_AI = re.compile(
    rf"\$from(?:AI|Ai|ai)\(\s*({_STRING})?(?:\s*,\s*({_STRING}))?(?:\s*,\s*({_STRING}))?\s*(,\s*[^\s)])?",
    re.DOTALL,
)
_ONLY_FROM_AI = re.compile(
    rf"=\{{\{{\s*(?:/\*[\w-]*\*/\s*)?\$fromAI\((?:\s*{_STRING}\s*,?)+\)\s*\}}\}}", re.DOTALL
)
_ARGUMENT_TYPES = {"string": "string", "number": "number", "boolean": "boolean", "json": None}
_TEXT_PARAMETERS = {"properties": {"input": {"type": "string"}}, "required": ["input"]}
_MAX_TOOL_VERSIONS = {"toolWorkflow": 2.2, "toolCode": 1.3, "toolThink": 1.1}


def convert_tool(context: NodeContext, agent_name: str) -> ConvertedNode:
    """Convert the sub-node of `context` to a tool of the agent named `agent_name`."""
    parameters, kind = context.parameters, context.node.type.removeprefix(LANGCHAIN)
    is_automatic = parameters.get("descriptionType") == "auto"
    descriptions = [str(parameters.get(path, "")) for path in ("toolDescription", "description")]
    description = next(filter(None, descriptions), "").removeprefix("=")
    try:
        if any(map(is_expression, descriptions)):
            raise NotConvertible("the description is an expression")
        if context.version > _MAX_TOOL_VERSIONS.get(kind, -1):
            tool = _convert_node_tool(context)
        elif kind == "toolThink":
            tool = ConvertedNode(
                "set", {"fields": {"response": "={{ $args.input }}"}, "keep": False}
            )
            tool.keys["parameters"] = _TEXT_PARAMETERS
        else:
            tool = (
                _convert_code_tool(context)
                if kind == "toolCode"
                else _convert_workflow_tool(context)
            )
        if tool.type != "code":
            tool.keys.setdefault("parameters", _build_argument_schema(tool.config))
            tool.config = map_strings(tool.config, lambda text: _qualify_item(text, agent_name))
        context.check_consumed()
    except NotConvertible as error:
        tool = _build_opaque_tool(context, f"in its tool {context.node.name!r}, {error}")
    description = context.node.name if is_automatic or not description else description
    tool.keys.pop("execute_once", None)
    # n8n gives a tool's error to the model.
    tool.keys = remove_empty({"description": description, **tool.keys, "on_error": "continue"})
    return tool


def _build_opaque_tool(context: NodeContext, reason: str) -> ConvertedNode:
    """Return an `opaque` tool, so that its agent converts. One with sub-nodes has no such form."""
    node = context.node
    if context.workflow.incoming[node.name]:
        raise NotConvertible(reason)
    context.parameters.ignore(*context.parameters.list_keys())
    context.warnings = [f"Not converted: {reason}."]
    config = {"n8n_type": node.type, "version": node.version, "parameters": node.parameters or None}
    return ConvertedNode("opaque", config)


def _convert_node_tool(context: NodeContext) -> ConvertedNode:
    """Convert an ordinary node that is used as a tool, whose type has the suffix `Tool`."""
    from dejarun_n8n.mappings import find_mapping

    node_type = context.node.type
    if not node_type.endswith("Tool"):
        raise NotConvertible(f"the type `{node_type}` has no equivalent")
    mapping = find_mapping(replace(context.node, type=node_type.removesuffix("Tool")))
    context.parameters.allow_defaults({**mapping.defaults, "optimizeResponse": False})
    return mapping.convert(context)


def _convert_workflow_tool(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    if context.version < 2:
        raise NotConvertible("version 1 of the workflow tool has no mapping")
    parameters.require("source", "database")
    parameters.ignore("name", "workflowInputs")
    _, workflow_id = parameters.get_locator("workflowId")
    if is_expression(workflow_id):
        raise NotConvertible("`workflowId` is an expression")
    name = parameters.peek("workflowId.cachedResultName")
    config: dict[str, Any] = {"workflow": WorkflowReference(str(workflow_id), name)}
    values = parameters.peek("workflowInputs.value") or {}
    if not values:
        schema = {"properties": {"query": {"type": "string"}}, "required": ["query"]}
        return ConvertedNode("call", config, keys={"parameters": schema})
    # The called workflow receives the arguments, so each is named after its input field.
    properties, required = {}, []
    for field, value in values.items():
        if not _ONLY_FROM_AI.fullmatch(str(value)):
            raise NotConvertible(f"the input `{field}` is not one `$fromAI` call")
        argument = _build_argument_schema({field: value}) or {}
        (properties[field],) = argument["properties"].values()
        required += [field] if "required" in argument else []
    keys = {"parameters": {"properties": properties, "required": required}}
    return ConvertedNode("call", config, keys=keys)


def _convert_code_tool(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("language", "javaScript")
    parameters.ignore("name", "schemaType", "jsonSchemaExample", "inputSchema")
    schema, query = _TEXT_PARAMETERS, "$args.input"
    if parameters.get_literal("specifyInputSchema", False):
        schema, query = read_schema(parameters, "fromJson", context.version >= 1.3), "$args"
    source = parameters.get("jsCode", "")
    if re.search(r"\$(json|input)\b", source):
        raise NotConvertible("its code reads the agent's item")
    script = (
        f"async function run(query) {{\n{source}\n}}\nreturn {{ response: await run({query}) }};"
    )
    return ConvertedNode("code", {"mode": "each", "source": script}, keys={"parameters": schema})


def _build_argument_schema(config: dict[str, Any]) -> dict[str, Any] | None:
    texts: list[str] = []
    map_strings(config, texts.append)
    properties, required = {}, []
    for match in (m for text in texts if is_expression(text) for m in _FROM_AI.finditer(text)):
        if not match[1]:
            raise NotConvertible("the key of a `$fromAI` call is computed")
        key, description, type_name = (_unquote(text or "''") for text in match.groups()[:3])
        schema = {
            "type": _ARGUMENT_TYPES.get(type_name.lower() or "string"),
            "description": description,
        }
        properties[key] = remove_empty(schema)
        required += [] if match[4] else [key]
    return remove_empty({"properties": properties, "required": [*dict.fromkeys(required)]}) or None


def _unquote(literal: str) -> str:
    return re.sub(
        r"\\(.)", lambda match: match[1].replace("n", "\n"), literal[1:-1], flags=re.DOTALL
    )


def _qualify_item(text: str, agent_name: str) -> str:
    """Return `text` reading the agent's item, since a tool's own item holds the arguments."""
    if not is_expression(text):
        return text
    item = f"$({json.dumps(agent_name, ensure_ascii=False)}).item"

    def qualify_expression(match: re.Match[str]) -> str:
        code = re.sub(r"\$input\.(?:item|first\(\))", lambda _: item, match[0])
        if re.search(r"\$input\b", code):
            raise NotConvertible("an expression reads `$input`")
        return re.sub(r"\$(json|binary)\b", lambda name: f"{item}.{name[1]}", code)

    qualified = EXPRESSION.sub(qualify_expression, text)
    return text if qualified == text else qualified
