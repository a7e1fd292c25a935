"""The time from the keystroke that fixes one fault to the diagnostic of the next one.

    python -m benchmarks.hidden_fault

A loop has 12 nodes. The run fails at the second node of the last iteration, and the fix uncovers a
fault in the last node. Prints one JSON object of medians in milliseconds, by number of iterations.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.editor import WARM_UPS, Buffer, Clock, set_node, start_language_server
from tests.support.tools import DEJARUN

TARGET_MS = 100
EDIT_COUNT = 12


def generate_workflow(title, hidden_field):
    body = set_node("first", "{{ $json.id + 1 }}") + set_node("title", f"{{{{ {title}.trim() }}}}")
    for number in range(9):
        body += set_node(f"node{number}", f"{{{{ $json.n + {number} }}}}")
    body += set_node("last", f"{{{{ $json.{hidden_field} }}}}")
    head = ["nodes:", "  start:", "    type: manual", "  each:", "    type: loop", "    nodes:"]
    return head + [f"    {line}" for line in body]


def measure_latency(directory, iteration_count):
    (directory / "dejarun.toml").touch()
    file, input_file = directory / "bench.flow.yaml", directory / "input.json"
    broken = generate_workflow("$json.name", "author")
    file.write_text("\n".join(broken))
    items = [{"id": n, "name": f"a{n}", "author": "b"} for n in range(iteration_count - 1)]
    input_file.write_text(json.dumps([*items, {"id": -1, "title": "c"}]))
    run = subprocess.run([DEJARUN, "run", file, "--input", input_file], capture_output=True)
    assert run.returncode == 1, run.stderr
    clock = Clock()
    with start_language_server() as client:
        buffer = Buffer(client, file)
        for edit in range(WARM_UPS + EDIT_COUNT):
            buffer.set_lines(broken, expecting="name")
            # An edit of `last` clears its diagnostic, so the measured one is never a stale one.
            buffer.set_lines(generate_workflow("$json.name", "id"), expecting="name")
            fixed = generate_workflow(f"($json.name ?? $json.title ?? '{edit}')", "author")
            with clock.measure_time("hidden_fault"):
                buffer.set_lines(fixed, expecting="author")
    return clock.compute_medians()["hidden_fault"]


if __name__ == "__main__":
    latencies = {}
    for iteration_count in (5, 50, 500):
        with tempfile.TemporaryDirectory() as scratch:
            latencies[iteration_count] = measure_latency(Path(scratch), iteration_count)
    missed = [count for count, latency in latencies.items() if latency > TARGET_MS]
    print(json.dumps({"milliseconds": latencies, "targets_missed": missed}, indent=2))
