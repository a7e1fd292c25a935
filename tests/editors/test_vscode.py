"""The incident in real VS Code, with the packaged extension. The tests share a window, in order."""

import pytest
from playwright.sync_api import expect

from tests.editors import incident
from tests.editors.editor import run_dejarun
from tests.support.demo_incident import FIXES, assert_each_post_sent_once, write_demo_workflow
from tests.support.fake_http_server import FakeHttpServer
from tests.support.vscode import open_vscode

RERUN = "Re-run node with this file's config"

pytestmark = pytest.mark.timeout(600)  # the first one builds the extension and starts the editor


@pytest.fixture(scope="module")
def http_server():
    with FakeHttpServer() as server:
        yield server


@pytest.fixture(scope="module")
def file(http_server, tmp_path_factory):
    file = incident.write_blog(tmp_path_factory.mktemp("blog", numbered=False), http_server)
    incident.run_to_failure(file)
    return file


@pytest.fixture(scope="module")
def window(file, tmp_path_factory):
    with open_vscode(file.parent, tmp_path_factory.mktemp("home"), size=(1700, 760)) as opened:
        opened.open(file.name)
        yield opened


def replace_text(window, text, old, new):
    window.select_text(old, text)
    window.page.keyboard.press("Delete")
    window.page.keyboard.insert_text(new)


def test_the_failure_shows_at_its_line_and_in_the_tree(window):
    expect(window.find_lens("failed at each/3/title")).to_be_visible()
    expect(window.editor.locator(".squiggly-error")).to_have_count(1)
    window.page.get_by_role("button", name="dejarun runs Section").click()
    expect(
        window.page.locator(".customview-tree", has_text="failed at each/3/title")
    ).to_be_visible()


def test_a_draft_that_fixes_one_iteration_and_breaks_another(window, file):
    replace_text(window, file.read_text(), incident.BROKEN, incident.HALF_MENDED)
    window.find_lens("More…", beside="failed · iteration 3").click()
    window.select_choice("Re-run all iterations")
    expect(window.find_notification(incident.HALF_MENDED_VERDICTS)).to_be_visible()
    expect(window.run_view.locator(".verdict")).to_contain_text(incident.HALF_MENDED_VERDICTS)
    window.execute_command("Notifications: Clear All Notifications")
    window.execute_command("View: Toggle Primary Side Bar Visibility")


def test_an_unsaved_fix_is_checked_and_nothing_else_runs(window, file, http_server):
    before = len(http_server.requests), incident.read_stored_steps(file.parent)
    draft = file.read_text().replace(incident.BROKEN, incident.HALF_MENDED)
    replace_text(window, draft, incident.HALF_MENDED, incident.MENDED)

    window.find_lens(RERUN, beside="failed · iteration 3").click()

    expect(window.run_view.locator(".result")).to_contain_text("fixed Re-run of each/3/title")
    expect(window.run_view.locator(".result")).to_contain_text('"Time travel"')
    expect(window.editor.locator(".squiggly-error")).to_have_count(0)
    window.move_cursor(17)
    expect(window.editor).to_contain_text('→ "Time travel"')
    assert incident.BROKEN in file.read_text()
    assert (len(http_server.requests), incident.read_stored_steps(file.parent)) == before
    window.execute_command("View: Close Editors in Other Groups")


def test_resume_offers_to_save_and_each_post_goes_out_once(window, http_server):
    window.find_lens("Resume").click()
    window.select_choice("Save and resume")
    expect(window.find_lens("✓ completed")).to_be_visible()
    assert [post["author"] for post in http_server.posted] == ["Ada", "Ben", "Cy", "Di", "Eve"]


def test_a_write_asks_in_a_modal_dialog(window, http_server):
    window.move_cursor(19, 12)
    window.page.keyboard.press("Shift+Enter")
    dialog = window.run_view.get_by_role("dialog")
    expect(dialog).to_contain_text("publish")
    expect(dialog).to_contain_text('"author": "Eve"')
    dialog.get_by_role("button", name="Cancel").click()
    window.move_cursor(1)
    window.execute_command("View: Close Editors in Other Groups")
    assert len(http_server.posted) == 5


