"""The Replay and Find a fix buttons."""

import subprocess

import pytest

from tests.support.demo_incident import FIXES, assert_each_post_sent_once, write_demo_workflow
from tests.support.slack.team import EDITOR, OPERATOR


@pytest.fixture
async def alert(team, project, http_server):
    await project.run(write_demo_workflow(team.directory, http_server))
    return await team.wait_for_alert("each/3/title")


async def apply_patch(team, user, *fragments):
    [*_, message] = await team.slack.wait_until(
        lambda: [
            message
            for message in team.slack.list_private_messages(user)
            if all(text in message.text for text in ("Patch", *fragments))
        ]
    )
    patch = message.code_blocks[0] + "\n"
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=team.directory, check=True)


async def submit_edit(team, message, label, node, containing):
    config = (await team.open_editor(message, label)).fields["config"]
    submission = team.slack.submit_modal(EDITOR, config=config.replace(*FIXES[node]))
    return await team.wait_for_response(EDITOR, submission, containing)


async def test_three_fixes_are_checked_before_one_resume(team, alert, project, http_server):
    request_count = len(http_server.requests)
    title = await submit_edit(team, alert, "Edit and re-run", "title", "each/3/title: fixed")
    replay = await team.click_control(EDITOR, title, "Replay", "still failing")
    assert "each/3/tags" in replay.text and "your edits of title" in replay.text

    tags = await submit_edit(team, replay, "Edit tags", "tags", "Re-run of each/3/tags")
    assert "replay of the draft" in tags.text
    replay = await team.click_control(EDITOR, tags, "Replay", "1 fixed")
    assert '"name": "Platform"' in replay.text
    # Another user's replay has only the file.
    await team.send_command(OPERATOR, "replay last", "still failing")

    question = await submit_edit(team, replay, "Edit publish", "publish", "Send this request?")
    assert "each/3/publish" in question.text and '"author": "Platform"' in question.text
    assert len(http_server.requests) == request_count
    sent = await team.click_control(EDITOR, question, "Confirm", "Re-run of each/3/publish")
    replay = await team.click_control(EDITOR, sent, "Replay", "1 fixed")
    await apply_patch(team, EDITOR, *(new for _, new in FIXES.values()))
    await team.click_control(EDITOR, replay, "Resume", "attempt 2: completed")

    assert_each_post_sent_once(http_server)


async def test_find_a_fix_gives_a_patch_that_gets_the_run_through(team, alert, http_server):
    fix = await team.click_control(OPERATOR, alert, "Find a fix", "Verified fix")
    assert "1 fixed" in fix.text and len(http_server.posted) == 3

    await apply_patch(team, OPERATOR, "topic.title")
    await team.send_command(OPERATOR, "fix last", "No verified fix")
    await team.click_control(OPERATOR, fix, "Resume", "attempt 2: completed")

    assert len(http_server.posted) == 5
    await team.wait_for_note(alert, "searched for a fix")
