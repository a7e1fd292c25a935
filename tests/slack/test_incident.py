"""From the alert to a checked fix and a finished run, with each post on the blog once."""

import asyncio
import subprocess
import threading

import pytest

from tests.support.slack.team import EDITOR, OPERATOR

TITLE_FIX = "$json.topic.name", "($json.topic.name ?? $json.topic.title)"
AUTHOR_FIX = "$json.author", "$json.author ?? $json.writer"
ALL_POSTS = [f"Private-{n}" for n in range(5)]


def list_posted_titles(http_server):
    return [post["title"] for post in http_server.posted]


def apply_fixes(file, *fixes):
    for old, new in fixes:
        file.write_text(file.read_text().replace(old, new))


async def apply_patch(team, after):
    """Apply the newest patch message with `git apply`."""
    slack = team.slack
    [*_, message] = await slack.wait_until(
        lambda: [
            m for m in slack.list_private_messages(EDITOR) if "Patch" in m.text and after in m.text
        ]
    )
    patch = message.code_blocks[0] + "\n"
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=team.directory, check=True)


@pytest.fixture
async def at_publish(team, project, blog):
    """The alert of a run that failed at its fourth `publish`, which is now fixed in the file."""
    apply_fixes(blog, TITLE_FIX)
    await project.run(blog)
    apply_fixes(blog, AUTHOR_FIX)
    return await team.wait_for_alert("each/3/publish")


async def test_the_whole_incident(team, slack, project, blog, http_server):
    written = blog.read_text()
    await project.run(blog)
    first = await team.wait_for_alert("blog failed at each/3/title")
    for fact in ("iteration 3", "blog.flow.yaml, line 18", "topic.name is missing"):
        assert fact in first.text
    assert "3 writes already done" in first.text
    assert "topic.name" in first.text.partition("worked:")[2] and "topic.title" in first.text

    assert "Private-3" in (await team.click_control(OPERATOR, first, "Show input")).text
    await team.click_control(
        OPERATOR, first, "Re-run node", "Re-run of each/3/title: still failing"
    )
    fixed = await team.edit_config(first, *TITLE_FIX, "Re-run of each/3/title: fixed")
    assert '"title": "Private-3"' in fixed.text
    await team.click_control(EDITOR, fixed, "Check all iterations", "1 fixed, 3 same")
    assert blog.read_text() == written

    reminder = await team.click_control(OPERATOR, first, "Resume", "A patch is still to be applied")
    assert (await project.find_run("last")).attempt == 1
    await apply_patch(team, TITLE_FIX[1])
    await team.click_control(OPERATOR, reminder, "Resume", "attempt 2: failed")

    second = await team.wait_for_alert("each/3/publish")
    question = await team.edit_config(second, *AUTHOR_FIX, "Send this request?")
    assert all(part in question.text for part in ("publish", "POST", "/posts", '"author": "Bo"'))
    assert list_posted_titles(http_server) == ALL_POSTS[:3]
    sent = await team.click_control(EDITOR, question, "Confirm", "Re-run of each/3/publish: fixed")
    await apply_patch(team, AUTHOR_FIX[1])
    await team.click_control(EDITOR, sent, "Resume", "attempt 3: completed")

    assert list_posted_titles(http_server) == ALL_POSTS
    await slack.wait_until(
        lambda: all("Recovered" in alert.text for alert in slack.list_public_messages())
    )
    assert [alert.controls for alert in slack.list_public_messages()] == [{}, {}]
    await team.wait_for_note(first, f"@{OPERATOR} looked at each/3/title")
    await team.wait_for_note(first, f"@{OPERATOR} resumed run")
    await team.wait_for_note(second, f"@{EDITOR} confirmed the write of each/3/publish")
    await team.wait_for_note(second, "completed")
    public = "".join(m.everything for m in slack.messages if not m.only_for)
    assert not any(value in public for value in ("Private", "Ann", '"Bo', http_server.url))


async def finish_incident(team, alert, http_server):
    await team.click_control(OPERATOR, alert, "Resume", "completed")
    assert list_posted_titles(http_server) == ALL_POSTS


