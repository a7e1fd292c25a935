"""`email.send` against a real SMTP server."""

import json
import sys

import pytest

from dejarun import Item, NeedsDecision, Project, UsageError
from dejarun.nodes import Attachment
from tests.support.mail import SmtpServer
from tests.support.runs import resume_run

DEFAULTS = {
    "credential": "mail",
    "from": "shop@example.com",
    "to": "a@example.com",
    "subject": "Hi",
}


@pytest.fixture
def smtp_server():
    with SmtpServer() as server:
        yield server


@pytest.fixture
def project_directory(tmp_path, smtp_server):
    smtp_server.declare_credential(tmp_path, "mail")
    return tmp_path


@pytest.fixture
def send_email(apply):
    async def run_send_node(input=None, **config):
        return await apply("email.send", json.dumps(DEFAULTS | config)[1:-1], input)

    return run_send_node


@pytest.mark.parametrize(
    ("security", "has_login", "keys", "expected"),
    [
        ("tls", True, {}, None),
        ("starttls", True, {}, None),
        ("none", False, {}, None),
        ("tls", True, {"ca_file": None}, "certificate verify failed"),
        ("starttls", True, {"ca_file": None}, "certificate verify failed"),
        ("none", True, {"security": "starttls"}, "STARTTLS"),
        ("starttls", True, {"username": "other"}, "refused the login"),
    ],
)
async def test_security_and_login(project_directory, write_workflow, security, has_login, keys, expected):  # fmt: skip
    config = json.dumps(DEFAULTS | {"credential": "other"})
    file = write_workflow(f"it: {{type: email.send, config: {config}}}")
    with SmtpServer(security, has_login) as server:
        server.declare_credential(project_directory, "other", **{"security": security} | keys)
        async with Project(project_directory) as project:
            error = (await project.run(file)).error
    assert expected in error.message if expected else error is None
    assert len(server.messages) == (not expected)


async def test_a_message_arrives_whole(send_email, smtp_server):
    text = "Grüße\n.\nFrom here " + "x" * 2000
    item = Item({"name": "Doe, Zoë"}, {"data": Attachment(b"\0\xff\n", None, "März.pdf")})
    result = await send_email(
        [item], to="{{ $json.name }} <z@bücher.example>", cc='"B, C" <b@example.com>, c@example.com',
        bcc=["bcc@example.com"], subject="Bestellung № 1", text=text, html="<p>Hi</p>", attach="data", into="sent",
    )  # fmt: skip
    [message], [envelope] = smtp_server.messages, smtp_server.envelopes
    assert envelope.rcpt_tos == [
        "z@xn--bcher-kva.example",
        "b@example.com",
        "c@example.com",
        "bcc@example.com",
    ]
    assert b"bcc@example.com" not in envelope.content
    assert [address.display_name for address in message["to"].addresses] == ["Doe, Zoë"]
    assert message["subject"] == "Bestellung № 1"
    assert message["message-id"] == result.json[0]["sent"]["messageId"]
    assert message.get_body(("plain",)).get_content().splitlines() == text.splitlines()
    assert message.get_body().get_content() == "<p>Hi</p>"
    [part] = message.iter_attachments()
    assert (part.get_filename(), part.get_content()) == ("März.pdf", b"\0\xff\n")


@pytest.mark.parametrize(
    "value",
    [
        "a@example.com, b@example.com",
        "a@example.com;b@example.com",
        "a@example.com\r\nBcc: b@example.com",
        "a@example.com <b@example.com>",
        "a@example.com, B <b@example.com>",
        "group: a@example.com, b@example.com;",
        "=?utf-8?q?b=40example.com=2Ca?=@example.com",
        ["a@example.com", "b@example.com"],
        "",
    ],
)
async def test_data_cannot_add_a_recipient(send_email, smtp_server, value):
    result = await send_email([{"to": "ok@example.com"}, {"to": value}], to="={{ $json.to }}")
    assert (result.error.kind, result.error.item) == ("bad-request", 1)
    assert smtp_server.envelopes == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Ann@example.com", "Ann@example.com"),
        ("Ann @ Acme", "Ann @ Acme"),
        ("Zoë (@zoe)", "Zoë (@zoe)"),
        (r'"Ann \"A, B\" Lee"', 'Ann "A, B" Lee'),
    ],
)
async def test_a_display_name_may_contain_special_characters(
    send_email, smtp_server, name, expected
):
    result = await send_email({"name": name}, to="{{ $json.name }} <ann@example.com>")
    assert result.error is None
    assert smtp_server.envelopes[0].rcpt_tos == ["ann@example.com"]
    assert [each.display_name for each in smtp_server.messages[0]["to"].addresses] == [expected]


async def test_a_spread_list_may_name_several_recipients(send_email, smtp_server):
    team = ["a@example.com", "b@example.com"]
    await send_email({"team": team}, to="={{ [...$json.team] }}")
    assert smtp_server.envelopes[0].rcpt_tos == team


@pytest.mark.parametrize("value", ["x\r\nBcc: b@example.com", "=?utf-8?q?x=0D=0ABcc:_b?=", "x\u2028Bcc: b"])  # fmt: skip
async def test_data_cannot_add_a_header(send_email, smtp_server, value):
    item = Item({"value": value}, {"data": Attachment(b"1", "text/plain\r\nBcc: b", value)})
    result = await send_email([item], subject="={{ $json.value }}", attach="data")
    assert result.error is None
    [message] = smtp_server.messages
    assert not any("bcc" in part for part in message.walk())
    assert message["subject"] == " ".join(value.split())


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"html": '<p title="{{ $json.v }}">{{ $json.v }}</p>'}, '<p title="&lt;b&gt; &quot;">&lt;b&gt; &quot;</p>'),
        ({"html": "={{ $json.v }}"}, "&lt;b&gt; &quot;"),
        ({"html": "<a href={{ $json.v }}>"}, "<a href=&#60;b&#62;&#32;&#34;>"),
        ({"html": "={{ $json.v }}", "escape_html": False}, '<b> "'),
    ],
)  # fmt: skip
async def test_data_is_escaped_in_html(send_email, smtp_server, config, expected):
    await send_email({"v": '<b> "'}, **config)
    assert smtp_server.messages[0].get_content().strip() == expected


async def test_a_refused_recipient_stops_the_whole_message(send_email, smtp_server, project):
    smtp_server.replies["b@example.com"] = "450 Mailbox busy"
    result = await send_email(to=["a@example.com", "b@example.com"])
    assert "b@example.com" in result.error.message and smtp_server.envelopes == []
    smtp_server.replies.clear()
    assert (await resume_run(project, result.id)).status == "completed"
    assert len(smtp_server.envelopes) == 1


async def test_a_disconnect_after_the_data_is_a_doubt(send_email, smtp_server, project):
    smtp_server.on_message = lambda server: server.transport.abort()
    result = await send_email()
    with pytest.raises(NeedsDecision, match="may or may not have happened"):
        await project.resume(result.id)
    assert len(smtp_server.envelopes) == 1


async def test_a_missing_driver_names_the_extra(send_email, monkeypatch):
    monkeypatch.delitem(sys.modules, "dejarun_nodes.mail.smtp", raising=False)
    monkeypatch.setitem(sys.modules, "aiosmtplib", None)
    assert "dejarun[email]" in (await send_email()).error.message


def test_a_remote_login_requires_tls(project_directory, smtp_server):
    smtp_server.declare_credential(project_directory, "remote", host="mail.example.com")
    with pytest.raises(UsageError, match="a login needs `security`"):
        Project(project_directory).secrets.get_credential("remote")
