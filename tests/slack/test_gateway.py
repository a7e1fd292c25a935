import asyncio
import contextlib
import threading

import pytest

from dejarun_bot.slack import gateway
from dejarun_bot.slack.responder import Responder
from dejarun_bot.slack.routes import Route
from tests.support.slack import APP_TOKEN


async def accept_submission(_):
    return {}


@contextlib.asynccontextmanager
async def connect_gateway(slack, receive):
    link = gateway.Gateway(
        slack.api_url, APP_TOKEN, lambda _: Route(), receive, accept_submission, second=slack.second
    )
    task = asyncio.create_task(link.run())
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.mark.parametrize("politely", [True, False])
async def test_commands_arrive_again_after_the_socket_drops(slack, politely):
    received = []
    async with connect_gateway(slack, received.append):
        await slack.send_command("U1", "one")
        await slack.drop_sockets(politely=politely)
        await slack.send_command("U1", "two")
        await slack.wait_until(lambda: len(received) == 2)
    assert [interaction.value for interaction in received] == ["one", "two"]


async def test_a_socket_that_fails_to_open_is_replaced(slack, monkeypatch):
    monkeypatch.setattr(gateway, "_RECONNECT_TIMEOUT_SECONDS", 5)
    slack.inject_faults("socket", "refuse")
    received = []
    async with connect_gateway(slack, received.append):
        await slack.send_command("U1", "help")
        await slack.wait_until(lambda: received)


async def test_settings_of_another_slack_app_in_the_environment_change_nothing(slack, monkeypatch):
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "secret")
    received = []
    async with connect_gateway(slack, received.append):
        await slack.send_command("U1", "help")
        await slack.wait_until(lambda: received)


async def test_commands_are_acknowledged_while_the_bots_event_loop_is_blocked(slack):
    blocked, release = threading.Event(), threading.Event()

    def block_handler(_):
        blocked.set()
        release.wait(30)

    async def run_gateway():
        async with connect_gateway(slack, block_handler):
            await asyncio.to_thread(release.wait, 30)

    thread = asyncio.create_task(asyncio.to_thread(asyncio.run, run_gateway()))
    try:
        await slack.send_command("U1", "first")
        await slack.wait_until(blocked.is_set)
        await slack.send_command("U1", "second")
    finally:
        release.set()
        await thread
    assert len(slack.ack_times) == 2


async def test_answers_stay_private_when_the_response_url_is_exhausted_or_failing(slack, api):
    received = []
    async with connect_gateway(slack, received.append):
        await slack.send_command("U1", "first")
        await slack.send_command("U1", "second")
        await slack.wait_until(lambda: len(received) == 2)

    replies = Responder(api, received[0])
    for number in range(7):
        await replies.send_text(str(number))
    slack.inject_faults("response_url", 503)
    await Responder(api, received[1]).send_text("7")

    assert [message.text for message in slack.list_private_messages("U1")] == list("01234567")
    assert slack.list_public_messages() == []
