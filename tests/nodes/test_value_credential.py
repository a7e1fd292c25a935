"""`{{ $credential }}` in an `http` node."""

import json
from urllib.parse import parse_qs, unquote

import pytest

from dejarun import Project
from tests.support.fake_http_server import FakeHttpServer, Response
from tests.support.runs import resume_run, run_to_failure

SECRET = '12:Zq81kfjw&"+=?<x'


@pytest.fixture
async def project(project_directory, http_server):
    (project_directory / "dejarun.toml").write_text(
        "".join(
            f'[credentials.{name}]\ntype = "{type}"\nenv = "{name}"\nhosts = ["127.0.0.1"]\n'
            for name, type in (("api", "value"), ("hook", "value"), ("other", "bearer"))
        )
    )
    (project_directory / ".env").write_text(
        f"api='{SECRET}'\nhook={http_server.url}/services/T0/B0/abcdefgh\nother=another-secret"
    )
    async with Project(project_directory) as opened:
        yield opened


@pytest.fixture
def write_request(write_workflow, http_server):
    def write_http_workflow(url="/", **config):
        url = http_server.url + url if url.startswith("/") else url
        config = {"method": "POST", "url": url, "credential": "api", **config}
        return write_workflow(f"send: {json.dumps({'type': 'http', 'config': config})}")

    return write_http_workflow


FORM_TYPE = {"Content-Type": "application/x-www-form-urlencoded"}
POSITIONS = [
    ({"url": "/bot{{ $credential }}/get"}, lambda r: unquote(r.path)[4:-4]),
    ({"url": "/{{ $json.a }}?k={{$credential}}"}, lambda r: parse_qs(r.path.partition("?")[2])["k"][0]),
    ({"query": {"k": "={{ $credential }}"}}, lambda r: parse_qs(r.path[2:])["k"][0]),
    ({"headers": {"X-Key": "Key {{ $credential }}"}}, lambda r: r.headers["x-key"][4:]),
    ({"json": {"a": [{"k": "{{ $credential }}"}]}}, lambda r: r.json["a"][0]["k"]),
    ({"json": '{"k": "{{ $credential }}", "a": "{{ $json.a }}"}'}, lambda r: r.json["k"]),
    ({"body": '{"k": "{{ $credential }}"}'}, lambda r: r.json["k"]),
    ({"body": "k={{ $credential }}", "headers": FORM_TYPE}, lambda r: parse_qs(r.body.decode())["k"][0]),
    ({"body": "{{ $credential }}"}, lambda r: r.body.decode()),
    ({"form": {"k": "{{ $credential }}"}}, lambda r: parse_qs(r.body.decode())["k"][0]),
]  # fmt: skip


@pytest.mark.parametrize(("config", "extract_value"), POSITIONS)
async def test_the_value_is_escaped_for_its_position(
    project, write_request, http_server, config, extract_value
):
    result = await project.run(write_request(**config), input=[{"a": "b"}])
    assert result.status == "completed", result.error
    assert extract_value(http_server.requests[0]) == SECRET


async def test_the_value_can_be_the_whole_url(project, write_request, http_server):
    result = await project.run(write_request("{{ $credential }}", credential="hook"))
    assert result.status == "completed", result.error
    assert http_server.requests[0].path == "/services/T0/B0/abcdefgh"
    assert "abcdefgh" not in project.secrets.mask_text(http_server.requests[0].path)


async def test_a_placeholder_in_data_stays_text(project, write_request, http_server):
    file = write_request(json={"k": "{{ $credential }} {{ $json.a }}", "text": "={{ $json.a }}"})
    await project.run(file, input=[{"a": "{{ $credential }}"}])
    assert http_server.posted == [{"k": SECRET + " {{ $credential }}", "text": "{{ $credential }}"}]


@pytest.mark.parametrize(
    "text", ["{{ $credential }}{{ $json.a }}{{ $json.b }}", "{{ $json.a }}{{ $json.b }}"]
)
async def test_a_marker_in_data_is_refused(project, write_request, http_server, text):
    file = write_request("/{{ $credential }}", json={"text": text})
    result = await project.run(file, input=[{"a": "[secret:", "b": "credential]"}])
    assert "nothing was sent" in result.error.message and http_server.requests == []


