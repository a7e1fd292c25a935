"""`mcp.call` and `mcp.tools`, against the official filesystem server and a scripted server."""

import json
import sys

import psutil
import pytest

from dejarun import Project, UsageError
from tests.support.fake_http_server import Response
from tests.support.mcp import (
    declare_filesystem_server,
    declare_scripted_server,
    declare_server,
    read_server_log,
)
from tests.support.mcp_scripted_server import build_response
from tests.support.runs import (
    edit_file,
    make_numbered_items,
    resume_run,
    run_to_failure,
    run_to_output,
)

SECRET = "declared-secret-value"


@pytest.fixture
def project_directory(tmp_path, http_server, monkeypatch):
    monkeypatch.setenv("UNDECLARED_VALUE", "undeclared-value")
    (tmp_path / ".env").write_text(f"DECLARED_VALUE={SECRET}\nPIN=4821\nREMOTE=remote-token-value")
    (tmp_path / "dejarun.toml").write_text(
        '[credentials.remote]\ntype = "bearer"\nenv = "REMOTE"\nhosts = ["127.0.0.1"]\n'
    )
    declare_filesystem_server(tmp_path, "files", trusted=True)
    declare_scripted_server(tmp_path, "trusted", trusted=True, secrets=["DECLARED_VALUE", "PIN"])
    declare_scripted_server(tmp_path, "untrusted")
    declare_server(tmp_path, "remote", url=f"{http_server.url}/mcp", credential="remote")
    declare_server(tmp_path, "missing", command=["./no-such-program"])
    declare_server(tmp_path, "silent", command=["sh", "-c", "cat > input"], startup_seconds=0.2)
    return tmp_path


@pytest.fixture
def write_call(write_workflow):
    def write_file(server, tool, arguments="{}", keys=""):
        config = f"{{server: {server}, tool: {tool}, arguments: {arguments}}}"
        return write_workflow(f"it: {{type: mcp.call, config: {config}, {keys}}}")

    return write_file


async def list_write_states(project):
    return [effect.state.value for effect in await (await project.record("last")).effects()]


async def test_the_filesystem_server_writes_and_reads(project, project_directory, write_workflow):
    image = b"\x89PNG\r\n\x1a\n\x00\xff"
    (project_directory / "data/a.png").write_bytes(image)
    file = write_workflow("""
        write:
          type: mcp.call
          config: {server: files, tool: write_file, arguments: =$json, into: result}
        read:
          type: mcp.call
          config: {server: files, tool: read_text_file, arguments: {path: =$json.path}}
        image:
          type: mcp.call
          config: {server: files, tool: read_media_file, arguments: {path: a.png}}
        tools: {type: mcp.tools, config: {server: files}}
    """)
    tools = await run_to_output(project, file, [{"path": "a.txt", "content": "Zoë"}])

    assert (project_directory / "data/a.txt").read_text() == "Zoë"
    record = await project.record("last")
    assert (await record.outputs(record.step("read")))["main"][0].json == {"content": "Zoë"}
    binary = (await record.outputs(record.step("image")))["main"][0].binary["data"]
    assert (binary["mimeType"], await record.load_bytes(binary["id"])) == ("image/png", image)
    assert [record.step(name).effects for name in ("write", "read")] == ["writes", "reads"]
    assert await list_write_states(project) == ["done"]
    (schema_read,) = await record.list_reads(record.step("write"))
    assert await record.load_json(schema_read.response) == tools
    assert {"write_file", "move_file"} <= {t["name"] for t in tools if not t["is_read_only"]}


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read_text_file", "{path: absent.txt}", "ENOENT"),
        ("write_fiel", "{}", "`write_file`"),
        ("write_file", "{path: a.txt}", "`content` is required"),
    ],
)
async def test_a_failed_call_names_its_cause(project, write_call, tool, arguments, expected):
    error = await run_to_failure(project, write_call("files", tool, arguments))
    assert expected in error.message
    assert await list_write_states(project) == []


@pytest.mark.parametrize(
    ("server", "tool", "keys", "is_write"),
    [
        ("trusted", "lookup", "", False),
        ("trusted", "lookup", "side_effects: true", True),
        ("trusted", "send", "", True),
        ("untrusted", "lookup", "", True),
        ("untrusted", "lookup", "side_effects: false", False),
    ],
)
async def test_only_a_trusted_read_only_tool_reruns_without_confirmation(
    project, project_directory, write_call, server, tool, keys, is_write
):
    file = write_call(server, tool, "{n: 1}", keys)
    assert await run_to_output(project, file) == [{"text": '{"n": 1}'}]
    result = await project.rerun(file, "it")

    assert result.status == ("needs-confirmation" if is_write else "completed")
    assert read_server_log(project_directory) == ["start", *[tool] * (1 if is_write else 2)]


@pytest.mark.parametrize(
    ("tool", "keys", "expected"),
    [
        ("crash", "retry: {tries: 3, delay: 0}", ["in-doubt"]),
        ("hang", "timeout: 300ms, retry: {tries: 3, delay: 0}", ["in-doubt"]),
        ("internal_error", "", ["in-doubt"]),
        ("reject", "", []),
        ("crash_reading", "", []),
    ],
)
async def test_a_write_with_an_unknown_outcome_is_in_doubt(
    project, project_directory, write_call, tool, keys, expected
):
    await run_to_failure(project, write_call("trusted", tool, keys=keys))
    assert await list_write_states(project) == expected

    await run_to_output(project, write_call("trusted", "lookup"))
    assert read_server_log(project_directory).count(tool) == 1


