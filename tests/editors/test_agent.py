"""Language server features in an agent's config and tools."""

import json

import pytest

from tests.editors.editor import run_dejarun
from tests.support.model_server import ModelServer, call_tool

FILE = """\
nodes:
  start:
    type: manual
  support:
    type: agent
    config:
      base_url: MODEL_URL
      model: m
      prompt: "Answer {{ $json.question }}"
    tools:
      lookup:
        type: set
        description: Finds an order.
        config:
          fields:
            order: ={{ $args.order }}
            asked: ={{ $('support').item.json.question }}
      refund:
        type: set
        description: Refunds an order.
        approval: true
"""


@pytest.fixture
def buffer(editor, write_workflow, project_directory):
    (project_directory / "input.json").write_text(json.dumps({"question": "where"}))
    with ModelServer() as server:
        server.script.extend([call_tool("lookup", {"order": 4711}), "Done."])
        file = write_workflow(FILE.replace("MODEL_URL", server.get_base_url()))
        result = run_dejarun("run", file, "--input", "input.json", cwd=project_directory)
    assert result.returncode == 0, result.stdout + result.stderr
    return editor.open(file)


def test_agent_has_completion_hints_and_rename(buffer):
    assert "order" in buffer.move_cursor("$args.$0order").list_completions()
    assert "question" in buffer.move_cursor("$json.$0question").list_completions()
    hints = str(buffer.list_hints())
    assert "4711" in hints and "where" in hints

    edit = buffer.move_cursor("  sup$0port:").request_feature("rename", newName="desk")

    [edits] = edit["changes"].values()
    assert [buffer.get_text(each["range"]) for each in edits] == ["support", "support"]