@pytest.mark.parametrize(
    "text",
    [
        "it: {type: set, config: {fields: {a: '{{ $credential }}'}}}",
        "it: {type: code, config: {source: 'return [{a: $credential}]'}}",
        "it: {type: http, config: {url: 'https://a.example/{{ $credential.slice(1) }}', credential: api}}",
        "it: {type: http, config: {url: 'https://a.example/{{ $credential }}'}}",
    ],
)
async def test_check_reports_any_other_use(project, write_workflow, text):
    problems = (await project.load(write_workflow(text))).problems
    assert any("{{ $credential }}`" in problem.message for problem in problems), problems


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"url": "http://localhost:PORT/{{ $credential }}"}, "is not for this host"),
        ({"url": "http://localhost:PORT{{ $credential }}/"}, "must be after the URL's host"),
        ({"url": "/{{ $credential }}", "credential": "other"}, 'type = "value"'),
        ({"url": "/"}, "and none does"),
    ],
)
async def test_a_misplaced_value_is_not_sent(project, write_request, http_server, config, expected):
    url = config["url"].replace("PORT", http_server.url.rpartition(":")[2])
    error = await run_to_failure(project, write_request(**{**config, "url": url}))
    assert expected in error.message and "Zq81kfjw" not in str(error)
    assert http_server.requests == []


async def test_a_redirect_to_another_host_does_not_carry_the_value(
    project, write_request, http_server
):
    with FakeHttpServer() as other:
        http_server.routes["/"] = Response(307, b"", {"Location": other.url})
        error = await run_to_failure(project, write_request(json={"k": "{{ $credential }}"}))
        assert error.kind == "redirect" and other.requests == []
        await project.run(write_request(headers={"X-Key": "{{ $credential }}", "X-Other": "kept"}))
    [request] = other.requests
    assert (request.headers.get("x-key"), request.headers["x-other"]) == (None, "kept")


async def test_each_page_has_the_value(project, write_request, http_server):
    http_server.routes["/"] = lambda request: (
        [] if "page=2" in request.path else [{"path": request.path}]
    )
    file = write_request(
        method="GET",
        query={"k": "{{ $credential }}"},
        pages={"query": {"page": "={{ $page + 1 }}"}},
    )
    assert (await project.run(file)).status == "completed"
    assert [parse_qs(request.path[2:])["k"] for request in http_server.requests] == [[SECRET]] * 2


async def test_a_resume_after_a_rotation_repeats_no_write(
    project, project_directory, write_request, http_server
):
    statuses = iter([200, 400, 200])
    http_server.routes["/"] = lambda _: Response(next(statuses), {})
    file = write_request(json={"k": "{{ $credential }}", "n": "={{ $json.n }}"})
    result = await project.run(file, input=[{"n": 1}, {"n": 2}])
    (project_directory / ".env").write_text("api=rotated-secret")
    assert (await resume_run(project, result.run)).status == "completed"
    assert http_server.posted[1:] == [{"k": SECRET, "n": 2}, {"k": "rotated-secret", "n": 2}]


@pytest.mark.parametrize(
    "config",
    [
        {"url": "/bot{{ $credential }}"},
        {"url": "{{ $credential }}", "credential": "hook"},
        {
            "method": "GET",
            "query": {"k": "{{ $credential }}"},
            "pages": {"query": {"page": "={{ $page + 1 }}"}},
        },
    ],
)
async def test_a_replay_needs_no_value(
    project, project_directory, write_request, http_server, config
):
    http_server.routes["/"] = lambda request: [] if "page=2" in request.path else [{"n": 1}]
    file = write_request(**config)
    assert (await project.run(file)).status == "completed"
    (project_directory / ".env").unlink()
    draft = file.read_text().replace('"config": {', '"config": {"concurrency": 2, ')
    async with Project(project_directory) as reopened:
        [result] = (await reopened.replay(file, draft=draft)).runs
    assert (result.verdict, result.failures, result.unverified) == ("same", [], [])
