"""Workflows for the tests and the benchmark of the run view."""

import asyncio
import base64
import json

from dejarun import Project

MARKUP = (
    "<img src=x onerror=\"document.title='executed'\"><script>document.title='executed'</script>"
)
LONG_TEXT_LENGTH = 2**20
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def make_set_node(**fields):
    return {"type": "set", "config": {"fields": {k: f"={{{{ {v} }}}}" for k, v in fields.items()}}}


def write_workflow(directory, name, nodes):
    """Write `nodes` after a manual trigger, as indented JSON, which is valid YAML."""
    file = directory / f"{name}.flow.yaml"
    file.write_text(json.dumps({"nodes": {"start": {"type": "manual"}, **nodes}}, indent=2))
    return file


def run_workflow(file, items):
    async def run():
        async with Project(file) as project:
            return await project.run(file, items)

    return asyncio.run(run())


def write_large_graph(directory):
    """Write 60 nodes: branches, a loop with handled failures, and a call of 2 more nodes."""
    write_workflow(directory, "audit", {"stamp": make_set_node(audited="true")})
    nodes = {}
    for number in range(11):
        split = f"is_even_{number}"
        nodes[split] = {"type": "if", "config": {"condition": "={{ $json.id % 2 === 0 }}"}}
        nodes[f"even_{number}"] = {**make_set_node(parity="0"), "from": f"{split}.true"}
        nodes[f"odd_{number}"] = {**make_set_node(parity="1"), "from": f"{split}.false"}
        sources = [f"even_{number}", f"odd_{number}"]
        nodes[f"normalize_customer_{number}"] = {**make_set_node(stage=number), "from": sources}
        nodes[f"score_{number}"] = make_set_node(score="$json.id * 2")
    body = {"city": {**make_set_node(city="$json.address.city"), "on_error": "continue"}}
    nodes["each"] = {"type": "loop", "nodes": body}
    nodes["audit"] = {"type": "call", "config": {"workflow": "audit.flow.yaml"}}
    nodes["finish"] = make_set_node(done="true")
    return write_workflow(directory, "large", nodes)


def list_customers(count):
    """Every seventh customer, from id 3 on, has no address."""
    return [
        {"id": n, "name": f"Customer {n}"} | ({} if n % 7 == 3 else {"address": {"city": "Oslo"}})
        for n in range(count)
    ]
