"""No Operation, Wait, Stop and Error, Execute Workflow, and Respond to Webhook."""

from __future__ import annotations

from typing import Any

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
    WorkflowReference,
    is_expression,
)
from dejarun_n8n.mappings.core.operands import format_operand, is_path
from dejarun_n8n.mappings.templates import parse_json_parameter

_DURATION_SUFFIXES = {"seconds": "s", "minutes": "m", "hours": "h", "days": "d"}
_RESPONSE_ITEMS = {
    "firstIncomingItem": "$input.first().json",
    "allIncomingItems": "$input.all().map((item) => item.json)",
}


def convert_wait(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    resume = parameters.require("resume", "timeInterval", "timeInterval", "specificTime")
    parameters.ignore("amount", "unit", "dateTime")
    if resume == "specificTime":
        operand = format_operand(parameters.get("dateTime", ""))
        return ConvertedNode("wait", {"until": f"={{{{ ({operand}).toDateTime().toISO() }}}}"})
    default_amount, default_unit = (1, "hours") if context.version < 1.1 else (5, "seconds")
    suffix = parameters.get_choice("unit", default_unit, _DURATION_SUFFIXES)
    amount = parameters.get("amount", default_amount)
    if not is_expression(amount):
        amount = float(parameters.get_literal("amount", default_amount))
        amount = int(amount) if amount.is_integer() else amount
    return ConvertedNode("wait", {"seconds": amount if suffix == "s" else f"{amount}{suffix}"})


def convert_stop_and_error(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.ignore("errorMessage", "errorObject")
    if (
        parameters.require("errorType", "errorMessage", "errorMessage", "errorObject")
        == "errorMessage"
    ):
        return ConvertedNode("fail", {"message": parameters.get("errorMessage", "")})
    text = parameters.get("errorObject", "")
    try:
        fields = parse_json_parameter(text, "errorObject")
    except NotConvertible:
        fields = None
    values = (
        map(fields.get, ("message", "description", "error")) if isinstance(fields, dict) else ()
    )
    message = next((value for value in values if value and isinstance(value, str)), text)
    return ConvertedNode("fail", {"message": message})


def convert_execute_workflow(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    parameters.require("source", "database")
    is_per_item = parameters.require("mode", "once", "once", "each") == "each"
    if context.node.settings.get("executeOnce") is True:
        is_per_item = False
    if is_per_item and (
        context.node.has_error_output or context.node.settings.get("alwaysOutputData")
    ):
        raise NotConvertible("it calls for each item, with an error output or `alwaysOutputData`")
    parameters.require("options.waitForSubWorkflow", True)
    _, workflow_id = parameters.get_locator("workflowId")
    if not workflow_id or is_expression(workflow_id):
        raise NotConvertible("`workflowId` is empty or an expression")
    inputs = parameters.get("workflowInputs", {})
    # The schema lists the callee's declared inputs, and its trigger gives null for a missing one.
    removed = [field["displayName"] for field in inputs.get("schema") or () if field.get("removed")]
    fields = (inputs.get("value") or {}) | dict.fromkeys(removed, "={{ null }}")
    if inputs.get("value") and (inputs.get("attemptToConvertTypes") or context.version >= 1.4):
        raise NotConvertible("`workflowInputs` converts the types of its values")
    if is_per_item and "$itemIndex" in str(fields):
        raise NotConvertible("it calls for each item, and an input reads `$itemIndex`")
    name = parameters.peek("workflowId.cachedResultName")
    workflow = WorkflowReference(str(workflow_id).lstrip("="), name)
    return ConvertedNode(
        "call", {"workflow": workflow, "fields": fields or None}, is_per_item=is_per_item
    )


def convert_respond(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    kinds = (*_RESPONSE_ITEMS, "json", "text", "binary", "redirect", "noData")
    kind = parameters.require("respondWith", "firstIncomingItem", *kinds)
    # A response is streamed only for a trigger that asks for it, which is opaque.
    parameters.ignore("responseBody", "redirectURL", "responseDataSource", "inputFieldName")
    parameters.ignore("options.enableStreaming", "options.responseKey", "enableResponseOutput")
    headers = {
        str(entry.get_literal("name", "")): entry.get("value", "")
        for entry in parameters.get_groups("options.responseHeaders.entries")
    }
    headers.pop("", None)
    status = parameters.get("options.responseCode", 307 if kind == "redirect" else 200)
    config: dict[str, Any] = {"status": status, "headers": headers}
    if kind in _RESPONSE_ITEMS:
        key = parameters.get_literal("options.responseKey", "")
        if is_path(key):
            raise NotConvertible("`options.responseKey` is a path")
        expression = f"={{{{ {_RESPONSE_ITEMS[kind]} }}}}"
        config["json"] = {str(key): expression} if key else expression
    elif kind == "json":
        config["json"] = parameters.get("responseBody", {"myField": "value"}) or None
    elif kind == "text":
        config["body"] = parameters.get("responseBody", "")
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "text/html; charset=utf-8"
    elif kind == "binary":
        is_named = parameters.get_literal("responseDataSource") == "set"
        first_name = "={{ Object.keys($binary)[0] }}"
        config["binary"] = parameters.get("inputFieldName", "data") if is_named else first_name
    elif kind == "redirect":
        headers["Location"] = parameters.get("redirectURL", "")
    has_response_output = context.version == 1.3 or parameters.peek("enableResponseOutput")
    return ConvertedNode(
        "respond", config, ports=("main", None) if has_response_output else ("main",)
    )


MAPPINGS: MappingTable = {
    "noOp": NodeMapping(lambda _: ConvertedNode("set"), max_version=1),
    "wait": NodeMapping(convert_wait, max_version=1.1),
    "stopAndError": NodeMapping(convert_stop_and_error, max_version=1),
    "executeWorkflow": NodeMapping(
        convert_execute_workflow, max_version=1.4, defaults={"operation": "call_workflow"}
    ),
    "respondToWebhook": NodeMapping(convert_respond, max_version=1.5),
}
