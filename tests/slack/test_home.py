"""The App Home tab, and the guards of "Resume all"."""

from tests.support.orders import (
    fix_orders_workflow,
    list_received_orders,
    run_orders,
    write_orders_workflow,
)
from tests.support.slack.team import OPERATOR, STRANGER


async def wait_for_home(slack, user, containing):
    return await slack.wait_until(
        lambda: (h := slack.homes.get(user)) and containing in h.text and h
    )


async def test_home_lists_failing_and_waiting_runs_with_their_buttons(
    team, slack, project, write_workflow, http_server
):
    file = write_orders_workflow(write_workflow, http_server)
    await run_orders(project, file, range(3))
    await project.run(write_workflow("ask: {type: approval, config: {message: Private}}"))
    fix_orders_workflow(file)

    await slack.open_home(OPERATOR)
    home = await wait_for_home(slack, OPERATOR, "Failing: 3 runs")
    assert "orders failed at prepare" in home.text and "waits for approval at ask" in home.text
    assert "Private" not in home.everything and "ORD-" not in home.everything

    await team.click_control(OPERATOR, home, "Approve", "You approved")
    await wait_for_home(slack, OPERATOR, "Waiting: 0 runs")
    prompt = await team.click_control(OPERATOR, home, "Resume all", "3 to resume")
    await team.click_control(OPERATOR, prompt, "Resume 3 runs", "3 completed")
    await slack.click_control(OPERATOR, home, "Refresh")
    await wait_for_home(slack, OPERATOR, "Failing: 0 runs")


async def test_home_shows_no_run_to_other_users(team, slack, project, write_workflow):
    await project.run(write_workflow("stop: {type: fail}", "payroll"))

    await slack.open_home(STRANGER)

    home = await wait_for_home(slack, STRANGER, "Only operators")
    assert "payroll" not in home.everything and not home.controls


async def test_home_stays_within_the_block_limit(idle_team, slack, project, write_workflow):
    approval = write_workflow("ask: {type: approval}")
    for number in range(25):
        await project.run(write_workflow("stop: {type: fail}", f"job{number}"))
        await project.run(approval)
    await idle_team.start_bot()

    await slack.open_home(OPERATOR)

    assert (await wait_for_home(slack, OPERATOR, "Failing: 25")).text.count("and 3 more") == 2


async def test_resume_all_applies_only_to_what_was_shown(
    team, project, write_workflow, http_server
):
    file = write_orders_workflow(write_workflow, http_server)
    broken_text = file.read_text()
    await run_orders(project, file, range(2))
    alert = await team.wait_for_alert("2 runs")
    await team.click_control(STRANGER, alert, "Resume all", "you may not")

    prompt = await team.click_control(OPERATOR, alert, "Resume all", "2 still failing")
    fix_orders_workflow(file)
    await team.click_control(OPERATOR, prompt, "Resume 2 runs", "has changed")
    prompt = await team.click_control(OPERATOR, alert, "Resume all", "2 writes to come")
    await team.click_control(OPERATOR, prompt, "Cancel", "No run was resumed")
    assert list_received_orders(http_server, "/charge") == []

    prompt = await team.click_control(OPERATOR, alert, "Resume all", "2 writes to come")
    file.write_text(broken_text)
    await run_orders(project, file, [2])
    fix_orders_workflow(file)
    await team.click_control(OPERATOR, prompt, "Resume 2 runs", "2 completed")
    assert sorted(list_received_orders(http_server, "/charge")) == ["ORD-0000", "ORD-0001"]
