"""Converted messaging nodes, run against a loopback server."""

from urllib.parse import parse_qsl

import pytest

from tests.n8n.services.conftest import build_node

TEXT = "=Hi {{ $json.name }}"


@pytest.mark.parametrize(
    ("node", "path", "body", "output"),
    [
        (
            build_node(
                "whatsApp",
                1,
                {
                    "operation": "send",
                    "phoneNumberId": "5",
                    "recipientPhoneNumber": "={{ $json.phone }}",
                    "textBody": TEXT,
                },
            ),
            "/v13.0/5/messages",
            {"messaging_product": "whatsapp", "to": "12", "type": "text", "text": {"body": "Hi A"}},
            {"data": {"id": 1}},
        ),
        (
            build_node("twilio", 1, {"from": "+1", "to": "={{ $json.phone }}", "message": TEXT}),
            "/2010-04-01/Accounts/FILL_IN/Messages.json",
            {"From": "+1", "To": "+1-2", "Body": "Hi A"},
            {"data": {"id": 1}},
        ),
        (
            build_node("mattermost", 1, {"channelId": "c", "message": TEXT}),
            "/api/v4/posts",
            {"channel_id": "c", "message": "Hi A"},
            {"data": {"id": 1}},
        ),
        (build_node("twitter", 2, {"text": TEXT}), "/2/tweets", {"text": "Hi A"}, {"id": 1}),
        (
            build_node("discord", 2, {"authentication": "webhook", "content": TEXT}),
            "/api/webhooks/1/token",
            {"content": "Hi A"},
            {"success": True},
        ),
    ],
    ids=["whatsapp", "twilio", "mattermost", "twitter", "discord"],
)
async def test_a_text_message_is_posted(run_chain, http_server, node, path, body, output):
    http_server.routes[path] = {"data": {"id": 1}}
    options = {"value": http_server.url + path} if "discord" in node["type"] else {}

    result = await run_chain(http_server, [{"name": "A", "phone": "+1-2"}], node, **options)

    (request,) = http_server.requests
    is_json = "json" in request.headers["content-type"]
    sent = request.json if is_json else dict(parse_qsl(request.body.decode()))
    assert (request.path, sent, result.output) == (path, body, [output])
