"""Google's, Supabase's and Facebook's operations, run against a loopback server."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.n8n.services.conftest import SECRET, build_node

DOCUMENT_URL = "={{ 'ht' + 'tps://docs.google.com/document/d/' + $json.id + '/edit' }}"
PARAGRAPH = {"paragraph": {"elements": [{"textRun": {"content": "Hi\n"}}, {"pageBreak": {}}]}}
FILTERS = {"conditions": [{"keyName": "id", "condition": "eq", "keyValue": "={{ $json.id }}"}]}
FIELDS = {"fieldValues": [{"fieldId": "name", "fieldValue": "={{ $json.id }}"}]}
INSERTION = {"insertText": {"text": "d1", "endOfSegmentLocation": {"segmentId": ""}}}
CASES = {
    "docs create": (
        build_node("googleDocs", 2, {"title": "={{ $json.id }}", "folderId": "default"}),
        ("POST", "/drive/v3/files", {}),
        {"name": "d1", "mimeType": "application/vnd.google-apps.document"},
        {"id": "d2"},
        [{"id": "d2"}],
    ),
    "docs get": (
        build_node("googleDocs", 2, {"operation": "get", "documentURL": DOCUMENT_URL}),
        ("GET", "/v1/documents/d1", {}),
        None,
        {"documentId": "d1", "body": {"content": [{"sectionBreak": {}}, PARAGRAPH]}},
        [{"documentId": "d1", "content": "Hi\n"}],
    ),
    "docs update": (
        build_node(
            "googleDocs",
            2,
            {
                "operation": "update",
                "documentURL": "https://docs.google.com/document/d/d1/edit",
                "actionsUi": {"actionFields": [{"action": "insert", "text": "={{ $json.id }}"}]},
            },
        ),
        ("POST", "/v1/documents/d1:batchUpdate", {}),
        {"requests": [INSERTION]},
        {"documentId": "d1", "replies": [{}]},
        [{"documentId": "d1"}],
    ),
    "calendar create": (
        build_node(
            "googleCalendar",
            1.3,
            {
                "calendar": {"__rl": True, "mode": "id", "value": "primary"},
                "start": "2027-01-05T10:00:00",
                "end": "={{ DateTime.fromISO('2027-01-05T11:00:00.5') }}",
                "additionalFields": {"attendees": ["a@example.com, b@example.com"]},
            },
        ),
        ("POST", "/calendar/v3/calendars/primary/events", {}),
        {
            "start": {"dateTime": "2027-01-05T15:00:00Z", "timeZone": "America/New_York"},
            "end": {"dateTime": "2027-01-05T16:00:00Z", "timeZone": "America/New_York"},
            "attendees": [{"email": "a@example.com"}, {"email": "b@example.com"}],
        },
        {"id": "e1"},
        [{"id": "e1"}],
    ),
    "calendar list": (
        build_node(
            "googleCalendar",
            1.3,
            {"operation": "getAll", "calendar": "primary", "timeMin": "2027-01-05", "timeMax": ""},
        ),
        (
            "GET",
            "/calendar/v3/calendars/primary/events",
            {"timeMin": "2027-01-05T05:00:00Z", "singleEvents": "true", "maxResults": "50"},
        ),
        None,
        {"items": [{"id": "e1"}, {"id": "e2"}]},
        [{"id": "e1"}, {"id": "e2"}],
    ),
    "drive copy": (
        build_node("googleDrive", 3, {"operation": "copy", "fileId": "f1", "name": "Copy"}),
        ("POST", "/drive/v3/files/f1/copy", {"supportsAllDrives": "true"}),
        {"name": "Copy", "parents": [], "copyRequiresWriterPermission": False},
        {"id": "f2"},
        [{"id": "f2"}],
    ),
    "supabase create": (
        build_node("supabase", 1, {"tableId": "t", "dataToSend": "autoMapInputData"}),
        ("POST", "/rest/v1/t", {}),
        {"id": "d1"},
        [{"id": "d1", "n": 0}],
        [{"id": "d1", "n": 0}],
    ),
    "supabase update": (
        build_node(
            "supabase",
            1,
            {"operation": "update", "tableId": "t", "filters": FILTERS, "fieldsUi": FIELDS},
        ),
        ("PATCH", "/rest/v1/t", {"id": "eq.d1"}),
        {"name": "d1"},
        [],
        [],
    ),
    "facebook": (
        build_node(
            "facebookGraphApi",
            1,
            {
                "graphApiVersion": "v20.0",
                "node": "={{ $json.id }}",
                "edge": "feed",
                "options": {"fields": {"field": [{"name": "a"}, {"name": "b"}]}},
            },
        ),
        ("GET", "/v20.0/d1/feed", {"fields": "a,b", "access_token": SECRET}),
        None,
        {"data": []},
        [{"data": []}],
    ),
}


@pytest.mark.parametrize("name", CASES)
async def test_an_operation_sends_n8ns_request(run_chain, http_server, name):
    node, target, body, response, output = CASES[name]
    http_server.routes[target[1]] = response

    result = await run_chain(http_server, [{"id": "d1"}], node)

    [request] = http_server.requests
    url = urlsplit(request.path)
    assert (request.method, url.path, dict(parse_qsl(url.query))) == target
    assert json.loads(request.body or "null") == body
    assert result.output == output


async def test_supabase_reads_every_page(run_chain, http_server):
    rows = [{"n": n} for n in range(2001)]

    def get_page(request):
        offset = int(dict(parse_qsl(urlsplit(request.path).query)).get("offset", 0))
        return rows[offset : offset + 1000]

    http_server.routes["/rest/v1/t"] = get_page
    node = build_node("supabase", 1, {"operation": "getAll", "tableId": "t", "returnAll": True})

    assert (await run_chain(http_server, [{}], node)).output == rows
