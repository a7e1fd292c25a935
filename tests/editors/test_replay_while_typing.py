"""The replay behind diagnostics, inlay hints and the verified quick fix."""

import pytest

from tests.editors.editor import run_dejarun
from tests.support.demo_incident import FIXES, write_demo_workflow
from tests.support.polling import wait_until


@pytest.fixture
def buffer(editor, project_directory, http_server):
    file = write_demo_workflow(project_directory, http_server)
    assert run_dejarun("run", file).returncode == 1
    opened = editor.open(file)
    yield opened
    opened.close()


def wait_for_error(buffer, code):
    """Wait for an error whose range contains `code`."""

    def find_error(diagnostics):
        errors = (each for each in diagnostics if each["severity"] == 1)
        return next((each for each in errors if code in buffer.get_text(each["range"])), None)

    return find_error(buffer.wait_for_diagnostics(find_error))


def list_hint_labels(buffer):
    return [hint["label"] for hint in buffer.list_hints()]


def test_each_fix_shows_the_next_fault_and_the_later_values(buffer, http_server):
    request_count = len(http_server.requests)
    assert not any("Idempotency" in label for label in list_hint_labels(buffer))
    assert "tags" in buffer.move_cursor("$json.$0tags").list_completions()

    buffer.replace(*FIXES["title"])
    assert "iteration 3" in wait_for_error(buffer, "$json.tags")["message"]

    buffer.replace(*FIXES["tags"])
    wait_until(lambda: list_hint_labels(buffer).count('→ "Retries"') == 2)
    assert any("Platform" in label and "name" in label for label in list_hint_labels(buffer))

    buffer.replace(*FIXES["publish"])
    wait_until(lambda: '→ "Platform"' in list_hint_labels(buffer))
    assert buffer.click_lens(None, "Replay")["runs"][0]["verdict"] == "fixed"

    # An edit that breaks a later node in another iteration than the selected one.
    buffer.replace(").trim() }}", ").trim().match(/^[^I].*/)?.[0] ?? null }}")
    buffer.replace("={{ $json.title }}", "={{ $json.title.trim() }}")
    assert "iteration 2" in wait_for_error(buffer, "$json.title")["message"]
    assert len(http_server.requests) == request_count


def test_the_verified_quick_fix_gets_the_run_through(buffer, http_server):
    wait_for_error(buffer, "topic.name")

    buffer.move_cursor("topic.$0name").apply_fix("Apply the verified fix")

    assert "topic.title" in buffer.text
    assert buffer.click_lens(None, "Replay")["runs"][0]["verdict"] == "fixed"
    assert len(http_server.posted) == 3


def test_a_run_is_pinned_and_its_pin_is_run(editor, buffer):
    editor.answers["dejarun/confirm"] = lambda _: True
    for old, new in FIXES.values():
        buffer.replace(old, new)
    buffer.file.write_text(buffer.text)
    assert run_dejarun("resume", "last", cwd=buffer.file.parent).returncode == 0
    wait_until(lambda: "completed" in str(buffer.list_lenses()))

    buffer.execute_action("title", "Pin this run")
    [passed] = buffer.execute_action("title", "Run this file's pins")["tests"]
    buffer.file.write_text(buffer.text.replace("toLowerCase", "toUpperCase"))
    [failed] = buffer.execute_action("title", "Run this file's pins")["tests"]

    assert (passed["status"], failed["status"]) == ("passed", "failed")
