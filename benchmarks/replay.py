"""A one-line edit replayed over 1,000 runs of 12 nodes, and over ten times as many.

    python -m benchmarks.replay [--quick]

Every run has its own data. Each replay is made in a new process, so nothing is cached.
The targets are 1,000 runs a second, and no growth of memory with the number of runs.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks.bulk import FLAT, run_measured_process
from dejarun import Project

TARGET_RUNS_PER_SECOND = 1000
_CONCURRENT_RUNS = 50
WORKFLOW = """\
nodes:
  start: {type: manual}
  customer: {type: http, config: {url: "URL/customers/{{ $json.id }}", into: customer}}
  name: {type: set, config: {fields: {name: "={{ $json.customer.body.name.trim() }}"}}}
  total: {type: set, config: {fields: {total: "={{ $json.price * $json.count }}"}}}
  tax: {type: set, config: {fields: {tax: "={{ Math.round($json.total * 0.2) }}"}}}
  valid: {type: filter, config: {condition: "={{ $json.total > 0 }}"}}
  label: {type: set, config: {fields: {label: "={{ $json.title.trim() }}"}}}
  gross: {type: set, config: {fields: {gross: "={{ $json.total + $json.tax }}"}}}
  note: {type: set, config: {fields: {note: "{{ $json.label }} for {{ $json.name }}"}}}
  charge: {type: http, config: {method: POST, url: URL/charges, json: {note: "={{ $json.note }}"}}}
  receipt: {type: set, config: {fields: {order: "={{ $('start').item.json.id }}"}}}
  done: {type: set, config: {fields: {done: true}}}
"""
EDITS = {
    "changes one run in ten": ("title.trim()", "title.trim().toLowerCase()", 10),
    "changes every run": ("title.trim()", "title.trim().toUpperCase()", 1),
}
"""The old text, the new text, and the number of runs for each that changes."""


async def record_runs(file: Path, run_count: int) -> None:
    async def respond(request: web.Request) -> web.Response:
        return web.json_response({"name": f" customer at {request.path} "})

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", respond)
    generator = random.Random(run_count)
    async with TestServer(application) as server, Project(file.parent) as project:
        file.write_text(WORKFLOW.replace("URL", f"http://127.0.0.1:{server.port}"))
        orders = [
            {
                "id": generator.getrandbits(40),
                "title": f" {'i' if index % 10 else 'I'}tem {generator.getrandbits(32)} ",
                "price": generator.randint(1, 999),
                "count": generator.randint(1, 9),
            }
            for index in range(run_count)
        ]
        for start in range(0, run_count, _CONCURRENT_RUNS):
            batch = orders[start : start + _CONCURRENT_RUNS]
            results = await asyncio.gather(*(project.run(file, order) for order in batch))
            assert all(result.status == "completed" for result in results)


async def time_replay(file: Path, run_count: int, changed_count: int) -> None:
    """Print the duration in seconds of one replay, from an open project to the report."""
    from dejarun_cli.views.rerun_summaries import show_rerun_progress

    async with Project(file) as project:
        workflow = await project.load(file)
        started_at = time.perf_counter()
        with show_rerun_progress() as on_progress:
            report = await project.replay(
                workflow, runs=run_count, keep=False, on_progress=on_progress
            )
        seconds = time.perf_counter() - started_at
    assert report.write_counts == {"changed": changed_count}, report.write_counts
    assert report.verdict_counts["same"] == run_count - changed_count, report.line
    print(json.dumps(seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="omit the larger size")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        asyncio.run(time_replay(Path(args.measure[0]), *map(int, args.measure[1:])))
        return 0
    os.environ.pop("DEJARUN_HISTORY", None)
    sizes, missed = [1000] if args.quick else [1000, 10_000], []
    print(f"{'edit':24}{'runs':>8}{'runs/s':>9}{'whole command':>15}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "dejarun.toml").touch()
        file = Path(directory, "orders.flow.yaml")
        asyncio.run(record_runs(file, sizes[-1]))
        recorded_text = file.read_text()
        for name, (old, new, ratio) in EDITS.items():
            file.write_text(recorded_text.replace(old, new))
            peaks = []
            for size in sizes:
                arguments = ["--measure", str(file), str(size), str(size // ratio)]
                library = [sys.executable, "-m", "benchmarks.replay", *arguments]
                rate = size / float(subprocess.check_output(library))
                command = [sys.executable, "-m", "dejarun_cli", "replay", str(file)]
                seconds, peak = run_measured_process([*command, "--runs", str(size)])
                peaks.append(peak)
                print(f"{name:24}{size:8,}{rate:9,.0f}{size / seconds:15,.0f}{peak:9.0f}")
                if rate < TARGET_RUNS_PER_SECOND:
                    missed.append(f"{name}, {size:,} runs: under {TARGET_RUNS_PER_SECOND:,} runs/s")
            if peaks[-1] > FLAT * peaks[0]:
                missed.append(f"{name}: memory grows")
    print("\n".join(f"MISSED {line}" for line in missed) or "The targets are met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
