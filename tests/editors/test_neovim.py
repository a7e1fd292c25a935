"""The incident in real headless Neovim, with the plug-in that we ship."""

import pytest

from tests.editors import incident
from tests.support.neovim import start_neovim
from tests.support.polling import wait_until

RERUN = "Re-run node with this file's config"


@pytest.fixture
def nvim(project_directory, http_server, tmp_path_factory):
    file = incident.write_blog(project_directory, http_server)
    incident.run_to_failure(file)
    with start_neovim(tmp_path_factory.mktemp("home")) as editor:
        editor.open(file)
        wait_until(lambda: "failed at each/3/title" in str(editor.list_lenses()))
        yield editor


def wait_for_pane(nvim, name):
    return wait_until(lambda: nvim.list_panes().get(name))


def get_window_text(window):
    return "\n".join(window.buffer[:])


def apply_fix(nvim, expression=incident.MENDED):
    wait_until(lambda: "did you mean `topic.title`" in str(nvim.list_diagnostics()))
    nvim.replace(incident.BROKEN, expression)
    wait_until(lambda: "Time travel" in str(nvim.list_hints()))
    wait_until(lambda: RERUN in nvim.list_lenses("title"))


def test_an_unsaved_fix_is_checked_and_nothing_else_runs(nvim, project_directory, http_server):
    before = len(http_server.requests), incident.read_stored_steps(project_directory)
    apply_fix(nvim)

    nvim.run_lens("title:", RERUN)

    result = wait_for_pane(nvim, "each/3/title (re-run).jsonc")
    assert '"title": "Time travel"' in get_window_text(result)
    assert result.options["diff"] and not result.buffer.options["modifiable"]
    assert "is missing" in get_window_text(wait_for_pane(nvim, "each/3/title (recorded).jsonc"))
    assert incident.BROKEN in (project_directory / "blog.flow.yaml").read_text()
    assert (len(http_server.requests), incident.read_stored_steps(project_directory)) == before


def test_resume_offers_to_save_and_each_post_goes_out_once(nvim, http_server):
    apply_fix(nvim)
    nvim.run_lens("variables:", "Resume")
    nvim.select_choice("Save and resume")
    wait_until(lambda: "✓ completed" in str(nvim.list_lenses()))
    assert [post["author"] for post in http_server.posted] == ["Ada", "Ben", "Cy", "Di", "Eve"]


def test_a_write_asks_first(nvim, http_server):
    nvim.run_menu_action("publish:", "Choose an iteration")
    nvim.select_choice("each/1/")
    wait_until(lambda: "iteration 1" in str(nvim.list_lenses("publish")))

    nvim.run_lens("publish:", RERUN)
    nvim.answer_prompt("n")
    nvim.run_lens("publish:", RERUN)
    assert len(http_server.posted) == 3
    nvim.answer_prompt("y")

    wait_for_pane(nvim, "each/1/publish (re-run).jsonc")
    assert [post["author"] for post in http_server.posted] == ["Ada", "Ben", "Cy", "Ben"]


def test_a_draft_that_fixes_one_iteration_and_breaks_another(nvim):
    apply_fix(nvim, incident.HALF_MENDED)
    nvim.run_menu_action("title:", "Re-run all iterations")
    assert incident.HALF_MENDED_VERDICTS in get_window_text(
        wait_for_pane(nvim, "title (re-runs).txt")
    )


def test_a_double_run_command_starts_one_run(nvim, project_directory, http_server):
    nvim.nvim.command("Dejarun run")
    nvim.nvim.command("Dejarun run")

    wait_until(lambda: len(http_server.posted) == 6 and "failed at" in str(nvim.list_lenses()))
    assert len(incident.read_stored_steps(project_directory)[0]["runs"]) == 2


def test_run_up_to_here_asks_before_a_write(nvim, http_server):
    nvim.run_menu_action("publish:", "Run up to here")
    nvim.answer_prompt("y")

    wait_until(lambda: len(http_server.posted) == 6)


def test_a_late_confirmation_is_reported_as_expired(
    project_directory, http_server, tmp_path_factory
):
    file = incident.write_blog(project_directory, http_server)
    (project_directory / "dejarun.toml").write_text("[limits]\nconfirmation_seconds = 0")
    with start_neovim(tmp_path_factory.mktemp("home")) as nvim:
        nvim.open(file)
        nvim.run_menu_action("publish:", "Run up to here")
        nvim.answer_prompt("y")

        wait_until(lambda: "had expired" in str(nvim.list_notifications()))
        assert http_server.posted == []
