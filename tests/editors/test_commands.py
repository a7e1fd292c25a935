"""The commands that code lenses execute."""

import json
import threading
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from tests.editors import incident
from tests.editors.editor import Editor, run_dejarun
from tests.editors.incident import BROKEN, MENDED
from tests.support.fake_http_server import DISCONNECT
from tests.support.lsp_client import NO_ANSWER, LspError
from tests.support.polling import wait_until

RERUN = "Re-run node with this file's config"


def get_pane_texts(editor, title):
    panes = editor.wait_for_message("dejarun/show", lambda sent: title in sent["title"])["panes"]
    return [pane["text"] for pane in panes]


def test_lenses_show_each_node_status(blog):
    assert any("✗ failed at each/3/title" in title for title in blog.list_lenses())
    assert next(iter(blog.list_lenses("topics"))).startswith("✓ 5 items · ")
    assert next(iter(blog.list_lenses("title"))).startswith("✗ failed")


def test_a_rerun_uses_the_unsaved_draft_and_gives_what_the_command_line_would(
    editor, own_blog, http_server
):
    requests, history = len(http_server.requests), incident.read_stored_steps(own_blog.file.parent)
    result = own_blog.replace(BROKEN, MENDED).click_lens("title", RERUN)

    recorded, again = get_pane_texts(editor, "Re-run of each/3/title: fixed")
    assert "is missing" in recorded
    assert '"title": "Time travel"' in again
    assert (len(http_server.requests), incident.read_stored_steps(own_blog.file.parent)) == (
        requests,
        history,
    )
    own_blog.file.write_text(own_blog.text)
    assert result == json.loads(run_dejarun("rerun", own_blog.file, "title", "--json").stdout)


def test_a_writing_node_asks_first_and_sends_exactly_what_was_shown(editor, own_blog, http_server):
    own_blog.replace(BROKEN, MENDED)
    editor.answers["dejarun/confirm"] = lambda _: True
    own_blog.replace("$json.title", "Math.random()").click_lens("publish", RERUN)

    [question] = editor.list_received("dejarun/confirm")
    assert "each/3/publish" in question["message"]
    assert len(http_server.posted) == 4
    assert repr(http_server.posted[-1]["title"]) in question["detail"]
    assert f"{http_server.url}/posts" in question["detail"]


@pytest.mark.parametrize("answer", [False, None, "true"])
def test_anything_but_yes_sends_nothing(editor, own_blog, http_server, answer):
    own_blog.replace(BROKEN, MENDED)
    editor.answers["dejarun/confirm"] = lambda _: answer
    result = own_blog.click_lens("publish", RERUN)
    assert result["results"][0]["status"] == "needs-confirmation"
    assert len(http_server.posted) == 3


def test_an_unanswered_question_sends_nothing_and_holds_nothing_up(editor, own_blog, http_server):
    own_blog.replace(BROKEN, MENDED)
    editor.answers["dejarun/confirm"] = lambda _: NO_ANSWER
    waiting = own_blog.start_lens("publish", RERUN)
    editor.wait_for_message("dejarun/confirm")
    assert own_blog.move_cursor("ty$0pe").get_hover()
    editor.send_notification("$/cancelRequest", {"id": waiting.id})
    with pytest.raises(LspError, match="-32800"):
        waiting.result(30)
    assert len(http_server.posted) == 3


def test_a_double_click_confirmed_twice_sends_once(editor, own_blog, http_server):
    own_blog.replace(BROKEN, MENDED)
    both_asked = threading.Barrier(2)
    editor.answers["dejarun/confirm"] = lambda _: both_asked.wait(30) >= 0
    for click in [own_blog.start_lens("publish", RERUN) for _ in range(2)]:
        click.result(30)
    assert len(http_server.posted) == 4


