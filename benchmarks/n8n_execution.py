"""The import of an n8n execution of 100 MB, and of one a tenth as large.

    python -m benchmarks.n8n_execution [--quick]

Each import is made in a new process. The target is that CPU time and peak memory grow no faster
than the size, both for a few large steps and for many iterations.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MAX_GROWTH = 13
"""The largest accepted ratio for ten times the size."""
_ITEM_BYTES = 1000
_BATCH_SIZES = {"one batch": 10**6, "batches of 5": 5}


def build_execution(megabytes: int, batch_size: int) -> dict[str, Any]:
    """Return an execution that fetches items, and passes them through a loop with a Set node."""
    generator = random.Random(0)
    values = [
        {"id": index, "text": generator.randbytes(_ITEM_BYTES // 2 - 50).hex()}
        for index in range(megabytes * 10**6 // (4 * _ITEM_BYTES))
    ]
    runs: dict[str, list[Any]] = {}

    def add_run(name: str, source: tuple[str, int] | None, *outputs: list[Any]) -> None:
        sources = [
            {"previousNode": node, "previousNodeOutput": i, "previousNodeRun": len(runs[node]) - 1}
            for node, i in filter(None, [source])
        ]
        ports = [
            [
                {"json": v, "pairedItem": {"item": i if name != "Fetch" else 0}}
                for i, v in enumerate(o)
            ]
            for o in outputs
        ]
        start = 1_800_000_000_000 + sum(map(len, runs.values()))
        task = {"startTime": start, "source": sources, "data": {"main": ports}}
        runs.setdefault(name, []).append(task)

    add_run("Start", None, [{}])
    add_run("Fetch", ("Start", 0), values)
    for offset in range(0, len(values), batch_size):
        batch = values[offset : offset + batch_size]
        add_run("Loop", ("Copy" if offset else "Fetch", 0), [], batch)
        add_run("Copy", ("Loop", 1), batch)
    add_run("Loop", ("Copy", 0), values, [])
    assignment = {"name": "text", "type": "string", "value": "={{ $json.text.trim() }}"}
    copy = {"assignments": {"assignments": [assignment]}, "includeOtherFields": True}
    nodes = [
        ("Start", "manualTrigger", 1, {}),
        ("Fetch", "httpRequest", 4.2, {"url": "http://127.0.0.1:9/items"}),
        ("Loop", "splitInBatches", 3, {"batchSize": batch_size}),
        ("Copy", "set", 3.4, copy),
    ]
    targets = {"Start": ["Fetch"], "Fetch": ["Loop"], "Loop": ["", "Copy"], "Copy": ["Loop"]}
    workflow = {
        "name": "large",
        "nodes": [
            {"name": name, "type": f"n8n-nodes-base.{kind}", "typeVersion": v, "parameters": p}
            for name, kind, v, p in nodes
        ],
        "connections": {
            source: {"main": [[{"node": name, "index": 0}] if name else [] for name in names]}
            for source, names in targets.items()
        },
    }
    return {
        "id": "1",
        "status": "success",
        "startedAt": "2027-01-15T08:00:00.000Z",
        "data": {"resultData": {"runData": runs}},
        "workflowData": workflow,
    }


def measure_import(megabytes: int, batch_size: int) -> tuple[float, float, float]:
    """Return the size of the file in MB, and the CPU seconds and peak MB of its import."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "execution.json")
        # A child's peak memory starts at its parent's, so this process must stay small.
        write = ["-m", __spec__.name, "--write", str(file), str(megabytes), str(batch_size)]
        subprocess.run([sys.executable, *write], check=True)
        command = [str(Path(sys.executable).with_name("dejarun")), "import", file.name]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The import ended with status {status}.")
        return file.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use 1 MB and 10 MB")
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        file, megabytes, batch_size = args.write
        Path(file).write_text(json.dumps(build_execution(int(megabytes), int(batch_size))))
        return 0
    is_linear = True
    for label, batch_size in _BATCH_SIZES.items():
        small, large = (
            measure_import(n, batch_size) for n in ((1, 10) if args.quick else (10, 100))
        )
        for size, seconds, peak in (small, large):
            print(f"{label}: {size:.0f} MB in {seconds:.1f} s of CPU, with a peak of {peak:.0f} MB")
        is_linear &= all(large[index] <= MAX_GROWTH * small[index] for index in (1, 2))
    verdict = "met" if is_linear else "MISSED"
    print(f"At most {MAX_GROWTH} times the cost for ten times the size: {verdict}")
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
