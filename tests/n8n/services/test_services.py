"""Converted nodes of outside services, run against loopback servers."""

import json
from base64 import urlsafe_b64decode
from email import message_from_bytes, policy
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.n8n.services.conftest import SECRET, build_node, convert_chain
from tests.support.fake_http_server import Response
from tests.support.mail import PASSWORD, USERNAME, SmtpServer
from tests.support.sheets_server import ACCESS_TOKEN, SPREADSHEET_ID, FakeSheetsServer

TEXT_FILE = build_node(
    "convertToFile",
    1.1,
    {"operation": "toText", "sourceProperty": "text", "options": {"fileName": "a.txt"}},
)
FILE_TEXT = build_node("extractFromFile", 1, {"operation": "text"})


def build_locator(value, mode="id"):
    return {"__rl": True, "mode": mode, "value": value}


def parse_query(request):
    return dict(parse_qsl(urlsplit(request.path).query))


async def test_json_text_that_data_breaks_fails_before_anything_is_sent(run_chain, http_server):
    body = {"sendBody": True, "specifyBody": "json", "jsonBody": '={"a": "{{ $json.a }}"}'}
    node = build_node("httpRequest", 4.2, {"method": "POST", "url": "http://site.test/", **body})

    result = await run_chain(http_server, [{"a": "x"}, {"a": 'x"y'}], node, status="failed")

    assert "not valid JSON" in result.error.message
    assert http_server.requests == []


@pytest.mark.parametrize(
    ("n8n_type", "header", "expected"),
    [
        ("openAiApi", "authorization", f"Bearer {SECRET}"),
        ("githubApi", "authorization", f"token {SECRET}"),
        ("supabaseApi", "apikey", SECRET),
        ("notionApi", "notion-version", "2022-02-22"),
    ],
)
async def test_a_predefined_credential_sends_its_header(
    run_chain, http_server, n8n_type, header, expected
):
    credential = {"authentication": "predefinedCredentialType", "nodeCredentialType": n8n_type}
    node = build_node("httpRequest", 4.2, {"url": "https://api.service.test/a", **credential})

    await run_chain(http_server, [{}], node)

    assert http_server.requests[0].headers[header] == expected
    (declaration,) = convert_chain(node).credentials.values()
    assert declaration["hosts"] == ["api.service.test"]


async def test_pagination_sends_no_cursor_at_first_and_stops_when_complete(run_chain, http_server):
    http_server.routes["/list"] = lambda request: {"next": None if parse_query(request) else "c"}
    pagination = {
        "parameters": {"parameters": [{"name": "cursor", "value": "={{ $response.body.next }}"}]},
        "paginationCompleteWhen": "other",
        "completeExpression": "={{ !$response.body.next }}",
    }
    options = {"pagination": {"pagination": pagination}}
    node = build_node("httpRequest", 4.2, {"url": "http://site.test/list", "options": options})

    result = await run_chain(http_server, [{}], node)

    assert [request.path for request in http_server.requests] == ["/list", "/list?cursor=c"]
    assert result.output == [{"next": "c"}, {"next": None}]


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (build_node("httpRequest", 4.2, {"options": {"proxy": "http://p"}}), "options.proxy"),
        (build_node("httpRequest", 4.2, {"options": {"allowUnauthorizedCerts": True}}), "Certs"),
        (build_node("httpRequest", 9, {}), "version 9"),
        (build_node("slack", 2.2, {"operation": "sendAndWait"}), "sendAndWait"),
        (build_node("telegram", 1.2, {"resource": "file"}), "download"),
        (build_node("extractFromFile", 1, {"operation": "pdf"}), "pdf"),
        *(
            (build_node("postgres", 2.6, {"operation": "executeQuery", "query": query}), reason)
            for query, reason in [
                ("SELECT * FROM {{ $json.table }}", "interpolates SQL"),
                ("SELECT INTERVAL '{{ $json.n }} days'", "cannot be a parameter"),
                ("""SELECT '{{ $json.a.replaceAll("'", "''") }}'""", "cannot be a parameter"),
            ]
        ),
    ],
)
def test_an_option_without_an_equivalent_makes_the_node_opaque(node, reason):
    conversion = convert_chain(node)

    assert conversion.opaque_names == ["n1"]
    assert reason in conversion.problems[0].message


