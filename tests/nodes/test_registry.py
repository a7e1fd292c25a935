"""Invariants of every registered node type."""

import json

import jsonschema
import pytest
import yaml

from dejarun.nodes import list_node_type_names
from tests.support.fake_http_server import Response
from tests.support.mail import SmtpServer
from tests.support.mcp import declare_scripted_server
from tests.support.sheets_server import SPREADSHEET_ID, FakeSheetsServer, configure_project
from tests.support.tools import REPOSITORY

PURE, READS, WRITES, CONFIG_ONLY = "pure", "reads", "writes", "config only"
PREREQUISITES = {
    "sql": "db: {type: sql.open, config: {path: a.db}}\n",
    "drive.upload": "file: {type: file.create, config: {format: csv}}\n",
}
SHEET = f"credential: google, spreadsheet: {SPREADSHEET_ID}"
# For each type: how it re-runs, its config, and any other keys. A new type needs a line here.
NODES = {
    "agent": (READS, "base_url: SITE, model: m, prompt: hello"),
    "aggregate": (PURE, "field: n"),
    "approval": (CONFIG_ONLY, ""),
    "call": (CONFIG_ONLY, "workflow: other.flow.yaml"),
    "code": (PURE, "source: 'return {r: Math.random(), at: Date.now()}'"),
    "command": (WRITES, "argv: [touch, touched]"),
    "dedupe": (PURE, "by: n"),
    "drive.download": (READS, "credential: google, file: f1"),
    "drive.upload": (WRITES, "credential: google"),
    "email.send": (WRITES, "credential: mail, from: a@example.com, to: b@example.com, subject: Hi"),
    "email.trigger": (CONFIG_ONLY, "credential: inbox"),
    "fail": (PURE, "message: no", "on_error: continue"),
    "file.create": (PURE, "format: csv"),
    "file.read": (READS, "path: dejarun.txt"),
    "file.write": (WRITES, "path: out.json"),
    "filter": (PURE, "condition: =$json.n > 1"),
    "form": (CONFIG_ONLY, "path: it"),
    "gmail.send": (WRITES, "credential: google, to: b@example.com, subject: Hi"),
    "html.extract": (PURE, "html: <p>a</p>, fields: {text: p}"),
    "hmac": (READS, "text: a, credential: key"),
    "http": (WRITES, "method: POST, url: SITE"),
    "if": (PURE, "condition: =$json.n > 1"),
    "limit": (PURE, "count: 1"),
    "llm": (READS, "base_url: SITE, model: m, prompt: hello"),
    "llm.classify": (READS, "base_url: SITE/classify, model: m, text: hello, categories: {a: b}"),
    "loop": (CONFIG_ONLY, "batch: 1", "nodes: {inner: {type: http, config: {url: SITE}}}"),
    "manual": (CONFIG_ONLY, ""),
    "mcp.call": (WRITES, "server: scripted, tool: send"),
    "mcp.tools": (READS, "server: scripted"),
    "markdown": (PURE, "to_html: '# a@example.com <a@example.com>'"),
    "merge": (PURE, "mode: pairs, clash: suffix", "from: [start, start]"),
    "respond": (CONFIG_ONLY, "body: done"),
    "schedule": (CONFIG_ONLY, "every: 1h"),
    "set": (PURE, "fields: {at: =$now.toISO()}"),
    "sheets.append": (WRITES, SHEET),
    "sheets.read": (READS, SHEET),
    "sheets.update": (WRITES, f"{SHEET}, key: n"),
    "sheets.upsert": (WRITES, f"{SHEET}, key: n"),
    "slack.post": (WRITES, "channel: =String($json.n), text: hello"),
    "sort": (PURE, "by: n, order: desc"),
    "split": (PURE, "field: tags"),
    "sql": (WRITES, "connection: db, query: 'CREATE TABLE IF NOT EXISTS t (n)'"),
    "sql.open": (READS, "path: b.db"),
    "state": (PURE, "set: {count: =($state.count ?? 0) + 1}"),
    "summarize": (PURE, "by: n"),
    "switch": (PURE, "cases: {one: =$json.n === 1}"),
    "telegram.trigger": (CONFIG_ONLY, "path: it, credential: google"),
    "vars": (PURE, "set: {total: =$input.all().length}"),
    "wait": (CONFIG_ONLY, "seconds: 1ms"),
    "webhook": (CONFIG_ONLY, "path: it"),
    "xml.parse": (PURE, "xml: <a>b</a>"),
}


