"""Delivery after a channel or the settings change, and the diagnosis of a new installation."""

import pytest

from dejarun import Project, UsageError
from dejarun_bot.check import check_setup
from tests.support.slack.team import OPERATOR


@pytest.fixture
def failing_flow(write_workflow):
    return write_workflow("stop: {type: fail, config: {message: drill}}")


async def collect_errors(directory):
    async with Project(directory) as project:
        return [finding.text async for finding in check_setup(project) if finding.level == "error"]


@pytest.mark.parametrize("is_archived", [False, True])
async def test_alert_follows_the_channel_setting(team, slack, project, failing_flow, is_archived):
    await project.run(failing_flow)
    await team.wait_for_alert()
    await team.stop_bot()
    if is_archived:
        slack.archived.add("C0ALERTS")
    team.write_settings(channel="#blog")
    await team.start_bot()

    await project.run(failing_flow)
    alert = await team.wait_for_alert("2 runs", "#blog")
    await project.run(failing_flow)

    assert await team.wait_for_alert("3 runs", "#blog") is alert


@pytest.mark.parametrize("is_archived", [False, True], ids=["deleted", "archived"])
async def test_alert_reaches_a_recreated_channel(team, slack, project, failing_flow, is_archived):
    await project.run(failing_flow)
    await team.wait_for_alert()
    if is_archived:
        slack.channels["#alerts-old"] = "C0ALERTS"
        slack.archived.add("C0ALERTS")
    slack.channels["#alerts"] = "C0NEW"
    slack.member_of.add("C0NEW")

    await project.run(failing_flow)

    assert (await team.wait_for_alert("2 runs")).channel == "C0NEW"


async def test_notes_and_updates_survive_a_channel_rename(team, slack, project, failing_flow):
    await project.run(failing_flow)
    alert = await team.wait_for_alert()
    slack.channels["#renamed"] = slack.channels.pop("#alerts")

    await team.click_control(OPERATOR, alert, "Show input")
    await project.run(failing_flow)

    assert (await team.wait_for_note(alert, OPERATOR)).channel == "C0ALERTS"
    assert await team.wait_for_alert("2 runs", "#renamed") is alert


async def test_response_falls_back_to_a_direct_message(team, slack):
    slack.inject_faults("response_url", "expired_url")
    response = await team.send_command(
        OPERATOR, "help", "list the latest runs", channel="#elsewhere"
    )
    assert response.channel == f"D{OPERATOR}"


async def test_help_usage_and_hints_use_the_configured_name(idle_team, project, write_workflow):
    idle_team.write_settings("name = 'staging'")
    await idle_team.start_bot()
    await project.run(write_workflow(""))
    for text in ("help", "/staging resume", "rerun last"):
        response = await idle_team.send_command(OPERATOR, text)
        assert "/staging " in response.text and "/dejarun" not in response.text


async def test_invalid_name_is_refused(idle_team):
    idle_team.write_settings("name = 'My App'")
    with pytest.raises(UsageError, match="name `My App` must be"):
        await collect_errors(idle_team.directory)


async def test_check_reports_a_blocked_websocket(idle_team, slack):
    slack.inject_faults("socket", "blocked")
    [error] = await collect_errors(idle_team.directory)
    assert "WebSocket connection failed" in error and "/socket/" not in error


async def test_check_advises_the_id_of_a_private_channel(idle_team, slack):
    slack.private_channels.add("C0ALERTS")
    idle_team.write_settings("name = 'staging'")
    [error] = await collect_errors(idle_team.directory)
    assert "give its id" in error and "/invite @staging" in error