@pytest.fixture
def run_sheets(run_chain):
    with FakeSheetsServer() as server:
        server.sheets = {"Other": [], "Orders": [["id", "state", ""], [1, "new"], [], [2, "", "x"]]}

        async def run_operation(items, **parameters):
            location = {"documentId": build_locator(SPREADSHEET_ID), "sheetName": build_locator(1)}
            node = build_node("googleSheets", 4.5, location | parameters)
            result = await run_chain(server, items, node, value=ACCESS_TOKEN)
            return result.output, server.sheets["Orders"]

        yield run_operation


async def test_sheets_rows_have_a_row_number_and_empty_text(run_sheets):
    rows = [
        {"row_number": 2, "id": 1, "state": "new", "col_3": ""},
        {"row_number": 4, "id": 2, "state": "", "col_3": "x"},
    ]
    filters = [
        {"lookupColumn": "id", "lookupValue": "2"},
        {"lookupColumn": "state", "lookupValue": "new"},
    ]

    assert (await run_sheets([{}]))[0] == rows
    assert (await run_sheets([{}], filtersUI={"values": filters}))[0] == []
    assert (await run_sheets([{}], filtersUI={"values": filters}, combineFilters="OR"))[0] == rows[
        ::-1
    ]


@pytest.mark.parametrize(("cell_format", "cell"), [("USER_ENTERED", 7), ("RAW", "7")])
async def test_sheets_upsert_gives_the_mapped_values(run_sheets, cell_format, cell):
    columns = {"value": {"id": "={{ $json.n }}", "state": "7"}, "matchingColumns": ["id"]}

    output, rows = await run_sheets(
        [{"n": 2}, {"n": 3}],
        operation="appendOrUpdate",
        columns=columns,
        options={"cellFormat": cell_format},
    )

    assert output == [{"id": 2, "state": "7"}, {"id": 3, "state": "7"}]
    assert [row[:2] for row in rows[3:]] == [[2, cell], [3, cell]]


async def test_sheets_append_adds_a_column_for_a_new_field_but_not_for_the_row_number(run_sheets):
    item = {"row_number": 9, "id": 5, "extra": {"a": 1}}

    output, rows = await run_sheets(
        [item], operation="append", columns={"mappingMode": "autoMapInputData"}
    )

    assert output == [item]
    assert (rows[0], rows[-1]) == (["id", "state", "extra"], [5, "", '{"a":1}'])


async def test_sheets_update_takes_a_row_number_and_gives_nothing_without_a_match(run_sheets):
    by_number = {"value": {"row_number": 2, "state": "done"}, "matchingColumns": ["row_number"]}
    by_id = {"value": {"id": "99", "state": "lost"}, "matchingColumns": ["id"]}

    assert (await run_sheets([{}], operation="update", columns=by_number))[0] == [
        by_number["value"]
    ]
    output, rows = await run_sheets([{}], operation="update", columns=by_id)

    assert (output, rows[1:]) == ([], [[1, "done"], [], [2, "", "x"]])


async def test_smtp_mail_takes_an_address_list_and_markup_from_data(run_chain):
    parameters = {"fromEmail": "a@example.com", "toEmail": "={{ $json.to }}", "subject": "Hi"}
    node = build_node("emailSend", 2.1, parameters | {"html": "=<p>{{ $json.html }}</p>"})
    item = {"to": "b@example.com, c@example.com", "html": "<b>x</b>"}
    with SmtpServer() as server:
        keys = {"host": "127.0.0.1", "port": server.port, "security": "none", "username": USERNAME}
        result = await run_chain(
            None, [item], node, credential={"type": "smtp", **keys}, value=PASSWORD
        )

    assert result.output[0]["accepted"] == ["b@example.com", "c@example.com"]
    assert server.messages[0].get_content().strip() == "<p><b>x</b></p>"
    assert any("attribution" in problem.message for problem in convert_chain(node).problems)


