"""Translates the nodes of a workload into an n8n workflow, so that each workload is defined once.

It covers only what the workloads use: a sequence of nodes, of which a loop contains another.
"""

from itertools import pairwise

from benchmarks.workloads import TypedExpression


def translate_workflow(nodes, *, webhook=False):
    if webhook:
        parameters = {"httpMethod": "POST", "path": "job", "responseMode": "responseNode"}
        trigger = {**_create_node("start", "webhook", 2, **parameters), "webhookId": "job"}
        tail = [_create_node("respond", "respondToWebhook", 1.1, respondWith="firstIncomingItem")]
    else:
        trigger, tail = _create_node("start", "manualTrigger", 1), []
    sequence = [trigger, *_translate_nodes(nodes), *tail]
    outputs = {source["name"]: [[target]] for source, target in pairwise(sequence)}
    all_nodes = list(sequence)
    for name, node in nodes.items():
        if node["type"] == "loop":
            loop = next(each for each in sequence if each["name"] == name)
            body = _translate_nodes(node["nodes"])
            all_nodes += body
            outputs[name].append([body[0]])
            outputs |= {source["name"]: [[target]] for source, target in pairwise([*body, loop])}
    connections = {
        name: {"main": [[_create_edge(target) for target in port] for port in ports]}
        for name, ports in outputs.items()
    }
    settings = {"executionOrder": "v1", "timezone": "UTC"}
    graph = {"nodes": all_nodes, "connections": connections}
    return {"name": "job", **graph, "settings": settings, "pinData": {}}


def _create_edge(target):
    return {"node": target["name"], "type": "main", "index": 0}


def _create_node(name, type_name, version, **parameters):
    return {
        "id": name,
        "name": name,
        "type": f"n8n-nodes-base.{type_name}",
        "typeVersion": version,
        "position": [0, 0],
        "parameters": parameters,
    }


def _translate_nodes(nodes):
    return [_translate_node(name, node["type"], node.get("config")) for name, node in nodes.items()]


def _translate_node(name, type_name, config):
    match type_name:
        case "set":
            assignments = [
                {"id": key, "name": key, "type": _get_field_type(value), "value": value}
                for key, value in config["fields"].items()
            ]
            return _create_node(
                name,
                "set",
                3.4,
                assignments={"assignments": assignments},
                includeOtherFields=config["keep"],
            )
        case "code":
            mode = "runOnceForEachItem" if config.get("mode") == "each" else "runOnceForAllItems"
            return _create_node(name, "code", 2, mode=mode, jsCode=config["source"])
        case "if":
            operator = {"type": "boolean", "operation": "true", "singleValue": True}
            conditions = {
                "options": {"caseSensitive": True, "typeValidation": "strict", "version": 2},
                "combinator": "and",
                "conditions": [{"leftValue": config["condition"], "operator": operator}],
            }
            return _create_node(name, "if", 2.2, conditions=conditions)
        case "aggregate":
            fields = {"fieldToAggregate": [{"fieldToAggregate": config["field"]}]}
            return _create_node(name, "aggregate", 1, fieldsToAggregate=fields)
        case "http":
            body = [{"name": key, "value": value} for key, value in config["json"].items()]
            return _create_node(
                name,
                "httpRequest",
                4.2,
                method=config["method"],
                url=config["url"],
                sendBody=True,
                bodyParameters={"parameters": body},
            )
        case "loop":
            return _create_node(name, "splitInBatches", 3, batchSize=1)
    raise ValueError(f"no translation for the node type {type_name}")


def _get_field_type(value):
    return value.type_name if isinstance(value, TypedExpression) else "number"