async def test_a_server_that_exited_while_idle_is_restarted(project, project_directory, write_call):
    file = write_call("untrusted", "send")
    await run_to_output(project, file)
    (server,) = [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE
        and "mcp_scripted_server" in " ".join(child.cmdline())
    ]
    server.kill()

    await run_to_output(project, file)
    assert read_server_log(project_directory) == ["start", "send"] * 2


@pytest.mark.parametrize(
    ("server", "expected"), [("missing", "cannot be started"), ("silent", "`startup_seconds`")]
)
async def test_a_failed_start_leaves_no_doubt(project, write_call, server, expected):
    assert expected in (await run_to_failure(project, write_call(server, "send"))).message
    assert await list_write_states(project) == []


async def test_a_resume_repeats_no_completed_write(project, project_directory, write_call):
    file = write_call("untrusted", "'=$json.n ? `reject` : `send`'", "=$json")
    await run_to_failure(project, file, make_numbered_items(2))
    edit_file(file, "`reject`", "`lookup`")

    assert (await resume_run(project)).status == "completed"
    assert read_server_log(project_directory) == ["start", "send", "reject", "lookup"]


@pytest.mark.parametrize("tool", ["lookup", "send"])
async def test_a_replay_starts_no_server(project_directory, write_call, monkeypatch, tool):
    file = write_call("trusted", tool, "{n: =$json.n}")
    async with Project(project_directory) as project:
        await run_to_output(project, file, make_numbered_items(2))
    log = read_server_log(project_directory)

    async with Project(project_directory) as project:
        for expression, verdict in [("=$json.n + 0", "same"), ("=String($json.n)", "broken")]:
            report = await project.replay(
                file, draft=file.read_text().replace("=$json.n", expression)
            )
            assert report.runs[0].verdict == verdict
    assert read_server_log(project_directory) == log


async def test_a_server_gets_only_declared_secrets_and_they_are_masked(project, write_call, capfd):
    (environment,) = await run_to_output(project, write_call("trusted", "environment"))
    assert environment["DECLARED_VALUE"] == "[secret:DECLARED_VALUE]"
    assert environment["PIN"] == "[secret:PIN]"
    assert not environment.keys() & {"UNDECLARED_VALUE", "REMOTE"}

    (environment,) = await run_to_output(project, write_call("untrusted", "environment"))
    assert not environment.keys() & {"DECLARED_VALUE", "UNDECLARED_VALUE", "REMOTE"}

    error = await run_to_failure(project, write_call("trusted", "crash"))
    assert "fatal: [secret:DECLARED_VALUE]" in error.message
    assert SECRET not in "".join(capfd.readouterr())


async def test_a_servers_secret_is_masked_before_the_server_starts(project, write_call):
    await run_to_output(project, write_call("trusted", "send"), [{"copy": SECRET}])
    (item,) = await (await project.record("last")).load_run_input()
    assert item.json == {"copy": "[secret:DECLARED_VALUE]"}


async def test_a_call_outside_an_agent_needs_a_tool(project, write_workflow):
    file = write_workflow("it: {type: mcp.call, config: {server: trusted}}")
    (problem,) = await project.check([file])
    assert "must name one `tool`" in problem.message


async def test_only_restricts_a_tool_that_an_expression_selects(
    project, project_directory, write_workflow
):
    config = "{server: trusted, tool: =$json.tool, only: [lookup]}"
    file = write_workflow(f"it: {{type: mcp.call, config: {config}}}")
    error = await run_to_failure(project, file, [{"tool": "lookup"}, {"tool": "send"}])
    assert "that `only` allows" in error.message
    assert read_server_log(project_directory) == ["start"]


async def test_a_remote_server_gets_its_credential(project, write_call, http_server):
    call_statuses = [200, 504, 403]

    def respond(request):
        message = json.loads(request.body or "{}")
        status = call_statuses.pop(0) if message.get("method") == "tools/call" else 200
        body = build_response(message)
        return Response(status, body, {"Mcp-Session-Id": "s1"}) if body else Response(202, "")

    http_server.routes["/mcp"] = respond
    file = write_call("remote", "send", "{n: 1}")
    assert await run_to_output(project, file) == [{"text": '{"n": 1}'}]
    headers = {name.lower(): value for name, value in http_server.requests[-1].headers.items()}
    assert headers["authorization"] == "Bearer remote-token-value"
    assert headers["mcp-session-id"] == "s1"

    for status, states in [("504", ["in-doubt"]), ("403", [])]:
        assert status in (await run_to_failure(project, file)).message
        assert await list_write_states(project) == states


async def test_check_reports_an_unknown_server_and_starts_none(
    project, project_directory, write_call
):
    assert await project.check([write_call("trusted", "send")]) == []
    (problem,) = await project.check([write_call("trustde", "send")])
    assert "`[mcp.servers.trustde]`" in problem.message and "`trusted`" in problem.message
    assert read_server_log(project_directory) == []


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "exactly one of `command` and `url`"),
        ({"command": ["a"], "trustd": True}, "trustd"),
        ({"command": ["a"], "credential": "remote"}, "takes `secrets`"),
    ],
)
def test_an_invalid_server_table_is_refused(project_directory, keys, expected):
    declare_server(project_directory, "invalid", **keys)
    with pytest.raises(UsageError, match=expected):
        Project(project_directory)


async def test_a_missing_sdk_names_the_extra(project, write_call, monkeypatch):
    monkeypatch.delitem(sys.modules, "dejarun_nodes.mcp.connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "dejarun[mcp]" in (await run_to_failure(project, write_call("trusted", "send"))).message
