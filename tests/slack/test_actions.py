"""Buttons, questions and commands, one at a time."""

import asyncio
import subprocess

import pytest

from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.slack.team import EDITOR, OPERATOR, STRANGER

HOSTILE = "<!channel> <@U0EDITOR> <http://a.test|b> http://a.test ``` `x` *y* &amp;"


@pytest.fixture
def sender(write_workflow, http_server):
    return write_workflow(f"""
        variables: {{to: /x}}
        nodes:
          start: {{type: manual}}
          send:
            type: http
            config:
              method: POST
              url: "{{{{ '{http_server.url}' + $vars.to }}}}"
              json: {{text: "={{{{ $json.text ?? 'one' }}}}"}}
    """)


@pytest.fixture
async def refused(team, project, sender, http_server):
    """The alert of a run whose write was rejected. The server accepts writes again."""
    http_server.routes["/x"] = Response(500)
    await project.run(sender)
    http_server.routes.clear()
    http_server.requests.clear()
    return await team.wait_for_alert()


@pytest.fixture
async def question(team, refused):
    return await team.click_control(OPERATOR, refused, "Re-run node", "Send this request?")


@pytest.fixture
async def blog_alert(team, project, blog):
    await project.run(blog)
    return await team.wait_for_alert()


async def test_cancel_sends_nothing_and_consumes_the_confirmation(
    team, slack, refused, question, http_server
):
    late = slack.build_click_envelope(OPERATOR, question, "Confirm")
    await team.click_control(OPERATOR, question, "Cancel", "sent nothing")
    await team.wait_for_response(OPERATOR, slack.deliver_envelope(late), "has been answered")
    await team.wait_for_note(refused, "chose not to send")
    assert http_server.requests == [] and question.controls == {}


async def test_a_confirmation_belongs_to_the_user_who_asked(team, slack, question, http_server):
    await team.wait_for_response(
        EDITOR,
        slack.deliver_envelope(slack.build_click_envelope(EDITOR, question, "Confirm")),
        "another user",
    )
    assert http_server.requests == []
    await team.click_control(OPERATOR, question, "Confirm", "fixed")


async def test_a_confirmation_expires(team, refused, http_server):
    team.write_settings("[limits]\nconfirmation_seconds = 0")
    await team.restart_bot()
    question = await team.click_control(OPERATOR, refused, "Re-run node", "Send this request?")
    await team.click_control(OPERATOR, question, "Confirm", "has expired")
    assert http_server.requests == []


async def test_a_confirmation_is_void_once_the_request_changes(team, question, sender, http_server):
    sender.write_text(sender.read_text().replace("'one'", "'two'"))
    await team.click_control(OPERATOR, question, "Confirm", "The request has changed")
    assert http_server.requests == []


async def test_an_undeclared_node_gets_a_warning_and_a_pure_one_none(
    team, project, write_workflow, project_directory
):
    (project_directory / "mine.js").write_text("export async function execute() { return {a: 1} }")
    await project.run(
        write_workflow("mine: {type: ./mine.js}\npure: {type: set, config: {fields: {b: 2}}}")
    )

    undeclared = await team.send_command(OPERATOR, "rerun last mine", "Re-run of mine: same")
    pure = await team.send_command(OPERATOR, "rerun last pure", "Re-run of pure: same")

    assert "does not declare" in undeclared.text and "does not declare" not in pure.text
    assert "Confirm" not in undeclared.controls | pure.controls


@pytest.mark.parametrize(("choice", "posts"), [("Retry", 2), ("Skip", 1)])
async def test_a_write_in_doubt_offers_retry_or_skip(
    team, project, sender, http_server, choice, posts
):
    http_server.routes["/x"] = DISCONNECT
    await project.run(sender)
    http_server.routes.clear()
    alert = await team.wait_for_alert("has a write in doubt")

    question = await team.click_control(
        OPERATOR, alert, "Retry or skip", "may or may not have happened"
    )
    assert '"text": "one"' in question.text
    await team.click_control(OPERATOR, question, choice, "completed")

    assert len(http_server.posted) == posts
    await team.wait_for_note(alert, "the writes in doubt")


async def test_a_late_retry_does_not_answer_a_newer_doubt(team, project, sender, http_server):
    http_server.routes["/x"] = DISCONNECT
    await project.run(sender)
    alert = await team.wait_for_alert()
    prompt_request = [
        await team.click_control(who, alert, "Retry or skip") for who in (EDITOR, OPERATOR)
    ]

    await team.click_control(EDITOR, prompt_request[0], "Retry", "attempt 2: failed")
    await team.click_control(OPERATOR, prompt_request[1], "Retry", "resumed since")

    assert len(http_server.posted) == 2


