import asyncio
import signal
import threading

import pytest

from dejarun import Conflict
from dejarun_bot.service import run_bot
from tests.support.fake_http_server import Response
from tests.support.slack.team import OPERATOR
from tests.support.tools import DEJARUN

GOOD, BAD = {"name": "Ann"}, {"other": "Bo"}


@pytest.fixture
def greet(write_workflow):
    return write_workflow(
        "greet: {type: set, config: {fields: {text: '={{ $json.name.trim() }}'}}}"
    )


async def wait_for_alerts(team, project, write_workflow):
    """Fail a marker run and wait for its alert, which follows all earlier alerts."""
    await project.run(write_workflow("stop: {type: fail, config: {message: x}}", name="marker"))
    await team.wait_for_alert("marker")
    return [alert for alert in team.slack.list_public_messages() if "marker" not in alert.text]


async def test_the_first_start_leaves_old_failures_alone(idle_team, project, greet, write_workflow):
    await project.run(greet, BAD)
    await idle_team.start_bot()
    assert await wait_for_alerts(idle_team, project, write_workflow) == []


async def test_partial_and_canceled_and_paused_runs_stay_quiet(
    team, project, greet, write_workflow
):
    await project.run(greet, BAD, until="greet")
    paused = await project.run(greet, BAD, paused=True)
    await project.cancel(paused.run)
    await project.rerun(greet, "greet", input=BAD)
    assert await wait_for_alerts(team, project, write_workflow) == []


async def test_failures_while_the_bot_was_away_are_posted_once(
    team, project, greet, write_workflow
):
    await project.run(greet, BAD)
    await team.wait_for_alert()
    await team.stop_bot()
    await project.run(greet, BAD)
    await project.run(write_workflow("stop: {type: fail, config: {message: x}}", name="other"))

    await team.start_bot()
    await team.wait_for_alert("2 runs")
    await team.restart_bot()

    assert len(await wait_for_alerts(team, project, write_workflow)) == 2


async def test_fifty_like_failures_are_one_message_that_reaches_each_run(team, project, greet):
    runs = [(await project.run(greet, {"other": n})).run for n in range(50)]

    alert = await team.wait_for_alert("50 runs")
    menu = await team.click_control(OPERATOR, alert, "List runs")
    displayed = await team.click_control(OPERATOR, menu, "Choose the run", choose=runs[7][:8])

    assert team.slack.list_public_messages() == [alert]
    assert {label[:8] for label in menu.options("Choose the run")} == {run[:8] for run in runs}
    assert '"other": 7' in (await team.click_control(OPERATOR, displayed, "Show input")).text


async def test_another_kind_of_error_is_another_alert(team, project, write_workflow, http_server):
    file = write_workflow(f"get: {{type: http, config: {{url: '{http_server.url}/x'}}}}")
    for status in (500, 404, 500):
        http_server.routes["/x"] = Response(status, {"detail": "Private"})
        await project.run(file)

    assert "HTTP 500" in (await team.wait_for_alert("2 runs")).text
    await team.wait_for_alert("HTTP 404")
    assert len(team.slack.list_public_messages()) == 2


async def test_recovery_keeps_unfinished_runs_accessible_and_a_new_failure_alerts_again(
    team, project, greet
):
    await project.run(greet, BAD)
    await project.run(greet, GOOD, until="greet")
    await project.run(greet, BAD)
    await project.run(greet, GOOD)
    recovered = await team.wait_for_alert("Recovered")
    assert "Not resumed yet: 2 runs" in recovered.text and "Resume" in recovered.controls

    await project.run(greet, BAD)
    await team.slack.wait_until(lambda: len(team.slack.list_public_messages()) == 2)


async def test_a_workflow_that_fails_on_and_off_does_not_flood(team, project, greet):
    for _ in range(20):
        await project.run(greet, BAD)
        await project.run(greet, GOOD)
    await team.wait_for_alert("19 runs, such as")
    assert len(team.slack.list_public_messages()) == 2


async def test_a_workflow_can_have_its_own_channel(idle_team, project, greet):
    idle_team.write_settings("[slack.channels]\nmain = '#blog'")
    await idle_team.start_bot()
    await project.run(greet, BAD)
    await idle_team.wait_for_alert(channel="#blog")
    assert idle_team.slack.list_public_messages() == []


