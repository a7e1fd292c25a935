"""Actions, the runs tree and editing in real VS Code. The tests share a window."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from dejarun import Project
from dejarun.pins import make_pin
from tests.editors.editor import run_dejarun
from tests.support.polling import wait_until
from tests.support.vscode import open_vscode

pytestmark = pytest.mark.timeout(600)  # the first one builds the extension and starts the editor

PEOPLE = [{"name": "Ada", "age": 1}, {"name": "Ben", "age": 2}, {"name": "Cy"}]
WORKFLOWS = {
    "people": """\
  label:
    type: set
    config:
      fields:
        label: ={{ $json.name + '!' }}
  check:
    type: set
    config:
      fields:
        copy: ={{ $json.label }}
        years: ={{ $json.age }}
""",
    "greet": """\
  first:
    type: set
    config:
      fields:
        text: ={{ $json.name }}
  second:
    type: set
    config:
      fields:
        copy: ={{ $('first').item.json.text }}
""",
    "looping": """\
  each:
    type: loop
    nodes:
      name:
        type: set
        config:
          fields:
            text: ={{ $json.name }}
""",
    "caller": "  sub:\n    type: call\n    config:\n      workflow: callee.flow.yaml\n",
    "callee": "  step:\n    type: ./step.js\n",
    "approve": "  ask:\n    type: approval\n    config:\n      message: Ship it?\n",
    "slow": "  nap:\n    type: wait\n    config:\n      seconds: 10m\n",
    "mail": "  notify:\n    type: email\n",
    "writer": "  send:\n    type: set\n    side_effects: true\n",
    "noise": "",
    "typing": "",
}
BROKEN_MODULE = "export const sideEffects = false\nexport const execute = () => null.x\n"


def run_in_project(directory, function):
    """Call the async `function` with the project, in a thread: Playwright owns this one's loop."""

    async def call_function():
        async with Project(directory) as project:
            return await function(project)

    with ThreadPoolExecutor() as executor:
        return executor.submit(asyncio.run, call_function()).result()


def list_statuses(directory, workflow):
    runs = run_in_project(directory, lambda project: project.runs(workflow))
    return [run.status for run in runs]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("editing", numbered=False)
    (directory / "dejarun.toml").touch()
    (directory / "step.js").write_text(BROKEN_MODULE)
    (directory / "people.json").write_text(json.dumps(PEOPLE))
    for name, nodes in WORKFLOWS.items():
        (directory / f"{name}.flow.yaml").write_text(f"nodes:\n  start:\n    type: manual\n{nodes}")

    async def record_runs(project):
        for name in ("people", "caller", "approve", "greet"):
            await project.run(f"{name}.flow.yaml", PEOPLE)
        for step in ("first", "second"):
            (await make_pin(project, "greet.flow.yaml", step)).write_file()
        for _ in range(55):
            await project.run("noise.flow.yaml")

    run_in_project(directory, record_runs)
    return directory


@pytest.fixture(scope="module")
def _shared_window(directory, tmp_path_factory):
    with open_vscode(directory, tmp_path_factory.mktemp("home")) as window:
        window.page.get_by_role("button", name="dejarun runs Section").click(timeout=90_000)
        yield window


@pytest.fixture
def window(_shared_window, request):
    yield _shared_window
    _shared_window.save_screenshot(request.node.name)
    _shared_window.page.keyboard.press("Escape")
    _shared_window.execute_command("Notifications: Clear All Notifications")
    _shared_window.execute_command("File: Save All Files")
    _shared_window.execute_command("View: Close All Editor Groups")


def open_file(window, name):
    window.page.keyboard.press("F1")
    window.page.locator(".quick-input-box input").fill(name)
    window.select_choice(name)
    expect(window.editor.get_by_role("tab", selected=True)).to_contain_text(name)
    if name.endswith(".flow.yaml"):
        expect(window.find_lens("More…")).to_be_visible()


def find_tree_rows(window, text):
    return window.page.locator(".customview-tree .monaco-list-row", has_text=text)


def filter_tree(window, key, value):
    window.execute_command(f"dejarun: Filter Runs by {key.capitalize()}")
    expect(window.page.locator(".quick-input-title")).to_contain_text(key)
    window.select_choice(value)


def submit_text(window, prompt, text):
    expect(window.page.locator(".quick-input-message")).to_contain_text(prompt)
    window.page.locator(".quick-input-box input").fill(text)
    window.page.keyboard.press("Enter")


def type_key_and_enter(window, key):
    window.page.keyboard.insert_text(f"{key}:")
    # VS Code applies indentation rules only to a line that it has tokenized.
    expect(window.editor.locator(".view-line").get_by_text(key, exact=True)).to_be_visible()
    window.page.keyboard.press("Enter")