async def test_a_resume_asks_when_the_request_differs_from_what_a_re_run_sent(
    team, refused, question, sender, http_server
):
    await team.click_control(OPERATOR, question, "Confirm", "fixed")
    sender.write_text(sender.read_text().replace("'one'", "'two'"))
    await team.click_control(OPERATOR, refused, "Resume", "attempt 2: failed")

    prompt_request = await team.click_control(
        OPERATOR, await team.wait_for_alert("needs a decision"), "Resume"
    )
    await team.click_control(OPERATOR, prompt_request, "Keep what was sent", "completed")

    assert http_server.posted == [{"text": "one"}]


async def test_a_resume_that_repeats_a_write_asks_and_is_void_after_an_edit(
    team, project, sender, http_server
):
    await project.run(sender)
    stale = await team.send_command(OPERATOR, "resume last —from send", "would repeat 1 write")
    sender.write_text(sender.read_text().replace("'one'", "'two'"))
    await team.click_control(OPERATOR, stale, "Confirm", "has changed since you were asked")

    fresh = await team.send_command(OPERATOR, "resume last --from send", "would repeat 1 write")
    await team.click_control(OPERATOR, fresh, "Confirm", "completed")

    assert http_server.posted == [{"text": "one"}, {"text": "two"}]


@pytest.fixture
def gated(write_workflow, http_server):
    return write_workflow(f"""
        each:
          type: loop
          nodes:
            ask: {{type: approval, config: {{message: "Send {{{{ $json.n }}}}?"}}}}
            send: {{type: http, config: {{method: POST, url: "{http_server.url}", json: "=$json"}}}}
    """)


async def test_an_approval_holds_for_one_step_once(team, slack, project, gated, http_server):
    await project.run(gated, [{"n": 1}, {"n": 2}])
    first = await team.wait_for_alert("waits for approval at each/0/ask")
    assert "iteration 0 · main.flow.yaml, line 6" in first.text
    await team.click_control(OPERATOR, first, "Show input", "Send 1?")
    clicks = [
        slack.build_click_envelope(who, first, "Approve") for who in (OPERATOR, EDITOR, EDITOR)
    ]

    await asyncio.gather(*map(slack.deliver_envelope, clicks[:2]))
    second = await team.wait_for_alert("each/1/ask")
    await team.wait_for_response(
        EDITOR, slack.deliver_envelope(clicks[2]), "is not waiting for the approval"
    )
    await team.click_control(OPERATOR, second, "Reject", f"Rejected by slack:{OPERATOR}")

    assert http_server.posted == [{"n": 1}]
    await team.wait_for_note(second, f"@{OPERATOR} rejected each/1/ask")
    await slack.wait_until(lambda: not first.controls and not second.controls)
    assert not any(message.live_markup for message in slack.messages)


async def test_the_iteration_picker_reaches_every_iteration(team, project, write_workflow):
    file = write_workflow("""
        outer:
          type: loop
          config: {batch: 125}
          nodes:
            inner:
              type: loop
              nodes:
                half: {type: set, config: {fields: {half: "={{ $json.n.valueOf() / 2 }}"}}}
    """)
    await project.run(file, [{"n": n} for n in range(249)] + [{}])

    menu = await team.click_control(
        OPERATOR, await team.wait_for_alert(), "Pick iteration", "201 to 250 of 250"
    )
    assert menu.options("Choose the iteration")[-1] == "1/124: failed"
    await team.click_control(OPERATOR, menu, "Previous", "151 to 200")
    step = await team.click_control(
        OPERATOR, menu, "Choose the iteration", '"n": 157', choose="1/32:"
    )
    await team.click_control(OPERATOR, step, "Re-run node", "Re-run of outer/1/inner/32/half: same")


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ("fields:\n  title: [", "Line 2"),
        ("fields:\n  a: 1\nfeilds: {}", "Line 3"),
        ("fields:\n  a: 1\n  title: ={{ 1 + }}", "Line 3"),
        ("fields:\n  title: ={{ $('nobody').item }}", "nobody"),
        ("just words", "config"),
    ],
)
async def test_an_error_in_an_edit_is_shown_at_the_field(team, slack, blog_alert, config, error):
    await team.open_editor(blog_alert)
    sent = await slack.submit_modal(EDITOR, config=config)
    assert error in sent.ack["errors"]["config"]


