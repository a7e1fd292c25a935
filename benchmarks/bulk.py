"""A draft checked against 10,000 recorded steps across 100 runs, and against ten times that.

    python -m benchmarks.bulk [--quick]

Every step has data of its own. Each check is made in a new process, so nothing is cached.
The targets are 10,000 steps a second, and no growth of memory with the number of steps.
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

from dejarun import Json, Project

STEPS_A_RUN = 100
TARGET_STEPS_A_SECOND = 10_000
FLAT = 1.15
"""Memory is flat if ten times the steps take no more than this many times the memory."""

WORKFLOW = """\
nodes:
  start: {type: manual}
  each:
    type: loop
    nodes:
      title:
        type: set
        config:
          fields:
            title: ={{ $json.topic.name.trim() }}
            words: ={{ $json.body.split(' ').length }}
      byline:
        type: set
        config:
          fields:
            byline: ={{ $json.title.trim() + ' by ' + $('start').item.json.author }}
"""
# One title in ten starts with a capital, so the draft changes those and leaves the rest the same.
DRAFT = WORKFLOW.replace(".trim()", ".trim().toLowerCase()")
NODES = {"title": "two expressions", "byline": "a look-up of another node"}


def generate_topics(generator: random.Random) -> list[Json]:
    return [
        {
            "id": generator.getrandbits(40),
            "topic": {"name": f" {'t' if number % 10 else 'T'}opic {generator.getrandbits(32)} "},
            "author": f"author {generator.randrange(1000)}",
            "body": " ".join(generator.randbytes(3).hex() for _ in range(40)),
        }
        for number in range(STEPS_A_RUN)
    ]


async def record_runs(file: Path, runs: int) -> None:
    generator = random.Random(runs)
    file.write_text(WORKFLOW)
    async with Project(file) as project:
        for _ in range(runs):
            assert (await project.run(file, generate_topics(generator))).status == "completed"
    file.write_text(DRAFT)


async def time_bulk_rerun(file: Path, node: str, runs: int) -> None:
    """Print the duration in seconds of one bulk re-run, from an open project to the verdict."""
    from dejarun.analysis import rerun_many
    from dejarun_cli.views.rerun_summaries import show_rerun_progress

    async with Project(file) as project:
        workflow = await project.load(file)
        started_at = time.perf_counter()
        with show_rerun_progress() as on_progress:
            summary = await rerun_many(project, workflow, node, runs=runs, on_progress=on_progress)
        seconds = time.perf_counter() - started_at
    steps = runs * STEPS_A_RUN
    assert summary.line == f"{steps * 9 // 10:,} same, {steps // 10:,} changed", summary.line
    print(json.dumps(seconds))


def measure_throughput(file: Path, node: str, runs: int, tries: int) -> tuple[float, float, float]:
    """Return steps per second in the library and in the command, and the command's peak MB."""
    library = [sys.executable, "-m", "benchmarks.bulk", "--check", str(file), node, str(runs)]
    command = [sys.executable, "-m", "dejarun_cli", "rerun", str(file), node, "--runs", str(runs)]
    inner = min(float(subprocess.check_output(library)) for _ in range(tries))
    whole, peak = min(run_measured_process(command) for _ in range(tries))
    return runs * STEPS_A_RUN / inner, runs * STEPS_A_RUN / whole, peak


def run_measured_process(command: list[str]) -> tuple[float, float]:
    # A small parent, because on Linux a child's peak memory starts at that of its parent.
    timed = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = subprocess.check_output([sys.executable, "-c", timed, *command]).split()
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the larger size")
    parser.add_argument("--check", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.check:
        asyncio.run(time_bulk_rerun(Path(args.check[0]), args.check[1], int(args.check[2])))
        return 0
    os.environ.pop("DEJARUN_HISTORY", None)
    sizes, missed = [100] if args.quick else [100, 1000], []
    print(f"{'node':28}{'steps':>9}{'steps/s':>10}{'whole command':>15}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "dejarun.toml").touch()
        file = Path(directory, "bulk.flow.yaml")
        asyncio.run(record_runs(file, sizes[-1]))
        for node, about in NODES.items():
            peaks = []
            for runs in sizes:
                rate, whole, peak = measure_throughput(file, node, runs, 3 if runs == 100 else 1)
                peaks.append(peak)
                print(f"{about:28}{runs * STEPS_A_RUN:9,}{rate:10,.0f}{whole:15,.0f}{peak:9.0f}")
                if rate < TARGET_STEPS_A_SECOND:
                    missed.append(f"{about}, {runs} runs: under {TARGET_STEPS_A_SECOND:,} steps/s")
            if peaks[-1] > FLAT * peaks[0]:
                missed.append(f"{about}: memory grows")
    print("\n".join(f"MISSED {line}" for line in missed) or "The targets are met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
