"""The bot on a PostgreSQL history: with workers, and with a read-only role."""

import asyncio
import os

import pytest

from tests.support.cluster import Cluster
from tests.support.postgres import PASSWORD, USER
from tests.support.slack.team import OPERATOR


@pytest.fixture(autouse=True)
def history_backend(_clear_environment, postgres, monkeypatch):
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)


async def test_a_worker_executes_an_approval_and_a_resume(
    team, postgres, write_workflow, http_server
):
    workflow = f"""
        nodes:
          start: {{type: webhook, config: {{path: main}}}}
          ask: {{type: approval, config: {{message: Go}}}}
          it: {{type: set, config: {{fields: {{a: =$json.no.field}}}}}}
          send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.a}}}}
    """
    write_workflow(workflow)
    with Cluster(team.directory, postgres) as cluster:
        (server,) = await asyncio.to_thread(cluster.start_hosts, "serve")
        server.post_webhook("main", {})
        await team.click_control(OPERATOR, await team.wait_for_alert("approval"), "Approve")
        alert = await team.wait_for_alert("failed")
        write_workflow(workflow.replace("=$json.no.field", "1"))
        await team.click_control(OPERATOR, alert, "Resume", "attempt 2: completed")
        assert http_server.posted == [1]
        assert server.read_metric("runs_total") >= 2


async def test_a_bot_with_a_read_only_role_posts_each_alert_once(
    idle_team, project, postgres, write_workflow, monkeypatch
):
    team, role = idle_team, f"bot_{postgres.name}"

    async def fail_run(name):
        await project.run(
            write_workflow("it: {type: set, config: {fields: {a: =$json.b.c}}}", name)
        )

    await fail_run("earlier")
    await project.cursor()  # assigns its event position, which a read-only role cannot do
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    reader_url = os.environ["DEJARUN_HISTORY"].replace(f"//{USER}:", f"//{role}:")
    monkeypatch.setenv("DEJARUN_HISTORY", reader_url)
    await team.start_bot()
    await fail_run("alpha")
    alert = await team.wait_for_alert("alpha")
    await team.click_control(OPERATOR, alert, "Re-run node", "Re-run of it")
    await team.click_control(OPERATOR, alert, "Resume", "read-only")

    await team.stop_bot()
    await fail_run("beta")
    await team.start_bot()
    await team.wait_for_alert("beta")
    assert len(team.slack.list_public_messages()) == 2
