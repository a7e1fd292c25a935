"""An incident of 300 failed runs, handled in Slack, with a bot that is killed half-way."""

import asyncio

from tests.slack.test_command import spawn_dejarun
from tests.slack.test_incident import apply_patch
from tests.support.orders import (
    hold_charge,
    list_received_orders,
    start_incident,
    write_orders_workflow,
)
from tests.support.slack.team import EDITOR, OPERATOR


async def test_search_fix_and_a_killed_resume_all_send_each_write_once(
    idle_team, slack, project, write_workflow, http_server
):
    team, file = idle_team, write_orders_workflow(write_workflow, http_server)
    bot = await spawn_dejarun(project.root, "bot")
    try:
        await slack.wait_until(lambda: slack.sockets)
        order_ids, failed_runs = await start_incident(project, file, http_server)
        alert = await team.wait_for_alert("300 runs")

        matches = await team.send_command(OPERATOR, "find ord-0010", "found in start")
        assert matches.options("Choose the run") == [f"{failed_runs[7][:8]} failed orders"]

        await team.click_control(EDITOR, alert, "Find a fix", "Verified fix")
        await apply_patch(team, "email_address")
        prompt = await team.click_control(OPERATOR, alert, "Resume all", "300 fixed")
        assert "charge: 300 writes to come" in prompt.text
        assert len(list_received_orders(http_server, "/charge")) == 3

        with hold_charge(http_server, 150) as arrived:
            await slack.click_control(OPERATOR, prompt, "Resume 300 runs")
            assert await asyncio.to_thread(arrived.wait, 120)
            bot.kill()
            await bot.wait()
    finally:
        if bot.returncode is None:
            bot.kill()
        await bot.communicate()
    await slack.wait_until(lambda: not slack.sockets)
    await team.start_bot()

    prompt = await team.click_control(OPERATOR, alert, "Resume all", "1 left for a decision")
    await team.click_control(OPERATOR, prompt, "Resume 150 runs", "150 completed")
    question = await team.click_control(OPERATOR, await team.wait_for_alert("died"), "Resume")
    await team.click_control(OPERATOR, question, "Skip", "completed")

    await team.wait_for_note(alert, "Resume all: 150 completed, 1 left for a decision")
    assert len(await project.runs(status="completed", limit=1000)) == 303
    assert all("ORD-" not in m.everything for m in slack.messages if not m.only_for)
    for path in ("/reserve", "/charge"):
        assert sorted(list_received_orders(http_server, path)) == order_ids
