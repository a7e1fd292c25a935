"""The bot alerts on the failures of an n8n server. The stand-in asserts that requests are GETs."""

import asyncio
import threading
import time

import pytest

from dejarun_n8n.server import pulling
from tests.n8n.execution_builder import ExecutionBuilder, build_loop_failure
from tests.n8n.failed_calls import build_failed_call
from tests.support.fake_http_server import Response
from tests.support.n8n_server import API_KEY, FakeN8n
from tests.support.polling import wait_until
from tests.support.slack.team import EDITOR, OPERATOR

BROKEN, FIXED = "$json.topic.name.trim()", "($json.topic.name ?? $json.topic.title).trim()"


@pytest.fixture
async def n8n(idle_team, monkeypatch):
    monkeypatch.setenv("N8N_API_KEY", API_KEY)
    with FakeN8n() as server:
        idle_team.write_settings(f"[n8n]\nurl = '{server.url}'\npoll_seconds = 1\n")
        yield server
        await idle_team.stop_bot()


async def wait_for_polls(n8n):
    """Wait until a poll that started after this call has ended."""
    expected_count = n8n.count_lists("error") + 2
    await asyncio.to_thread(wait_until, lambda: n8n.count_lists("error") >= expected_count)


def list_alerts(team):
    return team.slack.list_public_messages("#alerts")


async def test_alert_shows_the_cause_and_its_buttons_only_read(n8n, idle_team, http_server):
    team = idle_team
    await team.start_bot()
    n8n.add_execution(build_loop_failure(http_server.url), 7)

    alert = await team.wait_for_alert("n8n execution 7")
    step = await team.click_control(OPERATOR, alert, "Show input", "Input")
    rerun = await team.click_control(OPERATOR, alert, "Re-run node", "Re-run")
    replay = await team.click_control(OPERATOR, alert, "Replay", "Replay")
    fix = await team.click_control(OPERATOR, alert, "Find a fix", "Paste into n8n")
    title = await team.send_command(EDITOR, "show last loop/2/title", "Input")
    edit = await team.edit_config(title, BROKEN, FIXED, "Paste into n8n")

    assert "Likely cause" in alert.text and "topic.name" in alert.text
    assert "Clock" not in alert.everything
    assert "a2" in rerun.text and "loop/2/publish" in step.text and "still" in replay.text
    assert "topic.title" in fix.code_blocks[0]
    assert edit.code_blocks == [f"{{{{ {FIXED} }}}}"] and "Fields to Set > title" in edit.text
    messages = [
        alert,
        *(m for u in (EDITOR, OPERATOR) for m in team.slack.list_private_messages(u)),
    ]
    labels = {label.split()[0] for message in messages for label in message.controls}
    assert labels.isdisjoint({"Resume", "Retry", "Approve", "Confirm"})
    assert http_server.requests == []


async def test_each_new_failure_is_counted_once_across_restarts(n8n, idle_team):
    team = idle_team
    for id in range(10, 400):
        n8n.add_execution(build_loop_failure(), id, age_seconds=60)
    await team.start_bot()
    n8n.add_execution(build_loop_failure(), 500)
    n8n.add_execution(build_loop_failure(), 501, mode="manual")
    await team.wait_for_alert("n8n execution 500")

    await team.stop_bot()
    n8n.add_execution(build_loop_failure(), 2)  # it waited, and is on the second page
    await team.start_bot()
    alert = await team.wait_for_alert("2 n8n executions")
    await team.restart_bot()
    await wait_for_polls(n8n)

    assert list_alerts(team) == [alert] and "Resume all" not in alert.controls
    fetched = [r.path.partition("?")[0] for r in n8n.requests if "includeData" in r.path]
    assert fetched == ["/api/v1/executions/500", "/api/v1/executions/2"]


async def test_outage_and_executions_that_cannot_be_imported_lose_no_alert(n8n, idle_team):
    team, n8n.outage = idle_team, Response(503)
    await team.start_bot()
    n8n.add_execution(ExecutionBuilder(), 1, status="crashed", data={})
    n8n.add_execution(ExecutionBuilder("mail"), 2, status="error")
    n8n.routes["/api/v1/executions/2"] = Response(500)
    n8n.add_execution(build_loop_failure(), 3)
    await wait_for_polls(n8n)
    n8n.outage = None

    crash, unreadable, failure = [await team.wait_for_alert(f"execution {id}") for id in (1, 2, 3)]

    assert "orders failed" in crash.text and not crash.controls
    assert "could not be imported" in unreadable.text and "Replay" in failure.controls


async def test_failure_after_a_recovery_has_a_new_alert_and_the_new_version(n8n, idle_team):
    team = idle_team
    await team.start_bot()
    n8n.add_execution(build_loop_failure(), 1)
    await team.wait_for_alert("n8n execution 1")
    n8n.add_execution(ExecutionBuilder("blog"), 2)
    await team.wait_for_alert("Execution 2 has succeeded since")

    n8n.add_execution(build_loop_failure("http://127.0.0.1:9/moved"), 3)
    await team.wait_for_alert("n8n execution 3")

    assert len(list_alerts(team)) == 2
    assert "/moved" in (team.directory / "blog.flow.yaml").read_text()


@pytest.mark.parametrize(
    ("parent_fields", "call_offset_seconds", "expected_workflows"),
    [
        ({}, -5, ["orders"]),
        ({"mode": "manual"}, -5, []),
        ({"status": "success"}, -5, ["child"]),
        ({}, 3600, ["child", "orders"]),  # the parent failed in a later node run
    ],
)
async def test_sub_execution_has_an_alert_only_if_its_parent_does_not_report_it(
    n8n, idle_team, parent_fields, call_offset_seconds, expected_workflows
):
    team = idle_team
    await team.start_bot()
    parent, child = build_failed_call("1", "2", time.time() + call_offset_seconds)
    n8n.add_execution(parent, 1, status="running")
    n8n.add_execution(child, 2, mode="integrated")
    await wait_for_polls(n8n)
    assert list_alerts(team) == []

    n8n.add_execution(parent, 1, **parent_fields)
    await wait_for_polls(n8n)
    n8n.add_execution(ExecutionBuilder("last"), 3, status="crashed", data={})
    await team.wait_for_alert("last failed")

    texts = [alert.text for alert in list_alerts(team)]
    assert len(texts) == len(expected_workflows) + 1
    assert all(any(f"{name} failed" in text for text in texts) for name in expected_workflows)


async def test_bot_responds_during_an_import(n8n, idle_team, monkeypatch):
    has_started, has_responded = threading.Event(), threading.Event()
    parse_executions, wait_results = pulling.parse_executions, []

    def parse_after_response(*arguments):
        has_started.set()
        wait_results.append(has_responded.wait(20))
        return parse_executions(*arguments)

    monkeypatch.setattr(pulling, "parse_executions", parse_after_response)
    await idle_team.start_bot()
    n8n.add_execution(build_loop_failure(), 1)
    await asyncio.to_thread(wait_until, has_started.is_set)

    await idle_team.send_command(OPERATOR, "help")
    has_responded.set()

    await idle_team.wait_for_alert("n8n execution 1")
    assert wait_results == [True]