def trace_label(window):
    window.move_cursor(13, 26)
    window.execute_command("dejarun: Where Did This Come From?")
    expect(window.page.get_by_role("tab", name="last changed at")).to_be_visible()


def test_the_tree_lists_old_failed_and_waiting_runs_and_opens_each_beside_its_file(window):
    expect(find_tree_rows(window, "waits for approval at ask: Ship it?")).to_be_visible()
    filter_tree(window, "status", "failed")
    expect(find_tree_rows(window, "")).to_have_count(2)
    for name, node in (("people", "check"), ("caller", "sub"), ("people", "check")):
        find_tree_rows(window, name).click()
        file = {"caller": "callee"}.get(name, name)
        expect(window.editor.get_by_role("tab", selected=True)).to_contain_text(file)
        expect(window.run_view.locator("body")).to_contain_text(node)
        expect(window.page.locator(".editor-group-container")).to_have_count(2)
    window.run_view.get_by_text("Ada").first.click()
    find_tree_rows(window, "caller").click()
    expect(window.editor.get_by_role("tab", selected=True)).to_contain_text("callee")
    expect(window.run_view.locator("body")).to_contain_text("sub/step")
    filter_tree(window, "status", "Any status")


def test_enter_in_the_approval_picker_decides_nothing(window, directory):
    def open_picker():
        find_tree_rows(window, "waits for approval").click(button="right")
        window.page.get_by_role("menuitem", name="Approve, Reject or Continue").hover()
        window.page.keyboard.press("Enter")
        expect(window.page.locator(".quick-input-title")).to_have_text("Ship it?")

    open_picker()
    window.page.keyboard.press("Enter")
    open_picker()
    assert list_statuses(directory, "approve") == ["paused"]
    window.select_choice("Approve")
    expect(window.find_notification("completed")).to_be_visible()


def test_go_to_in_a_trace_selects_the_traced_item(window):
    open_file(window, "people.flow.yaml")
    expect(window.editor).to_contain_text('→ "Ada!"')
    trace_label(window)
    window.find_button("Go to label").click()
    expect(window.editor).not_to_contain_text('→ "Ada!"')
    expect(window.editor.get_by_text('→ "Cy!"')).to_have_count(2)
    window.move_cursor(8, 27)
    window.execute_command("dejarun: Where Did This Come From?")
    expect(window.page.locator(".editor-group-container").last).to_contain_text(
        re.compile(r'start\s+"Cy"')
    )


def test_the_file_keeps_the_focus_after_repeated_results(window, directory):
    open_file(window, "people.flow.yaml")
    trace_label(window)
    window.move_cursor(8, 27)
    window.execute_command("dejarun: Where Did This Come From?")
    expect(window.page.get_by_role("tab", name="`name`")).to_be_visible()
    for node, line_offset in (("label", 0), ("check", 5)):
        for _ in range(line_offset):
            window.page.keyboard.press("ArrowDown")
        window.page.keyboard.press("Shift+Enter")
        expect(window.run_view.locator(".result")).to_contain_text(f"Re-run of {node}")
    window.page.keyboard.press("Control+End")
    window.page.keyboard.insert_text("# saved")
    window.page.keyboard.press("Control+s")
    wait_until(lambda: "# saved" in (directory / "people.flow.yaml").read_text())


def test_rename_keeps_the_record_and_updates_pins(window, directory):
    open_file(window, "greet.flow.yaml")
    window.move_cursor(4, 4)
    window.page.keyboard.press("F2")
    window.page.locator(".rename-box input").fill("renamed")
    window.page.keyboard.press("Enter")
    wait_until(lambda: "renamed" in (directory / "greet.flow.yaml").read_text(), timeout=30)
    expect(window.editor.locator(".codelens-decoration", has_text="✓ 3 items")).to_have_count(3)
    window.move_cursor(9, 4)
    window.page.keyboard.press("Shift+Enter")
    expect(window.run_view.locator(".result")).to_contain_text("same Re-run of second")
    result = run_dejarun("test", cwd=directory)
    assert result.returncode == 0, result.stdout


def test_run_takes_typed_json_a_file_or_an_earlier_input(window, directory):
    open_file(window, "looping.flow.yaml")
    window.editor.locator(".codelens-decoration a").get_by_text("Run", exact=True).click()
    window.select_choice("Type JSON")
    submit_text(window, "Input", '{"name": "Typed"}')
    expect(window.editor).to_contain_text('→ "Typed"')

    window.execute_command("dejarun: Run Workflow with Input")
    window.select_choice("A file")
    window.select_choice('"name": "Ada"')
    expect(window.editor).to_contain_text('→ "Cy"')

    window.execute_command("dejarun: Run Workflow with Input")
    window.select_choice("an earlier run")
    window.select_choice('{name: "Typed"}')
    expect(window.editor).to_contain_text('→ "Typed"')


