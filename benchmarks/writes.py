"""A loop of 1,000 durable POSTs, beside the bare request and one DBOS step.

    python -m benchmarks.writes --dbos COMMAND

COMMAND times DBOS on SQLite and prints JSON. The exit status is 1 if a write costs more than both.
"""

import argparse
import asyncio
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.workloads import require_condition, write_workflow
from dejarun import Project
from tests.support.fake_http_server import FakeHttpServer

WRITES = 1000


async def measure_ms_per_write(site, send):
    samples = []
    for _ in range(5):
        site.requests.clear()
        started_at = time.perf_counter()
        await send()
        samples.append((time.perf_counter() - started_at) * 1000 / WRITES)
        require_condition(site.posted == list(range(WRITES)), "wrong writes")
    return median(samples)


async def measure_writes(directory, site):
    post = {"type": "http", "config": {"method": "POST", "url": site.url, "json": "=$json.n"}}
    file = write_workflow(directory, "job", {"each": {"type": "loop", "nodes": {"post": post}}})

    async def send_bare_requests():
        for n in range(WRITES):
            async with session.post(site.url, json=n) as response:
                await response.json()

    async with aiohttp.ClientSession() as session, Project(directory) as project:
        items = [{"n": n} for n in range(WRITES)]
        return await measure_ms_per_write(site, send_bare_requests), await measure_ms_per_write(
            site, lambda: project.run(file, items)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dbos", required=True, metavar="COMMAND")
    output = subprocess.check_output(shlex.split(parser.parse_args().dbos))
    step = json.loads(output)["results"]["loop"]["per_step_ms"]
    with tempfile.TemporaryDirectory() as scratch, FakeHttpServer() as server:
        request, ours = asyncio.run(measure_writes(Path(scratch), server))
    print(f"dejarun {ours:.2f} ms a write; DBOS step {step:.2f} + bare request {request:.2f} ms")
    sys.exit(ours >= step + request)
