"""`on_failure` starts one handler run for each stop."""

import asyncio
import subprocess
import threading

import pytest

from dejarun import InvalidWorkflow, NeedsDecision, Project
from tests.support.doubts import write_workflow_with_doubt
from tests.support.fake_http_server import Response
from tests.support.polling import wait_until
from tests.support.server import Server
from tests.support.tools import DEJARUN


@pytest.fixture(autouse=True)
def handler_file(project_directory, write_workflow, http_server):
    (project_directory / "dejarun.toml").write_text('on_failure = "handler.flow.yaml"')
    url = f"{http_server.url}/report"
    return write_workflow(
        f"report: {{type: http, config: {{method: POST, url: '{url}', json: =$json}}}}", "handler"
    )


@pytest.fixture
def file(write_workflow, http_server):
    http_server.routes["/ship"] = Response(400)
    url = f"{http_server.url}/ship"
    return write_workflow(f"ship: {{type: http, config: {{method: POST, url: '{url}', json: a}}}}")


def list_reports(http_server):
    return [request.json for request in http_server.requests if request.path == "/report"]


def crash_during_write(file, http_server):
    release = threading.Event()
    http_server.routes["/ship"] = lambda _: release.wait(30)
    with subprocess.Popen([DEJARUN, "run", file], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: http_server.requests)
        process.kill()
    release.set()


async def test_each_stop_starts_one_handler_and_the_run_stays_resumable(project, file, http_server):
    failed = await project.run(file)
    await (await project.resume("last")).result()
    handlers = await project.wait_for_failure_handlers()
    del http_server.routes["/ship"]
    assert (await (await project.resume("last")).result()).status == "completed"
    assert await project.wait_for_failure_handlers() == []
    assert [(run.status, run.failed_run) for run in handlers] == [("completed", failed.run)] * 2
    first, second = list_reports(http_server)
    assert first == second
    assert first.pop("error")["message"] == failed.error.message
    assert first == {"run": failed.run, "workflow": "main", "step": "ship", "in_doubt": False}


async def test_write_in_doubt_is_reported_once(project_directory, write_workflow, http_server):
    async with Project(project_directory) as project:
        await project.run(write_workflow_with_doubt(write_workflow, http_server))
        with pytest.raises(NeedsDecision):
            await project.resume("last")
    assert [(each["step"], each["in_doubt"]) for each in list_reports(http_server)] == [("b", True)]


async def test_crash_is_handled_once_by_competing_projects(file, http_server):
    crash_during_write(file, http_server)
    async with Project(file) as reader:
        assert [run.status for run in await reader.runs()] == ["failed"]
    assert list_reports(http_server) == []
    async with Project(file) as first, Project(file) as second:
        await asyncio.gather(first.start_failure_handlers(), second.start_failure_handlers())
    [report] = list_reports(http_server)
    assert (report["error"]["kind"], report["step"], report["in_doubt"]) == ("died", "ship", True)


def test_server_handles_a_crash_of_another_process(file, http_server, project_directory):
    crash_during_write(file, http_server)
    with Server(project_directory):
        [report] = wait_until(lambda: list_reports(http_server))
    assert report["error"]["kind"] == "died"


async def test_failed_handler_starts_no_handler(project, write_workflow, http_server):
    write_workflow("stop: {type: fail}", "own")
    await project.run(
        write_workflow(
            "on_failure: own.flow.yaml\nnodes: {start: {type: manual}, stop: {type: fail}}"
        )
    )
    [handler] = await project.wait_for_failure_handlers()
    await (await project.resume(handler.id)).result()
    assert await project.wait_for_failure_handlers() == []
    assert (handler.workflow, handler.status, http_server.requests) == ("own", "failed", [])


async def test_workflow_can_opt_out(project, write_workflow):
    await project.run(
        write_workflow("on_failure: false\nnodes: {start: {type: manual}, stop: {type: fail}}")
    )
    assert await project.wait_for_failure_handlers() == []


async def test_stop_is_kept_until_the_handler_is_valid(project, file, handler_file, caplog):
    valid_text = handler_file.read_text()
    handler_file.write_text("nodes: [")
    await project.run(file)
    assert await project.wait_for_failure_handlers() == []
    assert "handler.flow.yaml starts once this is fixed" in caplog.text
    handler_file.write_text(valid_text)
    await project.start_failure_handlers()
    assert [run.status for run in await project.wait_for_failure_handlers()] == ["completed"]


async def test_missing_handler_file_is_an_error(project, file, handler_file):
    handler_file.unlink()
    with pytest.raises(InvalidWorkflow, match="which does not exist"):
        await project.run(file)