@pytest.fixture
def sheets_server():
    with FakeSheetsServer() as server:
        server.sheets = {"Orders": [["n", "tags"], [1], [2]]}
        yield server


@pytest.fixture
def project_directory(tmp_path, sheets_server, http_server, monkeypatch):
    (tmp_path / "dejarun.toml").write_text(
        f'[slack]\napi_url = "{http_server.url}"\n[google]\napi_url = "{http_server.url}"'
        '\n[credentials.key]\ntype = "value"\nhosts = []\nenv = "SLACK_BOT_TOKEN"\n'
    )
    configure_project(tmp_path, sheets_server)
    declare_scripted_server(tmp_path, "scripted")
    (tmp_path / "dejarun.txt").write_text("text")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-for-loopback")
    http_server.routes["/chat/completions"] = {"choices": [{"message": {"content": "hello"}}]}
    classification = {"message": {"content": '{"categories": ["a"]}'}}
    http_server.routes["/classify/chat/completions"] = {"choices": [classification]}
    http_server.routes["/gmail/v1/users/me/messages/send"] = {"id": "1"}
    http_server.routes["/chat.postMessage"] = Response(
        200, {"ok": True, "channel": "C1", "ts": "1.1"}
    )
    with SmtpServer() as smtp_server:
        smtp_server.declare_credential(tmp_path, "mail")
        smtp_server.declare_credential(tmp_path, "inbox", type="imap")
        yield tmp_path


@pytest.mark.parametrize("type", [name for name in list_node_type_names() if name != "opaque"])
async def test_a_recorded_step_reruns_as_its_effects_say(
    project, write_workflow, project_directory, http_server, sheets_server, type
):
    how, config, *keys = NODES[type]
    write_workflow("a: {type: set}", "other")
    node = f"it: {{type: {type}, config: {{{config}}}, {', '.join(keys)}}}"
    file = write_workflow(PREREQUISITES.get(type, "") + node.replace("SITE", http_server.url))
    trigger = "it" if type.endswith(("trigger", "form", "manual", "schedule", "webhook")) else None
    ran = await project.run(file, [{"n": 1, "tags": ["a"]}, {"n": 2, "tags": []}], trigger=trigger)
    if type == "approval":
        ran = await (await project.decide(ran.run, True)).result()
    assert ran.status == "completed", ran.error

    def snapshot_side_effects():
        files = {
            each.name: each.stat().st_mtime_ns
            for each in project_directory.iterdir()
            if each.is_file()
        }
        requests = [
            each
            for each in http_server.requests
            if not each.path.endswith("/completions") and "/files/f1" not in each.path
        ]
        return len(requests), len(sheets_server.posted), files

    before = snapshot_side_effects()
    result = await project.rerun(file, "it")

    assert snapshot_side_effects() == before
    if how == WRITES:
        assert result.status == "needs-confirmation" and result.confirmation.requests
        result = await project.rerun(file, "it", confirm=result.confirmation.token)
    assert (result.status, result.verdict) == ("completed", "same")
    assert result.executed == (how != CONFIG_ONLY)
    has_live_read = how == READS or type == "mcp.call"  # it lists the tools before it writes
    assert any("live" in note for note in result.notes) == has_live_read


@pytest.mark.parametrize(
    ("page", "option"), [("nodes.md", "--markdown"), ("workflow.schema.json", "--schema")]
)
def test_the_reference_is_that_of_the_declarations(dejarun, page, option):
    advice = f"run: dejarun nodes {option} > docs/{page}"
    assert (REPOSITORY / "docs" / page).read_text() == dejarun("nodes", option), advice


@pytest.mark.parametrize(
    "example", sorted((REPOSITORY / "examples").glob("*.flow.yaml")), ids=lambda file: file.name
)
def test_the_schema_takes_each_example_and_refuses_a_misspelt_key(example):
    schema = json.loads((REPOSITORY / "docs" / "workflow.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(example.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        misspelt = example.read_text().replace(" url:", " uri:").replace(" path:", " pth:")
        jsonschema.validate(yaml.safe_load(misspelt), schema)
