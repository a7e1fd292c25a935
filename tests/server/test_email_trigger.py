"""`email.trigger` against a real IMAP server."""

import signal
import time
from datetime import UTC, datetime
from email.message import EmailMessage

import pytest

from dejarun import Project
from dejarun.nodes import NodeError, find_node_type
from dejarun_nodes.mail.parsing import parse_message
from tests.promises.test_secret_masking import dump_history_text
from tests.support.mail import PASSWORD, ImapServer
from tests.support.polling import wait_until
from tests.support.server import Server

OLD_DATE = datetime(2020, 1, 1, tzinfo=UTC)


def build_message(subject, text="Hello"):
    message = EmailMessage()
    message["From"], message["To"] = "Zoë <z@example.com>", "shop@example.com"
    message["Subject"] = subject
    message.set_content(text)
    message.add_attachment(b"\0\xff", "application", "pdf", filename="../a.pdf")
    return message.as_bytes()


def create_source(**config):
    node_type = find_node_type("email.trigger")
    return node_type.get_event_source(node_type.validate({"credential": "inbox", **config}))


def test_each_message_starts_one_run_across_kills_and_servers(
    project_directory, write_workflow, http_server
):
    write_workflow(f"""
        nodes:
          mail: {{type: email.trigger, config: {{credential: inbox, every: 100ms}}}}
          post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: [=$json.subject, =$binary.attachment_0.size]}}}}
    """)
    with ImapServer("tls") as imap, imap.connect() as client:
        imap.declare_credential(project_directory, "inbox")
        client.append("INBOX", build_message("old"), msg_time=OLD_DATE)
        with Server(project_directory) as server:
            client.append("INBOX", build_message("0", f"The password is {PASSWORD}"))
            wait_until(lambda: server.list_runs("status=completed"))
            server.stop(signal.SIGKILL)
        for number in range(1, 4):
            client.append("INBOX", build_message(str(number)), flags=[b"\\Seen"] * (number == 1))
        with Server(project_directory) as first, Server(project_directory) as second:
            for number in range(4, 12):
                client.append("INBOX", build_message(str(number)))
            wait_until(lambda: len(second.list_runs("status=completed")) >= 12)
            assert (first.stop(), second.stop()) == (0, 0)
        client.select_folder("INBOX", readonly=True)
        assert len(client.search("UNSEEN")) == 12
    assert sorted(http_server.posted) == sorted([str(number), 2] for number in range(12))
    history_text = dump_history_text(project_directory)
    assert "[secret:inbox]" in history_text and PASSWORD not in history_text


@pytest.mark.parametrize("security", ["starttls", "none"])
async def test_a_poll_reads_messages_after_the_cursor(project_directory, security):
    with ImapServer(security) as imap, imap.connect() as client:
        imap.declare_credential(project_directory, "inbox")
        with (project_directory / "dejarun.toml").open("a") as settings:
            settings.write("[limits]\nrequest_bytes = 2000")
        async with Project(project_directory) as project:

            async def poll_items(cursor):
                events = (await create_source().poll(project.services, cursor)).events
                items = [event.item for event in events if event.item]
                return items, events[-1].cursor if events else cursor

            assert (await poll_items({"since": int(time.time())}))[0] == []
            client.append("INBOX", build_message("Grüße"), msg_time=OLD_DATE)
            client.append("INBOX", build_message("large", "x\n" * 2000))
            [item], cursor = await poll_items(create_source(include_existing=True).initial_cursor)
            # With another UIDVALIDITY, the date of the last message decides what is new.
            for resumed_cursor in (cursor, cursor | {"uid_validity": 0, "last_uid": 10**6}):
                [large], last_cursor = await poll_items(resumed_cursor)
                assert large.json["subject"] == "large" and "request_bytes" in large.json["problem"]
                assert (await poll_items(last_cursor))[0] == []
    assert item.json["from"] == {"name": "Zoë", "address": "z@example.com"}
    assert (item.json["subject"], item.json["text"]) == ("Grüße", "Hello\n")
    assert item.json["received"] == "2020-01-01T00:00:00Z"
    assert item.binary["attachment_0"].file_name == "a.pdf"


@pytest.mark.parametrize("security", ["tls", "starttls"])
async def test_an_untrusted_certificate_is_refused(project_directory, security):
    with ImapServer(security) as imap:
        imap.declare_credential(project_directory, "inbox", ca_file=None)
        async with Project(project_directory) as project:
            with pytest.raises(NodeError, match="certificate verify failed"):
                await create_source().poll(project.services, {"since": 0})


@pytest.mark.parametrize(
    "data",
    [
        b'From: "\nTo: a@\nMessage-ID: <\n\nx',
        b"Subject: \xff\xc3\xa9\nFrom: \xff <\xff@x>\nContent-Type: text/plain; charset=unknown\n\n\xff",
        b"Content-Type: multipart/mixed\n\nno boundary",
        b"Content-Type: message/rfc822\n\n" * 2000,
    ],
    ids=["addresses", "encodings", "multipart", "nesting"],
)
async def test_a_malformed_message_is_a_valid_input(project, write_workflow, data):
    result = await project.run(write_workflow("it: {type: set}"), [parse_message(data, {"uid": 1})])
    assert result.output[0].json["uid"] == 1