async def test_a_run_whose_process_is_killed_gets_an_alert(team, write_workflow, http_server):
    release = threading.Event()
    http_server.routes["/"] = lambda _: release.wait(60)
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{}}}}}}"
    )
    process = await asyncio.create_subprocess_exec(DEJARUN, "run", file)
    await team.slack.wait_until(lambda: http_server.requests)

    process.send_signal(signal.SIGKILL)
    await process.wait()
    release.set()

    alert = await team.wait_for_alert("main died at send")
    assert {"Retry", "Skip"} <= set((await team.click_control(OPERATOR, alert, "Resume")).controls)


@pytest.mark.parametrize(
    "node",
    [
        "{type: fail, config: {message: '={{ $json.v }}'}}",
        "{type: code, config: {source: 'throw new Error($input.first().json.v)'}}",
        "{type: code, config: {source: 'let e = Error(); e.name = $json.v; throw e', mode: each}}",
        "{type: set, config: {fields: {a: '={{ JSON.parse($json.v) }}'}}}",
        "{type: set, config: {fields: {a: '={{ $json[$json.v].b }}'}}}",
        "{type: set, config: {fields: {a: '={{ $($json.v).item }}'}}}",
        "{type: http, config: {url: '={{ $json.v }}'}}",
        "{type: http, config: {url: 'SITE/x?q={{ $json.v }}'}}",
        "{type: wait, config: {seconds: '={{ $json.v }}'}}",
        "{type: approval, config: {message: '={{ $json.v }}'}}",
    ],
)
async def test_the_channel_sees_no_value_from_the_data(
    team, project, write_workflow, http_server, node
):
    http_server.routes["/x"] = Response(500, "Private")
    await project.run(
        write_workflow(f"it: {node}".replace("SITE", http_server.url)), {"v": "Private"}
    )

    alert = await team.wait_for_alert()
    await team.click_control(OPERATOR, alert, "Show input", "Private")
    if "Re-run node" in alert.controls:
        await team.click_control(OPERATOR, alert, "Re-run node", "still failing")
        await team.wait_for_note(alert, "re-ran")

    assert (
        "private"
        not in "".join(
            m.everything for m in [alert, *team.slack.list_thread_messages(alert)]
        ).lower()
    )


@pytest.mark.parametrize("trouble", ["429", "socket", "not_in_channel", "outage"])
async def test_slack_errors_lose_no_alert(team, slack, project, greet, trouble):
    match trouble:
        case "429":
            slack.inject_faults("chat.postMessage", 429, 429)
        case "socket":
            await slack.drop_sockets()
        case "not_in_channel":
            slack.member_of.clear()
        case "outage":
            slack.down = True
    await project.run(greet, BAD)
    await slack.wait_until(lambda: any(method == "chat.postMessage" for method, _ in slack.calls))
    if trouble == "not_in_channel":
        await team.restart_bot()
    slack.member_of.add("C0ALERTS")
    slack.down = False

    await team.click_control(OPERATOR, await team.wait_for_alert(), "Show input", "Bo")
    assert len(slack.list_public_messages()) == 1


async def test_the_bot_starts_during_an_outage_and_posts_after_it(idle_team, slack, project, greet):
    slack.down = True
    starting = asyncio.create_task(idle_team.start_bot())
    await slack.wait_until(lambda: slack.calls)
    await project.run(greet, BAD)
    slack.down = False
    await starting
    await idle_team.wait_for_alert()


async def test_a_thousand_failures_stay_within_slacks_rates(team, slack, project, write_workflow):
    """The `slack` fixture fails any test in which a call came too early."""
    files = [
        write_workflow("stop: {type: fail, config: {message: x}}", name=f"w{n}") for n in range(10)
    ]
    for _ in range(100):
        await asyncio.gather(*map(project.run, files))

    await slack.wait_until(
        lambda: sum("100 runs" in alert.text for alert in slack.list_public_messages()) == 10
    )
    assert len(slack.list_public_messages()) == 10


async def test_runs_past_one_menu_are_on_further_pages(team, project, greet):
    runs = [(await project.run(greet, BAD)).run for _ in range(51)]
    menu = await team.click_control(
        OPERATOR, await team.wait_for_alert("51 runs"), "List runs", "1 to 50 of 51"
    )
    await team.click_control(OPERATOR, menu, "Next", "51 to 51")
    assert [label[:8] for label in menu.options("Choose the run")] == [runs[0][:8]]


@pytest.mark.parametrize("history_backend", ["sqlite"], indirect=True)
async def test_a_second_bot_on_the_same_history_is_refused(team, project):
    with pytest.raises(Conflict, match="Another bot"):
        await run_bot(project)
