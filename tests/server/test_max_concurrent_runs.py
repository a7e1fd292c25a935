"""`max_concurrent_runs` holds across projects, processes and the server's queue."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

from dejarun import Project
from tests.support.polling import wait_until

COUNTER = """
    max_concurrent_runs: 1
    nodes:
      start: {type: manual}
      count: {type: state, config: {set: {n: '={{ ($state.n ?? 0) + 1 }}'}}}
      delay: {type: wait, config: {seconds: '={{ $json.seconds ?? 0.01 }}'}}
      report: {type: set, config: {fields: {n: '={{ $state.n }}'}}}
"""


async def test_runs_of_two_projects_never_overlap(project, project_directory, write_workflow):
    file = write_workflow(COUNTER)
    async with Project(project_directory) as other:
        results = await asyncio.gather(*(each.run(file) for each in (project, other) * 4))
    assert sorted(result.output[0].json["n"] for result in results) == list(range(1, 9))


def test_a_server_queues_runs_in_order_and_keeps_serving_others(serve, write_workflow):
    write_workflow(COUNTER)
    write_workflow("it: {type: set, config: {fields: {}}}", "other")
    server = serve("[server]\nmax_running = 2")

    def start_run(workflow, **input):
        body = {"workflow": workflow, "input": input}
        return server.call_api("POST", "/executions", body).json["run"]

    holder = start_run("main", seconds=600)
    server.wait_for(holder, "paused")
    queued = [start_run("main") for _ in range(4)]
    server.wait_for(start_run("other"), "completed")
    assert len(server.list_runs("status=pending")) == 4
    server.call_api("POST", f"/executions/{holder}/cancel")
    server.wait_for(queued[-1], "completed")
    steps = [server.call_api("GET", f"/executions/{run}/steps/report").json for run in queued]
    assert [step["outputs"]["main"][0]["json"]["n"] for step in steps] == [1, 2, 3, 4]


async def test_a_killed_process_releases_its_slot(project, serve, write_workflow):
    file = write_workflow(COUNTER)
    server = serve("[server]\nlongest_sleep = 1000")
    body = {"workflow": "main", "input": {"seconds": 600}}
    run = server.call_api("POST", "/executions", body).json["run"]
    wait_until(lambda: server.call_api("GET", f"/executions/{run}/steps/delay").status == 200)
    waiting = await project.start(file)
    server.stop(signal.SIGKILL)
    assert (await waiting.result()).output[0].json["n"] == 1


def test_waiting_runs_use_no_capacity_of_other_workflows(serve, hook):
    respond = "reply: {type: respond}"
    for name, nodes in {"queued": [], "caller": [respond]}.items():
        hook(*nodes, name=f"other-{name}")
        file = hook(*nodes, "ask: {type: approval}", name=name)
        file.write_text(f"max_concurrent_runs: 1\n{file.read_text()}")
    server = serve("[server]\nmax_running = 1\nmax_queued = 2")
    server.wait_for(server.post_webhook("queued", 0).json["run"], "paused")
    assert [server.post_webhook("queued", n).status for n in range(3)] == [202, 202, 503]
    server.wait_for(server.post_webhook("other-queued", 0).json["run"], "completed")

    server.post_webhook("caller", 0)
    wait_until(lambda: server.list_runs("workflow=caller&status=paused"))
    [holder] = server.list_runs("workflow=caller")
    with ThreadPoolExecutor(1) as pool:
        waiting_request = pool.submit(server.post_webhook, "caller", 1)
        wait_until(lambda: server.list_runs("workflow=caller&status=running"))
        status = server.post_webhook("other-caller", 0).status
        server.call_api("POST", f"/executions/{holder['run']}/cancel")
        assert (status, waiting_request.result().status) == (200, 200)
