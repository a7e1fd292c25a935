"""`dejarun pull` fetches executions from n8n. The stand-in asserts that each request is a GET."""

import re
import shlex
import shutil

import pytest

from dejarun import Project, UsageError
from dejarun_n8n.server import N8nClient, pull_executions
from tests.n8n.execution_builder import ExecutionBuilder, build_loop_failure
from tests.n8n.failed_calls import build_failed_call
from tests.support.fake_http_server import Response
from tests.support.n8n_server import API_KEY, FakeN8n
from tests.support.tools import REPOSITORY


@pytest.fixture
def n8n(project_directory, monkeypatch):
    monkeypatch.delenv("N8N_API_KEY", raising=False)
    with FakeN8n("/tools/n8n") as server:
        (project_directory / "dejarun.toml").write_text(f"[n8n]\nurl = '{server.url}/api/v1/'\n")
        (project_directory / ".env").write_text(f"N8N_API_KEY={API_KEY}\n")
        yield server


@pytest.fixture
def pull(n8n, project_directory):
    async def pull_from_n8n(selector, **options):
        async with Project(project_directory) as project:
            return await pull_executions(project, N8nClient(project), selector, **options)

    return pull_from_n8n


def list_ids(executions):
    return [imported.execution_id for imported in executions]


def test_five_minutes_of_the_manual(n8n, dejarun, project_directory):
    n8n.add_execution(build_loop_failure(), 41)
    page = (REPOSITORY / "docs" / "coming-from-n8n.md").read_text()
    blocks = re.findall(r"^```(console|diff)\n(.*?)^```$", page, re.S | re.M)

    assert len(blocks) >= 3
    for kind, text in blocks:
        if kind == "diff":
            old, new = (line[1:] for line in text.splitlines())
            file = project_directory / "blog.flow.yaml"
            assert old in file.read_text()
            file.write_text(file.read_text().replace(old, new))
            continue
        for part in re.split(r"(?m)^\$ ", text)[1:]:
            command, *expected = part.splitlines()
            printed = dejarun(*shlex.split(command)[1:])
            assert [line for line in expected if line not in printed] == [], printed


def test_fresh_clone_suggests_a_pull_and_not_a_run(n8n, dejarun, project_directory):
    n8n.add_execution(build_loop_failure(), 41)
    dejarun("pull", "41")
    shutil.rmtree(project_directory / ".dejarun")

    for command in (["rerun", "blog.flow.yaml", "title"], ["replay", "blog.flow.yaml"]):
        hint = dejarun(*command, status=2).partition("next: dejarun ")[2]
        assert hint.startswith("pull ")

    assert "Execution 41 was imported" in dejarun(*shlex.split(hint))


def test_json_result_and_choice_of_server(n8n, dejarun, project_directory):
    n8n.add_execution(build_loop_failure(), 41)
    (project_directory / "dejarun.toml").write_text("")

    report = dejarun("pull", "41", "--n8n", "--server", n8n.url, "--json")

    assert (report["file"], report["execution"]) == ("blog.flow.yaml", "41")
    assert "only to n8n" in dejarun("pull", "last", "--runs", "2", status=2)


async def test_last_failed_is_the_latest_stop_among_errors_and_crashes(n8n, pull):
    n8n.add_execution(build_loop_failure(), 1, age_seconds=10, status="crashed")
    n8n.add_execution(build_loop_failure(), 2, age_seconds=20)
    n8n.add_execution(ExecutionBuilder(), 3)
    n8n.oversized_ids.add("1")

    assert list_ids((await pull("last-failed")).executions) == ["1"]
    assert (await pull("1")).executions[0].outcome == "known"


async def test_last_executions_of_a_workflow_span_pages(n8n, pull, project_directory):
    for id in (1, 2, 3):
        n8n.add_execution(ExecutionBuilder(), id, age_seconds=100 - id)
    n8n.executions["2"]["data"] = {"redactionInfo": {"isRedacted": True}}
    for id in range(4, 40):
        n8n.add_execution(ExecutionBuilder(), id, status="waiting", waitTill="3000-01-01")
    n8n.add_execution(build_loop_failure(), 40)

    for workflow in ("Orders", "id-orders", str(project_directory / "orders.flow.yaml")):
        result = await pull("last", workflow=workflow, count=3)
        assert list_ids(result.executions) == ["3", "1"]
        assert "execution 2 was redacted" in result.skipped[0]
    with pytest.raises(UsageError, match="did you mean `orders`"):
        await pull("last", workflow="ordrs")


