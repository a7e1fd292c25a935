"""No model call is paid for twice: in resumes, re-runs, replays and after SIGKILL."""

import asyncio
import subprocess
import textwrap
import threading

import msgspec
import pytest

from dejarun.records.usage import Usage
from tests.support.fake_http_server import Response
from tests.support.model_server import Answer, get_last_text
from tests.support.runs import resume_run
from tests.support.tools import DEJARUN

ITEMS = [{"n": number} for number in range(3)]
FAILURE = Response(500, {"error": {"message": "overloaded"}})


@pytest.fixture
def write_pipeline(write_workflow, model_server):
    def write_file(prompt="item {{ $json.n }}", concurrency=1):
        return write_workflow(f"""
            ask:
              type: llm
              config:
                base_url: {model_server.get_base_url()}
                model: m
                prompt: "{prompt}"
                concurrency: {concurrency}
            publish:
              type: http
              config: {{method: POST, url: {model_server.url}/posts, json: =$json}}
        """)

    return write_file


def list_published(model_server):
    return [request.json["text"] for request in model_server.requests if request.path == "/posts"]


@pytest.mark.parametrize(
    "prompt", ["item {{ $json.n }}", "{{ $json.n }} at {{ $now.toISO() }} {{ Math.random() }}"]
)
async def test_resume_uses_finished_items_and_the_reviewed_answer(
    project, write_pipeline, model_server, prompt
):
    file = write_pipeline(prompt)
    model_server.script.extend(["a", "b", FAILURE, "discarded", "reviewed " * 40])
    failed = await project.run(file, input=ITEMS)

    await project.rerun(file, "ask")
    reviewed = await project.rerun(file, "ask")
    [replayed] = (await project.replay(file)).runs
    resumed = await resume_run(project, failed.run)

    expected = ["a", "b", "reviewed " * 40]
    assert [item.json["text"] for item in reviewed.outputs["main"]] == expected
    assert [write.request["json"]["text"] for write in replayed.writes] == expected
    assert (resumed.status, list_published(model_server)) == ("completed", expected)
    assert len(model_server.bodies) == 5
    assert (await project.record(failed.run)).sum_usage() == Usage(3, 30, 15)


async def test_resume_uses_the_answers_to_an_edited_prompt(project, write_pipeline, model_server):
    model_server.script.extend(["a", Answer("no", outcome="refused"), "x", "y", "z"])
    failed = await project.run(write_pipeline(), input=ITEMS)

    await project.rerun(write_pipeline("edited {{ $json.n }}"), "ask")
    await resume_run(project, failed.run)

    assert list_published(model_server) == ["x", "y", "z"]
    assert (await project.record(failed.run)).sum_usage("ask") == Usage(5, 50, 25)


async def test_resend_replaces_the_answers_of_finished_items(project, write_pipeline, model_server):
    model_server.script.extend(["a", FAILURE, "x", "y", "z"])
    failed = await project.run(file := write_pipeline(), input=ITEMS)

    await project.rerun(file, "ask", resend=True)
    await resume_run(project, failed.run)

    assert list_published(model_server) == ["x", "y", "z"]


async def test_answer_to_another_request_is_not_adopted(project, write_pipeline, model_server):
    model_server.script.extend([FAILURE, "to the draft", "to the saved file"])
    failed = await project.run(write_pipeline(), input=ITEMS[:1])

    await project.rerun(write_pipeline("draft"), "ask")
    write_pipeline("saved")
    await resume_run(project, failed.run)

    assert list_published(model_server) == ["to the saved file"]


@pytest.mark.parametrize("is_loop", [False, True])
async def test_failure_lets_concurrent_calls_finish(
    project, write_pipeline, write_workflow, model_server, is_loop
):
    file = write_pipeline(concurrency=3)
    if is_loop:
        body = textwrap.indent(file.read_text().split("\n", 2)[2], "  ")
        file = write_workflow(
            f"each:\n  type: loop\n  config: {{concurrency: 3}}\n  nodes:\n{body}"
        )
    all_arrived = threading.Barrier(3, timeout=20)
    has_failed = threading.Event()

    def respond(body):
        if has_failed.is_set():
            return "retried"
        if all_arrived.wait() == 0:
            has_failed.set()
            return FAILURE
        threading.Event().wait(0.2)  # a slow model: the client sees the failure first
        return "slow"

    model_server.respond = respond
    failed = await project.run(file, input=ITEMS)
    await resume_run(project, failed.run)

    assert sorted(list_published(model_server)) == ["retried", "slow", "slow"]


async def test_cancel_does_not_wait_for_the_model(project, write_pipeline, model_server):
    arrived, released = threading.Event(), threading.Event()

    def respond(body):
        arrived.set()
        released.wait(60)
        return "late"

    model_server.respond = respond
    leg = await project.start(write_pipeline(concurrency=3), input=ITEMS)
    await asyncio.to_thread(arrived.wait, 30)

    try:
        await project.cancel(leg.id)
        assert (await asyncio.wait_for(leg.result(), 30)).status == "canceled"
    finally:
        released.set()


async def test_resume_uses_the_rerun_of_a_completed_step(project, write_pipeline, model_server):
    model_server.script.extend(["too long", "reviewed"])
    model_server.routes["/posts"] = lambda request: Response(
        200 if request.json["text"] == "reviewed" else 400, {}
    )
    failed = await project.run(write_pipeline(), input=ITEMS[:1])

    await project.rerun(write_pipeline("be brief"), "ask")
    resumed = await resume_run(project, failed.run, start="ask")

    assert (resumed.status, len(model_server.bodies)) == ("completed", 2)


async def test_sigkill_repeats_only_the_unanswered_call(
    project, project_directory, write_pipeline, model_server
):
    def respond(body):
        if len(model_server.bodies) == 3:
            process.kill()
            process.wait()
        return get_last_text(body)

    model_server.respond = respond
    (project_directory / "input.json").write_bytes(msgspec.json.encode(ITEMS))
    arguments = [DEJARUN, "run", write_pipeline(), "--input", "input.json"]
    process = subprocess.Popen(arguments, cwd=project_directory)
    assert process.wait(60) == -9

    resumed = await resume_run(project, "last")

    assert list(map(get_last_text, model_server.bodies)) == ["item 0", "item 1", "item 2", "item 2"]
    assert (await project.record(resumed.run)).sum_usage().calls == 3


async def test_usage_of_a_long_loop_is_counted_once(project, write_workflow, model_server):
    file = write_workflow(f"""
        each:
          type: loop
          config: {{times: 270, concurrency: 4}}
          nodes:
            ask: {{type: llm, config: {{base_url: {model_server.get_base_url()}, model: m, prompt: a}}}}
    """)

    record = await project.record((await project.run(file)).run)

    assert len(record.step_table.pages) > 1
    assert record.sum_usage() == record.sum_usage("each") == Usage(270, 2700, 1350)
    assert record.sum_usage("each/7/ask") == Usage(1, 10, 5)
