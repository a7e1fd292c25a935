import asyncio
import contextlib
from dataclasses import dataclass

import pytest

from dejarun import HistoryError
from dejarun_bot.slack.blocks import Message
from dejarun_bot.slack.outbox import Outbox


@dataclass
class Note:
    key: str
    channel: str = "#alerts"
    channel_id: str | None = None
    replaces: str | None = None
    thread: str | None = None
    owed: bool = True
    failing_records: int = 0

    async def build_message(self):
        return Message.from_spans(self.key)

    async def mark_delivered(self, channel, ts):
        if self.failing_records:
            self.failing_records -= 1
            raise HistoryError("The disk is full.")
        self.channel_id, self.replaces, self.owed = channel, ts, False


@contextlib.asynccontextmanager
async def run_outbox(api, notes):
    async def list_pending():
        return [note for note in notes if note.owed]

    task = asyncio.create_task(Outbox(api, list_pending).run())
    yield
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("fault", [429, 500, "drop", "not_in_channel", "internal_error"])
async def test_a_refused_post_arrives_later_and_once(slack, api, fault):
    notes = [Note(str(n)) for n in range(5)]
    slack.inject_faults("chat.postMessage", None, fault, fault)

    async with run_outbox(api, notes):
        await slack.wait_until(lambda: not any(note.owed for note in notes))

    assert sorted(message.text for message in slack.list_public_messages()) == list("01234")


async def test_a_channel_that_refuses_holds_up_no_other(slack, api, caplog):
    async with run_outbox(api, [Note("stuck", "#elsewhere"), Note("free")]):
        await slack.wait_until(
            lambda: slack.list_public_messages() and "/invite @dejarun" in caplog.text
        )
        slack.member_of.add("C0ELSE")
        await slack.wait_until(lambda: slack.list_public_messages("#elsewhere"))


async def test_a_deleted_message_is_posted_again_when_it_changes(slack, api):
    async with run_outbox(api, [Note("changed", channel_id="C0ALERTS", replaces="1.0")]):
        [message] = await slack.wait_until(slack.list_public_messages)
    assert message.text == "changed"


async def test_blocks_that_slack_will_not_take_give_way_to_the_summary(slack, api):
    slack.inject_faults("chat.postMessage", "invalid_blocks")
    async with run_outbox(api, [Note("a < b")]):
        [message] = await slack.wait_until(slack.list_public_messages)
    assert (message.blocks, message.text) == ([], "a < b")


async def test_a_history_that_cannot_be_written_does_not_repeat_a_post(slack, api):
    note = Note("once", failing_records=2)
    async with run_outbox(api, [note]):
        await slack.wait_until(lambda: not note.owed)
    assert len(slack.list_public_messages()) == 1