async def test_an_edit_that_fails_gives_no_patch_and_can_be_taken_up_again(team, slack, blog_alert):
    result = await team.edit_config(blog_alert, "topic.name", "topic.nmae", "still failing")
    modal = await team.open_editor(result, "Edit again")
    assert "topic.nmae" in modal.fields["config"]
    assert not any("Patch" in message.text for message in slack.list_private_messages(EDITOR))


async def test_a_draft_that_fixes_one_iteration_and_breaks_others_says_so(team, blog_alert):
    result = await team.edit_config(blog_alert, "topic.name", "topic.title", "fixed")
    for label in ("Check all iterations", "Check last 20 runs"):
        await team.click_control(EDITOR, result, label, "Re-run of title: 1 fixed, 3 broken")
    await team.wait_for_note(blog_alert, "with an edited config: 1 fixed, 3 broken")
    await team.send_command(OPERATOR, "rerun last --all", "3 same, 1 still failing")


async def test_a_changed_output_is_shown_as_a_diff(team, blog_alert, blog):
    blog.write_text(blog.read_text().replace("trim()", "trim().toUpperCase()"))
    result = await team.send_command(OPERATOR, "rerun last each/0/title", "changed")
    assert result.code_blocks == ['- main[0].title: "Private-0"\n+ main[0].title: "PRIVATE-0"']


@pytest.mark.parametrize("saved", ["crlf", "no final newline", "called"])
async def test_the_patch_applies_however_the_file_was_saved(
    team, project, write_workflow, project_directory, saved
):
    file = main = write_workflow(
        "it:\n  type: set\n  config:\n    fields:\n      a: =$json.gone\n", name="it"
    )
    if saved == "called":
        main = write_workflow("sub: {type: call, config: {workflow: it.flow.yaml}}")
    text = file.read_bytes()
    file.write_bytes(text.replace(b"\n", b"\r\n") if saved == "crlf" else text.rstrip())
    await project.run(main)

    patch = await team.edit_config(await team.wait_for_alert(), "=$json.gone", "1", "Patch")
    command = patch.text.partition("pass it to ")[2].partition(".\n")[0]
    subprocess.run(
        command.split(), input=patch.code_blocks[0] + "\n", text=True, cwd=project_directory
    )

    assert (await project.run(main)).output[0].json == {"a": 1}


async def test_resume_can_go_ahead_without_the_patch(team, blog_alert):
    await team.edit_config(blog_alert, "topic.name", "topic.title", "Patch")
    reminder = await team.click_control(OPERATOR, blog_alert, "Resume", "still to be applied")
    await team.click_control(OPERATOR, reminder, "Resume without it", "attempt 2: failed")


async def test_a_config_too_long_for_a_field_is_not_offered_cut(team, project, write_workflow):
    await project.run(write_workflow(f"it: {{type: fail, config: {{message: {'x' * 3000}}}}}"))
    modal = await team.open_editor(await team.wait_for_alert())
    assert modal.fields == {} and "dejarun pull" in modal.text


@pytest.mark.parametrize("text", [HOSTILE, HOSTILE + "😀語" * 2**18], ids=["markup", "a megabyte"])
async def test_data_and_errors_stay_text_and_fit(
    team, slack, project, write_workflow, sender, http_server, text
):
    http_server.routes["/x"] = Response(500)
    await project.run(sender, {"text": text})
    question = await team.send_command(OPERATOR, "rerun last", "Send this request?")
    name = "name: <!channel> `*`\nnodes:\n  start: {type: manual}\n"
    await project.run(
        write_workflow(name + "  it: {type: fail, config: {message: =$json.v}}"), {"v": text}
    )
    alert = await team.wait_for_alert("<!channel> `*` failed")

    views = [
        await team.click_control(OPERATOR, alert, label) for label in ("Show input", "Re-run node")
    ]

    for view in [*views, question, await team.send_command(OPERATOR, "show last")]:
        assert HOSTILE in view.text
        assert ("Shortened to fit" in view.text) == (text != HOSTILE)
    assert not any(message.live_markup for message in slack.messages)


async def test_a_secret_in_the_file_or_in_a_command_is_not_shown(
    team, slack, project, write_workflow
):
    token = project.services.secrets.get_variable("SLACK_APP_TOKEN")
    file = write_workflow("it: {type: set, config: {fields: {a: later, b: =$json.c}}}")
    await project.run(file)
    file.write_text(file.read_text().replace("later", token))
    alert = await team.wait_for_alert()

    modal = await team.open_editor(alert)
    await team.click_control(OPERATOR, alert, "Re-run node")
    await team.wait_for_response(
        EDITOR, slack.submit_modal(EDITOR, config="fields: {b: 1}"), "Patch"
    )
    await team.send_command(OPERATOR, f"show {token}")

    assert not any(token in message.everything for message in [modal, *slack.messages])