async def test_sub_executions_are_pulled_and_a_deleted_one_is_skipped(n8n, pull):
    parent = ExecutionBuilder()
    parent.add_node("Call", "executeWorkflow", 1, {"workflowId": "id-child"}, "Start")
    task = parent.add_run("Call", "Start", [{}], metadata={"subExecution": {"executionId": "2"}})
    task["data"]["main"][0][0]["metadata"] = {"subExecution": {"executionId": "3"}}
    child = ExecutionBuilder("child", trigger=("executeWorkflowTrigger", 1, {}))
    child.document["data"]["parentExecution"] = {"executionId": "1", "workflowId": "id-orders"}
    n8n.add_execution(parent, 1)
    n8n.add_execution(child, 3)

    result = await pull("1")

    assert list_ids(result.sub_executions) == ["3"]
    assert "has no execution 2" in result.skipped[0]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (Response(401), "invalid or has expired"),
        (Response(403), "execution:list"),
        (Response(404), "public API enabled"),
        (Response(429, headers={"Retry-After": "0"}), "limits the rate"),
        (Response(200, b"<html>"), "did not answer as n8n's API does"),
        (Response(200, {"data": [], "nextCursor": "a"}), "repeats a page"),
    ],
)
async def test_api_errors_name_their_cause(n8n, pull, response, expected):
    n8n.outage = response

    with pytest.raises(UsageError, match=expected):
        await pull("last-failed")


async def test_login_page_in_place_of_an_execution_names_the_proxy(n8n, pull):
    n8n.outage = Response(200, b"\n<!DOCTYPE html><title>Sign in</title>")

    with pytest.raises(UsageError, match="proxy with a login page"):
        await pull("1")


@pytest.mark.parametrize(
    "page", ["", "/home/workflows", "/settings/api", "/workflow/aB3dE6gH9jK2mN5p/executions/12"]
)
async def test_url_can_be_that_of_an_editor_page(n8n, project, page):
    assert str(N8nClient(project, f"{n8n.url}{page}/").url) == n8n.url


async def test_selected_sub_execution_is_fetched_and_reported_once(n8n, pull):
    parent, child = build_failed_call("1", "2")
    n8n.add_execution(child, 2, age_seconds=1)
    n8n.add_execution(parent, 1)

    result = await pull("last-failed", count=5)

    assert (list_ids(result.executions), result.sub_executions) == (["1", "2"], [])
    assert sum("/executions/2?" in request.path for request in n8n.requests) == 1


async def test_rate_limited_request_is_retried(n8n, pull):
    responses = [Response(429, headers={"Retry-After": "0"}), ExecutionBuilder().document]
    n8n.routes["/tools/n8n/api/v1/executions/1"] = lambda _: responses.pop(0)

    assert list_ids((await pull("1")).executions) == ["1"]


async def test_key_follows_no_redirect(n8n, pull, http_server):
    n8n.outage = Response(302, headers={"Location": http_server.url})

    with pytest.raises(UsageError, match="Redirects are not followed"):
        await pull("1")
    assert http_server.requests == []


async def test_key_is_masked_in_imported_data(n8n, pull, project_directory):
    n8n.add_execution(ExecutionBuilder(body={"echo": API_KEY}), 1)
    await pull("1")

    async with Project(project_directory) as project:
        record = await project.record("last")
        (item,) = (await record.outputs(record.step("start")))["main"]
    assert item.json["body"] == {"echo": "[secret:N8N_API_KEY]"}


async def test_credential_is_sent_only_to_its_hosts(n8n, pull, project_directory):
    n8n.add_execution(ExecutionBuilder(), 1)
    (project_directory / ".env").write_text(f"OTHER={API_KEY}\n")
    file = project_directory / "dejarun.toml"
    settings = file.read_text() + (
        "credential = 'key'\n[credentials.key]\ntype = 'header'\nheader = 'X-N8N-API-KEY'\n"
        "env = 'OTHER'\nhosts = ['127.0.0.1']\n"
    )
    file.write_text(settings.replace("['127.0.0.1']", "['127.0.0.1:9']"))

    with pytest.raises(UsageError, match="do not allow"):
        await pull("1")
    assert n8n.requests == []
    file.write_text(settings)
    assert list_ids((await pull("1")).executions) == ["1"]
