import gzip
import json
import threading
import time
import zlib
from email import message_from_bytes
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest

from dejarun import NeedsDecision, Project
from tests.support.fake_http_server import DISCONNECT, FakeHttpServer, Response
from tests.support.runs import (
    edit_file,
    get_json_values,
    get_step_warnings,
    make_numbered_items,
    resume_run,
    run_to_failure,
    run_to_output,
)

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def call(write_workflow, http_server):
    """A workflow with one `http` node, which calls /it."""

    def write_http_workflow(config="", keys=""):
        return write_workflow(
            f"it: {{type: http, config: {{url: '{http_server.url}/it', {config}}}, {keys}}}"
        )

    return write_http_workflow


def parse_query(request):
    return {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}


@pytest.mark.parametrize(
    ("config", "kind", "body"),
    [
        ("json: {a: '={{ $json.v }}', big: 9007199254740993}", "application/json", '{"a":"é &","big":9007199254740993}'),
        ("json: null", "application/json", "null"),
        ("form: {a: '={{ $json.v }}', b: [1, true], c: null}", "application/x-www-form-urlencoded", "a=%C3%A9+%26&b=1&b=true"),
        ("body: '<a>{{ $json.v }}</a>', headers: {content-type: text/xml}", "text/xml", "<a>é &</a>"),
        ("body: hello", "text/plain; charset=utf-8", "hello"),
        ("", None, ""),
    ],
)  # fmt: skip
async def test_each_body_form(project, call, http_server, config, kind, body):
    await run_to_output(project, call(f"method: post, {config}"), {"v": "é &"})
    [request] = http_server.requests
    assert (request.method, request.headers.get("content-type")) == ("POST", kind)
    assert request.body.decode() == body


async def test_a_url_is_sent_as_written_with_the_query_added(project, write_workflow, http_server):
    url = f"{http_server.url}/a b/%7E?sig=a%3Ab%2F"
    await run_to_output(
        project,
        write_workflow(f"it: {{type: http, config: {{url: '{url}', query: {{q: 'x&y'}}}}}}"),
    )
    assert http_server.requests[0].path == "/a%20b/%7E?sig=a%3Ab%2F&q=x%26y"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("url: 'SITE/a/{{ $json.v }}/b'", "climb"),
        ("url: 'example.com/{{ $json.n }}'", "starts with `https://`"),
        ("url: 'http://me:pw@127.0.0.1/'", "`basic` credential"),
        ("url: SITE, headers: {x-note: '={{ $json.line }}'}", "line break"),
    ],
)
async def test_one_bad_request_stops_all_writes(
    project, write_workflow, http_server, config, expected
):
    file = write_workflow(
        f"it: {{type: http, config: {{method: POST, {config.replace('SITE', http_server.url)}}}}}"
    )
    items = [{"v": "a", "n": 1, "line": "a"}, {"v": "..", "n": 2, "line": "a\r\nx-admin: 1"}]
    assert expected in (await run_to_failure(project, file, items)).message
    assert http_server.requests == []


async def test_a_download_is_uploaded_whole_and_as_multipart(project, write_workflow, http_server):
    data = bytes(range(256)) * 100
    named = {"Content-Type": "image/png", "Content-Disposition": 'attachment; filename="../a.png"'}
    http_server.routes["/picture"] = Response(200, data, named)
    file = write_workflow(f"""
        get: {{type: http, config: {{url: '{http_server.url}/picture'}}}}
        put: {{type: http, config: {{method: PUT, url: '{http_server.url}', binary: data, response: none}}}}
        post:
          type: http
          config: {{method: POST, url: '{http_server.url}', form: {{id: '={{{{ $json.id }}}}'}}, files: {{photo: data}}}}
    """)

    await run_to_output(project, file, {"id": 7})

    _, put, post = http_server.requests
    assert (put.body, put.headers["content-type"]) == (data, "image/png")
    form = message_from_bytes(
        f"Content-Type: {post.headers['content-type']}\n\n".encode() + post.body
    )
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in form.get_payload()]
    assert parts == [(None, b"7"), ("a.png", data)]


