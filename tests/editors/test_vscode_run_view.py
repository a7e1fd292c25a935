"""The run view in real VS Code at 1440 x 900. The tests share a window, in order."""

import base64
import subprocess

import pytest
from playwright.sync_api import expect

from tests.editors import incident
from tests.editors import run_view_workflows as workflows
from tests.support.fake_http_server import FakeHttpServer
from tests.support.tools import DEJARUN
from tests.support.vscode import open_vscode

pytestmark = pytest.mark.timeout(600)  # the first one builds the extension and starts the editor

# Lists the boxes of nodes and edge labels that intersect, and the texts that are cut off.
FIND_LAYOUT_FAULTS = """() => {
  const faults = [];
  for (const block of document.querySelectorAll(".block")) {
    const elements = [...block.querySelectorAll(":scope > .node, :scope > svg text")];
    const boxes = elements.map((element) => element.getBoundingClientRect());
    boxes.forEach((a, i) => boxes.slice(0, i).forEach((b, j) => {
      if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
        faults.push([elements[i].textContent, elements[j].textContent]);
    }));
  }
  for (const element of document.querySelectorAll(".name, .node-header, .iterations, .toolbar"))
    if (element.scrollWidth > element.clientWidth) faults.push(element.textContent);
  return faults;
}"""


@pytest.fixture(scope="module")
def http_server():
    with FakeHttpServer() as server:
        yield server


