import gzip
import hmac
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.polling import wait_until
from tests.support.runs import edit_file

ECHO = "answer: {type: respond, config: {json: {body: =$json.body, query: =$json.query, files: '=Object.values($binary ?? {}).map(f => [f.fileName ?? null, f.size])'}}}"
MULTIPART = (
    b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n'
    b'--b\r\nContent-Disposition: form-data; name="f"; filename="x.png"\r\n\r\n\xff\x00\r\n--b--\r\n'
)
KEY = "a-key-of-some-length"


def test_each_kind_of_body(serve, hook):
    hook(ECHO)
    server = serve()

    def get_parsed_body(kind, data, **headers):
        answer = server.post_webhook("main?q=1&q=2", data, {"Content-Type": kind, **headers}).json
        assert answer["query"] == {"q": ["1", "2"]}
        return answer["body"], answer["files"]

    assert get_parsed_body("application/json", b'\xef\xbb\xbf{"a": 9007199254740993}') == (
        {"a": 2**53 + 1},
        [],
    )
    assert get_parsed_body(
        "application/json", gzip.compress(b"[1]"), **{"Content-Encoding": "gzip"}
    ) == (
        [1],
        [],
    )
    assert get_parsed_body("application/x-www-form-urlencoded", b"a=%C3%A9") == ({"a": "é"}, [])
    assert get_parsed_body("text/plain; charset=latin-1", b"\xe9") == ("é", [])
    assert get_parsed_body("multipart/form-data; boundary=b", MULTIPART) == (
        {"a": "1"},
        [["x.png", 2]],
    )
    assert get_parsed_body("image/png", b"\xff\x00\x01") == ({}, [[None, 3]])


def test_a_bad_request_is_refused_and_starts_no_run(serve, hook):
    hook(ECHO)
    server, json = serve("[limits]\nrequest_bytes = 100000"), {"Content-Type": "application/json"}
    bomb = gzip.compress(b" " * 10**8)
    assert server.post_webhook("other").status == 404
    assert server.send_request("GET", "/webhook/main").status == 405
    assert server.post_webhook("main", b"{", json).status == 400
    assert server.post_webhook("main", b"[" * 9000 + b"]" * 9000, json).status == 400
    assert server.post_webhook("main", bomb, json | {"Content-Encoding": "gzip"}).status == 413
    assert server.list_runs() == []


def test_webhook_responses(serve, hook):
    first = "one: {type: respond, config: {status: 201, headers: {X-A: b}, body: '<b>'}}"
    hook(first, "two: {type: respond, config: {body: later}}", name="twice")
    hook("none: {type: filter, config: {condition: =false}}", ECHO, name="silent")
    hook("boom: {type: fail, config: {message: private}}", ECHO, name="failing")
    hook("a: {type: set}", name="later")
    server = serve()

    twice = server.post_webhook("twice")
    assert (twice.status, twice.headers["X-A"], twice.body) == (201, "b", b"<b>")
    server.wait_for(run := twice.headers["Dejarun-Run"], "completed")
    assert server.call_api("GET", f"/executions/{run}/steps/two").json["warnings"]
    assert server.post_webhook("silent").status == 204
    failing = server.post_webhook("failing")
    assert failing.status == 500 and b"private" not in failing.body
    later = server.post_webhook("later")
    assert later.status == 202
    server.wait_for(later.json["run"], "completed")


@pytest.mark.parametrize("responds", [False, True])
def test_a_repeated_idempotency_key_starts_no_second_run(serve, hook, post, http_server, responds):
    hook(post, *["answer: {type: respond, config: {json: =$json}}"] * responds)
    server, key = serve(), {"Idempotency-Key": "k"}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: server.post_webhook("main", {"n": 1}, key), range(8)))
    [run] = {answer.headers["Dejarun-Run"] for answer in answers}
    server.wait_for(run, "completed")

    assert server.post_webhook("main", {"n": 1}, key).json == (
        {"n": 1} if responds else {"run": run}
    )
    assert server.post_webhook("main", {"n": 2}, key).status == 422
    assert http_server.posted == [{"n": 1}]


@pytest.mark.parametrize(
    ("table", "header", "value"),
    [
        ('type = "header"\nheader = "X-Key"\nhosts = []', "X-Key", KEY),
        ('type = "basic"\nusername = "me"\nhosts = []', "Authorization", f"Basic {b64encode(f'me:{KEY}'.encode()).decode()}"),
        ('type = "hmac"\nheader = "X-Sig"\nprefix = "sha256="', "X-Sig", f"sha256={hmac.new(KEY.encode(), b'{}', 'sha256').hexdigest()}"),
    ],
    ids=["header", "basic", "hmac"],
)  # fmt: skip
def test_a_credential_is_checked_and_not_recorded(serve, hook, table, header, value):
    hook("a: {type: set}", config="credential: door")
    server = serve(f'[credentials.door]\nenv = "DOOR"\n{table}', env={"DOOR": KEY})
    assert server.post_webhook("main", {}).status == 401
    assert server.post_webhook("main", {}, {header: value[:-4] + "AAAA"}).status == 401
    run = server.post_webhook("main", {}, {header: value, "Cookie": "session=abc"}).json["run"]
    server.wait_for(run, "completed")

    recorded = server.call_api("GET", f"/executions/{run}/steps/a").body.decode()
    assert "[secret:" in recorded and value not in recorded and "session=abc" not in recorded
    assert len(server.list_runs()) == 1


def test_a_broken_edit_is_reported_and_the_last_good_version_runs(serve, hook):
    file = hook("answer: {type: respond, config: {body: one}}")
    server = serve()
    edit_file(file, "body: one", "bdy: two")
    wait_until(lambda: "did you mean `body`" in server.log)
    assert server.post_webhook("main").body == b"one"
    assert server.send_request("GET", "/healthz").json == {"status": "ok", "faulty": 1}

    edit_file(file, "bdy", "body")
    hook(ECHO, name="added")
    wait_until(
        lambda: (
            server.post_webhook("main").body == b"two"
            and server.post_webhook("added").status == 200
        )
    )
    assert (
        b'dejarun_runs_total{status="completed",workflow="main"}'
        in server.send_request("GET", "/metrics").body
    )
