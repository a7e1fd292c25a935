"""The language server on a workflow with `expressions: n8n`."""

import json

import pytest

from tests.editors.editor import run_dejarun
from tests.support.n8n_mode import format_workflow

NODES = """
    a:
      type: set
      config:
        fields:
          title: ={{ $json.topic.name.trim() }}
          literal: "{{ $json.topic }}"
          first: ={{ $node["start"].json.n }} {{ $items("start").length }}
"""


@pytest.fixture
def buffer(editor, write_workflow):
    file = write_workflow(format_workflow(NODES))
    items = [{"n": 1, "topic": {"name": "a"}}, {"n": 2, "topic": {"title": "b"}}]
    file.with_name("in.json").write_text(json.dumps(items))
    assert run_dejarun("run", file, "--input", file.with_name("in.json")).returncode == 0
    return editor.open(file)


def test_a_swallowed_error_is_a_warning_at_its_path(buffer):
    found = buffer.wait_for_diagnostic("n8n hides this error")
    assert (found["severity"], buffer.get_text(found["range"])) == (2, "$json.topic.name")
    assert "is missing in item 1; did you mean `topic.title`" in found["message"]


def test_completion_has_the_names_of_n8n(buffer):
    assert "toSnakeCase()" in buffer.move_cursor("topic.name.$0trim").list_completions()
    assert "$prevNode" in buffer.move_cursor("$$0node").list_completions()
    assert not buffer.move_cursor('"{{ $json.$0topic').list_completions()


def test_renaming_a_node_covers_the_legacy_globals(buffer):
    edit = buffer.move_cursor("st$0art: {type").request_feature("rename", newName="begin")
    assert json.dumps(edit).count('"begin"') == 3