@pytest.mark.parametrize(
    ("reply", "config", "expected"),
    [
        (Response(200, [{"a": 1}, 2]), "", [{"a": 1}, {"value": 2}]),
        (Response(200, []), "", []),
        (Response(204, b""), "", [{}]),
        (Response(200, b'\xef\xbb\xbf{"a": 1}\r\n', JSON), "", [{"a": 1}]),
        (Response(200, gzip.compress(b'{"a": 1}'), JSON | {"Content-Encoding": "gzip"}), "", [{"a": 1}]),
        (Response(200, zlib.compress(b'{"a": 1}'), JSON | {"Content-Encoding": "deflate"}), "", [{"a": 1}]),
        (Response(200, '{"a": "é"}'.encode("utf-16"), {"Content-Type": "application/ld+json; charset=UTF-16"}), "", [{"a": "é"}]),
        (Response(200, b"\xe9\x80", {"Content-Type": "text/html; charset=ISO-8859-1"}), "", [{"text": "é€"}]),
        (Response(200, b"\xe9", {"Content-Type": "text/plain"}), "encoding: latin-1", [{"text": "é"}]),
        (Response(200, b'{"a":1}\n{"a":2}', {"Content-Type": "application/x-ndjson"}), "", [{"a": 1}, {"a": 2}]),
        (Response(200, b'{"a": 1}', {"Content-Type": "text/plain"}), "response: json", [{"a": 1}]),
        (Response(200, b"id;n\r\n007;a\r\n"), "response: csv", [{"id": "007", "n": "a"}]),
        (Response(404, {"a": 1}), "accept: [404]", [{"a": 1}]),
    ],
)  # fmt: skip
async def test_each_kind_of_response(project, call, http_server, reply, config, expected):
    http_server.routes["/it"] = reply
    assert await run_to_output(project, call(config)) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Response(200, b'{"a": ', JSON), "not valid JSON"),
        (Response(200, b"[" * 5000 + b"]" * 5000, JSON), "`limits.nesting`"),
        (Response(200, b"plain", {"Content-Encoding": "gzip"}), "127.0.0.1"),
    ],
)
async def test_a_response_that_cannot_be_read_says_why(project, call, http_server, reply, expected):
    http_server.routes["/it"] = reply
    assert expected in (await run_to_failure(project, call())).message


async def test_a_number_that_loses_digits_warns(project, call, http_server):
    http_server.routes["/it"] = Response(200, b'{"a": 0.12345678901234567890123}', JSON)
    await run_to_output(project, call())
    assert "rounded" in (await get_step_warnings(project, "it"))[0]


async def test_the_size_of_a_response_is_limited_after_decompression(
    project_directory, call, http_server
):
    (project_directory / "dejarun.toml").write_text("[limits]\nreply_bytes = 100000")
    http_server.routes["/it"] = Response(
        200, gzip.compress(bytes(10**7)), {"Content-Encoding": "gzip"}
    )
    async with Project(project_directory) as project:
        assert "`limits.reply_bytes`" in (await run_to_failure(project, call())).message


async def test_into_keeps_the_item(project, call, http_server):
    http_server.routes["/it"] = Response(201, [1], {"X-Id": "9"})
    [made] = await run_to_output(project, call("into: got"), {"n": 1})
    got = made["got"]
    assert (made["n"], got["status"], got["headers"]["x-id"], got["body"]) == (1, 201, "9", [1])


async def test_a_failure_records_the_request_and_the_response(project, call, http_server):
    http_server.routes["/it"] = Response(422, {"why": "no title"})
    error = await run_to_failure(project, call("method: POST, json: {a: 1}"))
    assert (error.summary, error.details["request"]["body"]) == ("HTTP 422", '{"a":1}')
    assert json.loads(error.details["reply"]["body"]) == {"why": "no title"}
    assert "no title" in error.message


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize("fault", [DISCONNECT, Response(502), Response(504)])
async def test_a_write_with_no_answer_is_in_doubt_and_goes_out_once(
    project, call, http_server, method, fault
):
    answers = iter([Response(200, {}), fault])  # the second write takes a pooled connection
    http_server.routes["/it"] = lambda _: next(answers)
    error = await run_to_failure(
        project, call(f"method: {method}", "retry: 3"), make_numbered_items(2)
    )
    assert (error.kind, error.item, len(http_server.requests)) == ("in-doubt", 1, 2)
    with pytest.raises(NeedsDecision):
        await project.resume("last")


async def test_a_read_is_tried_again_when_the_server_hangs_up(project, call, http_server):
    answers = iter([DISCONNECT, {"a": 1}])
    http_server.routes["/it"] = lambda _: next(answers)
    assert await run_to_output(project, call()) == [{"a": 1}]


async def test_a_write_that_never_left_is_not_in_doubt(project, write_workflow):
    with FakeHttpServer() as gone:
        pass
    error = await run_to_failure(
        project, write_workflow(f"it: {{type: http, config: {{method: POST, url: '{gone.url}'}}}}")
    )
    assert (error.kind, "refused" in error.message) == ("connection", True)


@pytest.mark.parametrize(
    ("reply", "config", "mend"),
    [
        (Response(200, b"{oops", JSON), "response: auto", ("auto", "none")),
        (Response(200, {}), "accept: [201]", ("201", "200")),
        (
            Response(303, b"", {"Location": "/gone"}),
            "response: auto",
            ("auto", "none, accept: [303]"),
        ),
    ],
)
async def test_a_write_whose_response_is_invalid_is_still_done(
    project, call, http_server, reply, config, mend
):
    http_server.routes |= {"/it": reply, "/gone": Response(404)}
    file = call(f"method: POST, {config}", "retry: 3")
    assert "The write is done" in (await run_to_failure(project, file)).message
    file.write_text(file.read_text().replace(config, config.replace(*mend)))
    assert (await resume_run(project)).status == "completed"
    assert [request.method for request in http_server.requests].count("POST") == 1


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [("GET", 301, "GET"), ("POST", 302, "GET"), ("PUT", 303, "GET"), ("POST", 307, "POST")],
)
async def test_redirects(project, call, http_server, method, status, then):
    http_server.routes |= {
        "/it": Response(status, b"", {"Location": "there?a=1"}),
        "/there": {"ok": True},
    }
    assert await run_to_output(project, call(f"method: {method}")) == [{"ok": True}]
    assert http_server.requests[1][:2] == (then, "/there?a=1")


