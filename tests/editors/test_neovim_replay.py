"""Three fixes checked before one resume, in real headless Neovim."""

from tests.editors.editor import run_dejarun
from tests.support.demo_incident import FIXES, assert_each_post_sent_once, write_demo_workflow
from tests.support.neovim import start_neovim
from tests.support.polling import wait_until


def test_three_fixes_are_checked_before_one_resume(
    project_directory, http_server, tmp_path_factory
):
    file = write_demo_workflow(project_directory, http_server)
    assert run_dejarun("run", file).returncode == 1
    request_count = len(http_server.requests)
    with start_neovim(tmp_path_factory.mktemp("home")) as nvim:
        nvim.open(file)
        wait_until(lambda: "did you mean `topic.title`" in str(nvim.list_diagnostics()))

        nvim.replace(*FIXES["title"])
        wait_until(lambda: "no method" in str(nvim.list_diagnostics()))
        nvim.replace(*FIXES["tags"])
        nvim.replace(*FIXES["publish"])
        wait_until(lambda: '→ "Platform"' in str(nvim.list_hints()))
        wait_until(lambda: "Replay" in nvim.list_lenses())
        nvim.run_lens("# The newer", "Replay")
        [pane] = wait_until(lambda: [w for n, w in nvim.list_panes().items() if "replay" in n])
        assert pane.buffer[0].endswith("fixed")
        assert len(http_server.requests) == request_count

        nvim.nvim.api.win_close(pane, True)
        nvim.run_lens("publish:", "Re-run node")
        nvim.answer_prompt("y")
        wait_until(lambda: "each/3/publish (re-run).jsonc" in nvim.list_panes())
        nvim.run_lens("# The newer", "Resume")
        nvim.select_choice("Save and resume")
        wait_until(lambda: "✓ completed" in str(nvim.list_lenses()))

    assert_each_post_sent_once(http_server)
