"""An agent that uses the tools of the official MCP filesystem server."""

import json

import pytest

from dejarun import Project
from tests.support.mcp import declare_filesystem_server, read_server_log
from tests.support.model_server import call_tool, get_last_text
from tests.support.runs import run_to_output


@pytest.fixture
def project_directory(tmp_path):
    declare_filesystem_server(tmp_path, "notes", trusted=True)
    return tmp_path


async def test_an_agent_lists_and_calls_a_servers_tools(
    project_directory, write_workflow, model_server
):
    file = write_workflow(f"""
        helper:
          type: agent
          config: {{base_url: "{model_server.get_base_url("openai")}", model: m, prompt: Save it.}}
          tools:
            files:
              type: mcp.call
              config: {{server: notes, only: [write_file, read_text_file]}}
    """)
    model_server.script.extend(
        [
            call_tool("files__move_file", {"source": "a.txt", "destination": "b.txt"}),
            call_tool("files__write_file", {"path": "a.txt", "content": "{{ 1 + 1 }}"}),
            call_tool("files__read_text_file", {"path": "a.txt"}),
            "Saved.",
        ]
    )
    async with Project(project_directory) as project:
        assert await run_to_output(project, file) == [{"text": "Saved."}]
        steps = (await project.record("last")).list_node_steps("files")

    offered = [tool["function"] for tool in model_server.bodies[0]["tools"]]
    assert [tool["name"] for tool in offered] == ["files__write_file", "files__read_text_file"]
    assert offered[0]["parameters"]["required"] == ["path", "content"]
    assert json.loads(get_last_text(model_server.bodies[-1])) == {"content": "{{ 1 + 1 }}"}
    assert [step.effects for step in steps if step.status == "completed"] == ["writes", "reads"]

    draft = file.read_text().replace("only: [write_file,", "concurrency: 2, only: [write_file,")
    async with Project(project_directory) as project:
        assert (await project.replay(file, draft=draft)).runs[0].verdict == "same"
    assert read_server_log(project_directory) == ["start"]
