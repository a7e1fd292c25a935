"""Lenses, code actions, pickers and text panes, as a client without the run view gets them."""

import json

from tests.editors.editor import run_dejarun
from tests.editors.incident import BROKEN, MENDED
from tests.support.tools import REPOSITORY

RERUN = "Re-run node with this file's config"


def test_a_node_has_three_lenses_and_its_menu_has_the_other_actions(editor, blog):
    assert list(blog.list_lenses("title")) == ["✗ failed · iteration 3", RERUN, "More…"]
    editor.queue_choices("Choose an iteration", "each/1/title")
    blog.click_lens("title", "More…")
    menu, iterations = editor.list_received("dejarun/pick")
    expected = {RERUN, *blog.list_lenses(), *(choice["label"] for choice in menu["choices"])}
    assert set(blog.list_actions("title")) >= expected
    assert 'author: "Di"' in iterations["choices"][0]["description"]


def test_every_action_has_a_palette_command(blog):
    manifest = json.loads((REPOSITORY / "vscode-extension" / "package.json").read_text())
    palette = {entry["command"] for entry in manifest["contributes"]["commands"]}
    commands = {action["command"] for action in blog.list_actions("title").values()}
    assert {command.replace(".", ".editor.") for command in commands} <= palette


def test_a_rerun_pane_starts_with_the_summary(editor, blog):
    blog.replace(BROKEN, MENDED).click_lens("title", RERUN)
    lines = editor.wait_for_message("dejarun/show")["panes"][-1]["text"].splitlines()
    assert lines[:2] == ["// Re-run (not recorded): fixed", "// `title` added in 1 of 1 items"]


def test_a_pane_reaches_any_item(editor, write_workflow, project_directory):
    file = write_workflow("copy: {type: set, config: {fields: {text: =$json.name}}}")
    input_file = project_directory / "input.json"
    input_file.write_text(json.dumps([{"name": f"name {index}"} for index in range(1000)]))
    run_dejarun("run", file, "--input", input_file)
    buffer = editor.open(file)
    buffer.execute_command("chooseItem", step="copy", item=777)
    assert '"text": "name 777"' in editor.wait_for_message("dejarun/show")["panes"][0]["text"]
    assert [hint["label"] for hint in buffer.list_hints()] == ['→ "name 777"']


def test_the_tree_pages_without_dropping_a_failed_run(editor, write_workflow, project_directory):
    def list_statuses(**query):
        items = editor.send_request("dejarun/tree", {"workflow": "paged", **query})
        return [item["status"] for item in items]

    buffer = editor.open(write_workflow("a: {type: fail, config: {message: x}}", "paged"))
    buffer.execute_command("run")
    for index in range(51):
        buffer.write(f"nodes: {{start: {{type: manual}}}} # {index}").execute_command("run")
    assert list_statuses() == [*["completed"] * 50, "failed", "more"]
    assert list_statuses(pageCount=2) == [*["completed"] * 51, "failed"]
    assert list_statuses(status="failed") == ["failed"]
