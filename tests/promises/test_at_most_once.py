"""Not twice: under failures at any step, and under SIGKILL at any moment."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dejarun import NeedsDecision, Project
from dejarun.engine import runner
from dejarun.nodes import NodeError
from tests.support.fake_http_server import FakeHttpServer, Response
from tests.support.generated import SEEDED, Generator, generate_items
from tests.support.histories import connect_to_history, get_postgres_url
from tests.support.polling import wait_until
from tests.support.runs import resume_run

FIXED = {"clock": 1_800_000_000_000, "seed": "fixed"}


async def load_final_variables(project, run):
    record = await project.record(run)
    last = [step for step in record.steps if "/" not in step.address][-1]
    return await record.variables(last, after=True)


@settings(SEEDED, max_examples=40)
@given(st.randoms(use_true_random=False))
def test_failing_anywhere_and_resuming_equals_a_run_that_never_failed(random):
    async def assert_same_writes(project_directory, http_server):
        file, items = (
            Generator(random, http_server.url, project_directory).write_workflow(),
            generate_items(random),
        )
        accepted, real = [], runner.execute
        steps, posts = count(), count()
        failing_steps, failing_posts = set(), set()

        def accept_request(request):
            if next(posts) in failing_posts:
                return Response(500, "try later")
            accepted.append(request.body)
            return request.json

        async def execute(step):
            if next(steps) in failing_steps:
                raise NodeError("injected")
            return await real(step)

        http_server.routes["/"] = accept_request
        async with Project(project_directory) as project:
            with patch.object(runner, "execute", execute):
                clean = await project.run(file, items, **FIXED)
                assert clean.status == "completed", clean.error
                expected, accepted[:] = list(accepted), []
                for counter, failing in (steps, failing_steps), (posts, failing_posts):
                    used = next(counter)
                    failing.update(used + 1 + random.randint(0, used) for _ in range(2))
                result = await project.run(file, items, **FIXED)
                for _ in range(4):
                    if result.status == "failed":
                        result = await resume_run(project, result.run, **FIXED)

            assert result.status == "completed", result.error
            assert result.output == clean.output
            assert await load_final_variables(project, result.run) == await load_final_variables(
                project, clean.run
            )
        in_any_order = any(
            "concurrency" in path.read_text() for path in project_directory.glob("*.yaml")
        )
        assert sorted(accepted) == sorted(expected) if in_any_order else accepted == expected

    with tempfile.TemporaryDirectory() as project_directory, FakeHttpServer() as http_server:
        asyncio.run(assert_same_writes(Path(project_directory), http_server))


# The process that dies. It imports once, and forks for each order that it reads.
VICTIM = """
import asyncio, json, os, signal, sys, threading
from dejarun import Project
from dejarun.engine import control_exceptions
import aiohttp, dejarun.storage.postgres.database, dejarun.runs.supervisor, dejarun_nodes.http.node

def die():
    os.kill(os.getpid(), signal.SIGKILL)

async def work(folder, run, point, skip, delay):
    def fault_point(name):
        nonlocal skip
        if name == point and (skip := skip - 1) == -1:
            threading.Timer(delay, die).start() if delay else die()

    control_exceptions.mark_fault_point = fault_point
    async with Project(folder) as project:
        if run:
            await (await project.resume(run, in_doubt="skip")).result()
        else:
            await project.run("main.flow.yaml", [{"n": n} for n in range(4)])

for line in sys.stdin:
    if (child := os.fork()) == 0:
        history_url, *order = json.loads(line)
        os.environ.update(DEJARUN_HISTORY=history_url or "", PGAPPNAME="victim")
        asyncio.run(work(*order))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""

POINTS = ["before-intent", "after-intent", "after-send", "after-reply", "after-step"]
# DEJARUN_KILLS=1000 makes this the long run.
KILLS = int(os.environ.get("DEJARUN_KILLS", "48"))


