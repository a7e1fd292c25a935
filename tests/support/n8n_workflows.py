"""Builds n8n workflow objects for tests of the conversion."""

import re
from itertools import pairwise

from dejarun import Project
from dejarun_n8n.workflow_files import import_workflow, list_problems


def make_node(kind, version=1, parameters=None, **settings):
    node_type = kind if "." in kind else f"n8n-nodes-base.{kind}"
    return {"type": node_type, "typeVersion": version, "parameters": parameters or {}, **settings}


def make_code_node(source, **settings):
    return make_node("code", 2, {"jsCode": source}, **settings)


def make_if_node(condition, **settings):
    operator = {"type": "boolean", "operation": "true", "singleValue": True}
    conditions = [{"leftValue": f"={{{{ {condition} }}}}", "rightValue": "", "operator": operator}]
    options = {"caseSensitive": True, "typeValidation": "strict", "version": 2}
    group = {"options": options, "conditions": conditions, "combinator": "and"}
    return make_node("if", 2.2, {"conditions": group}, **settings)


def make_workflow(nodes, edges="", **keys):
    """`edges` has paths such as `A>B:1>C, A>1:D`: output 1 of B, and input 1 of D.

    `Start` is a manual trigger if a path names it, and any other undeclared node does nothing.
    """
    nodes, connections = dict(nodes), {}
    for path in filter(None, re.split(r",\s*", edges)):
        parts = [re.fullmatch(r"(?:(\d+):)?(.*?)(?::(\d+))?", p).groups() for p in path.split(">")]
        for _, name, _ in parts:
            nodes.setdefault(name, make_node("manualTrigger" if name == "Start" else "noOp"))
        for (_, source, output), (index, target, _) in pairwise(parts):
            outputs = connections.setdefault(source, {"main": []})["main"]
            outputs += [[] for _ in range(len(outputs), int(output or 0) + 1)]
            outputs[int(output or 0)].append(
                {"node": target, "type": "main", "index": int(index or 0)}
            )
    entries = [
        {"name": name, "position": [200 * index, 0], **node}
        for index, (name, node) in enumerate(nodes.items())
    ]
    defaults = {"name": "Sample", "settings": {"executionOrder": "v1"}}
    return {**defaults, "nodes": entries, "connections": connections, **keys}


async def import_checked(project, workflow, **options):
    """Import `workflow`, assert that it passes `check`, and return it with its problems."""
    imported = import_workflow(project, workflow, **options)
    (problems,) = await list_problems(project, [imported])
    assert [p for p in problems if p.severity == "error"] == [], imported.conversion.text
    return imported, problems


async def run_imported(project, workflow, items=None, **options):
    """Import and run `workflow`. Return, by n8n name, the output of each executed step."""
    imported, _ = await import_checked(project, workflow)
    async with Project(project.root) as reopened:
        result = await reopened.run(imported.file, items, **options)
        assert result.status == "completed", (result.error, imported.conversion.text)
        record = await reopened.record(result.run)
        names = {placement.id: name for name, placement in imported.conversion.nodes.items()}
        outputs = {}
        for step in record.steps:
            if step.node in names and step.status == "completed" and step.type != "iteration":
                step_items = (await record.outputs(step)).get("main", [])
                outputs.setdefault(names[step.node], []).append([i.json for i in step_items])
    return outputs
