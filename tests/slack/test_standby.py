"""Of two bots on a PostgreSQL history, one posts and the other stands by."""

import asyncio
import logging

import pytest

from tests.support.histories import connect_to_history
from tests.support.slack.team import Team

pytestmark = pytest.mark.parametrize("history_backend", ["postgres"], indirect=True)


async def test_each_alert_is_posted_once_while_the_bots_alternate(
    team, project, write_workflow, caplog
):
    async def fail_run(name):
        await project.run(write_workflow("stop: {type: fail, config: {message: x}}", name=name))
        await team.wait_for_alert(name)

    caplog.set_level(logging.INFO)
    second_team = Team(team.slack, team.directory)
    await second_team.start_bot()
    try:
        while "stands by" not in caplog.text:
            await asyncio.sleep(0.01)
        await fail_run("alpha")
        assert len(team.slack.sockets) == 1

        with connect_to_history(team.directory) as connection:  # as in a database restart
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid != pg_backend_pid()"
            )
        while "now posts" not in caplog.text or "lost its lease" not in caplog.text:
            await asyncio.sleep(0.01)
        await fail_run("beta")

        team._bot.cancel()
        await asyncio.wait([team._bot])
        await fail_run("gamma")
    finally:
        team._bot.cancel()
        await second_team.stop_bot()
    assert len(team.slack.list_public_messages()) == 3
