"""Over generated workflows and edits: a replay sends nothing, and agrees with a real run."""

import json
import random
from collections import Counter
from http.server import BaseHTTPRequestHandler

import pytest

from dejarun import Project
from tests.support.generated import Generator, generate_items

FIXED = {"clock": 1_700_000_000_000, "seed": "fixed"}


def iter_nodes(nodes):
    for id, node in nodes.items():
        yield id, node
        yield from iter_nodes(node.get("nodes", {}))


def edit_workflow(generator, directory):
    """Edit one node so that some or all of its results, requests or routes change, or it fails."""
    documents = {file: json.loads(file.read_text()) for file in sorted(directory.glob("*.yaml"))}
    nodes = [node for each in documents.values() for _, node in iter_nodes(each["nodes"])]
    node = generator.choice([node for node in nodes if node["type"] not in ("manual", "call")])
    config, divisor = node.setdefault("config", {}), generator.randint(1, 3)
    selected = f"$json.n % {divisor} === 0"
    if node["type"] == "set":
        value = generator.choice(["$json.n + 1", "$json.missing.key"])
        config.setdefault("fields", {})["n"] = f"={{{{ {selected} ? {value} : $json.n }}}}"
    elif node["type"] in ("if", "filter"):
        config["condition"] = f"={{{{ {selected} }}}}"
    elif node["type"] == "http" and "json" in config:
        config["json"]["n"] = f"={{{{ $json.n + ({selected} ? 1 : 0) }}}}"
    elif node["type"] == "http":
        config["url"] += f"{{{{ {selected} ? '0' : '' }}}}"
    elif node["type"] == "vars":
        config["set"]["total"] = "={{ $vars.total + 2 }}"
    elif node["type"] == "code":
        config["source"] = config["source"].replace("n + 1", "n + 2").replace("copy", "n: 1, copy")
    else:
        node["config"] = generator.choice([{}, {"batch": 2}, {"times": 1}])
    for file, document in documents.items():
        file.write_text(json.dumps(document, indent=1))


def add_error_handlers(generator, directory):
    """Let some loops, calls and `set` nodes continue after a failure."""
    for file in sorted(directory.glob("*.yaml")):
        document = json.loads(file.read_text())
        for _, node in iter_nodes(document["nodes"]):
            if node["type"] in ("loop", "call", "set") and generator.random() < 0.3:
                node["on_error"] = "continue"
        file.write_text(json.dumps(document, indent=1))


def get_path(address):
    return "/".join(part for part in address.split("/") if not part.isdecimal())


def encode_values(items):
    return [json.dumps(item.json, sort_keys=True) for item in items]


async def check_replay(seed, directory, http_server):
    generator = random.Random(seed)
    (directory / "dejarun.toml").touch()
    file = Generator(generator, http_server.url, directory).write_workflow()
    for each in directory.glob("*.yaml"):
        # A step keeps its recorded seed if its iteration moves, and a new run cannot reproduce it.
        each.write_text(each.read_text().replace("Math.random()", "0.5"))
    if seed % 2:
        add_error_handlers(generator, directory)
    items = generate_items(generator)
    async with Project(directory) as project:
        assert (await project.run(file, items, **FIXED)).status == "completed"
        recorded_posts = http_server.posted
        http_server.requests.clear()
        [result] = (await project.replay(file)).runs
        assert (result.verdict, result.unverified, result.writes) == ("same", [], [])
        assert all(step.is_reused or step.node.is_block for step in result.steps.values())

        edit_workflow(generator, directory)
        [result] = (await project.replay(file)).runs
        assert http_server.requests == []
        real = await project.run(file, items, **FIXED)
        record = await project.record(real.run)
        if real.error and not result.failures:
            assert get_path(real.error.step) in set(map(get_path, result.unverified))
        if result.failures:
            assert real.status == "failed"
        if real.error:
            return
        real_outputs = {}
        for step in record.steps:
            for port, port_items in (await record.outputs(step)).items():
                key = get_path(step.address), port
                real_outputs.setdefault(key, Counter()).update(encode_values(port_items))
        for address, step in result.steps.items():
            if step.step.status == "failed":  # an enclosing block handled it
                continue
            outputs = await step.load_outputs()
            if not result.unverified or ("/" not in address and not step.is_unverified):
                assert outputs == await record.outputs(record.step(address)), address
            # An unverified step may lack items, but it has none that the real run lacks.
            for port, port_items in outputs.items():
                remaining = real_outputs.get((get_path(address), port), Counter())
                remaining.subtract(encode_values(port_items))
                assert min(remaining.values(), default=0) >= 0, address
        if not result.unverified:
            posts = Counter(map(json.dumps, recorded_posts))
            for write in result.writes:
                posts[json.dumps(write.request["json"])] += -1 if write.change == "removed" else 1
            assert +posts == Counter(map(json.dumps, http_server.posted))


@pytest.mark.parametrize("seed", range(24))
async def test_a_replay_agrees_with_a_real_run_and_sends_nothing(
    seed, tmp_path, http_server, monkeypatch
):
    monkeypatch.setattr(BaseHTTPRequestHandler, "date_time_string", lambda *_: "fixed")
    await check_replay(seed, tmp_path, http_server)