async def test_a_double_click_on_confirm_sends_once(team, slack, at_publish, http_server):
    question = await team.click_control(OPERATOR, at_publish, "Re-run node", "Send this request?")
    clicks = [slack.build_click_envelope(OPERATOR, question, "Confirm") for _ in range(2)]

    await team.wait_for_response(
        OPERATOR, asyncio.gather(*map(slack.deliver_envelope, clicks)), "has been answered"
    )
    await slack.wait_until(lambda: "fixed" in question.text)

    await finish_incident(team, at_publish, http_server)


async def test_a_repeated_envelope_acts_once_even_after_a_restart(
    team, slack, write_workflow, http_server, project
):
    write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {{}}}}}}"
    )
    sent = await slack.send_command(OPERATOR, "run main")
    await slack.deliver_envelope(sent.message)
    await slack.wait_until(
        lambda: any("completed" in m.text for m in slack.list_private_messages(OPERATOR))
    )
    await team.restart_bot()

    await slack.deliver_envelope(sent.message)
    await team.send_command(OPERATOR, "runs", "completed")

    assert len(http_server.posted) == len(await project.runs()) == 1


async def test_a_repeated_confirmation_and_resume_send_once(team, slack, at_publish, http_server):
    question = await team.click_control(OPERATOR, at_publish, "Re-run node", "Send this request?")
    for message, label, done in ((question, "Confirm", "fixed"), (at_publish, "Resume", "complet")):
        envelope = slack.build_click_envelope(OPERATOR, message, label)
        await team.wait_for_response(OPERATOR, slack.deliver_envelope(envelope), done)
        await slack.deliver_envelope(envelope)
    await team.send_command(OPERATOR, "runs")

    assert list_posted_titles(http_server) == ALL_POSTS


async def test_two_users_confirming_at_once_send_once(team, slack, at_publish, http_server):
    people = EDITOR, OPERATOR
    prompt_request = [
        await team.click_control(who, at_publish, "Re-run node", "Send this") for who in people
    ]

    clicks = (
        team.click_control(who, q, "Confirm") for who, q in zip(people, prompt_request, strict=True)
    )
    await asyncio.gather(*clicks)

    assert list_posted_titles(http_server) == ALL_POSTS[:4]
    await finish_incident(team, at_publish, http_server)


async def test_two_users_resuming_at_once_make_one_attempt(
    team, slack, at_publish, http_server, project
):
    clicks = [
        slack.build_click_envelope(who, at_publish, "Resume")
        for who in (EDITOR, OPERATOR, OPERATOR)
    ]

    await asyncio.gather(*map(slack.deliver_envelope, clicks))
    await slack.wait_until(lambda: sum("resumed since" in m.text for m in slack.messages) == 2)

    info = await project.settled("last")
    assert (info.status, info.attempt, list_posted_titles(http_server)) == (
        "completed",
        2,
        ALL_POSTS,
    )


async def test_a_question_can_be_answered_after_a_restart(team, project, blog, http_server):
    apply_fixes(blog, TITLE_FIX)
    await project.run(blog)
    alert = await team.wait_for_alert("each/3/publish")
    question = await team.edit_config(alert, *AUTHOR_FIX, "Send this request?")

    await team.restart_bot()
    await team.click_control(EDITOR, question, "Confirm", "fixed")
    await team.restart_bot()
    await team.click_control(OPERATOR, alert, "Resume", "A patch is still to be applied")
    await apply_patch(team, AUTHOR_FIX[1])

    await finish_incident(team, alert, http_server)


async def test_clicks_are_answered_while_a_slow_re_run_is_going(
    team, slack, project, blog, http_server
):
    await project.run(blog)
    alert = await team.wait_for_alert()
    arrived, release = threading.Event(), threading.Event()
    http_server.routes["/topics"] = lambda _: arrived.set() or (release.wait(60) and [])

    await slack.send_command(EDITOR, "rerun last topics")
    await slack.wait_until(arrived.is_set)
    await team.click_control(OPERATOR, alert, "Show input", "Private-3")
    await slack.wait_until(
        lambda: any("Still working" in m.text for m in slack.list_private_messages(EDITOR))
    )

    result = await team.wait_for_response(EDITOR, asyncio.to_thread(release.set), "Re-run")
    assert "read live" in result.text
