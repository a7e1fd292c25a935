"""Signature schemes. Each request is signed by its sender's library, or is a published vector."""

import json
import time
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from dejarun import Project, UsageError
from tests.promises.test_secret_masking import dump_history_text
from tests.support.server import Server

SECRET = f"whsec_{b64encode(b'0123456789abcdef012345678').decode()}"
# From GitHub's "Validating webhook deliveries".
GITHUB_SECRET, GITHUB_BODY = "It's a Secret to Everybody", b"Hello, World!"
GITHUB_SIGNATURE = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"


def sign_stripe(body, timestamp, event_id, secret=SECRET):
    from stripe import WebhookSignature

    return {"Stripe-Signature": WebhookSignature.generate_signature_header(body, secret, timestamp)}


def sign_slack(body, timestamp, event_id, secret=SECRET):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(timestamp), body=body)
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": str(timestamp)}


def sign_standard(body, timestamp, event_id, secret=SECRET):
    signature = Webhook(secret).sign(event_id, datetime.fromtimestamp(timestamp, UTC), body)
    return {
        "webhook-signature": signature,
        "webhook-id": event_id,
        "webhook-timestamp": str(timestamp),
    }


SIGNERS = {"stripe": sign_stripe, "slack": sign_slack, "standard-webhooks": sign_standard}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("signatures")


@pytest.fixture(scope="module")
def server(directory):
    keys = {scheme: f'scheme = "{scheme}"\nenv = "SIGNING"' for scheme in SIGNERS} | {
        "github": 'scheme = "github"\nenv = "GITHUB"',
        "tolerant": 'scheme = "stripe"\nenv = "SIGNING"\ntolerance = "1h"',
        "malformed": 'scheme = "standard-webhooks"\nenv = "GITHUB"',
    }
    (directory / "dejarun.toml").write_text(
        "".join(f'[credentials.{name}]\ntype = "hmac"\n{text}\n' for name, text in keys.items())
    )
    for name in keys:
        (directory / f"{name}.flow.yaml").write_text(
            f"nodes:\n  hook: {{type: webhook, config: {{path: {name}, credential: {name}}}}}"
        )
    with Server(directory, env={"SIGNING": SECRET, "GITHUB": GITHUB_SECRET}) as started:
        yield started


def sign_event(scheme, event_id, age=0, secret=SECRET, **fields):
    body = json.dumps(
        {"id": event_id, "event_id": event_id, "text": "é", **fields}, ensure_ascii=False
    )
    headers = SIGNERS[scheme](body, int(time.time()) - age, event_id, secret)
    return body.encode(), {**headers, "Content-Type": "application/json"}


@pytest.mark.parametrize("scheme", SIGNERS)
def test_a_redelivery_starts_no_second_run(server, directory, scheme):
    body, headers = sign_event(scheme, "first", age=60)
    first = server.post_webhook(scheme, body, headers)
    retry_body, retry_headers = sign_event(scheme, "first", attempt=2)
    retry = server.post_webhook(scheme, retry_body, {**retry_headers, "Idempotency-Key": "new"})
    second = server.post_webhook(scheme, *sign_event(scheme, "second"))
    assert [first.status, retry.status, second.status] == [202, 202, 202]
    assert first.json == retry.json != second.json
    history = dump_history_text(directory)
    assert f"[secret:{scheme}]" in history
    assert next(iter(headers.values()))[-30:] not in history and SECRET[6:] not in history


@pytest.mark.parametrize("scheme", SIGNERS)
def test_an_invalid_request_gets_401(server, scheme):
    body, headers = sign_event(scheme, "invalid")
    signature_header = next(iter(headers))
    requests = [
        (body + b" ", headers),
        (body, {}),
        (body, {**headers, signature_header: "t=é,v1= v1,"}),
        sign_event(scheme, "invalid", secret="whsec_YW5vdGhlcg=="),
        sign_event(scheme, "invalid", age=400),
        sign_event(scheme, "invalid", age=-400),
    ]
    responses = [server.post_webhook(scheme, *request) for request in requests]
    assert [response.status for response in responses] == [401] * 6
    assert b"timestamp" in responses[-1].body


def test_tolerance_is_configurable(server):
    assert server.post_webhook("tolerant", *sign_event("stripe", "late", age=400)).status == 202


@pytest.mark.parametrize(
    ("scheme", "header", "suffix"),
    [
        ("stripe", "Stripe-Signature", ",v1=00,v0=00"),
        ("standard-webhooks", "webhook-signature", " v1,AAAA v1a,AAAA"),
    ],
)
def test_one_of_several_signatures_suffices(server, scheme, header, suffix):
    body, headers = sign_event(scheme, "rotation")
    assert (
        server.post_webhook(scheme, body, {**headers, header: headers[header] + suffix}).status
        == 202
    )


def test_svix_header_names_are_accepted(server):
    body, headers = sign_event("standard-webhooks", "svix")
    headers = {name.replace("webhook-", "svix-"): value for name, value in headers.items()}
    assert server.post_webhook("standard-webhooks", body, headers).status == 202


def test_the_published_github_vector(server):
    headers = {"X-Hub-Signature-256": GITHUB_SIGNATURE, "X-GitHub-Delivery": "1"}
    first, retry = (server.post_webhook("github", GITHUB_BODY, headers) for _ in range(2))
    assert (first.status, first.json) == (202, retry.json)
    assert server.post_webhook("github", GITHUB_BODY + b"!", headers).status == 401


def test_slack_url_verification_starts_no_run(server):
    response = server.post_webhook(
        "slack", *sign_event("slack", "url", type="url_verification", challenge="abc")
    )
    assert (response.status, response.json, response.headers["Dejarun-Run"]) == (
        200,
        {"challenge": "abc"},
        None,
    )


def test_a_malformed_secret_is_logged(server):
    assert server.post_webhook("malformed", *sign_event("standard-webhooks", "any")).status == 500
    assert "`whsec_` followed by base64" in server.log


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", "`header` is required"),
        ('scheme = "strip"', "scheme"),
        ('scheme = "stripe"\nprefix = "v1="', "`scheme` replaces"),
        ('scheme = "github"\ntolerance = 60', "signs a timestamp"),
        ('scheme = "slack"\ntolerance = 0', "positive duration"),
    ],
)
def test_invalid_keys_are_refused(project_directory, keys, expected):
    (project_directory / "dejarun.toml").write_text(
        f'[credentials.a]\ntype = "hmac"\nenv = "A"\n{keys}'
    )
    with pytest.raises(UsageError, match=expected):
        Project(project_directory).secrets.refresh_secrets()
