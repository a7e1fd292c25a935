import pytest

from dejarun import NeedsDecision


@pytest.fixture
def announce(write_workflow):
    def write_post_workflow(more="", channel="#alerts"):
        config = f"channel: '{channel}', text: '={{{{ $json.text }}}}', {more}"
        return write_workflow(f"tell: {{type: slack.post, config: {{{config}}}}}")

    return write_post_workflow


async def test_data_stays_text_and_only_the_file_mentions(slack, project, announce):
    text = "<!channel> *a* & <http://a.test|b>"
    result = await project.run(announce("mention: [here, U0EDITOR, S0TEAM]"), {"text": text})

    [message] = slack.list_public_messages()
    assert [e for e in message.blocks[0]["elements"][0]["elements"] if e.get("text") != " "] == [
        {"type": "broadcast", "range": "here"},
        {"type": "user", "user_id": "U0EDITOR"},
        {"type": "usergroup", "usergroup_id": "S0TEAM"},
        {"type": "text", "text": text},
    ]
    assert message.body["text"] == (
        "<!here> <@U0EDITOR> <!subteam^S0TEAM> &lt;!channel&gt; *a* &amp; &lt;http://a.test|b&gt;"
    )
    assert not any(message.body[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media"))
    assert result.output[0].json == {
        "text": text,
        "slack": {"channel": "C0ALERTS", "ts": message.ts},
    }


async def test_it_keeps_to_the_rate_and_honours_retry_after(slack, project, announce):
    slack.second = 1
    slack.inject_faults("chat.postMessage", 429)
    await project.run(announce("thread: '1.5'"), [{"text": "a"}, {"text": "b"}])
    assert [(m.text, m.thread) for m in slack.messages] == [("a", "1.5"), ("b", "1.5")]


async def test_a_refusal_says_what_to_do_and_can_be_resumed(slack, project, announce):
    result = await project.run(announce(channel="#elsewhere"), {"text": "a"})
    assert "/invite" in result.error.message and "not_in_channel" in result.error.summary

    slack.member_of.add("C0ELSE")
    await (await project.resume(result.run)).result()
    assert len(slack.list_public_messages("#elsewhere")) == 1


@pytest.mark.parametrize("fault", ["lose_reply", "internal_error", 504])
async def test_a_post_that_may_have_arrived_is_not_sent_again(slack, project, announce, fault):
    slack.inject_faults("chat.postMessage", fault)
    result = await project.run(announce(), {"text": "a"})
    with pytest.raises(NeedsDecision):
        await project.resume(result.run)
    assert len(slack.calls) == 1


async def test_a_re_run_asks_first_and_shows_no_token(slack, project, announce):
    result = await project.rerun(announce(), "tell", input={"text": "a"})
    assert result.confirmation.requests == [{"channel": "#alerts", "text": "a"}]
    assert slack.calls == []


@pytest.mark.parametrize("text", ["x" * 4001, "&" * 801], ids=["plain", "escaped"])
async def test_text_that_slack_would_split_is_refused(slack, project, announce, text):
    result = await project.run(announce(), {"text": text})
    assert "4,000" in result.error.message and slack.calls == []


async def test_text_at_the_length_limit_is_one_message(slack, project, announce):
    await project.run(announce(), {"text": "x" * 4000})
    assert [message.text for message in slack.list_public_messages()] == ["x" * 4000]


async def test_private_channel_error_advises_the_id(slack, project, announce):
    slack.private_channels.add("C0BLOG")
    result = await project.run(announce(channel="#blog"), {"text": "a"})
    assert "give its id" in result.error.message
    slack.advance_clock(1)
    assert (await project.run(announce(channel="C0BLOG"), {"text": "a"})).error is None
