"""docs/commands.md is current, and describes what the commands really print."""

import json
import subprocess
from urllib.request import urlopen

import msgspec
import pytest

from dejarun.reports.shapes import CommandErrorJson
from dejarun_cli.main import COMMANDS
from dejarun_cli.reference.page import get_command_parser, render_page
from dejarun_cli.reference.results import RESULTS
from tests.n8n.execution_builder import build_loop_failure
from tests.support.fake_http_server import DISCONNECT
from tests.support.model_server import ModelServer
from tests.support.n8n_server import API_KEY, FakeN8n
from tests.support.n8n_workflows import make_node, make_workflow
from tests.support.oauth_server import OAuthProvider
from tests.support.runs import edit_file
from tests.support.server import READ_TOKEN, Server
from tests.support.tools import DEJARUN, REPOSITORY


def assert_has_shape(value, shape):
    """Decoding rejects wrong types, and an unknown or missing key changes the encoded value."""
    decoded = msgspec.json.decode(json.dumps(value), type=shape)
    assert json.loads(msgspec.json.encode(decoded)) == value


class ShapeChecker:
    def __init__(self, directory):
        self.directory = directory
        self.checked = set()

    def check_output(self, command, condition, value):
        assert_has_shape(value, RESULTS[command].json_shapes[condition])
        self.checked.add((command, condition))

    def run_command(self, command_line, condition="", status=0, input=""):
        """Run `command_line` with `--json`, and verify its documented status and shape."""
        command, *arguments = command_line.split()
        result = subprocess.run(
            [DEJARUN, command, *arguments, "--json"],
            cwd=self.directory,
            input=input,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert status in RESULTS[command].exit_statuses
        values = [json.loads(line) for line in result.stdout.rstrip("\n").split("\n")]
        for value in values:
            self.check_output(command, condition, value)
        return values[-1]

    def assert_covers(self, *commands):
        expected = {(name, each) for name in commands for each in RESULTS[name].json_shapes}
        assert expected - self.checked == set()


@pytest.fixture
def checker(project_directory):
    return ShapeChecker(project_directory)


@pytest.fixture
async def failed_file(project, write_workflow, http_server):
    """A workflow with a completed run, and then a run that fails on a renamed field."""
    file = write_workflow(f"""
        title: {{type: set, config: {{fields: {{title: =$json.name.trim()}}}}}}
        send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.title}}}}
    """)
    await project.run(file, [{"name": "a"}])
    await project.run(file, [{"names": "b"}])
    return file


READING_COMMANDS = ["runs", "show", "diff", "graph", "events", "nodes", "token"]
FIXING_COMMANDS = ["rerun", "replay", "fix", "check", "pin", "test", "resume"]
CONTROL_COMMANDS = ["run", "step", "pause", "continue", "approve", "reject", "cancel"]
TRANSFER_COMMANDS = ["export", "import", "pull", "backup", "prune"]


def test_the_page_is_current():
    assert (REPOSITORY / "docs" / "commands.md").read_text(encoding="utf-8") == render_page(), (
        "Run `.venv/bin/python -m dejarun_cli.reference > docs/commands.md`."
    )


def test_every_argument_has_help_and_every_json_option_has_a_tested_shape():
    actions = {name: get_command_parser(name)._actions for name in COMMANDS}
    json_commands = {name for name in COMMANDS if any(a.dest == "json" for a in actions[name])}
    tested = READING_COMMANDS + FIXING_COMMANDS + CONTROL_COMMANDS + TRANSFER_COMMANDS

    assert [(name, a.dest) for name in COMMANDS for a in actions[name] if not a.help] == []
    assert json_commands == {name for name in RESULTS if RESULTS[name].json_shapes}
    assert json_commands == {*tested, "auth", "history"}


@pytest.mark.parametrize(
    "change",
    [{"extra": 1}, {"hint": 1}, {"error": {"message": "m"}}, {"next_command": {"name": "runs"}}],
)
def test_a_deviation_from_a_shape_is_detected(change):
    details = {"step": None, "item": None, "message": "m", "line": None}
    valid = {"error": details, "hint": None, "next_command": None}
    assert_has_shape(valid, CommandErrorJson)

    with pytest.raises((AssertionError, msgspec.ValidationError)):
        assert_has_shape(valid | change, CommandErrorJson)


def test_reading_commands(checker, failed_file):
    run = checker.run_command
    assert run("runs --contains a")["runs"]
    run("show last")
    run("show last title", "with `STEP`")
    assert run("show last title --trace", "with `--trace`, `--item` or `--field`")["trace"]
    assert run("diff last")["nodes"]
    run("graph main.flow.yaml")
    run("events", "or without it, one line for each event")
    run("nodes")
    run("nodes http", "with `TYPE`")
    run("token dana --role read")
    checker.assert_covers(*READING_COMMANDS)


def test_fixing_commands(checker, failed_file, http_server):
    run = checker.run_command
    assert run("replay main.flow.yaml", status=1)["runs"][0]["failures"]
    assert run("fix last --apply")["patch"]
    assert run("rerun main.flow.yaml send", status=3)["results"][0]["confirmation"]
    assert run("rerun main.flow.yaml title --runs 2", "with `--all` or `--runs`")["summary"][
        "groups"
    ]
    assert run("check --runs 2", "with `--runs`")["checked"]
    assert run("resume --like last --dry-run", "with `--like --dry-run`")["writes"]
    http_server.routes["/"] = DISCONNECT
    assert run("resume --like last", "with `--like`", status=3)["runs"]
    assert run("resume last", "if a question is open", status=3)["questions"]
    run("resume last --in-doubt skip")
    run("pin main.flow.yaml title")
    edit_file(failed_file, ".trim()", ".toUpperCase()")
    assert run("test", status=1)["tests"][0]["changes"]
    edit_file(failed_file, "type: set", "type: sett")
    assert run("check", status=2)["problems"]
    checker.assert_covers(*FIXING_COMMANDS)


def test_control_commands(checker, write_workflow, dejarun):
    write_workflow("first: {type: set}\nask: {type: approval}")
    run = checker.run_command
    run("run main.flow.yaml --paused")
    run("step last")
    run("pause last")
    assert run("continue last", status=3)["waiting"]
    assert run("reject last", status=1)["error"]
    run("resume last", status=3)
    run("approve last")
    assert run("show last")["actions"]
    run("run main.flow.yaml", status=3)
    run("cancel last")
    checker.assert_covers(*CONTROL_COMMANDS)
    write_workflow("first: {type: sett}")
    for arguments in (["run", "main.flow.yaml"], ["show", "unknown"]):
        assert_has_shape(dejarun(*arguments, "--json", status=2), CommandErrorJson)


async def test_live_replay(checker, project, write_workflow):
    with ModelServer() as server:
        server.respond = lambda body: "answer"
        config = {"base_url": server.get_base_url(), "model": "m", "prompt": "p"}
        await project.run(write_workflow(f"ask: {{type: llm, config: {json.dumps(config)}}}"))
        run = checker.run_command
        assert run("replay main.flow.yaml --live ask", status=3)["confirmation"]
        assert run("replay main.flow.yaml --live ask --yes")["runs"][0]["answers"]


def test_transfer_commands(checker, failed_file, project_directory, monkeypatch, history_backend):
    run = checker.run_command
    run("export last -o run.dejarun")
    run("import run.dejarun", "for a dejarun export")
    monkeypatch.setenv("DEJARUN_READ_TOKEN", READ_TOKEN)
    with Server(project_directory) as server:
        run(f"pull last --server {server.url}", "from dejarun")
    workflows = [make_workflow({"A": make_node("notion")}, "Start>A", name=n, id=n) for n in "ab"]
    run("import -", "for several n8n workflows", input=json.dumps(workflows))
    executions = [json.loads(build_loop_failure(id=id).encode_json()) for id in "12"]
    run("import -", "for one n8n workflow or execution", input=json.dumps(executions[0]))
    run("import -", "for several n8n executions", input=json.dumps(executions))
    monkeypatch.setenv("N8N_API_KEY", API_KEY)
    with FakeN8n("") as n8n:
        n8n.add_execution(build_loop_failure(), 41)
        run(f"pull last --n8n --server {n8n.url}", "from n8n")
        run(f"pull last --n8n --runs 2 --server {n8n.url}", "from n8n with `--runs`")
    assert run("fix last")["n8n_edits"]
    assert run("prune --keep 0", status=3)["groups"]
    if history_backend == "sqlite":
        run("backup copy.db")
        checker.assert_covers(*TRANSFER_COMMANDS)


@pytest.mark.parametrize("history_backend", ["sqlite"], indirect=True)
def test_history_copy(checker, write_workflow, postgres):
    write_workflow("first: {type: set}")
    checker.run_command("run main.flow.yaml")
    assert checker.run_command(f"history copy .dejarun/history.db {postgres.url}")["runs"] == 1


def test_auth(checker, project_directory, http_server):
    OAuthProvider(http_server)
    (project_directory / "dejarun.toml").write_text(
        '[credentials.api]\ntype = "oauth2"\ngrant = "refresh_token"\nclient_id = "app"\n'
        f'token_url = "{http_server.url}/token"\nauthorize_url = "{http_server.url}/authorize"\n'
        'hosts = ["127.0.0.1"]'
    )
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [DEJARUN, "auth", "api", "--json", "--timeout", "60"]
    with subprocess.Popen(command, cwd=project_directory, text=True, **pipes) as process:
        urlopen(next(line for line in process.stderr if line.startswith("http")).strip()).close()
        checker.check_output("auth", "", json.loads(process.communicate()[0]))
