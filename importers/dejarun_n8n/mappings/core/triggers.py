"""The manual, error, sub-workflow and webhook triggers."""

from __future__ import annotations

import json

from pydantic import ValidationError

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    MappingTable,
    NodeContext,
    NodeMapping,
    NotConvertible,
)
from dejarun_n8n.mappings.services.credentials import FILL_IN
from dejarun_nodes.triggers.webhook import WebhookConfig

_WEBHOOK_DEFAULTS = {
    "multipleMethods": False,
    "responseCode": 200,
    "responseData": "firstEntryJson",
    "requireExecuteAccess": True,
    "options.binaryData": False,
    "options.binaryPropertyName": "data",
    "options.ignoreBots": False,
    "options.noResponseBody": False,
    "options.rawBody": False,
    "options.responseCode.values.responseCode": 200,
}


def convert_sub_workflow_trigger(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    # The caller converts the values to the declared types.
    parameters.ignore("events", "inputSource", "jsonExample", "workflowInputs")
    sources = ("workflowInputs", "jsonExample", "passthrough")
    source = parameters.require("inputSource", "workflowInputs", *sources)
    if context.version < 1.1 or source == "passthrough":
        return ConvertedNode("manual")
    if source == "workflowInputs":
        entries = parameters.get_groups("workflowInputs.values")
        return ConvertedNode("manual", {"fields": [e.get_literal("name", "") for e in entries]})
    try:
        names = list(json.loads(parameters.get_literal("jsonExample", "")).keys())
    except (ValueError, AttributeError):
        raise NotConvertible("`jsonExample` is not a JSON object") from None
    return ConvertedNode("manual", {"fields": names})


def convert_error_trigger(context: NodeContext) -> ConvertedNode:
    context.add_warning("Its item has no `execution.url` or `workflow.id`.")
    return ConvertedNode("manual", {"n8n_error": True})


def convert_webhook(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    mode = parameters.require(
        "responseMode", "onReceived", "onReceived", "responseNode", "lastNode"
    )
    origins = parameters.get_literal("options.allowedOrigins", "").split(",")
    config = {
        "path": parameters.get_literal("path", ""),
        "method": parameters.get_literal("httpMethod", "GET"),
        "cors": [origin.strip() for origin in origins if origin.strip()],
    }
    if mode == "onReceived":
        context.add_warning("It responds with 202 and the run's id. n8n responds with 200.")
    if mode == "lastNode":
        choices = {"firstEntryJson": "first", "allEntries": "all"}
        config["respond_with"] = parameters.get_choice("responseData", "firstEntryJson", choices)
    try:
        WebhookConfig.model_validate(config)
    except ValidationError as error:
        raise NotConvertible(f"its {error.errors()[0]['loc'][0]} is not valid here") from None
    authentication = parameters.require("authentication", "none", "none", "basicAuth", "headerAuth")
    if authentication == "basicAuth":
        config["credential"] = context.declare_credential(
            "httpBasicAuth", type="basic", username=FILL_IN, hosts=[]
        )
    elif authentication == "headerAuth":
        config["credential"] = context.declare_credential(
            "httpHeaderAuth", type="header", header=FILL_IN, hosts=[]
        )
    return ConvertedNode("webhook", config)


MAPPINGS: MappingTable = {
    "manualTrigger": NodeMapping(lambda _: ConvertedNode("manual"), max_version=1),
    "start": NodeMapping(lambda _: ConvertedNode("manual"), max_version=1),
    "errorTrigger": NodeMapping(convert_error_trigger, max_version=1),
    "executeWorkflowTrigger": NodeMapping(
        convert_sub_workflow_trigger, max_version=1.2, defaults={"returnOutput": "lastRunOnly"}
    ),
    "webhook": NodeMapping(convert_webhook, max_version=2.1, defaults=_WEBHOOK_DEFAULTS),
}
