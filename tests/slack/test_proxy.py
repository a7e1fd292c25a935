"""The bot selects a proxy by the same rule as the `http` node. `site` acts as the proxy."""

import pytest

from dejarun_bot.check import check_setup
from dejarun_bot.slack.routes import build_router
from tests.support.slack.team import OPERATOR


async def test_loopback_connections_bypass_the_proxy(idle_team, project, http_server, monkeypatch):
    for name in ("HTTPS_PROXY", "HTTP_PROXY"):
        monkeypatch.setenv(name, http_server.url)

    assert [finding.level async for finding in check_setup(project)] == ["ok"] * 3
    await idle_team.start_bot()
    await idle_team.send_command(OPERATOR, "help", "list the latest runs")

    assert http_server.requests == []


@pytest.mark.parametrize(
    ("url", "is_proxied"),
    [
        ("https://slack.test/api/", True),
        ("wss://wss.slack.test/link", True),
        ("https://hooks.slack.test/actions/1", False),
    ],
)
async def test_no_proxy_applies_to_each_host(project, http_server, monkeypatch, url, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", http_server.url)
    monkeypatch.setenv("NO_PROXY", "hooks.slack.test")
    assert build_router(project)(url).proxy == (http_server.url if is_proxied else None)
