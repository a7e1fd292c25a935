"""Servers enqueue runs, and workers on other hosts execute them."""

import asyncio
import json
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dejarun import Project
from tests.support.fake_http_server import Response
from tests.support.polling import wait_until

POST = "post: {type: http, config: {method: POST, url: URL, json: =$('start').item.json.body}}"
BLOCK = "block: {type: http, config: {url: URL/block}}"


@pytest.mark.parametrize("arguments", [["worker"], ["serve", "--no-worker"]])
def test_split_roles_need_postgres(project_directory, arguments, monkeypatch):
    monkeypatch.delenv("DEJARUN_HISTORY", raising=False)
    command = [sys.executable, "-m", "dejarun_cli", *arguments]
    result = subprocess.run(command, cwd=project_directory, capture_output=True, text=True)
    assert result.returncode == 2
    assert f"`dejarun {' '.join(arguments)}` needs a history on PostgreSQL" in result.stderr


def test_a_worker_executes_the_text_that_the_server_accepted(cluster, write_webhook, tmp_path):
    module = cluster.directory / "version.js"
    module.write_text("export function execute() { return [{json: {module: 'old'}}]; }")
    callee = "nodes:\n  start: {type: manual}\n  it: {type: set, config: {fields: {callee: old}}}"
    (cluster.directory / "callee.flow.yaml").write_text(callee)
    write_webhook(
        "main",
        "module: {type: ./version.js}",
        "call: {type: call, config: {workflow: callee.flow.yaml}}",
        "it: {type: set, config: {fields: {main: old, module: '=$(\"module\").first().json.module',"
        " callee: =$json.callee}}}",
    )
    (server,) = cluster.start_hosts("serve --no-worker")
    run = server.post_webhook("main", {}).json["run"]
    assert server.read_metric("queue_depth") == 1
    assert server.read_metric("queue_oldest_wait_seconds") > 0
    paused, canceled = (server.post_webhook("main", {}).json["run"] for _ in range(2))
    assert server.call_api("POST", f"/executions/{paused}/pause").json["status"] == "paused"
    assert server.call_api("POST", f"/executions/{canceled}/cancel").json["status"] == "canceled"

    new_release = tmp_path / ".new-release"
    new_release.mkdir()
    shutil.copy(cluster.directory / "dejarun.toml", new_release)
    for file in [module, *cluster.directory.glob("*.flow.yaml")]:
        (new_release / file.name).write_text(file.read_text().replace("old", "new"))
    (worker,) = cluster.start_hosts("worker", directory=new_release)
    cluster.wait_for_status(run, "completed")
    (item,) = server.call_api("GET", f"/executions/{run}/steps/it").json["outputs"]["main"]
    assert item["json"] == {"main": "old", "module": "old", "callee": "old"}
    assert server.read_metric("queue_depth") == 0
    wait_until(lambda: worker.read_metric("runs_total") == 1)
    assert worker.send_request("GET", "/healthz").json["status"] == "ok"
    assert worker.post_webhook("main", {}).status == 404
    result = server.call_api("POST", f"/executions/{paused}/continue", {"wait": True}).json
    assert result["status"] == "completed"


def test_responses_reach_the_caller_from_a_worker(cluster, write_webhook, http_server):
    data = random.Random(1).randbytes(5 * 2**20)
    http_server.routes["/file"] = Response(200, data, {"Content-Type": "image/png"})
    echo = "reply: {type: respond, config: {status: 201, json: =$json.body}}"
    write_webhook("echo", echo)
    write_webhook("late", "delay: {type: wait, config: {seconds: 0.5}}", echo)
    write_webhook(
        "file",
        "get: {type: http, config: {url: URL/file, response: binary}}",
        "reply: {type: respond, config: {binary: data}}",
    )
    write_webhook("fails", "it: {type: set, config: {fields: {a: =$json.no.field}}}", echo)
    write_webhook("asks", "ask: {type: approval, config: {message: Go}}", echo)
    first, second, _ = cluster.start_hosts("serve --no-worker", "serve --no-worker", "worker")

    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(lambda n: (first, second)[n % 2].post_webhook("echo", [n]), range(24))
    assert [(r.status, r.json) for r in responses] == [(201, [n]) for n in range(24)]
    assert first.post_webhook("late", {"a": 1}).json == {"a": 1}
    response = first.post_webhook("file", {})
    assert (response.headers["Content-Type"], response.body) == ("image/png", data)
    assert first.post_webhook("fails", {}).status == 500
    assert first.post_webhook("asks", {}).status == 202

    key = {"Idempotency-Key": "one"}
    original, repeat = (server.post_webhook("echo", [7], key) for server in (first, second))
    assert (repeat.status, repeat.json) == (201, [7])
    assert repeat.headers["Dejarun-Run"] == original.headers["Dejarun-Run"]

    body = {"workflow": "echo", "input": {"body": 3}, "wait": True}
    result = first.call_api("POST", "/executions", body).json
    assert (result["status"], result["output"][0]["json"]) == ("completed", {"body": 3})
    wait_until(lambda: not cluster.database.execute("SELECT 1 FROM dejarun.run_replies"))


