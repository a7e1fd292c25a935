"""`dejarun bot`, as a process."""

import asyncio
import json
import re
import signal
import tomllib
from asyncio.subprocess import PIPE, STDOUT

import msgspec
import pytest

from dejarun_bot import slash_commands
from dejarun_bot.settings import SlackSettings
from tests.support.slack import APP_TOKEN, BOT_TOKEN
from tests.support.slack.team import OPERATOR
from tests.support.tools import DEJARUN, REPOSITORY


async def spawn_dejarun(project_directory, *words):
    return await asyncio.create_subprocess_exec(
        DEJARUN, *words, cwd=project_directory, stdout=PIPE, stderr=STDOUT
    )


async def wait_for_exit(process):
    output = (await process.communicate())[0].decode()
    assert not any(word in output for word in ("Traceback", BOT_TOKEN, APP_TOKEN))
    return process.returncode, output


async def run_dejarun(project_directory, *words):
    return await wait_for_exit(await spawn_dejarun(project_directory, *words))


async def test_an_app_made_from_the_manifest_passes_the_check(idle_team, slack, project_directory):
    manifest = json.loads((await run_dejarun(project_directory, "bot", "--manifest"))[1])
    slack.scopes[BOT_TOKEN] = set(manifest["oauth_config"]["scopes"]["bot"])

    status, output = await run_dejarun(project_directory, "bot", "--check")

    assert (status, [line.split()[0] for line in output.splitlines()]) == (0, ["ok"] * 3)
    assert manifest["settings"]["socket_mode_enabled"]
    assert manifest["settings"]["interactivity"]["is_enabled"]
    assert manifest["features"]["app_home"]["messages_tab_enabled"]
    assert manifest["features"]["slash_commands"][0]["should_escape"]


async def test_manifest_uses_the_configured_name(idle_team, project_directory):
    idle_team.write_settings("name = 'staging'")
    manifest = json.loads((await run_dejarun(project_directory, "bot", "--manifest"))[1])
    assert manifest["display_information"]["name"] == "staging"
    assert manifest["features"]["bot_user"]["display_name"] == "staging"
    assert manifest["features"]["slash_commands"][0]["command"] == "/staging"


async def test_the_check_names_each_wrong_channel_and_scope(idle_team, slack, project_directory):
    slack.scopes[APP_TOKEN] = set()
    slack.archived.add("C0BLOG")
    more = "[slack.channels]\na = '#blog'\nb = '#nowhere'"
    idle_team.write_settings(more, channel="#elsewhere", editors=(), operators=())

    status, output = await run_dejarun(project_directory, "bot", "--check")

    assert status == 2
    assert "SLACK_APP_TOKEN lacks the scope connections:write" in output
    assert "#elsewhere: the bot is not in the channel" in output
    assert "#blog: the channel is archived" in output
    assert "#nowhere: there is no such channel" in output
    assert "there is no workflow `a`" in output and "operators is empty" in output


@pytest.mark.parametrize(
    ("scopes", "words"), [({"chat:write"}, "lacks the scope commands"), (None, "does not know")]
)
async def test_a_bad_bot_token_stops_the_start(idle_team, slack, project_directory, scopes, words):
    slack.scopes = {APP_TOKEN: {"connections:write"}} | ({BOT_TOKEN: scopes} if scopes else {})
    status, output = await run_dejarun(project_directory, "bot")
    assert status == 2 and words in output


async def test_all_that_is_missing_is_named_at_once(idle_team, project_directory):
    idle_team.write_settings(channel="", operators=("@ann",))
    (project_directory / ".env").write_text(f"SLACK_BOT_TOKEN={APP_TOKEN}\n")

    status, output = await run_dejarun(project_directory, "bot", "--check")

    assert status == 2
    for words in ("needs a channel", "`@ann` is not a member id", "xoxb-", "APP_TOKEN is not set"):
        assert words in output


async def test_the_bot_alerts_for_another_process_and_stops_cleanly(
    idle_team, slack, project_directory, blog
):
    slack.second = 1
    bot = await spawn_dejarun(project_directory, "bot")
    try:
        await slack.wait_until(lambda: slack.sockets)
        await run_dejarun(project_directory, "run", blog.name)
        alert = await idle_team.wait_for_alert("dejarun pull")
        await idle_team.click_control(OPERATOR, alert, "Re-run node", "still failing")
    finally:
        bot.send_signal(signal.SIGTERM)
    status, output = await wait_for_exit(bot)
    assert status == 0 and "Connected to Slack" in output


def test_the_manual_matches_the_settings_and_commands():
    page = (REPOSITORY / "docs" / "slack.md").read_text()
    for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        table = tomllib.loads(block)["slack"]
        assert set(table) <= set(msgspec.convert(table, SlackSettings).__struct_fields__)
    assert all(
        f"`{slash_commands.format_usage(verb)}`" in page for verb in slash_commands.SUBCOMMANDS
    )
    assert all(f"| `{name}` |" in page for name in SlackSettings.__struct_fields__)
