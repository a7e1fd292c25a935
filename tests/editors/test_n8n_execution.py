"""The language server on an imported n8n execution."""

from tests.editors.editor import run_dejarun
from tests.n8n.execution_builder import build_loop_failure


def test_lenses_and_run_view_show_the_failure(editor, project_directory, http_server):
    (project_directory / "a.json").write_bytes(build_loop_failure(http_server.url).encode_json())
    assert run_dejarun("import", "a.json", cwd=project_directory).returncode == 0
    buffer = editor.open(project_directory / "blog.flow.yaml")

    warning = buffer.wait_for_diagnostic("n8n hides this error")
    (rerun,) = buffer.click_lens("publish", "Re-run")["results"]
    graph = editor.send_request("dejarun/runView/graph", {"uri": buffer.uri})

    assert buffer.get_text(warning["range"]) == "$json.topic.name"
    assert (rerun["verdict"], rerun["confirmation"]) == ("still-failing", None)
    assert graph["nodes"][2]["iterations"]["selected"] == 2
    assert not any("Resume" in title for title in buffer.list_lenses("publish"))
    assert "null" in str(buffer.list_hints())
    assert http_server.requests == []