def test_a_plain_lsp_editor_gets_the_question_and_a_diff_that_is_gone_at_exit(
    project_directory, http_server
):
    file = incident.write_blog(project_directory, http_server)
    incident.run_to_failure(file)
    with Editor(abilities={}) as plain:
        plain.answers["window/showMessageRequest"] = lambda prompt_request: prompt_request[
            "actions"
        ][-1]
        buffer = plain.open(file).replace("$json.title", "'Again'")
        buffer.execute_command("rerun", step="each/2/publish")
        uri = plain.wait_for_message("window/showDocument")["uri"]
        diff = Path(url2pathname(urlparse(uri).path))
        [question] = plain.list_received("window/showMessageRequest")
        assert [action["title"] for action in question["actions"]] == ["Cancel", "Send"]
        assert '+      "title": "Again",' in diff.read_text().splitlines()
        assert not diff.stat().st_mode & 0o277
    assert not diff.parent.exists()


def test_an_undeclared_node_runs_with_a_warning(editor, write_workflow, project_directory):
    (project_directory / "m.js").write_text("export function execute() { return [{ ran: true }] }")
    file = write_workflow("m:\n  type: ./m.js\n")
    run_dejarun("run", file)
    result = editor.open(file).click_lens("m", RERUN)
    assert result["results"][0]["outputs"]["main"] == [{"json": {"ran": True}}]
    assert (
        editor.wait_for_message("window/showMessage", lambda m: "does not declare" in m["message"])[
            "type"
        ]
        == 2
    )


def test_with_no_record_the_user_supplies_input(editor, write_workflow):
    buffer = editor.open(
        write_workflow("a:\n  type: set\n  config:\n    fields:\n      b: =$json.a * 2\n")
    )
    editor.queue_choices("Type JSON")
    editor.answers["dejarun/input"] = lambda _: '[{"a": 21}]'
    assert buffer.click_lens("a", RERUN)["results"][0]["outputs"]["main"] == [
        {"json": {"a": 21, "b": 42}}
    ]
    assert not (buffer.file.parent / ".dejarun").exists()


@pytest.mark.parametrize("typed", ["{not json", "absent.json"])
def test_bad_supplied_input_gets_a_message(editor, write_workflow, typed):
    editor.queue_choices("A file" if typed.endswith(".json") else "Type JSON")
    editor.answers["dejarun/input"] = lambda _: typed
    result = editor.open(write_workflow("a:\n  type: set\n")).click_lens("a", RERUN)
    assert editor.wait_for_message("window/showMessage")["message"] == result["error"]["message"]


def test_an_invalid_node_is_refused_and_another_invalid_node_does_not_block(blog):
    assert (
        "syntax error" in blog.replace(BROKEN, "1 +").click_lens("title", RERUN)["error"]["message"]
    )
    blog.replace("1 +", MENDED).replace("method: POST", "metod: POST")
    assert blog.click_lens("title", RERUN)["results"][0]["verdict"] == "fixed"


def test_a_chosen_iteration_holds_for_its_whole_loop(editor, blog):
    editor.queue_choices("each/1/title")
    blog.execute_action("title", "Choose an iteration")
    assert editor.list_received("dejarun/pick")[0]["choices"][0]["label"] == "each/3/title"
    assert "✓ 1 item · iteration 1" in blog.list_lenses("publish")
    assert {'→ "Ports"', '→ "Ben"'} <= {hint["label"] for hint in blog.list_hints()}
    assert blog.click_lens("title", RERUN)["results"][0]["step"] == "each/1/title"


def test_any_of_ten_thousand_iterations_is_a_few_short_lists_away(editor, write_workflow):
    body = "  nodes:\n    a: {type: set, config: {fields: {n: =$loop.index}}}\n"
    file = write_workflow(f"each:\n  type: loop\n  config: {{times: 10000}}\n{body}")
    run_dejarun("run", file)
    buffer = editor.open(file)

    def select_range_of_7777(prompt_request):
        starts = [
            int(c["label"].split("/")[1]) if "/" in c["label"] else -1
            for c in prompt_request["choices"]
        ]
        return max(n for n, start in enumerate(starts) if start <= 7777)

    editor.answers["dejarun/pick"] = select_range_of_7777
    buffer.execute_action("a", "Choose an iteration")
    assert [hint["label"] for hint in buffer.list_hints()] == ["→ 7777"]
    lists = [
        len(prompt_request["choices"]) for prompt_request in editor.list_received("dejarun/pick")
    ]
    assert len(lists) <= 4
    assert max(lists) <= 20

    editor.queue_choices("Type its number")
    editor.answers["dejarun/input"] = lambda _: "42"
    buffer.execute_action("a", "Choose an iteration")
    assert [hint["label"] for hint in buffer.list_hints()] == ["→ 42"]


