"""Builds executions in the format of n8n's API."""

import json

from dejarun_n8n.executions import import_executions

START_MILLISECONDS = 1_800_000_000_000
START = "2027-01-15T08:00:00.000Z"


class ExecutionBuilder:
    """Starts with a webhook named Start that received `body`."""

    def __init__(self, name="orders", id="1", body=None, headers=None, trigger=None):
        self.nodes, self.connections, self.run_data = [], {}, {}
        self.run_count = 0
        self.document = {
            "id": id,
            "status": "success",
            "startedAt": START,
            "stoppedAt": "2027-01-15T08:00:09.000Z",
            "workflowId": f"id-{name}",
            "data": {"resultData": {"runData": self.run_data}, "resumeToken": "f00d" * 16},
            "workflowData": {
                "id": f"id-{name}",
                "name": name,
                "nodes": self.nodes,
                "connections": self.connections,
                "settings": {"executionOrder": "v1"},
            },
        }
        self.add_node("Start", *(trigger or ("webhook", 2, {"httpMethod": "POST", "path": name})))
        request = {"headers": headers or {}, "params": {}, "query": {}, "body": body or {}}
        self.add_run("Start", None, [body if trigger else request])

    def add_node(self, name, type, version=1, parameters=None, source=None, **settings):
        """Add a node. `source` is a name, or a name and an output index."""
        type = type if "." in type else f"n8n-nodes-base.{type}"
        position = [0, 100 * len(self.nodes)]
        node = {"name": name, "type": type, "typeVersion": version, "position": position}
        self.nodes.append(node | {"parameters": parameters or {}} | settings)
        if source:
            self.connect_nodes(source, name)

    def add_set(self, name, source, /, **fields):
        assignments = [{"name": k, "type": "string", "value": v} for k, v in fields.items()]
        self.add_node(name, "set", 3.4, {"assignments": {"assignments": assignments}}, source)

    def add_code(self, name, source, code):
        self.add_node(name, "code", 2, {"jsCode": code}, source)

    def add_items(self, name, values):
        """Add a Code node after Start, and a run in which it returned `values`."""
        self.add_code(name, "Start", f"return {json.dumps(values)}.map((json) => ({{json}}))")
        self.add_run(name, "Start", values, parents=[0] * len(values))

    def add_post(self, name, source, url, body, **settings):
        parameters = {"method": "POST", "url": url, "sendBody": True, "specifyBody": "json"}
        self.add_node(name, "httpRequest", 4.2, parameters | {"jsonBody": body}, source, **settings)

    def connect_nodes(self, source, target, kind="main"):
        name, output = (source, 0) if isinstance(source, str) else source
        outputs = self.connections.setdefault(name, {}).setdefault(kind, [])
        outputs += [[] for _ in range(output + 1 - len(outputs))]
        outputs[output].append({"node": target, "type": kind, "index": 0})

    def add_run(self, name, source, *outputs, parents=None, **fields):
        """Add a run on the latest run of `source`. `parents` has each item's `pairedItem`."""
        self.run_count += 1
        paired = iter(parents or range(10**9))
        task = {
            "startTime": START_MILLISECONDS + 10 * self.run_count,
            "executionTime": 1,
            "executionIndex": self.run_count,
            "source": [self.describe_source(source)] if source else [],
        }
        if outputs:
            ports = [[_build_item(value, next(paired)) for value in values] for values in outputs]
            task["data"] = {"main": ports}
        self.run_data.setdefault(name, []).append(task | fields)
        return self.run_data[name][-1]

    def add_failure(self, name, source, item=0, **fields):
        error = {"message": "Your request is invalid", "context": {"itemIndex": item}} | fields
        self.add_run(name, source, error=error)
        self.document["status"] = "error"
        self.document["data"]["resultData"] |= {"error": error, "lastNodeExecuted": name}

    def describe_source(self, source):
        name, output = (source, 0) if isinstance(source, str) else source
        run = len(self.run_data.get(name, [0])) - 1
        return {"previousNode": name, "previousNodeOutput": output, "previousNodeRun": run}

    def encode_json(self):
        return json.dumps(self.document).encode()

    async def import_into(self, project):
        """Import the execution, and return its workflow file and its record."""
        (imported,) = await import_executions(project, [("execution.json", self.encode_json())])
        return imported.workflow.file, await project.record(imported.run.id)


def _build_item(value, parent):
    return {"json": value, "pairedItem": {"item": parent} if isinstance(parent, int) else parent}


def build_loop_failure(url="http://127.0.0.1:9/posts", id="1"):
    """Return an execution in which Title swallows an error at item 2, and Publish then fails."""
    builder = ExecutionBuilder("blog", id)
    topics = [{"name": "Loops"}, {"name": "Ports"}, {"title": "Clock"}, {"name": "Time"}]
    values = [{"author": f"a{index}", "topic": topic} for index, topic in enumerate(topics)]
    builder.add_items("Topics", values)
    builder.add_node("Loop", "splitInBatches", 3, {"batchSize": 1}, "Topics")
    builder.add_set("Title", ("Loop", 1), title="={{ $json.topic.name.trim() }}")
    body = "={{ {title: $json.title, author: $('Topics').item.json.author} }}"
    builder.add_post("Publish", "Title", url, body)
    builder.connect_nodes("Publish", "Loop")
    for index, value in enumerate(values[:3]):
        paired = {"item": index, "sourceOverwrite": builder.describe_source("Topics")}
        builder.add_run("Loop", "Publish" if index else "Topics", [], [value], parents=[paired])
        builder.add_run("Title", ("Loop", 1), [{"title": value["topic"].get("name")}])
        if index < 2:
            builder.add_run("Publish", "Title", [{"id": index}])
    request = {"method": "POST", "uri": url, "body": {"title": None, "author": "a2"}}
    builder.add_failure(
        "Publish",
        "Title",
        httpCode="422",
        description="title is required",
        context={"itemIndex": 0, "request": request},
    )
    return builder


def build_authenticated_failure():
    """Return the execution of `build_loop_failure`, with a credential on Publish."""
    builder = build_loop_failure()
    publish = builder.nodes[-1]
    publish["credentials"] = {"httpHeaderAuth": {"id": "1", "name": "Blog"}}
    publish["parameters"] |= {
        "authentication": "genericCredentialType",
        "genericAuthType": "httpHeaderAuth",
    }
    return builder


async def replay_run(project, file, old="", new=""):
    """Replay the last run of `file`, with `old` replaced by `new` in its text."""
    text, results = file.read_text(), []
    assert old in text
    await project.replay(file, draft=text.replace(old, new), on_result=results.append)
    return results[0]