@pytest.fixture(scope="module")
def directory(http_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    incident.run_to_failure(incident.write_blog(directory, http_server))
    workflows.run_workflow(workflows.write_large_graph(directory), workflows.list_customers(20))
    items = workflows.list_customers(100_000)
    items[0] |= {
        workflows.MARKUP: workflows.MARKUP,
        "text": "x" * workflows.LONG_TEXT_LENGTH + "END",
        "image": "data:image/png;base64," + base64.b64encode(workflows.PNG).decode(),
    }
    workflows.run_workflow(workflows.write_workflow(directory, "items", {}), items)
    approval = {"type": "approval", "config": {"message": "Continue?"}}
    workflows.write_workflow(directory, "live", {"ask": approval})
    return directory


@pytest.fixture(scope="module")
def window(directory, tmp_path_factory):
    with open_vscode(directory, tmp_path_factory.mktemp("home")) as opened:
        yield opened


def show_run_view(window, name):
    """Open the file `name` in the first editor group, and move the focus to the run view."""
    window.page.keyboard.press("Control+1")
    window.open(name)
    window.execute_command("dejarun: Show the Run View")
    expect(window.run_view.locator("main")).to_be_visible()
    return window.run_view


def press_keys(window, *keys):
    for key in keys:
        window.page.keyboard.press(key)


def tab_to(window, locator):
    for _ in range(20):
        if locator.evaluate("element => element === document.activeElement"):
            return
        press_keys(window, "Tab")
    pytest.fail(f"20 presses of Tab did not reach {locator}")


def expect_selected_step(view, address):
    expect(view.locator('.node-header[aria-current="true"]')).to_have_attribute(
        "data-step", address
    )


def check_layout_in_both_themes(window, name):
    body = window.run_view.locator("body")
    for theme in ("dark", "light"):
        expect(body).to_have_attribute("data-vscode-theme-kind", f"vscode-{theme}")
        assert body.evaluate(FIND_LAYOUT_FAULTS) == []
        window.save_screenshot(f"run-view-{name}-{theme}")
        window.execute_command("Preferences: Toggle between Light/Dark Themes")
    expect(body).to_have_attribute("data-vscode-theme-kind", "vscode-dark")


def test_opens_at_the_failed_step(window):
    view = show_run_view(window, "blog.flow.yaml")

    expect_selected_step(view, "each/3/title")
    expect(view.locator(".node-header")).to_have_count(5)
    expect(view.locator('[data-step="each/3/publish"]')).to_contain_text("not reached")
    expect(view.locator('[data-step="each/3/publish"]')).to_contain_text("writes")
    expect(view.locator(".edge text", has_text="5 items")).to_have_count(1)
    expect(view.locator(".strip-failure")).to_have_count(1)
    expect(view.locator(".row.failed")).to_contain_text('"Di"')
    check_layout_in_both_themes(window, "5-nodes")


def test_keyboard_selects_steps_and_iterations_and_the_cursor_follows(window):
    view = window.run_view
    window.execute_command("dejarun: Show the Run View")
    expect(view.locator('[data-step="each/3/title"]')).to_be_focused()

    press_keys(window, "ArrowLeft")
    expect_selected_step(view, "each/2/title")
    expect(view.get_by_role("grid")).to_contain_text('"Ledgers"')
    expect(window.editor).to_contain_text('→ "Ledgers"')
    press_keys(window, "ArrowDown")
    expect_selected_step(view, "each/2/publish")
    expect(window.editor.locator(".active-line-number")).to_have_text("18")
    press_keys(window, "f")
    expect_selected_step(view, "each/3/publish")
    press_keys(window, "ArrowUp")
    expect_selected_step(view, "each/3/title")


def test_keyboard_copies_an_expression_and_traces_a_cell(window):
    view = window.run_view
    window.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab_to(window, view.get_by_role("button", name="Tree"))
    press_keys(window, "Enter")
    expect(view.get_by_role("row")).to_have_count(3)
    press_keys(window, "Tab", "End", "ArrowRight")
    expect(view.get_by_role("row")).to_have_count(4)

    press_keys(window, "ArrowDown", "c")
    expect(view.locator(".item-status")).to_have_text("Copied $json.topic.title")
    assert window.page.evaluate("navigator.clipboard.readText()") == "$json.topic.title"

    press_keys(window, "w")
    expect(view.get_by_role("dialog")).to_contain_text("topic.title last changed at topics")
    window.save_screenshot("run-view-trace")
    press_keys(window, "Shift+Tab", "Enter")
    expect_selected_step(view, "topics")
    expect(view.locator("#active-cell")).to_contain_text("item 3")
    view.get_by_role("button", name="Table").click()


def test_selection_follows_the_cursor(window):
    window.move_cursor(5)
    expect_selected_step(window.run_view, "start")
    window.move_cursor(17)
    expect_selected_step(window.run_view, "each/3/title")


def test_a_rerun_leads_with_its_verdict_and_summary(window, directory):
    view = window.run_view
    window.select_text("name", (directory / "blog.flow.yaml").read_text())
    window.page.keyboard.insert_text("name ?? $json.topic.title)")
    press_keys(window, "Escape")
    window.move_cursor(17, len("            title: ={{ ") + 1)
    window.page.keyboard.insert_text("(")
    suggestions = window.page.locator(".suggest-widget.visible")
    expect(suggestions).to_contain_text("$json")
    press_keys(window, "Escape")
    expect(suggestions).to_have_count(0)
    press_keys(window, "Shift+Enter")

    expect(view.locator(".result > :first-child")).to_have_text("fixed Re-run of each/3/title")
    expect(view.locator(".result h3")).to_have_text(["title added in 1 of 1 items"])
    expect(view.locator(".result ins")).to_have_text(['"Time travel"'])
    expect(window.editor.locator(".squiggly-error")).to_have_count(0)
    window.save_screenshot("run-view-rerun")

    view.get_by_role("button", name="item 0").click()
    expect(view.locator("#active-cell")).to_have_text('"Time travel"')


def test_a_replay_leads_with_its_verdict_and_links_to_its_examples(window):
    view = window.run_view
    window.move_cursor(1)

    window.execute_command("dejarun: Replay")

    expect(view.locator(".verdict")).to_have_text("fixed")
    expect(view.locator(".result h3")).to_have_text(["each/publish: 2 writes added"])
    window.save_screenshot("run-view-replay")
    view.locator(".result").get_by_role("button", name="each/3/publish").click()
    expect_selected_step(view, "each/3/publish")


@pytest.mark.parametrize(("keys", "sent_count"), [(["Enter"], 0), (["Tab", "Enter"], 1)])
def test_a_write_shows_its_request_with_cancel_as_the_default(
    window, http_server, keys, sent_count
):
    view = window.run_view
    view.locator('[data-step$="/publish"]').click()
    view.get_by_label("Iteration of each").fill("1")
    press_keys(window, "Enter")
    expect(view.get_by_role("grid")).to_be_visible()
    expect_selected_step(view, "each/1/publish")
    window.move_cursor(19, 12)

    press_keys(window, "Shift+Enter")

    expect(view.get_by_role("dialog")).to_contain_text('"author": "Ben"')
    expect(view.get_by_role("button", name="Cancel")).to_be_focused()
    window.save_screenshot("run-view-confirmation")
    press_keys(window, *keys)
    expect(view.get_by_role("dialog")).to_be_hidden()
    if sent_count:
        expect(view.locator(".result")).to_contain_text("Re-run of each/1/publish")
    assert len(http_server.posted) == 3 + sent_count


def test_sixty_nodes_with_a_call_and_handled_failures(window):
    view = show_run_view(window, "large.flow.yaml")

    expect(view.locator(".node-header")).to_have_count(62)
    view.locator('[data-step$="/city"]').click()
    expect(view.get_by_role("button", name="3 failed")).to_be_visible()
    expect(view.locator(".row.failed")).to_have_count(1)
    expect(view.get_by_role("tab", name="Result")).to_be_hidden()  # it was of another workflow
    view.locator('[data-step="is_even_10"]').click()
    check_layout_in_both_themes(window, "60-nodes")

    view.locator('[data-step="audit/stamp"]').click()
    expect(window.editor.get_by_role("tab", selected=True)).to_contain_text("audit.flow.yaml")
    expect_selected_step(view, "audit/stamp")


def test_scrolls_and_searches_100_000_items(window):
    view = show_run_view(window, "items.flow.yaml")
    grid = view.get_by_role("grid")
    expect(view.locator(".item-status")).to_have_text("100,000 items")

    grid.press("End")
    expect(view.get_by_text('"Customer 99999"')).to_be_in_viewport()
    assert view.get_by_role("row").count() < 50

    view.get_by_label("Search items").fill("customer 7654")
    expect(view.locator(".item-status")).to_have_text("11 of 100,000 items")
    view.get_by_label("Search items").fill("")
    expect(view.locator(".item-status")).to_have_text("100,000 items")


def test_markup_and_long_text_stay_text(window):
    view = window.run_view
    expect(view.get_by_role("columnheader").nth(4)).to_have_text(workflows.MARKUP)
    view.get_by_role("grid").focus()

    press_keys(window, *["ArrowRight"] * 4, "Enter")
    expect(view.locator("dialog pre")).to_have_text(workflows.MARKUP)
    assert view.locator("main img, main script").count() == 0
    press_keys(window, "Escape")
    expect(view.get_by_role("grid")).to_be_focused()

    press_keys(window, "ArrowRight", "Enter")
    expect(view.locator(".chunk").last).to_contain_text("END")
    assert len(view.locator("dialog pre").text_content()) == workflows.LONG_TEXT_LENGTH + 3
    press_keys(window, "Escape")
    expect(view.get_by_role("grid")).to_be_focused()

    press_keys(window, "ArrowRight", "Enter")
    expect(view.locator("dialog img")).to_have_js_property("naturalWidth", 1)
    press_keys(window, "Escape")


def test_the_content_security_policy_blocks_inline_handlers(window):
    click_inline_handler = """body => new Promise((resolve) => {
      document.addEventListener("securitypolicyviolation", (event) => resolve(event.originalPolicy));
      const button = body.appendChild(document.createElement("button"));
      button.setAttribute("onclick", "window.reportExecution()");
      window.reportExecution = () => resolve("executed");
      button.click();
      button.remove();
    })"""
    policy = window.run_view.locator("body").evaluate(click_inline_handler)

    assert policy.startswith("default-src 'none'; script-src 'nonce-")
    assert "unsafe" not in policy
    assert "http" not in policy


def test_follows_a_run_of_another_process_and_survives_a_reload(window, directory):
    view = show_run_view(window, "live.flow.yaml")
    expect(view.locator("main")).to_contain_text("no recorded run yet")

    subprocess.run([DEJARUN, "run", "live.flow.yaml"], cwd=directory, capture_output=True)
    expect(view.locator('[data-step="ask"]')).to_contain_text("waiting")
    subprocess.run([DEJARUN, "approve", "last"], cwd=directory, check=True)
    expect(view.locator(".run-summary")).to_contain_text("completed")

    window.execute_command("File: Save All")
    window.page.reload()
    expect(view.locator(".run-summary")).to_contain_text("completed")
