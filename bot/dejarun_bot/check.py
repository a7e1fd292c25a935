"""Checks of the Slack tokens, scopes and channels."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

import aiohttp

from dejarun import Project, UsageError, format_suggestion
from dejarun_bot.catalog import load_workflows
from dejarun_bot.manifest import BOT_SCOPES
from dejarun_bot.settings import read_setup
from dejarun_bot.slack.api import SlackApi, SlackError, format_slack_error
from dejarun_bot.slack.blocks import Message
from dejarun_bot.slack.routes import build_router
from dejarun_n8n.server import N8nClient
from dejarun_nodes.slack import INERT


@dataclass(frozen=True)
class CheckResult:
    level: Literal["ok", "warning", "error"]
    text: str
    is_transient: bool = False
    """Whether the error is transient, such as an outage."""


async def check_setup(project: Project) -> AsyncIterator[CheckResult]:
    """Check the tokens and settings, and post a test message to each configured channel."""
    settings, tokens = read_setup(project)
    router = build_router(project)
    async with aiohttp.ClientSession() as session:
        api = SlackApi(session, settings.api_url, tokens.bot, router, app_name=settings.name)
        bot_result = await check_bot_token(api)
        yield bot_result
        yield await check_app_token(
            SlackApi(session, settings.api_url, tokens.app, router), open_socket=True
        )
        if bot_result.level == "ok":
            for channel in dict.fromkeys([settings.channel, *settings.channels.values()]):
                yield await _check_channel(api, channel)
    if "n8n" in project.settings.tables:
        yield await _check_n8n(project)
    names = [workflow.name for workflow in await load_workflows(project)]
    for name in settings.channels.keys() - names:
        suggestion = format_suggestion(name, names)
        yield CheckResult("warning", f"[slack.channels]: there is no workflow `{name}`{suggestion}")
    if not settings.operators and not settings.editors:
        yield CheckResult("warning", "[slack] operators is empty, so nobody can use the buttons")


async def check_bot_token(api: SlackApi) -> CheckResult:
    try:
        response = await api.call_method("auth.test")
    except SlackError as error:
        return _build_error_result("SLACK_BOT_TOKEN", error)
    scopes_header = response.headers.get("x-oauth-scopes")
    if scopes_header is not None:
        scopes = {scope.strip() for scope in scopes_header.split(",")}
        if missing := [scope for scope in BOT_SCOPES if scope not in scopes]:
            return CheckResult(
                "error",
                f"SLACK_BOT_TOKEN lacks the scope {' and '.join(missing)}: "
                "add it under OAuth & Permissions, then reinstall the app",
            )
    return CheckResult(
        "ok", f"SLACK_BOT_TOKEN is @{response.get('user')} in {response.get('team')}"
    )


async def check_app_token(api: SlackApi, *, open_socket: bool = False) -> CheckResult:
    """Check that the app token can obtain a socket URL. With `open_socket`, also connect."""
    try:
        response = await api.call_method("apps.connections.open")
    except SlackError as error:
        if error.code == "missing_scope":
            return CheckResult("error", "SLACK_APP_TOKEN lacks the scope connections:write")
        return _build_error_result("SLACK_APP_TOKEN", error)
    if not open_socket:
        return CheckResult("ok", "SLACK_APP_TOKEN is valid")
    try:
        await api.probe_socket(response["url"])
    except SlackError as error:
        return CheckResult(
            "error",
            f"SLACK_APP_TOKEN is valid, but the WebSocket connection failed: {error}. Buttons and "
            "commands need it: allow WebSocket connections to Slack in the firewall or proxy",
        )
    return CheckResult("ok", "SLACK_APP_TOKEN can open a socket")


async def _check_n8n(project: Project) -> CheckResult:
    try:
        client = N8nClient(project)
        await client.check_access()
    except UsageError as error:
        return CheckResult("error", f"[n8n]: {error.message}")
    return CheckResult("ok", f"{client.url} lists its executions")


async def _check_channel(api: SlackApi, channel: str) -> CheckResult:
    test_message = Message.from_spans(
        "dejarun can post here. This is a test, from dejarun bot --check."
    )
    try:
        await api.call_method(
            "chat.postMessage", channel=channel, **test_message.to_payload(), **INERT
        )
    except SlackError as error:
        return _build_error_result(channel, error)
    return CheckResult("ok", f"{channel} took a test message")


def _build_error_result(subject: str, error: SlackError) -> CheckResult:
    return CheckResult(
        "error", f"{subject}: {format_slack_error(error)}", is_transient=error.is_transient
    )
