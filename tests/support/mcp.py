"""Declares MCP servers in a project's dejarun.toml."""

import json
import sys
from pathlib import Path

from tests.support.tools import find_tool


def declare_server(project_directory, name, **keys):
    with (project_directory / "dejarun.toml").open("a") as file:
        print(f"\n[mcp.servers.{name}]", file=file)
        for key, value in keys.items():
            print(key, "=", json.dumps(value), file=file)


def declare_filesystem_server(project_directory, name, **keys):
    """Declare the official filesystem server, with access to the subdirectory `data`."""
    (project_directory / "data").mkdir(exist_ok=True)
    program = find_tool("mcp-server-filesystem", "mcp")
    script = 'echo start >> server.log; exec "$@"'
    command = ["sh", "-c", script, "sh", str(find_tool("node", "mcp")), str(program), "data"]
    declare_server(project_directory, name, command=command, **keys)


def declare_scripted_server(project_directory, name, **keys):
    script = Path(__file__).with_name("mcp_scripted_server.py")
    declare_server(project_directory, name, command=[sys.executable, "-IS", str(script)], **keys)


def read_server_log(project_directory):
    """Return `start` for each start of a server, and the name of each scripted tool call."""
    log = project_directory / "server.log"
    return log.read_text().split() if log.exists() else []