def test_f5_takes_input_and_hints_follow_the_debugger(window):
    open_file(window, "looping.flow.yaml")
    window.move_cursor(7)
    window.page.keyboard.press("F9")
    window.page.keyboard.press("F5")
    window.select_choice("A file")
    window.select_choice("people.json")
    for person in PEOPLE:
        expect(window.page.locator(".debug-variables")).to_contain_text(person["name"])
        expect(window.editor).to_contain_text(f'→ "{person["name"]}"')
        window.page.keyboard.press("F5")
    expect(window.page.locator(".debug-toolbar")).to_be_hidden()


def test_resume_offers_to_save_a_called_workflow_and_a_module(window):
    open_file(window, "step.js")
    window.select_text("null.x", BROKEN_MODULE)
    window.page.keyboard.press("Delete")
    window.page.keyboard.insert_text("({})")
    open_file(window, "callee.flow.yaml")
    window.page.keyboard.press("Control+End")
    window.page.keyboard.insert_text("# edited")
    open_file(window, "caller.flow.yaml")
    window.find_lens("Resume").click()
    expect(window.page.locator(".quick-input-title")).to_contain_text("callee.flow.yaml, step.js")
    window.select_choice("Save and resume")
    expect(window.find_lens("✓ completed")).to_be_visible()


def test_typing_a_node_indents_and_completes(window, directory):
    keyboard, suggestions = window.page.keyboard, window.page.locator(".suggest-widget")
    open_file(window, "typing.flow.yaml")
    keyboard.press("Control+End")
    keyboard.insert_text("  ")
    keyboard.press("Control+Space")
    expect(suggestions).to_contain_text("set-node")
    keyboard.press("Escape")
    type_key_and_enter(window, "added")
    keyboard.type("typ")
    expect(suggestions.locator(".focused")).to_contain_text("type")
    keyboard.press("Tab")
    expect(suggestions).to_contain_text("approval")
    keyboard.type("set")
    keyboard.press("Escape")
    keyboard.press("Enter")
    type_key_and_enter(window, "config")
    keyboard.press("Control+Space")
    expect(suggestions).to_contain_text("fields")
    expect(suggestions).not_to_contain_text("-node")
    keyboard.press("Escape")
    keyboard.insert_text("fields: {a: 1}")
    keyboard.press("Control+s")
    expected = "  added:\n    type: set\n    config:\n      fields:"
    wait_until(lambda: expected in (directory / "typing.flow.yaml").read_text())


def test_an_unrelated_type_is_not_suggested(window):
    open_file(window, "mail.flow.yaml")
    expect(window.editor.locator(".squiggly-error")).to_be_visible()
    window.page.keyboard.press("F8")
    expect(window.editor.locator(".marker-widget")).to_contain_text("email")
    expect(window.editor.locator(".marker-widget")).not_to_contain_text("`fail`")


def test_enter_declines_a_confirmation(window, directory):
    dialog = window.page.locator(".monaco-dialog-box")
    open_file(window, "writer.flow.yaml")
    window.move_cursor(4, 4)
    window.execute_command("dejarun: Run Up to the Node")
    expect(dialog.get_by_role("button", name="No", exact=True)).to_be_focused()
    window.page.keyboard.press("Enter")
    expect(dialog).to_be_hidden()
    assert list_statuses(directory, "writer") == []


def test_a_reload_keeps_the_selected_run_and_reports_a_canceled_run(window, directory):
    run = run_in_project(directory, lambda project: project.runs("people"))[0]
    run_in_project(directory, lambda project: project.run("people.flow.yaml", PEOPLE[:1]))
    open_file(window, "slow.flow.yaml")
    window.editor.locator(".codelens-decoration a").get_by_text("Run", exact=True).click()
    expect(window.find_lens("running")).to_be_visible()
    open_file(window, "people.flow.yaml")
    window.find_lens("Showing").click()
    window.select_choice(run.short_id)
    expect(window.find_lens(f"Showing {run.short_id}")).to_be_visible()
    trace_label(window)

    window.execute_command("Developer: Reload Window")

    expect(window.find_notification("was canceled when the editor reloaded")).to_be_visible()
    expect(window.find_lens(f"Showing {run.short_id}")).to_be_visible()
    expect(window.page.locator(".editor-group-container")).to_have_count(1)