def test_input_and_output_open_beside_the_file(editor, blog):
    blog.execute_command("goToStep", step="each/2/title")
    blog.execute_action("publish", "Input and output")
    [text] = get_pane_texts(editor, "each/2/publish in run")
    step = json.loads(text.partition("\n")[2])
    assert step["input"][0]["author"] == "Cy"
    assert step["output"] == {"main": [{"title": "Ledgers", "author": "Cy"}]}


def test_a_new_run_from_another_process_appears_and_an_old_one_can_be_chosen(
    editor, own_blog, http_server
):
    [first] = json.loads(run_dejarun("runs", own_blog.file, "--json").stdout)["runs"]
    own_blog.wait_for_diagnostic("is missing")
    http_server.routes["/topics"] = incident.TOPICS[:1]
    run_dejarun("run", own_blog.file)
    editor.wait_for_message("workspace/codeLens/refresh")
    wait_until(lambda: any("✓ completed" in title for title in own_blog.list_lenses()))

    editor.queue_choices(first["run"][:8])
    own_blog.click_lens(None, "Showing")
    assert own_blog.click_lens("title", RERUN)["results"][0]["run"] == first["run"]


def test_a_failure_raises_a_notification_that_leads_to_its_line(
    editor, project_directory, http_server
):
    buffer = editor.open(incident.write_blog(project_directory, http_server))
    buffer.write("# moved down a line\n" + buffer.text).wait_for_diagnostics()
    editor.answers["window/showMessageRequest"] = lambda prompt_request: prompt_request["actions"][
        0
    ]
    incident.run_to_failure(buffer.file)
    place = editor.wait_for_message("window/showDocument")
    assert (
        "blog failed at each/3/title"
        in editor.list_received("window/showMessageRequest")[0]["message"]
    )
    assert BROKEN in buffer.text.split("\n")[place["selection"]["start"]["line"]]


def test_resume_offers_to_save_and_publishes_nothing_twice(editor, own_blog, http_server):
    editor.queue_choices("Save and resume")
    editor.answers["dejarun/save"] = lambda _: own_blog.file.write_text(own_blog.text) > 0
    assert own_blog.replace(BROKEN, MENDED).click_lens(None, "Resume")["status"] == "completed"
    assert [post["author"] for post in http_server.posted] == ["Ada", "Ben", "Cy", "Di", "Eve"]


def test_resume_asks_about_a_write_in_doubt(editor, write_workflow, http_server):
    http_server.routes["/a"] = DISCONNECT
    file = write_workflow(
        f"a:\n  type: http\n  config: {{method: POST, url: '{http_server.url}/a', json: {{}}}}\n"
    )
    run_dejarun("run", file)
    editor.queue_choices("Skip it")
    assert editor.open(file).click_lens(None, "Resume")["status"] == "completed"
    assert len(http_server.requests) == 1


def test_run_up_to_here_goes_no_further(editor, project_directory, http_server):
    result = editor.open(incident.write_blog(project_directory, http_server)).execute_action(
        "topics", "Run up to here"
    )
    assert (result["status"], len(result["output"]), http_server.posted) == ("completed", 5, [])


