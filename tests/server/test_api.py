import asyncio

import aiohttp
import jsonschema
import pytest

from tests.support.polling import wait_until
from tests.support.server import READ_TOKEN, TOKEN

TOPICS = [{"name": "a"}, {"nom": "b"}]
FIX = {"fields": {"title": "=$json.name ?? $json.nom"}}


@pytest.fixture
def blog(write_workflow, http_server):
    return write_workflow(f"""
        each:
          type: loop
          nodes:
            title: {{type: set, config: {{fields: {{title: =$json.name}}}}}}
            publish: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.title}}}}
    """)


def start_run(server, **body):
    return server.call_api("POST", "/executions", {"workflow": "main", "wait": True, **body}).json


def test_the_tokens(serve, blog):
    server = serve()
    assert server.send_request("GET", "/api/v1/executions").status == 401
    assert server.call_api("GET", "/executions", token="a-wrong-token").status == 401
    assert server.call_api("GET", "/executions", token=READ_TOKEN).status == 200
    assert server.call_api("POST", "/executions", {"workflow": "main"}, READ_TOKEN).status == 403
    off = serve(env={"DEJARUN_API_TOKEN": None, "DEJARUN_READ_TOKEN": None})
    assert off.call_api("GET", "/executions", token="").status == 404


def test_the_incident_with_responses_as_openapi_describes_them(serve, blog, http_server):
    server = serve()
    described = server.call_api("GET", "/openapi.json").json

    def call_validated(method, path, body=None, status=200, **parts):
        answer = server.call_api(method, path.format(run=run, **parts), body)
        assert answer.status == status, answer.body
        [operation] = [
            v[method.lower()]
            for k, v in described["paths"].items()
            if k.removeprefix("/api/v1") == path
        ]
        schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json, {**schema, "components": described["components"]})
        return answer.json

    run = None
    run = call_validated(
        "POST", "/executions", {"workflow": "main", "input": TOPICS, "wait": True}
    )["run"]
    assert call_validated("GET", "/executions")["runs"][0]["status"] == "failed"
    assert call_validated("GET", "/workflows")["workflows"][0]["workflow"] == "main"
    assert call_validated("GET", "/executions/{run}")["steps"][-1]["step"] == "each/1/title"
    step = call_validated("GET", "/executions/{run}/steps/{step}", step="each/1/title")
    assert step["input"] == [{"json": {"nom": "b"}}]

    rerun = "/executions/{run}/nodes/{node}/rerun"
    assert (
        call_validated("POST", rerun, {"config": FIX}, node="title")["results"][0]["verdict"]
        == "fixed"
    )
    assert "1 fixed, 1 same" in str(
        call_validated("POST", f"{rerun}-all", {"config": FIX}, node="title")
    )
    earlier = {"step": "each/0/publish"}
    question = call_validated("POST", rerun, earlier, 409, node="publish")["confirmation"]
    assert (question["requests"][0]["json"], http_server.posted) == ("a", ["a"])
    confirmed = earlier | {"confirm": question["token"]}
    call_validated("POST", rerun, confirmed, node="publish")
    again = server.call_api("POST", rerun.format(run=run, node="publish"), confirmed)
    assert (again.status, http_server.posted) == (409, ["a", "a"])

    blog.write_text(blog.read_text().replace("=$json.name", "'=$json.name ?? $json.nom'"))
    assert (
        call_validated("POST", "/executions/{run}/resume", {"wait": True})["status"] == "completed"
    )
    assert http_server.posted == ["a", "a", "b"]


def test_runs_are_paged_and_filtered(serve, blog):
    server = serve()
    runs = [start_run(server, input=TOPICS[n % 2])["run"] for n in range(5)]
    first = server.call_api("GET", "/executions?status=completed&limit=2").json
    rest = server.call_api("GET", f"/executions?status=completed&before={first['next']}").json
    assert [each["run"] for each in first["runs"] + rest["runs"]] == runs[::-2]
    assert (rest["next"], server.list_runs("workflow=other")) == (None, [])
    assert server.call_api("GET", "/executions?limt=2").status == 400


def test_run_control(serve, write_workflow):
    write_workflow(
        "a: {type: set}\nask: {type: approval}\nnap: {type: wait, config: {seconds: 2s}}"
    )
    server = serve()
    run = start_run(server, paused=True)["run"]

    def control_run(verb):
        return server.call_api("POST", f"/executions/{run}/{verb}", {"wait": True})

    assert control_run("approve").status == 409
    assert control_run("step").json["status"] == control_run("continue").json["status"] == "paused"
    assert server.call_api("POST", f"/executions/{run}/approve").status == 202
    assert control_run("pause").json["status"] == "paused"
    assert control_run("cancel").json["status"] == "canceled"


async def test_events_stream_from_a_cursor_and_a_stalled_reader_blocks_no_other(
    serve, write_workflow
):
    write_workflow("each: {type: loop, config: {times: 10000}, nodes: {a: {type: set}}}")
    server = serve()
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(f"{server.url}/api/v1/", headers=headers) as client:
        stuck = await client.ws_connect("events")
        stuck._conn.transport.pause_reading()
        reader = await client.ws_connect("events?steps=false")
        runs = [(await asyncio.to_thread(start_run, server))["run"] for _ in range(3)]
        events = [await reader.receive_json() for _ in range(6)]
        assert [(e["run"], e["type"]) for e in events] == [
            (run, kind) for run in runs for kind in ("run.started", "run.ended")
        ]
        later = await client.ws_connect(f"events?steps=false&after={events[3]['cursor']}")
        assert await later.receive_json() == events[4]


def test_a_long_wait_holds_no_memory_and_outlives_the_server(serve, write_workflow):
    write_workflow("nap: {type: wait, config: {seconds: 1s}}")
    first = serve("[server]\nlongest_sleep = 0")
    run = first.call_api("POST", "/executions", {"workflow": "main"}).json["run"]
    wait_until(lambda: b"dejarun_runs_running 0" in first.send_request("GET", "/metrics").body)
    assert first.stop() == 0
    serve().wait_for(run, "completed")
