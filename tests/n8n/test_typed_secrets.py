"""A secret that was typed into an n8n workflow reaches no file."""

import json

import pytest

from dejarun_n8n.conversion import convert_workflow
from tests.support.n8n_workflows import make_code_node, make_node, make_workflow, run_imported

SECRET = "q7Zp4Lm9Xw2Rt8Kd"
PASSWORD = "hunter"


def make_request_node(**parameters):
    return make_node("httpRequest", 4.2, {"url": "https://api.example.com/v1", **parameters})


def make_pairs(name, value):
    return {"parameters": [{"name": name, "value": value}]}


def make_set_node(name, value):
    assignments = [{"name": name, "value": value, "type": "string"}]
    return make_node("set", 3.4, {"assignments": {"assignments": assignments}})


@pytest.mark.parametrize(
    "node",
    [
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Authorization", f"Bearer {SECRET}")),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("X-RapidAPI-Key", f"={SECRET}")),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("X-Shop-Key", SECRET)),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Cookie", f"a=1; sid={SECRET}")),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Authorization", f"=Bot {{{{ '{SECRET}' }}}}")),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Authorization", f"={{{{ $env.KEY || '{SECRET}' }}}}")),
        make_request_node(sendQuery=True, queryParameters=make_pairs("api_key", SECRET)),
        make_request_node(sendBody=True, bodyParameters=make_pairs("password", PASSWORD)),
        make_request_node(sendBody=True, specifyBody="json", jsonBody=f'={{"id": {{{{ 1 }}}}, "clientSecret": "{SECRET}"}}'),
        make_request_node(sendBody=True, contentType="raw", body=f"<login><password>{PASSWORD}</password></login>"),
        make_request_node(sendBody=True, contentType="raw", body=f"password={PASSWORD}&user=a"),
        make_request_node(url=f"https://admin:{PASSWORD}@example.com/"),
        make_request_node(url=f"=https://example.com/?q={{{{ $json.q }}}}&key={SECRET}"),
        make_request_node(url=f"https://api.telegram.org/bot123456789:{SECRET}{SECRET}abc/getMe"),
        make_request_node(url=f"https://hooks.slack.com/services/T0001/B0001/{SECRET}"),
        make_code_node(f"return btoa('admin:{PASSWORD}')"),
        make_code_node(f"return []; // password: {PASSWORD}2"),
        make_code_node(f"const a = {{ client_secret: 'a {PASSWORD}' }}"),
        make_code_node(f"const a = {{ password: 'it\\'s{PASSWORD}' }}"),
        make_node("ssh", 1, {"command": f"mysql -u root -p{PASSWORD} shop"}),
        make_node("ssh", 1, {"command": f"tool --password {PASSWORD}"}),
        make_set_node("OpenAI API key", SECRET),
        make_set_node("anything", f"sk-{SECRET}{SECRET}"),
        make_code_node(f"const API_TOKEN = '{SECRET}';\nreturn items;"),
        make_code_node(f"const token = $json.token ?? '{SECRET}';\nreturn items;"),
        make_code_node(f"headers.set('x-api-key', '{SECRET}'); return items;"),
        make_code_node(f"crypto.createHmac('sha256', '{SECRET}'); return items;"),
        make_code_node(f"const pem = `-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----`"),
        make_node("vendor.unknown", 1, {"options": {"accessToken": SECRET}}),
        make_node("vendor.unknown", 1, {"password": 86753091}),
        make_node("vendor.unknown", 1, {"command": f"curl -u me:{PASSWORD} https://example.com"}),
        make_node("stickyNote", 1, {"content": f"**API key:** {SECRET}"}),
        make_node("stickyNote", 1, {"content": f"Log in with password: {PASSWORD}2"}),
        make_node("noOp", notes=f"token={SECRET}"),
    ],
)  # fmt: skip
def test_secret_is_not_copied(node):
    conversion = convert_workflow(make_workflow({"A": node}, "Start>A"))
    written = conversion.text + repr([conversion.problems, conversion.credentials])
    assert [text for text in (SECRET, PASSWORD, "86753091") if text in written] == []
    assert conversion.secrets


@pytest.mark.parametrize(
    "node",
    [
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Authorization", "=Bearer {{ $json.token }}")),
        make_request_node(sendHeaders=True, headerParameters=make_pairs("Authorization", "={{ $('Login 2FA').item.json.token }}")),
        make_request_node(sendQuery=True, queryParameters=make_pairs("pageToken", SECRET)),
        make_request_node(url=f"https://docs.google.com/spreadsheets/d/{SECRET}{SECRET}/edit?key=name"),
        make_set_node("key", "customer_id"),
        make_code_node("const token = $json.token; const keys = ['password', 'email']; return items;"),
        make_code_node("if (typeof $json.token === 'string') return [{json: {auth: 'failed'}}];"),
        make_code_node("const headers = {Authorization: `Bearer ${token}`, 'x-api-key': apiKey2};"),
        make_code_node("return [{json: {error: 'Invalid password', token: 'Not found here'}}]"),
        make_node("vendor.unknown", 1, {"authentication": "accessToken", "nodeCredentialType": "slackApi"}),
    ],
)  # fmt: skip
def test_ordinary_value_is_kept(node):
    assert convert_workflow(make_workflow({"A": node}, "Start>A")).secrets == {}


def test_known_secret_is_replaced_everywhere_and_pinned_data_is_dropped():
    nodes = {"A": make_set_node("token", SECRET), "B": make_code_node(f"call('{SECRET}')")}
    workflow = make_workflow(nodes, "Start>A>B", pinData={"A": [{"json": {"x": PASSWORD}}]})
    conversion = convert_workflow(workflow)
    assert SECRET not in conversion.text and PASSWORD not in conversion.text
    assert [p.node_name for p in conversion.problems if p.kind == "secret"] == ["A", "B"]


async def test_secret_of_a_request_becomes_a_credential(project, http_server, monkeypatch):
    headers = make_pairs("Authorization", f"Bearer {SECRET}")
    node = make_request_node(url=f"{http_server.url}/a", sendHeaders=True, headerParameters=headers)
    monkeypatch.setenv("N8N_FETCH_SECRET", "filled-in-value")
    await run_imported(project, make_workflow({"Fetch": node}, "Start>Fetch"))
    assert http_server.requests[0].headers["authorization"] == "Bearer filled-in-value"
    assert SECRET not in json.dumps(project.settings.reread_file().tables)
