"""The language server repeats no write unasked, and executes no stale module."""

import threading

import pytest

from tests.editors.editor import run_dejarun
from tests.support.doubts import append_comment, write_workflow_with_doubt
from tests.support.lsp_client import NO_ANSWER
from tests.support.polling import wait_until
from tests.support.runs import edit_file

RERUN = "Re-run node with this file's config"


@pytest.fixture
def post_node(http_server):
    return f"{{type: http, config: {{method: POST, url: '{http_server.url}', json: a}}}}"


def wait_for_message(editor, text):
    editor.wait_for_message("window/showMessage", lambda params: text in params["message"])


def test_a_double_click_on_run_starts_one_run(editor, write_workflow, http_server, post_node):
    buffer = editor.open(write_workflow(f"post: {post_node}"))
    buffer.list_lenses()
    params = {"command": "dejarun.run", "arguments": [{"uri": buffer.uri}]}
    clicks = [editor.start("workspace/executeCommand", params) for _ in range(2)]

    assert clicks[0].result(30)["status"] == "completed"
    clicks[1].result(30)
    assert http_server.posted == ["a"]

    wait_until(lambda: buffer.execute_command("run"))  # accepted after the double-click interval
    assert http_server.posted == ["a", "a"]


def test_run_is_refused_while_the_previous_run_executes(
    editor, write_workflow, http_server, post_node
):
    may_reply = threading.Event()
    http_server.routes["/"] = lambda _: {"ok": may_reply.wait(30)}
    buffer = editor.open(write_workflow(f"post: {post_node}"))
    first_click = buffer.start_lens(None, "Run")
    wait_until(lambda: http_server.posted)

    refusal = wait_until(lambda: buffer.execute_command("run"))
    may_reply.set()

    assert "still executing" in refusal["error"]["message"]
    assert (first_click.result(30)["status"], http_server.posted) == ("completed", ["a"])


@pytest.mark.parametrize("is_confirmed", [False, True])
@pytest.mark.parametrize("writer", ["post", "sub/post"])
def test_run_up_to_here_asks_before_a_write(
    editor, write_workflow, http_server, post_node, writer, is_confirmed
):
    write_workflow(f"post: {post_node}", "sub")
    call_node = "sub: {type: call, config: {workflow: sub.flow.yaml}}"
    first_node = f"post: {post_node}" if writer == "post" else call_node
    buffer = editor.open(write_workflow(f"{first_node}\ntarget: {{type: set}}\nlater: {post_node}"))
    editor.answers["dejarun/confirm"] = lambda _: is_confirmed

    buffer.execute_action("target", "Run up to here")

    assert editor.wait_for_message("dejarun/confirm")["detail"].endswith(f"can write: {writer}.")
    assert http_server.posted == ["a"] * is_confirmed


def test_a_late_confirmation_is_reported_as_expired(
    editor, write_workflow, project_directory, http_server, post_node
):
    (project_directory / "dejarun.toml").write_text("[limits]\nconfirmation_seconds = 0.1")
    run_dejarun("run", file := write_workflow(f"post: {post_node}"))
    has_expired = threading.Event()
    editor.answers["dejarun/confirm"] = lambda _: has_expired.wait(30)

    editor.open(file).click_lens("post", RERUN)
    has_expired.set()

    wait_for_message(editor, "had expired")
    assert http_server.posted == ["a"]


def test_an_unanswered_prompt_does_not_block_the_next_run(
    editor, write_workflow, http_server, post_node
):
    buffer = editor.open(write_workflow(f"post: {post_node}"))
    answers = iter([NO_ANSWER, True])
    editor.answers["dejarun/confirm"] = lambda _: next(answers)
    first_click = buffer.start_action("post", "Run up to here")
    editor.wait_for_message("dejarun/confirm")
    buffer.replace("json: a", "json: b")

    result = buffer.execute_action("post", "Run up to here")
    assert result["status"] == "completed"
    assert (first_click.result(30), http_server.posted) == (None, ["b"])


def test_an_answer_is_void_if_the_file_changes_during_the_prompt(
    editor, write_workflow, http_server
):
    run_dejarun("run", file := write_workflow_with_doubt(write_workflow, http_server))

    def edit_and_choose_retry(params):
        append_comment(file)
        return [choice["label"] for choice in params["choices"]].index("Send it again")

    editor.answers["dejarun/pick"] = edit_and_choose_retry
    editor.open(file).click_lens(None, "Resume")

    wait_for_message(editor, "has changed since you were asked")
    assert http_server.posted == ["a", "b"]


def test_a_module_is_executed_as_it_is_saved(editor, write_workflow, project_directory):
    buffer = editor.open(write_workflow("module: {type: ./version.js}"))
    buffer.wait_for_diagnostic("no module")
    module = project_directory / "version.js"
    module.write_text(
        "export const sideEffects = 'pure'; export function execute() { return {version: 1} }"
    )
    editor.queue_choices("One empty item")
    assert buffer.execute_command("run")["output"] == [{"json": {"version": 1}}]
    editor.wait_for_message("dejarun/historyChanged")
    buffer.execute_command("rerun", step="module")

    edit_file(module, "version: 1", "version: 2")

    [result] = buffer.execute_command("rerun", step="module")["results"]
    assert result["outputs"]["main"] == [{"json": {"version": 2}}]
