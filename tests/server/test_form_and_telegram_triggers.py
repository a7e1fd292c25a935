"""The form and Telegram triggers, as converted from n8n, under a real server."""

from dejarun_n8n.conversion.credentials import format_declarations
from tests.n8n.services.conftest import SECRET, build_node, convert_chain
from tests.support.polling import wait_until


def serve_trigger(serve, project_directory, http_server, trigger):
    """Serve `trigger`, followed by a node that posts its item to `http_server`."""
    body = {"sendBody": True, "specifyBody": "json", "jsonBody": "={{ $json }}"}
    post = build_node("httpRequest", 4.2, {"method": "POST", "url": http_server.url, **body})
    conversion = convert_chain(post, trigger=trigger)
    (project_directory / "main.flow.yaml").write_text(conversion.text)
    variables = {keys["env"]: SECRET for keys in conversion.credentials.values()}
    return serve(format_declarations(conversion.credentials), env=variables)


def encode_form(*parts):
    lines = (f"--b\r\nContent-Disposition: form-data; {name}\r\n\r\n{v}\r\n" for name, v in parts)
    return f"{''.join(lines)}--b--\r\n".encode(), {
        "Content-Type": "multipart/form-data; boundary=b"
    }


def test_a_form_is_shown_and_starts_a_run_for_a_valid_submission(
    serve, project_directory, http_server
):
    fields = [
        {"fieldLabel": "Your <name>", "requiredField": True},
        {"fieldLabel": "Age", "fieldType": "number"},
        {
            "fieldLabel": "Plan",
            "fieldType": "dropdown",
            "fieldOptions": {"values": [{"option": "a"}]},
        },
        {"fieldLabel": "CV", "fieldType": "file", "multipleFiles": False},
    ]
    trigger = build_node("formTrigger", 2.2, {"path": "apply", "formFields": {"values": fields}})
    server = serve_trigger(serve, project_directory, http_server, trigger)
    parts = [('name="field-0"', " Ann "), ('name="field-1"', "7"), ('name="field-2"', "a")]
    parts.append(('name="field-3"; filename="cv.txt"\r\nContent-Type: text/plain', "abc"))

    page = server.send_request("GET", "/webhook/apply")
    refused = server.send_request("POST", "/webhook/apply", *encode_form(*parts[1:]))
    accepted = server.send_request("POST", "/webhook/apply", *encode_form(*parts))

    assert b"Your &lt;name&gt;<input" in page.body
    assert refused.status == 400 and b"is required" in refused.body
    assert accepted.status == 200 and b"were received" in accepted.body
    wait_until(lambda: http_server.posted)
    (item,) = http_server.posted
    assert item.pop("submittedAt").endswith("Z")
    file = {"filename": "cv.txt", "mimetype": "text/plain", "size": 3}
    assert item == {
        "Your <name>": "Ann",
        "Age": 7,
        "Plan": "a",
        "CV": file,
        "formMode": "production",
    }


def test_a_telegram_update_with_the_secret_token_is_the_item(serve, project_directory, http_server):
    trigger = build_node("telegramTrigger", 1.2, {"updates": ["message"]})
    server = serve_trigger(serve, project_directory, http_server, trigger)
    update, token = (
        {"update_id": 1, "message": {"text": "hi"}},
        {"X-Telegram-Bot-Api-Secret-Token": SECRET},
    )

    statuses = [
        server.send_request("POST", "/webhook/main/n0", body, headers).status
        for body, headers in [(update, None), ([], token), (update, token)]
    ]

    assert statuses == [401, 400, 202]
    wait_until(lambda: http_server.posted)
    assert http_server.posted == [update]


def test_a_public_chat_answers_with_the_last_output(serve, project_directory, http_server):
    trigger = build_node("@n8n/n8n-nodes-langchain.chatTrigger", 1.1, {"public": True})
    server = serve_trigger(serve, project_directory, http_server, trigger)
    message = {"sessionId": "s", "chatInput": "hi"}

    response = server.send_request("POST", "/webhook/main/n0", message)

    assert (response.status, response.json, http_server.posted) == (200, message, [message])


def test_a_form_ending_is_the_response(serve, project_directory):
    trigger = build_node("formTrigger", 2.2, {"formFields": {"values": [{"fieldLabel": "a"}]}})
    texts = {"completionTitle": "Thanks", "completionMessage": "=For {{ $json.a }}"}
    ending = build_node("form", 1, {"operation": "completion", **texts})
    (project_directory / "main.flow.yaml").write_text(convert_chain(ending, trigger=trigger).text)

    form = encode_form(('name="field-0"', "<b>"))
    response = serve().send_request("POST", "/webhook/main/n0", *form)

    assert response.body == b"Thanks\n\nFor <b>"
    assert response.headers["Content-Type"].startswith("text/plain")
