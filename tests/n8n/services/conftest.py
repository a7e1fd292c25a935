"""Converts a chain of n8n nodes, and runs it against loopback servers."""

import re
from typing import NamedTuple

import pytest

from dejarun import Project
from dejarun_n8n.conversion import convert_workflow
from dejarun_n8n.conversion.credentials import format_declarations

LANGCHAIN = "@n8n/n8n-nodes-langchain."
SECRET = "loopback-secret-value"
_PUBLIC_ORIGIN = re.compile(r"https://(?!docs\.google\.com/spreadsheets|example\.com)[\w.-]+")


class Outcome(NamedTuple):
    output: list
    error: object


def build_node(type, version, parameters=None, **sub_nodes):
    """Return an n8n node. `sub_nodes` has a list of nodes for each kind, such as `ai_tool`."""
    full_type = type if "." in type else f"n8n-nodes-base.{type}"
    node = {"type": full_type, "typeVersion": version, "parameters": parameters or {}}
    return node | {"position": [0, 0], "sub_nodes": sub_nodes}


def convert_chain(*chain, trigger=None):
    """Convert a workflow in which the nodes `n1`, `n2` and so on follow the trigger `n0`."""
    nodes, connections = [], {}

    def add_node(node, name):
        nodes.append({k: v for k, v in node.items() if k != "sub_nodes"} | {"name": name})
        for kind, children in node["sub_nodes"].items():
            for index, child in enumerate(children):
                add_node(child, child_name := child.get("name", f"{name} {kind} {index}"))
                connections[child_name] = {kind: [[{"node": name, "type": kind, "index": 0}]]}

    for index, node in enumerate([trigger or build_node("manualTrigger", 1), *chain]):
        add_node(node, f"n{index}")
        if index:
            target = {"node": f"n{index}", "type": "main", "index": 0}
            connections[f"n{index - 1}"] = {"main": [[target]]}
    settings = {"executionOrder": "v1"}
    workflow = {"name": "main", "nodes": nodes, "connections": connections, "settings": settings}
    return convert_workflow(workflow)


@pytest.fixture
def run_chain(tmp_path):
    """Runs a chain on `items`, with every service at `server`, and returns an `Outcome`.

    `credential` replaces the keys of each credential, except for the location of its value.
    """

    async def run_nodes(server, items, *chain, credential=None, value=SECRET, status="completed"):
        conversion = convert_chain(*chain)
        assert conversion.opaque_names == [], conversion.problems
        url = server.url if server else "http://127.0.0.1:1"
        text = _PUBLIC_ORIGIN.sub(url, conversion.text.replace("http://site.test", url))
        (file := tmp_path / "main.flow.yaml").write_text(text)
        (tmp_path / "secret.txt").write_text(value)
        declarations = {}
        for name, keys in conversion.credentials.items():
            keys = {"type": "bearer"} if keys["type"] in ("oauth2", "google") else keys
            keys = {k: v for k, v in keys.items() if k != "env"} | {"hosts": ["127.0.0.1"]}
            declarations[name] = (credential or keys) | {"file": "secret.txt"}
        tables = "".join(f'[{name}]\napi_url = "{url}"\n' for name in ("google", "slack", "sheets"))
        settings = f"{tables}requests_per_minute = 60000\n{format_declarations(declarations)}"
        (tmp_path / "dejarun.toml").write_text(settings)
        async with Project(tmp_path) as project:
            result = await project.run(file, items)
        assert result.status == status, result.error
        return Outcome([item.json for item in result.output or ()], result.error)

    return run_nodes
