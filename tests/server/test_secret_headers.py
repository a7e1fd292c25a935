SECRET_HEADERS = ["x-api-key", "apikey", "x-auth-token", "x-gitlab-token", "x-webhook-secret"]
DATA_HEADERS = ["idempotency-key", "x-event-key", "x-author", "x-github-event"]


def test_webhook_masks_headers_that_are_named_like_secrets(serve, hook):
    hook("answer: {type: respond, config: {json: =$json.headers}}")
    sent = dict.fromkeys(SECRET_HEADERS + DATA_HEADERS, "value")
    recorded = serve().post_webhook("main", {}, sent).json
    assert [name for name in sent if recorded[name] == f"[secret:{name}]"] == SECRET_HEADERS
    assert [name for name in sent if recorded[name] == "value"] == DATA_HEADERS
