"""The language server beside yaml-language-server, on a file of 5,000 lines.

    npm install --prefix .tools/yaml-ls yaml-language-server@1.25.0
    python -m benchmarks.editor

Prints one JSON object of medians in milliseconds. Each edit sends the whole text with one new
unknown key, waits for that key's diagnostic, then asks for completion and hover.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from tests.support.lsp_client import LspClient
from tests.support.tools import DEJARUN, REPOSITORY

NODES = 1000
WARM_UPS = 3
PEER_DEBOUNCE_MS = 200
TARGETS = {"diagnostics": 2, "completion": 4, "hover": 2}
LENS_TARGET_MS = 20
DIAGNOSTICS = "textDocument/publishDiagnostics"

PEER_NODE_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        key: {"description": f"The node's {key}."} for key in ("type", "name", "from", "config")
    },
}
PEER_SCHEMA = {"properties": {"nodes": {"additionalProperties": PEER_NODE_SCHEMA}}}


class Clock:
    def __init__(self):
        self.samples = defaultdict(list)

    @contextmanager
    def measure_time(self, name):
        started_at = time.perf_counter()
        yield
        self.samples[name].append((time.perf_counter() - started_at) * 1000)

    def compute_medians(self):
        return {
            name: round(statistics.median(samples[WARM_UPS:]), 2)
            for name, samples in self.samples.items()
        }


class Buffer:
    def __init__(self, client, file):
        self.client, self.uri, self.version = client, file.as_uri(), 0
        opened = {"uri": self.uri, "languageId": "yaml", "version": 0, "text": file.read_text()}
        client.send_notification("textDocument/didOpen", {"textDocument": opened})

    def set_lines(self, lines, *, expecting=None):
        self.version += 1
        since = len(self.client.received)
        document = {"uri": self.uri, "version": self.version}
        changes = [{"text": "\n".join(lines)}]
        self.client.send_notification(
            "textDocument/didChange", {"textDocument": document, "contentChanges": changes}
        )
        if expecting:
            self.client.wait_for_message(
                DIAGNOSTICS,
                lambda sent: any(expecting in found["message"] for found in sent["diagnostics"]),
                since=since,
            )

    def request_feature(self, feature, line, character):
        position = {"line": line, "character": character}
        params = {"textDocument": {"uri": self.uri}, "position": position}
        answer = self.client.send_request(f"textDocument/{feature}", params)
        assert answer, f"no {feature} at {position}"
        return json.dumps(answer)


def set_node(name, expression):
    return [
        f"  {name}:",
        "    type: set",
        "    config:",
        "      fields:",
        f"        n: ={expression}",
    ]


def generate_large_workflow():
    lines = ["nodes:", "  start:", "    type: manual"]
    for number in range(1, NODES):
        lines += set_node(f"node{number}", f"{{{{ $json.id + {number} }}}}")
    return lines


def time_typing(client, file, edits):
    """Time edits spread over the whole file, so that their position favours no server."""
    clock, buffer, lines = Clock(), Buffer(client, file), file.read_text().split("\n")
    for edit in range(WARM_UPS + edits):
        index = 4 + 5 * (edit * 379 % (NODES - 1))
        key = f"unknown{edit}"
        with clock.measure_time("diagnostics"):
            buffer.set_lines([*lines[:index], f"    {key}: 1", *lines[index:]], expecting=key)
        with clock.measure_time("completion"):
            assert "from" in buffer.request_feature("completion", index, 4)
        with clock.measure_time("hover"):
            assert "type" in buffer.request_feature("hover", index + 1, 5)
    return clock.compute_medians()


def time_peer(file, edits):
    installed = REPOSITORY / ".tools" / "yaml-ls" / "node_modules" / ".bin"
    name = "yaml-language-server"
    program = shutil.which(name, path=installed) or shutil.which(name)
    if program is None:
        raise SystemExit(f"{name} is missing; the top of this file says how to install it")
    schema = file.with_name("schema.json")
    schema.write_text(json.dumps(PEER_SCHEMA))
    offline = {"schemaStore": {"enable": False}, "kubernetesCRDStore": {"enable": False}}
    settings = offline | {"validate": True, "hover": True, "completion": True}
    settings["schemas"] = {schema.as_uri(): "*.flow.yaml"}

    def get_configuration(params):
        return [settings if item["section"] == "yaml" else {} for item in params["items"]]

    with LspClient(
        [program, "--stdio"],
        capabilities={"workspace": {"configuration": True}},
        answers={"workspace/configuration": get_configuration},
    ) as client:
        times = time_typing(client, file, edits)
    return times | {"diagnostics": round(times["diagnostics"] - PEER_DEBOUNCE_MS, 2)}


def start_language_server():
    return LspClient([DEJARUN, "lsp"], capabilities={"experimental": {"dejarun": {"show": True}}})


def record_run(directory, items, lines, *options):
    """Create a project whose only workflow has one recorded run, and return the file."""
    directory.mkdir()
    (directory / "dejarun.toml").touch()
    file, rows = directory / "bench.flow.yaml", directory / "input.json"
    file.write_text("\n".join(lines))
    rows.write_text(
        json.dumps(
            [
                {"id": n, "name": f"item {n}", "tags": ["a", "b"], "score": n % 97}
                for n in range(items)
            ]
        )
    )
    subprocess.run(
        [DEJARUN, "run", file, "--input", rows, *options], check=True, capture_output=True
    )
    return file


def time_typing_on_data(directory, items, edits):
    """Time edits to a node of the large file that has a recorded step."""
    lines = generate_large_workflow()
    file = record_run(directory, items, lines, "--until", "node1")
    clock = Clock()
    with start_language_server() as client:
        buffer = Buffer(client, file)
        for edit in range(WARM_UPS + edits):
            key = f"unknown{edit}"
            with clock.measure_time("diagnostics"):
                buffer.set_lines([*lines[:4], f"    {key}: 1", *lines[4:]], expecting=key)
            typed = f"        n: ={{{{ $json.nmae{edit} }}}}"
            with clock.measure_time("diagnostics_from_data"):
                buffer.set_lines([*lines[:7], typed, *lines[8:]], expecting=f"nmae{edit}")
            with clock.measure_time("completion"):
                assert "score" in buffer.request_feature("completion", 7, typed.index("nmae"))
            with clock.measure_time("hover"):
                assert "item 0" in buffer.request_feature("hover", 7, typed.index("json"))
    return clock.compute_medians()


def time_rerun(directory, items, edits):
    """Time the re-run command until its response, and until the editor receives the diff."""
    top = ["nodes:", "  start:", "    type: manual"]
    file = record_run(directory, items, top + set_node("edit", "$json.id + 0"))
    clock = Clock()
    with start_language_server() as client:
        buffer = Buffer(client, file)
        command = {"command": "dejarun.rerun", "arguments": [{"uri": buffer.uri, "step": "edit"}]}
        for edit in range(1, WARM_UPS + edits + 1):
            buffer.set_lines(top + set_node("edit", f"$json.id + {edit}"))
            since = len(client.received)
            with clock.measure_time("shown"):
                with clock.measure_time("reply"):
                    reply = client.send_request("workspace/executeCommand", command)
                client.wait_for_message("dejarun/show", since=since)
            output = reply["results"][0]["outputs"]["main"]
            assert [item["json"]["n"] for item in output] == [n + edit for n in range(items)]
    return clock.compute_medians()


def measure_latencies(directory, edits):
    file = directory / "large.flow.yaml"
    file.write_text("\n".join(generate_large_workflow()))
    peer = time_peer(file, edits)
    with start_language_server() as client:
        ours = time_typing(client, file, edits)
    on_data = time_typing_on_data(directory / "wide", 100_000, edits)
    one = time_rerun(directory / "one", 1, edits)
    missed = [
        f"{name}{suffix}"
        for suffix, times in (("", ours), (" with 100,000 items", on_data))
        for name, target in TARGETS.items()
        if peer[name] / times[name] < target
    ]
    return {
        "yaml_language_server_less_debounce": peer,
        "dejarun": ours,
        "dejarun_with_100k_items": on_data,
        "times_as_fast": {name: round(peer[name] / ours[name], 1) for name in TARGETS},
        "rerun": one,
        "rerun_10k": time_rerun(directory / "many", 10_000, edits),
        "targets_missed": missed + ["lens to result"] * (one["shown"] >= LENS_TARGET_MS),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=12)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure_latencies(Path(scratch), parser.parse_args().edits), indent=2))