async def test_a_write_is_not_turned_into_a_read_by_a_301(project, call, http_server):
    http_server.routes["/it"] = Response(301, b"", {"Location": "/there"})
    assert "now at /there" in (await run_to_failure(project, call("method: POST"))).message
    assert len(http_server.requests) == 1


async def test_redirects_end(project, call, http_server):
    http_server.routes["/it"] = Response(302, b"", {"Location": "/it"})
    assert "more than 3 redirects" in (await run_to_failure(project, call("redirects: 3"))).message


async def test_concurrent_items_keep_their_order(project, call, http_server):
    together = threading.Barrier(4, timeout=30)
    http_server.routes["/it"] = lambda request: (together.wait(), request.json)[1]
    file = call("method: POST, json: '={{ $json }}', concurrency: 4")
    assert await run_to_output(project, file, make_numbered_items(12)) == make_numbered_items(12)


async def test_a_rate_holds_across_iterations_and_concurrency(project, write_workflow, http_server):
    file = write_workflow(f"""
        each:
          type: loop
          config: {{batch: 2, concurrency: 3}}
          nodes:
            it: {{type: http, config: {{method: POST, url: '{http_server.url}', rate: 20/s, concurrency: 2}}}}
    """)
    started_at = time.monotonic()
    await run_to_output(project, file, make_numbered_items(6))
    assert time.monotonic() - started_at >= 5 * 0.045
    assert len(http_server.requests) == 6


async def test_writes_that_are_done_do_not_wait_for_the_rate(project, call, http_server):
    http_server.routes["/it"] = lambda request: Response(
        500 if len(http_server.requests) == 4 else 200, {}
    )
    file = call("method: POST, json: '={{ $json }}', rate: 1000/s")
    await run_to_failure(project, file, make_numbered_items(4))
    edit_file(file, "1000/s", "1/d")
    async with Project(file.parent) as later:
        assert len(get_json_values((await resume_run(later)).output)) == 4
    assert [a["n"] < b["n"] for a, b in pairwise(http_server.posted)] == [True, True, True, False]


def serve_pages(http_server, shape):
    """Serve three pages. `shape` builds each from its number and the next number, or None."""

    def handle_request(request):
        prompt_request = request.json["variables"] if request.body else parse_query(request)
        page = int(prompt_request.get("page", 1))
        return shape(page, page + 1 if page < 3 else None)

    http_server.routes["/it"] = handle_request


def make_linked_page(page, then):
    links = '</it?page=1>; rel="first"' + (f', </it?page={then}&x=a,b>; rel="next"' if then else "")
    return Response(200, [{"page": page}], {"Link": links})


@pytest.mark.parametrize(
    ("shape", "config"),
    [
        (make_linked_page, "pages: {next: link}"),
        (lambda page, then: {"page": page, "next": then and f"?page={then}"}, "pages: {next: '={{ $response.body.next }}'}"),
        (lambda page, then: {"page": page, "next": then}, "pages: {query: {page: '={{ $response.body.next }}'}}"),
        (lambda page, _: [{"page": page}] * (page <= 3), "query: {page: 1}, pages: {query: {page: '={{ $page + 1 }}'}}"),
        (lambda page, then: {"page": page, "more": bool(then)}, "pages: {query: {page: '={{ $page + 1 }}'}, while: '={{ $response.body.more }}'}"),
        (lambda page, then: {"page": page, "next": then}, "method: POST, json: {variables: {}}, pages: {json: {variables: {page: '={{ $response.body.next }}'}}}"),
    ],
)  # fmt: skip
async def test_paging(project, call, http_server, shape, config):
    serve_pages(http_server, shape)
    pages = await run_to_output(project, call(config, "side_effects: false"))
    assert [each["page"] for each in pages] == [1, 2, 3]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("pages: {next: link, max: 2}", "more than 2 pages"),
        ("pages: {next: /it}", "the same as the one before"),
        ("pages: {next: 'http://localhost:1/'}", "another host"),
        ("method: POST, pages: {next: link}", "`side_effects: false`"),
    ],
)
async def test_paging_that_cannot_end_fails(project, call, http_server, config, expected):
    serve_pages(http_server, make_linked_page)
    assert expected in (await run_to_failure(project, call(config))).message


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("method: POST, json: {}, body: a", "one body"),
        ("json: {}", "needs a `method`"),
        ("pages: {max: 2}", "needs `next`"),
        ("rate: fast", "like `5/s`"),
        ("credential: nobody", "no `[credentials.nobody]`"),
    ],
)
async def test_check_finds_a_bad_config(project, call, config, expected):
    [problem] = await project.check([call(config)])
    assert expected in problem.message
