"""A lens shows the edits of an imported workflow as values to paste into n8n."""

from dejarun_n8n.workflow_files import import_workflow
from tests.n8n.execution_builder import build_loop_failure


def test_lens_shows_the_value_of_an_unsaved_edit(editor, project):
    file = import_workflow(project, build_loop_failure().document["workflowData"]).file
    buffer = editor.open(file)
    assert "Paste into n8n" not in str(buffer.list_lenses())

    buffer.replace("topic.name.trim()", "topic.title.trim()")
    buffer.click_lens(None, "Paste into n8n (1 edit)")

    shown = editor.wait_for_message("dejarun/show", lambda p: p["title"] == "Paste into n8n")
    heading, value = shown["panes"][0]["text"].splitlines()
    assert 'node "Title", Fields to Set > title' in heading
    assert value == "{{ $json.topic.title.trim() }}"
