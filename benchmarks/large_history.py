"""What stays quick when much is stored: 100,000 runs, and one run of 100,000 steps.

python -m benchmarks.large_history [--quick]
"""

import argparse
import asyncio
import os
import resource
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import editor
from benchmarks.deployments import time_call
from benchmarks.workloads import (
    make_counter_nodes,
    make_set_node,
    require_condition,
    write_workflow,
)
from dejarun import Project
from tests.debugger.conftest import Debugger
from tests.support.server import Server
from tests.support.tools import DEJARUN

STEPS = 100_000


def format_median_time(work):
    return f"{median(time_call(work)[0] for _ in range(15)):.1f} ms"


def time_command(directory, *arguments, status=0):
    elapsed, result = time_call(
        lambda: subprocess.run([DEJARUN, *arguments], cwd=directory, capture_output=True)
    )
    require_condition(result.returncode == status, result.stderr)
    return elapsed


async def add_runs(file, count):
    """Add runs to the history, and return the peak size of the write-ahead log in MiB."""
    log, largest = file.parent / ".dejarun" / "history.db-wal", 0
    async with Project(file) as project:
        for first in range(0, count, 50):
            await asyncio.gather(*(project.run(file, {"id": first + n}) for n in range(50)))
            largest = max(largest, log.stat().st_size)
    return largest / 2**20


def measure_many_runs(directory):
    file = write_workflow(directory, "job", {"edit": make_set_node(n="$json.id + 1")})
    rerun = "/executions/last/nodes/edit/rerun"
    with editor.start_language_server() as client:
        buffer = editor.Buffer(client, file)
        document = {"textDocument": {"uri": buffer.uri}}
        for total, more in ((100, 100), (100_000, 99_900)):
            log = asyncio.run(add_runs(file, more))
            with Server(directory) as server:
                require_condition(server.call_api("POST", rerun).status == 200, "no re-run")
                times = {
                    "list": format_median_time(lambda: server.call_api("GET", "/executions")),
                    "lenses": format_median_time(
                        lambda: client.send_request("textDocument/codeLens", document)
                    ),
                    "re-run": format_median_time(lambda: server.call_api("POST", rerun)),
                    "`dejarun runs`": f"{time_command(directory, 'runs'):,.0f} ms",
                }
            print(f"{total:,} runs: {times}; write-ahead log {log:.1f} MiB with an editor open")


def measure_command_cpu(directory, *arguments, status=0):
    """Return the CPU milliseconds of a `dejarun` command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    time_command(directory, *arguments, status=status)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def measure_run(directory, step_count):
    """Return the milliseconds that each operation takes on a loop that failed in its last step."""

    def write_loop(expression):
        loop = {"type": "loop", "nodes": {"edit": make_set_node(n=expression)}}
        return write_workflow(directory, "job", {"each": loop})

    def open_debugger():
        debugger = Debugger(directory)
        elapsed, stop = time_call(lambda: debugger.start_session(file, run="last"))
        require_condition(stop[0] == "exception", stop)
        step_back = partial(debugger.continue_to_stop, "stepBack")
        times["step back"] = median(time_call(step_back)[0] for _ in range(15))
        debugger.close()
        return elapsed

    def measure_resume():
        """Resume a copy of the project, so that each measurement starts from the failed run."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(directory, Path(scratch) / "project")
            return asyncio.run(resume(copy))

    async def resume(copy):
        start, elapsed = time.process_time(), {}

        def record_time(name):
            elapsed.setdefault(name, (time.process_time() - start) * 1000)

        def on_step(step):
            if step.node == "edit":
                record_time("resume, to the failed step")

        async with Project(copy) as project:
            segment = await project.resume("last", on_step=on_step)
            record_time("start a resume")
            result = await segment.result()
            record_time("resume, to its end")
        numbers = [item.json["n"] for item in result.output]
        require_condition(numbers == [*range(1, step_count), 1], "wrong output")
        return elapsed

    def measure_resume_command():
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(directory, Path(scratch) / "project")
            return measure_command_cpu(copy, "resume", "last", status=1)

    file = write_loop("$json.id + 1")
    lines = "".join(f'{{"id": {n}}}\n' for n in range(step_count - 1))
    (directory / "in.jsonl").write_text(lines + "{}")
    times = {"run": measure_command_cpu(directory, "run", file, "--input", "in.jsonl", status=1)}
    times["show"] = min(measure_command_cpu(directory, "show", "last") for _ in range(3))
    times["open in the debugger"] = min(open_debugger() for _ in range(3))
    # The file is not fixed yet, so the command executes the failed step and exits.
    times["`dejarun resume`"] = min(measure_resume_command() for _ in range(3))
    write_loop("($json.id ?? 0) + 1")
    times["re-run"] = min(measure_command_cpu(directory, "rerun", file, "edit") for _ in range(3))
    resumes = [measure_resume() for _ in range(3)]
    return times | {name: min(elapsed[name] for elapsed in resumes) for name in resumes[0]}


def measure_peak_memory(directory, *arguments):
    """Return the peak memory in MiB of a `dejarun` command whose run fails."""
    with subprocess.Popen(
        [DEJARUN, *arguments, "--json"], cwd=directory, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    require_condition(os.waitstatus_to_exitcode(status) == 1, "the run did not fail")
    return usage.ru_maxrss / 1024  # KiB on Linux


def compare_loop_memory(directory):
    """Print the peak memory of loops of 1 and 10 nodes that fail at the last of 10,000 items."""
    (directory / "in.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(9_999)) + "{}")
    for node_count in (1, 10):
        loop = {"type": "loop", "nodes": make_counter_nodes("$json.n", node_count)}
        file = write_workflow(directory, "job", {"each": loop})
        run = measure_peak_memory(directory, "run", file, "--input", "in.jsonl")
        resume = measure_peak_memory(directory, "resume", "last")
        # `collect` is part of a checkpoint's digest, so this resume reads each iteration.
        write_workflow(directory, "job", {"each": {**loop, "config": {"collect": "last"}}})
        no_checkpoint = measure_peak_memory(directory, "resume", "last")
        print(
            f"{node_count * 10_000:,} steps: run {run:.0f} MiB, resume {resume:.0f} MiB,"
            f" resume without a checkpoint {no_checkpoint:.0f} MiB"
        )


def compare_run_lengths(directory):
    (short := directory / "short").mkdir()
    (long := directory / "long").mkdir()
    measure_run(short, 100)  # so that the first resume does not pay for imports
    baseline = measure_run(short, 100)
    for name, elapsed in measure_run(long, STEPS).items():
        print(
            f"{name}: {baseline[name]:,.1f} ms at 100 steps, {elapsed:,.1f} ms at {STEPS:,}"
            f" ({elapsed / baseline[name]:.1f}x)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only compare the two run lengths")
    slow_measures = () if parser.parse_args().quick else (compare_loop_memory, measure_many_runs)
    for measure in (compare_run_lengths, *slow_measures):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