def make_post_node(url, name):
    body = {"key": f"{name} {{{{ $json.n }}}} {{{{ $json.part ?? 0 }}}}"}
    config = {"method": "POST", "url": url, "json": body, "into": "reply"}
    return {"type": "http", "config": config}


def make_workflow_variants(url):
    """Return each workflow variant's nodes, write count and maximum concurrent writes."""
    two = {"first": make_post_node(url, "first"), "second": make_post_node(url, "second")}
    parts = {"source": "return [0, 1].map(part => ({n: $json.n, part}))", "mode": "each"}
    nested = {"parts": {"type": "code", "config": parts}, "inner": {"type": "loop", "nodes": two}}
    call = {"sub": {"type": "call", "config": {"workflow": "sub.flow.yaml"}}}
    return {
        "plain": ({"type": "loop", "config": {"batch": 2}, "nodes": two}, 8, 1),
        "nested": ({"type": "loop", "nodes": nested}, 16, 1),
        "concurrent": ({"type": "loop", "config": {"concurrency": 3}, "nodes": two}, 8, 3),
        "called": ({"type": "loop", "config": {"batch": 2}, "nodes": call}, 8, 1),
    }, {"rows": {"type": "loop", "nodes": two}}


@pytest.fixture(scope="module")
def victim():
    command = [sys.executable, "-c", VICTIM]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def was_killed(*order):
            print(json.dumps([get_postgres_url(), *order]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            if get_postgres_url():  # the server releases the lease when it notices the exit
                with connect_to_history(None) as connection:
                    query = "SELECT FROM pg_stat_activity WHERE application_name = 'victim'"
                    wait_until(lambda: not connection.execute(query).rowcount)
            return status != 0

        yield was_killed


@pytest.mark.timeout(60 + KILLS)
@pytest.mark.parametrize("shape", ["plain", "nested", "concurrent", "called"])
async def test_sigkill_at_any_moment_sends_nothing_twice(
    project, project_directory, http_server, victim, shape
):
    all_shapes, called = make_workflow_variants(http_server.url)
    loop, writes, in_flight = all_shapes[shape]
    for name, nodes in {"main": {"each": loop}, "sub": called}.items():
        text = json.dumps({"nodes": {"start": {"type": "manual"}, **nodes}})
        (project_directory / f"{name}.flow.yaml").write_text(text)
    generator, kills = random.Random(shape), 0
    while kills < KILLS // 4:
        http_server.requests.clear()
        run, doubted, earlier = None, set(), await project.runs(limit=1)
        while True:
            point = POINTS[kills % len(POINTS)]
            at_random = kills // len(POINTS) % 2
            delay = generator.uniform(0.0001, 0.01) if at_random else 0
            if not victim(str(project_directory), run, point, generator.randrange(4), delay):
                break
            kills += 1
            if await project.runs(limit=1) == earlier:  # it died before its first commit
                assert http_server.requests == []
                continue
            record = await project.record("last")
            run = record.id
            if record.info.status == "completed":
                break
            assert (record.info.status, record.info.error.kind) == ("failed", "died")
            doubts = [effect for effect in await record.effects() if effect.in_doubt]
            assert len(doubts) <= in_flight
            if not delay and in_flight == 1 and point in ("after-intent", "after-send"):
                assert len(doubts) == 1
            if doubts:
                with pytest.raises(NeedsDecision, match="may or may not have happened"):
                    await project.resume(run)
            for doubt in doubts:
                doubted.add(
                    (await record.step_index.payloads.load_payload(doubt.request, json.loads))[
                        "json"
                    ]["key"]
                )

        arrived = Counter(body["key"] for body in http_server.posted)
        assert (await project.find_run("last")).status == "completed"
        assert set(arrived.values()) <= {1}, "a write came twice"
        assert len(arrived.keys() | doubted) == writes, "a write that was not in doubt is missing"
    print(f"{shape}: {kills} kills")