async def test_decisions_and_stop_requests_reach_workers(
    cluster, write_webhook, http_server, blocking_route, monkeypatch
):
    write_webhook("asks", "ask: {type: approval, config: {message: Go}}", POST)
    write_webhook("sleeps", "delay: {type: wait, config: {seconds: 600}}")
    write_webhook("blocks", BLOCK, POST)
    server, worker = cluster.start_hosts("serve --no-worker", "worker --concurrency 1")
    monkeypatch.setenv("DEJARUN_HISTORY", cluster.database.url)

    # With one slot, these runs would block each other if a wait held the worker.
    names = "sleeps", "asks", "asks"
    runs = [server.post_webhook(name, {"n": n}).json["run"] for n, name in enumerate(names)]
    for run in runs:
        cluster.wait_for_status(run, "paused")
    result = server.call_api("POST", f"/executions/{runs[1]}/approve", {"wait": True}).json
    assert (result["status"], result["output"][0]["json"]) == ("completed", {"n": 1})
    async with Project(cluster.directory) as project:
        steps = []
        result = await (await project.decide(runs[2], True, by="x", on_step=steps.append)).result()
        assert (result.status, result.output[0].json) == ("completed", {"n": 2})
        assert steps[-1].address == "post"

        run = server.post_webhook("blocks", {"n": 3}).json["run"]
        wait_until(lambda: blocking_route.requests)
        await project.cancel(run)
        cluster.wait_for_status(run, "canceled")
        resumed = await project.resume(run)
        wait_until(lambda: len(blocking_route.requests) == 2)
        resumed.cancel()
        assert (await asyncio.wait_for(resumed.result(), 30)).status == "canceled"
        blocking_route.release()
        assert (await (await project.resume(run)).result()).status == "completed"
        started = [e async for e in project.events(run=run) if e.type == "run.started"]
        assert [event.attempt for event in started] == [1, 2, 3]
    assert http_server.posted == [{"n": 1}, {"n": 2}, {"n": 3}]
    wait_until(lambda: worker.read_metric("runs_total") == 8)  # the worker executed every segment


def test_limits_state_schedules_and_handlers_hold_across_hosts(
    cluster, write_webhook, write_workflow, http_server
):
    def build_post(name, value):
        return f"post: {{type: http, config: {{method: POST, url: URL/{name}, json: ={value}}}}}"

    def list_posted(name):
        return [request.json for request in http_server.requests if request.path == f"/{name}"]

    write_webhook(
        "count",
        "count: {type: state, config: {set: {n: '={{ ($state.n ?? 0) + 1 }}'}}}",
        "delay: {type: wait, config: {seconds: 0.02}}",
        build_post("count", "$state.n"),
        header="max_concurrent_runs: 1",
    )
    write_webhook(
        "once",
        "once: {type: dedupe, config: {by: body, across_runs: 1h}}",
        build_post("once", "$json.body"),
    )
    failing = "it: {type: set, config: {fields: {a: =$json.no.field}}}"
    write_webhook("fails", failing, header="on_failure: handler.flow.yaml")
    write_workflow(build_post("failed", "$json.run").replace("URL", http_server.url), "handler")
    tick = build_post("tick", "$json.scheduled").replace("URL", http_server.url)
    write_workflow(f"nodes:\n  start: {{type: schedule, config: {{every: 1s}}}}\n  {tick}", "tick")
    *servers, _ = cluster.start_hosts("serve", "serve", "worker")

    requests = [(name, n) for n in range(12) for name in ("count", "once", "fails")]
    with ThreadPoolExecutor(8) as pool:
        responses = list(
            pool.map(lambda r: servers[r[1] % 2].post_webhook(r[0], [r[1] % 3]), requests)
        )
    for (name, _), response in zip(requests, responses, strict=True):
        cluster.wait_for_status(response.json["run"], "failed" if name == "fails" else "completed")
    wait_until(lambda: len(list_posted("failed")) >= 12 and len(list_posted("tick")) >= 3)
    assert list_posted("count") == list(range(1, 13))
    assert sorted(list_posted("once")) == [[0], [1], [2]]
    assert sorted(list_posted("failed")) == sorted(r.json["run"] for r in responses[2::3])
    ticks = list(map(json.dumps, list_posted("tick")))
    assert len(ticks) == len(set(ticks))


def test_a_run_can_call_a_webhook_while_it_holds_the_only_slot(cluster, write_webhook):
    call = "call: {type: http, config: {method: POST, url: =$json.body.url, json: [1]}}"
    write_webhook("outer", call)
    # The wait enqueues a second job, which also needs a slot for callers.
    write_webhook("inner", "delay: {type: wait, config: {seconds: 0.3}}", "reply: {type: respond}")
    (server,) = cluster.start_hosts("serve --concurrency 1")
    body = {"url": f"http://127.0.0.1:{server.port}/webhook/inner"}
    for run in [server.post_webhook("outer", body).json["run"] for _ in range(2)]:
        cluster.wait_for_status(run, "completed")
    wait_until(lambda: not cluster.database.execute("SELECT 1 FROM dejarun.run_callers"))


def test_callers_and_background_runs_have_separate_slots(cluster, write_webhook, blocking_route):
    write_webhook("background", BLOCK)
    write_webhook("caller", BLOCK, "reply: {type: respond}")
    (server,) = cluster.start_hosts("serve --no-worker")
    runs = [server.post_webhook("background", {}).json["run"] for _ in range(5)]
    with ThreadPoolExecutor() as pool:
        responses = [pool.submit(server.post_webhook, "caller", {}) for _ in range(3)]
        wait_until(lambda: server.read_metric("queue_depth") == 8)
        (worker,) = cluster.start_hosts("worker --concurrency 2")
        wait_until(lambda: len(blocking_route.requests) == 4)
        query = "SELECT workflow FROM dejarun.runs WHERE status = 'running' ORDER BY workflow"
        assert cluster.database.execute(query) == [("background",)] * 2 + [("caller",)] * 2
        assert (server.read_metric("queue_depth"), worker.read_metric("runs_running")) == (4, 4)
        blocking_route.release()
    assert [response.result().status for response in responses] == [200] * 3
    cluster.wait_for_status(runs[-1], "completed")