async def test_gmail_sends_a_mime_message_and_gives_its_id(run_chain, http_server):
    sent = {"id": "1", "threadId": "1", "labelIds": ["SENT"]}
    http_server.routes["/gmail/v1/users/me/messages/send"] = sent
    http_server.routes["/gmail/v1/users/me/profile"] = {"emailAddress": "me@example.com"}
    options = {
        "senderName": "Shop",
        "bccList": "c@example.com",
        "attachmentsUi": {"attachmentsBinary": [{}]},
    }
    parameters = {"sendTo": "b@example.com", "subject": "={{ 5 }}", "message": "<p>x</p>"}
    node = build_node("gmail", 2.1, parameters | {"options": options})

    result = await run_chain(http_server, [{"text": "file"}], TEXT_FILE, node)

    message = message_from_bytes(
        urlsafe_b64decode(http_server.posted[0]["raw"]), policy=policy.default
    )
    assert [message[name] for name in ("From", "To", "Bcc", "Subject")] == [
        "Shop <me@example.com>",
        "b@example.com",
        "c@example.com",
        "5",
    ]
    assert [part.get_filename() for part in message.iter_attachments()] == ["a.txt"]
    assert result.output == [sent]


async def test_gmail_does_not_retry_a_message_that_may_have_been_sent(run_chain, http_server):
    http_server.routes["/gmail/v1/users/me/messages/send"] = Response(503, {})
    node = build_node("gmail", 2.1, {"sendTo": "b@example.com", "subject": "a", "message": "b"})

    result = await run_chain(http_server, [{}], node | {"retryOnFail": True}, status="failed")

    assert "503" in result.error.message and len(http_server.posted) == 1


async def test_slack_posts_markup_and_blocks(run_chain, http_server):
    http_server.routes["/chat.postMessage"] = {
        "ok": True,
        "channel": "C1",
        "ts": "1.5",
        "message": {},
    }
    parameters = {
        "select": "channel",
        "channelId": build_locator("C1"),
        "text": "=*{{ $json.a }}* <@U1>",
        "messageType": "block",
        "blocksUi": '={"blocks": [{"type": "{{ $json.a }}"}]}',
    }

    result = await run_chain(http_server, [{"a": "divider"}], build_node("slack", 2.3, parameters))

    assert http_server.posted == [
        {"channel": "C1", "blocks": [{"type": "divider"}], "text": "*divider* <@U1>"}
    ]
    assert http_server.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert result.output == [
        {"ok": True, "channel": "C1", "message": {}, "message_timestamp": "1.5"}
    ]


async def test_telegram_sends_a_message_and_a_document(run_chain, http_server):
    http_server.routes[f"/bot{SECRET}/sendDocument"] = response = {"ok": True, "result": {}}
    button = {"text": "Yes", "additionalFields": {"callback_data": "={{ $json.text }}"}}
    keyboard = {
        "replyMarkup": "inlineKeyboard",
        "inlineKeyboard": {"rows": [{"row": {"buttons": [button]}}]},
    }
    message = build_node(
        "telegram", 1.2, {"chatId": "7", "text": "=a {{ $json.text }}", **keyboard}
    )
    document = build_node(
        "telegram", 1.2, {"operation": "sendDocument", "chatId": "7", "binaryData": True}
    )

    result = await run_chain(http_server, [{"text": "b"}], message, TEXT_FILE, document)

    assert http_server.requests[0].path == f"/bot{SECRET}/sendMessage"
    assert http_server.requests[0].json == {
        "chat_id": "7",
        "text": "a b",
        "parse_mode": "Markdown",
        "disable_web_page_preview": True,
        "reply_markup": {"inline_keyboard": [[{"text": "Yes", "callback_data": "b"}]]},
    }
    assert b'name="document"; filename="a.txt"' in http_server.requests[1].body
    assert result.output == [response]