@pytest.mark.parametrize("way", ["progress", "lens"])
def test_long_work_shows_progress_and_can_be_cancelled(editor, write_workflow, way):
    buffer = editor.open(
        write_workflow(
            "slow:\n  type: set\n  config: {fields: {a: '={{ (() => { for (;;); })() }}'}}\n"
        )
    )
    running = buffer.start_lens(None, "Run")
    begun = editor.wait_for_message("$/progress", lambda sent: sent["value"].get("cancellable"))
    if way == "lens":
        buffer.click_lens(None, "Cancel")
    else:
        editor.send_notification("window/workDoneProgress/cancel", {"token": begun["token"]})
    assert running.result(30) is None
    editor.wait_for_message("$/progress", lambda sent: sent["value"]["kind"] == "end")
    assert (
        json.loads(run_dejarun("runs", buffer.file, "--json").stdout)["runs"][0]["status"]
        == "canceled"
    )


def test_two_projects_open_at_once_keep_their_own_histories(editor, tmp_path):
    buffers = []
    for name in ("north", "south"):
        (project_directory := tmp_path / name).mkdir()
        (project_directory / "dejarun.toml").touch()
        (project_directory / "in.json").write_text(json.dumps({"home": name}))
        (file := project_directory / "same.flow.yaml").write_text(
            "nodes:\n  start: {type: manual}\n  a: {type: set, config: {fields: {b: =$json.home}}}\n"
        )
        run_dejarun("run", file, "--input", project_directory / "in.json")
        buffers.append(editor.open(file))
    assert [buffer.list_hints()[0]["label"] for buffer in buffers] == ['→ "north"', '→ "south"']
    outputs = [buffer.click_lens("a", RERUN)["results"][0]["outputs"]["main"] for buffer in buffers]
    assert [items[0]["json"]["b"] for items in outputs] == ["north", "south"]


def test_the_tree_leads_from_a_run_to_its_steps(editor, own_blog):
    def list_children(parent):
        listed = editor.send_request("dejarun/tree", {"parent": parent and parent["id"]})
        return {branch["label"].split()[0]: branch for branch in reversed(listed)}

    own_blog.wait_for_diagnostics()
    step = list_children(list_children(list_children(list_children(None)["blog"])["each"])["3"])[
        "title"
    ]
    assert (step["status"], step["expandable"]) == ("failed", False)
    own_blog.execute_command("goToStep", **step["command"]["arguments"][0])
    assert "Time travel" in get_pane_texts(editor, "each/3/title")[0]


def test_all_iterations_are_checked_at_once_and_nothing_is_sent(editor, own_blog, http_server):
    requests = len(http_server.requests)
    own_blog.replace(BROKEN, incident.HALF_MENDED).execute_action("title", "Re-run all iterations")
    own_blog.execute_action("publish", "Re-run on the last runs")
    assert get_pane_texts(editor, incident.HALF_MENDED_VERDICTS)
    assert get_pane_texts(editor, "3 same")
    assert len(http_server.requests) == requests


def test_a_value_is_traced_to_the_step_that_last_changed_it(editor, blog):
    blog.execute_command("goToStep", step="each/2/title")
    actions = blog.move_cursor("$json.ti$0tle").request_feature(
        "codeAction", context={"diagnostics": []}
    )
    [argument] = next(a for a in actions if a["title"] == "Where did this come from?")["command"][
        "arguments"
    ]
    assert blog.execute_command("trace", **argument)["step"] == "each/2/title"
    assert (
        '* each/2/title  "Ledgers"' in get_pane_texts(editor, "last changed at `each/2/title`")[0]
    )


def test_a_pin_is_written_only_once_confirmed_and_then_passes(editor, own_blog):
    own_blog.replace(BROKEN, MENDED).file.write_text(own_blog.text)
    assert own_blog.execute_action("title", "Pin as a test") is None
    assert sorted(each.name for each in own_blog.file.parent.iterdir()) == [
        ".dejarun",
        "blog.flow.yaml",
        "dejarun.toml",
    ]
    editor.answers["dejarun/confirm"] = lambda _: True
    assert (
        "Time travel" in Path(own_blog.execute_action("title", "Pin as a test")["file"]).read_text()
    )
    assert run_dejarun("test", cwd=own_blog.file.parent).returncode == 0
