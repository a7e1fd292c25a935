"""The fake Slack server rejects the requests that Slack's reference forbids."""

import asyncio

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from tests.support.slack import APP_TOKEN, BOT_TOKEN, FakeSlack, server


def make_plain_text(text):
    return {"type": "plain_text", "text": text}


def make_section(text):
    return {"type": "section", "text": make_plain_text(text)}


def make_actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def make_button(action="go", label="Go", value="1"):
    return {"type": "button", "action_id": action, "text": make_plain_text(label), "value": value}


def make_select(count):
    options = [{"text": make_plain_text("x"), "value": str(n)} for n in range(count)]
    return {"type": "static_select", "options": options}


MODAL = {"type": "modal", "title": make_plain_text("Title"), "blocks": [make_section("x")]}


@pytest.fixture
async def strict():
    async with FakeSlack() as slack:
        slack.client = AsyncWebClient(BOT_TOKEN, base_url=slack.api_url)
        yield slack


async def get_error_code(call):
    with pytest.raises(SlackApiError) as refusal:
        await call
    return refusal.value.response["error"]


async def post_message(slack, *blocks):
    return await slack.client.chat_postMessage(channel="#alerts", text="x", blocks=list(blocks))


async def make_click_payload(slack):
    await post_message(slack, make_actions(make_button()))
    return slack.build_click_envelope("U1", slack.list_public_messages()[0], "Go")["payload"]


@pytest.mark.parametrize(
    "blocks",
    [
        [make_section("x")] * 51,
        [make_section("")],
        [make_section("x" * 3001)],
        [make_section("x" * 3000)] * 5,
        [{"type": "header", "text": make_plain_text("x" * 151)}],
        [make_actions(make_button(), make_button())],
        [make_actions(make_button(label="x" * 76))],
        [make_actions(make_button(value="x" * 2001))],
        [make_actions(*(make_button(str(n)) for n in range(26)))],
        [make_actions(make_select(101))],
        [make_section("x") | {"block_id": "same"}] * 2,
        [{"type": "rich_text", "elements": []}],
    ],
)
async def test_blocks_past_a_limit_are_rejected(strict, blocks):
    assert await get_error_code(post_message(strict, *blocks)) in (
        "invalid_blocks",
        "msg_blocks_too_long",
    )
    assert strict.violations and not strict.messages


async def test_blocks_at_the_limits_pass(strict):
    await post_message(
        strict,
        make_section("x" * 3000),
        make_actions(make_button(value="x" * 2000), make_select(100)),
    )
    assert not strict.violations


async def test_a_second_post_within_a_second_is_rate_limited(strict):
    strict.second = 60
    await post_message(strict, make_section("x"))
    assert await get_error_code(post_message(strict, make_section("x"))) == "ratelimited"


async def test_the_fifty_first_update_in_a_minute_is_rate_limited(strict):
    first = await post_message(strict, make_section("x"))
    where = {"channel": first["channel"], "ts": first["ts"], "text": "y"}
    for _ in range(50):
        await strict.client.chat_update(**where)
    assert await get_error_code(strict.client.chat_update(**where)) == "ratelimited"


async def test_a_trigger_works_once_and_not_late(strict, monkeypatch):
    trigger = (await make_click_payload(strict))["trigger_id"]
    late = strict.build_click_envelope("U1", strict.list_public_messages()[0], "Go")["payload"][
        "trigger_id"
    ]
    open_modal = strict.client.views_open

    await open_modal(trigger_id=trigger, view=MODAL)
    assert (
        await get_error_code(open_modal(trigger_id=trigger, view=MODAL)) == "exchanged_trigger_id"
    )
    monkeypatch.setattr(server, "TRIGGER_SECONDS", 0)
    assert await get_error_code(open_modal(trigger_id=late, view=MODAL)) == "expired_trigger_id"


async def test_a_response_url_works_five_times_and_for_half_an_hour(strict):
    url = (await make_click_payload(strict))["response_url"]
    late = strict.build_click_envelope("U1", strict.list_public_messages()[0], "Go")["payload"][
        "response_url"
    ]
    async with aiohttp.ClientSession() as session:
        statuses = [(await session.post(url, json={"text": "x"})).status for _ in range(6)]
        strict.advance_clock(30 * 60)
        assert (await session.post(late, json={"text": "x"})).status == 404
    assert statuses == [200] * 5 + [404]


async def test_a_missing_acknowledgement_is_a_violation(strict, monkeypatch):
    monkeypatch.setattr(server, "ACK_SECONDS", 0.01)
    url = (await strict.client.apps_connections_open(app_token=APP_TOKEN))["url"]
    async with aiohttp.ClientSession() as session, session.ws_connect(url):
        with pytest.raises(asyncio.TimeoutError):
            await strict.send_command("U1", "help")
    assert strict.violations == ["no acknowledgement within 3 s"]
