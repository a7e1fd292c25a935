import os

import aiohttp
import pytest

from dejarun import Project
from dejarun_bot.slack.api import SlackApi
from dejarun_bot.slack.routes import Route
from tests.support.slack import BOT_TOKEN, FakeSlack
from tests.support.slack.team import Team

# Slack's rates, twenty times as fast, on both sides.
SECOND = 0.05


@pytest.fixture(autouse=True)
def _clear_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SLACK_"):
            monkeypatch.delenv(name)


@pytest.fixture
async def slack():
    """The fake Slack server. A test fails if any request violated Slack's rules."""
    async with FakeSlack(SECOND) as slack:
        yield slack
    assert slack.violations == []


@pytest.fixture
async def api(slack):
    async with aiohttp.ClientSession() as session:
        yield SlackApi(session, slack.api_url, BOT_TOKEN, lambda _: Route(), second=SECOND)


@pytest.fixture
async def idle_team(slack, project_directory, caplog):
    """A team whose bot is not started. A test fails if the bot logs a traceback."""
    team = Team(slack, project_directory)
    yield team
    await team.stop_bot()
    assert [r.exc_text for r in caplog.get_records("call") if r.exc_info] == []


@pytest.fixture
async def team(idle_team):
    await idle_team.start_bot()
    return idle_team


@pytest.fixture
async def project(idle_team):
    async with Project(idle_team.directory) as opened:
        yield opened


@pytest.fixture
def blog(write_workflow, http_server):
    """Publishes five topics. From the fourth on, `title` and then `publish` fail."""
    old = [{"topic": {"name": f" Private-{n} "}, "author": "Ann"} for n in range(3)]
    new = [{"topic": {"title": f" Private-{n} "}, "writer": "Bo"} for n in (3, 4)]
    http_server.routes["/topics"] = old + new
    return write_workflow(
        """
        name: blog
        variables:
          site: SITE
        nodes:
          start:
            type: manual
          topics:
            type: http
            config:
              url: "{{ $vars.site }}/topics"
          each:
            type: loop
            nodes:
              title:
                type: set
                config:
                  fields:
                    title: ={{ $json.topic.name.trim() }}
              publish:
                type: http
                config:
                  method: POST
                  url: "{{ $vars.site }}/posts"
                  json:
                    title: ={{ $json.title }}
                    author: ={{ $json.author }}
        """.replace("SITE", http_server.url),
        name="blog",
    )