async def test_drive_uploads_a_file_and_exports_a_document(run_chain, http_server):
    http_server.routes["/upload/drive/v3/files"] = {"id": "f1"}
    http_server.routes["/drive/v3/files/f1"] = {"mimeType": "application/vnd.google-apps.document"}
    http_server.routes["/drive/v3/files/f1/export"] = Response(200, b"exported")
    upload = build_node("googleDrive", 3, {"folderId": build_locator("d1")})
    options = {"googleFileConversion": {"conversion": {"docsToFormat": "text/plain"}}}
    parameters = {
        "operation": "download",
        "fileId": build_locator("={{ $json.id }}"),
        "options": options,
    }

    result = await run_chain(
        http_server,
        [{"text": "content"}],
        TEXT_FILE,
        upload,
        build_node("googleDrive", 3, parameters),
        FILE_TEXT,
    )

    request = http_server.requests[0]
    header = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    metadata, content = (
        p.get_payload() for p in message_from_bytes(header + request.body).get_payload()
    )
    assert (json.loads(metadata), content) == ({"name": "a.txt", "parents": ["d1"]}, "content")
    assert parse_query(http_server.requests[-1]) == {"mimeType": "text/plain"}
    assert result.output == [{"data": "exported"}]


async def test_drive_search_escapes_the_name(run_chain, http_server):
    http_server.routes["/drive/v3/files"] = {"files": [{"id": "a"}, {"id": "b"}]}
    parameters = {"resource": "fileFolder", "queryString": "={{ $json.name }}", "returnAll": True}
    node = build_node("googleDrive", 3, parameters | {"filter": {"folderId": build_locator("d1")}})

    result = await run_chain(http_server, [{"name": "Ann's"}], node)

    expected = "name contains 'Ann\\'s' and 'd1' in parents and trashed = false"
    assert [parse_query(request)["q"] for request in http_server.requests] == [expected]
    assert result.output == [{"id": "a"}, {"id": "b"}]


async def test_airtable_flattens_pages_of_records_and_updates_by_id(run_chain, http_server):
    def list_records(request):
        if request.method == "PATCH":
            return request.json
        if "offset" in parse_query(request):
            return {"records": [{"id": "r2", "fields": {"n": "2"}}]}
        return {"records": [{"id": "r1", "fields": {"n": "1"}}], "offset": "next"}

    http_server.routes["/v0/app/table"] = list_records
    table = {"base": build_locator("app"), "table": build_locator("table")}
    columns = {
        "value": {"id": "={{ $json.id }}", "n": "={{ $json.n }}"},
        "schema": [{"id": "n", "type": "number"}],
        "matchingColumns": ["id"],
    }
    search = build_node("airtable", 2.1, table | {"operation": "search"})
    update = build_node("airtable", 2.1, table | {"operation": "update", "columns": columns})

    result = await run_chain(http_server, [{}], search, update)

    assert result.output == [{"id": "r1", "fields": {"n": 1}}, {"id": "r2", "fields": {"n": 2}}]


async def test_postgres_binds_interpolated_literals_and_gives_n8ns_types(run_chain, postgres):
    postgres.execute("CREATE TABLE t (name text, n int, day date DEFAULT '2027-01-05')")
    insert = "INSERT INTO t (name, n) VALUES ('{{ $json.name }}!', $1) -- it's bound"
    parameters = {"query": insert, "options": {"queryReplacement": "={{ $json.n }}"}}
    select = (
        "SELECT name, day, count(*) OVER () AS total, '{{ $json.success }}' AS s FROM t ORDER BY n"
    )
    nodes = [
        build_node("postgres", 2.6, {"operation": "executeQuery", **entry})
        for entry in (parameters, {"query": select})
    ]
    items = [{"name": "O'Neil", "n": 1}, {"name": "b", "n": 2}]

    result = await run_chain(
        None, items, *nodes, credential={"type": "postgres"}, value=postgres.url
    )

    assert result.output == [
        {"name": name, "day": "2027-01-05T00:00:00.000Z", "total": "2", "s": "true"}
        for name in ("O'Neil!", "b!")
    ]


async def test_a_file_is_written_and_read_again(run_chain):
    write = build_node("readWriteFile", 1, {"operation": "write", "fileName": "out/a.txt"})
    read = build_node("readWriteFile", 1, {"fileSelector": "={{ $json.fileName }}"})
    extract = build_node(
        "extractFromFile", 1, {"operation": "text", "options": {"keepSource": "json"}}
    )

    result = await run_chain(None, [{"text": "é"}], TEXT_FILE, write, read, extract)

    file = {
        "mimeType": "text/plain",
        "fileType": "text",
        "fileName": "a.txt",
        "fileExtension": "txt",
    }
    assert result.output == [file | {"data": "é"}]
