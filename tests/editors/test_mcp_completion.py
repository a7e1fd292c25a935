"""Completion of MCP tools and arguments comes from recorded schemas."""

from dejarun import Project
from tests.support.mcp import declare_filesystem_server, read_server_log
from tests.support.runs import run_to_output

WORKFLOW = """
it:
  type: mcp.call
  config:
    server: files
    tool: list_directory
    arguments:
      path: .
"""


async def test_another_workflows_run_gives_completion_with_no_server_started(
    editor, project_directory, write_workflow
):
    declare_filesystem_server(project_directory, "files")
    async with Project(project_directory) as project:
        await run_to_output(project, write_workflow(WORKFLOW, "recorded"))
    file = write_workflow(WORKFLOW.replace("list_directory", "read_text_file"))
    buffer = editor.open(file)

    assert list(buffer.move_cursor("server: $0").list_completions()) == ["files"]
    assert {"write_file", "move_file"} <= buffer.move_cursor("tool: $0").list_completions().keys()
    completions = buffer.replace("path: .", "he$0").list_completions()
    assert {"path", "head", "tail"} == completions.keys()
    assert "first N lines" in completions["head"]["documentation"]["value"]
    assert read_server_log(project_directory) == ["start"]