async def test_unauthorized_users_change_nothing_and_see_the_required_role(
    team, project, refused, http_server
):
    attempts = [
        *(
            team.click_control(STRANGER, refused, label, team="T0OTHER")
            for label in refused.controls
        ),
        *(team.send_command(STRANGER, text) for text in ("runs", "show last send", "resume last")),
        *(team.send_command(STRANGER, text) for text in ("rerun last", "run main", "cancel last")),
    ]
    for attempt in attempts:
        refusal = await attempt
        assert f"add your user id {STRANGER} to operators under [slack]" in refusal.text

    assert [(run.status, run.attempt) for run in await project.runs()] == [("failed", 1)]
    assert (
        http_server.requests == []
        and team.slack.modals == {}
        and team.slack.list_thread_messages(refused) == []
    )


async def test_only_editors_supply_config_or_variables(team, refused, http_server):
    await team.click_control(OPERATOR, refused, "Edit and re-run", f"{OPERATOR} to editors")
    for text in ("run main", "rerun last", "resume last"):
        await team.send_command(OPERATOR, f"{text} --var to=/y", f"{OPERATOR} to editors")
    assert http_server.requests == [] and team.slack.modals == {}

    await team.send_command(EDITOR, "resume last —var to=“/y”", "completed")
    assert [request.path for request in http_server.requests] == ["/y"]


async def test_an_editor_who_is_removed_cannot_finish_what_they_began(
    team, slack, refused, http_server
):
    question = await team.edit_config(refused, "'one'", "'two'", "Send this request?")
    await team.open_editor(refused)
    team.write_settings(editors=(), operators=(EDITOR,))
    await team.restart_bot()

    await team.click_control(EDITOR, question, "Confirm", "to editors")
    assert "editors" in (await slack.submit_modal(EDITOR)).ack["errors"]["config"]
    assert http_server.requests == []


async def test_by_default_nobody_may_act(idle_team, slack, project_directory):
    (project_directory / "dejarun.toml").write_text(
        f"[slack]\nchannel='#alerts'\napi_url='{slack.api_url}'"
    )
    await idle_team.start_bot()
    await idle_team.send_command(EDITOR, "runs", "to operators")
    await idle_team.send_command(EDITOR, "help", "/dejarun resume RUN")


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("runs blog --failed", "failed     blog"),
        ("runs nothing", "no such runs"),
        ("*show last-failed*", "failed     each/3/title"),
        ("show last titel", "did you mean title?"),
        ("show ffffffff", "Try /dejarun runs"),
        ("rnu blog", "did you mean run?"),
        ("run blgo", "did you mean blog?"),
        ("run ../other.flow.yaml", "There is no workflow"),
        ("cancel last", "already failed"),
    ],
)
async def test_commands_answer_privately_in_any_channel(team, slack, blog_alert, text, reply):
    await team.send_command(OPERATOR, text, reply, channel="#elsewhere")
    assert slack.list_public_messages("#elsewhere") == []


async def test_a_run_can_be_started_canceled_and_resumed(team, project, write_workflow):
    file = write_workflow("nap: {type: wait, config: {seconds: 1h}}")
    await team.send_command(
        OPERATOR, "run <http://main.flow.yaml|main.flow.yaml>", "You started run"
    )
    ended = await team.send_command(OPERATOR, "cancel last", ": canceled")
    file.write_text(file.read_text().replace("1h", "0"))
    await team.click_control(OPERATOR, ended, "Resume", "attempt 2: completed")


async def test_a_resume_cut_short_by_a_restart_can_be_resumed_again(team, project, write_workflow):
    file = write_workflow("it: {type: set, config: {fields: {a: =$json.b}}}")
    await project.run(file)
    alert = await team.wait_for_alert()
    write_workflow("it: {type: wait, config: {seconds: 1h}}")
    await team.click_control(OPERATOR, alert, "Resume", "You resumed")
    await team.slack.wait_until(lambda: not alert.controls)

    await team.restart_bot()
    await team.wait_for_note(alert, "The bot was stopped")
    await team.slack.wait_until(lambda: "Resume" in alert.controls)
    write_workflow("it: {type: wait, config: {seconds: 0}}")
    await team.click_control(OPERATOR, alert, "Resume", "attempt 3: completed")