def test_three_fixes_are_checked_before_one_resume(window, file):
    with FakeHttpServer() as server:
        demo_file = write_demo_workflow(file.parent, server)
        assert run_dejarun("run", demo_file).returncode == 1
        request_count, text = len(server.requests), demo_file.read_text()
        window.page.keyboard.press("Control+p")
        window.page.locator(".quick-input-box input").fill(demo_file.name)
        window.select_choice(demo_file.name)
        expect(window.find_lens("failed at each/3/title")).to_be_visible()

        for node, (old, new) in FIXES.items():
            replace_text(window, text, old, new)
            text = text.replace(old, new)
            if node == "title":
                expect(window.editor).to_contain_text('→ "Retries"')
                expect(window.editor.locator(".squiggly-error")).to_have_count(1)
                window.execute_command("Go to Next Problem (Error, Warning, Info)")
                expect(window.editor.locator(".marker-widget")).to_contain_text("no method")
                window.page.keyboard.press("Escape")
        expect(window.editor).to_contain_text('→ "Platform"')
        window.move_cursor(1)
        window.find_lens("Replay").click()
        expect(window.run_view.locator(".verdict")).to_contain_text("fixed")
        assert len(server.requests) == request_count

        window.execute_command("View: Close Editors in Other Groups")
        window.find_lens("Resume").click()
        window.select_choice("Save and resume")
        expect(window.find_lens("✓ completed")).to_be_visible()
        assert_each_post_sent_once(server)
    window.page.get_by_role("tab", name=demo_file.name).click(button="middle")
    expect(window.editor.get_by_role("tab", selected=True)).to_contain_text(file.name)


def test_f5_stops_at_a_conditional_breakpoint(window, http_server):
    window.move_cursor(17)
    window.execute_command("Debug: Add Conditional Breakpoint")
    window.page.locator(".breakpoint-widget .view-lines").click()
    window.page.keyboard.insert_text("$json.author === 'Cy'")
    window.page.keyboard.press("Enter")
    window.page.keyboard.press("F5")

    expect(window.page.locator(".debug-call-stack")).to_contain_text("iteration 2 of 5")
    expect(window.page.locator(".debug-variables")).to_contain_text('"Cy"')
    window.save_screenshot("debugger")
    assert len(http_server.posted) == 7
    window.page.keyboard.press("F5")
    expect(window.page.locator(".debug-toolbar")).to_be_hidden()


def test_stepping_back_on_a_recorded_run(window, http_server):
    stack = window.page.locator(".debug-call-stack")
    window.move_cursor(1)
    expect(window.find_lens("✓ completed")).to_be_visible()
    window.find_lens("Debug this run").click()
    expect(stack).to_contain_text("iteration 2 of 5")

    window.page.locator(".debug-toolbar").get_by_label("Step Back").click()

    expect(stack).to_contain_text("iteration 1 of 5")
    expect(window.page.locator(".debug-variables")).to_contain_text('"Ben"')
    assert len(http_server.posted) == 10


def test_a_double_click_on_run_starts_one_run(window, file, http_server):
    window.page.keyboard.press("Shift+F5")
    expect(window.page.locator(".debug-toolbar")).to_be_hidden()
    window.execute_command("Notifications: Clear All Notifications")
    window.move_cursor(1)
    run_count = len(incident.read_stored_steps(file.parent)[0]["runs"])

    window.editor.locator(".codelens-decoration a").get_by_text("Run", exact=True).dblclick()

    expect(window.find_notification("completed")).to_be_visible()
    assert len(incident.read_stored_steps(file.parent)[0]["runs"]) == run_count + 1
    assert len(http_server.posted) == 15


def test_run_up_to_here_asks_and_a_late_answer_is_reported_as_expired(window, file, http_server):
    dialog = window.page.locator(".monaco-dialog-box")
    (file.parent / "dejarun.toml").write_text("[limits]\nconfirmation_seconds = 0")
    assert incident.read_stored_steps(
        file.parent
    )  # outlasts the server's poll for changed settings

    window.editor.locator(".codelens-decoration a", has_text="More…").last.click()
    window.select_choice("Run up to here")
    expect(dialog).to_contain_text("can write: publish")
    dialog.get_by_role("button", name="Run", exact=True).click()

    expect(window.find_notification("had expired")).to_be_visible()
    assert len(http_server.posted) == 15
