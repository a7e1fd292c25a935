"""The promise No leaks: a credential is sent only to its hosts, and never stored or shown."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from urllib.parse import parse_qs, quote, quote_plus

import pytest
import zstandard

from dejarun import Project, encode_json
from tests.support.fake_http_server import FakeHttpServer, Response
from tests.support.histories import connect_to_history, list_tables
from tests.support.oauth_server import create_service_account_key
from tests.support.runs import make_numbered_items, run_to_failure, run_to_output

SECRET = 'Zq81kfjw/Hx77+pLm0_"='
TOKEN = "obtained-Tk93hdueow"
REFRESH_TOKEN = "rotated-Rf27mvqpzx"
KINDS = {
    "bearer": "",
    "header": 'header = "X-Key"',
    "query": 'param = "key"',
    "basic": 'username = "me"',
    "oauth2": 'token_url = "SITE/token"\nclient_id = "me"',
}
# These send the secret, or a token for it, in other ways. The No leaks test covers them too.
OTHER_KINDS = {
    "value": "",
    "oauth2-refresh": 'grant = "refresh_token"\ntoken_url = "SITE/token"\nclient_id = "me"',
    "google": 'scope = "all"',
}


@pytest.fixture
def declare(project_directory, http_server):
    def declare_credential(kind):
        own = (KINDS | OTHER_KINDS)[kind].replace("SITE", http_server.url)
        source, additional_tables = 'env = "API_KEY"', ""
        if kind == "google":
            key = create_service_account_key(f"{http_server.url}/token")
            (project_directory / "key.json").write_text(key)
            http_server.routes["/key"] = json.loads(key)
            # `echo_request` returns SECRET, so another credential must declare it.
            additional_tables = f'[credentials.other]\ntype = "value"\n{source}\nhosts = []'
            source = 'file = "key.json"'
        (project_directory / "dejarun.toml").write_text(
            f'[credentials.api]\ntype = "{kind.partition("-")[0]}"\n{source}\n'
            f'hosts = ["127.0.0.1"]\n{own}\n{additional_tables}'
        )
        (project_directory / ".env").write_text(f"API_KEY='{SECRET}'")
        tokens = {"access_token": TOKEN, "refresh_token": REFRESH_TOKEN}
        http_server.routes["/token"] = {**tokens, "expires_in": "3600"}
        return Project(project_directory)

    return declare_credential


def dump_history_text(project_directory):
    """Each cell of the history, decompressed."""
    cells = []
    with connect_to_history(project_directory) as db:
        for table in list_tables(db):
            for row in db.execute(f"SELECT * FROM {table}"):
                cells += [cell if isinstance(cell, bytes) else str(cell).encode() for cell in row]
    for cell in list(cells):
        if (start := cell.find(zstandard.FRAME_HEADER)) >= 0:
            with suppress(zstandard.ZstdError):
                cells.append(zstandard.ZstdDecompressor().decompressobj().decompress(cell[start:]))
    return b"\n".join(cells).decode(errors="replace")


def assert_clean(text):
    key_line = json.loads(create_service_account_key(""))["private_key"].splitlines()[2]
    pairs = (SECRET, f"me:{SECRET}", f"me:{quote_plus(SECRET)}")
    for trace in (
        "Zq81kfjw",
        "Tk93hdueow",
        "Rf27mvqpzx",
        key_line,
        *(b64encode(p.encode()).decode()[4:14] for p in pairs),
    ):
        assert trace not in text


def echo_request(request):
    """Return the request's contents, and the secret in each common encoding."""
    spellings = [SECRET, quote(SECRET, safe=""), json.dumps(SECRET).replace("/", "\\/")]
    wrapped = [b64encode(f"{'x' * shift}{SECRET}".encode()).decode() for shift in range(3)]
    return {"path": request.path, "headers": request.headers, SECRET: spellings + wrapped}


@pytest.mark.parametrize("kind", KINDS | OTHER_KINDS)
async def test_no_leaks_wherever_a_server_echoes_a_credential(
    declare, dejarun, project_directory, write_workflow, http_server, kind
):
    (project_directory / "own.js").write_text(f"""
        export async function execute() {{
          const text = await (await fetch("{http_server.url}/body", {{credential: "api"}})).text()
          console.log(text)
          return {{text}}
        }}
    """)
    paths = ("body", "header", "error", "broken", "file", "away", "carried")
    paths += {"oauth2-refresh": ("token",), "google": ("token", "key")}.get(kind, ())
    headers = {"X-Key": "{{ $credential }}"} if kind == "value" else {}
    query = "?key={{ $credential }}" if kind == "value" else ""
    nodes = "".join(
        f"{path}{method}: {{type: http, on_error: continue, from: start, config:"
        f" {{method: {method}, url: '{http_server.url}/{path}{query}', credential: api, headers: {headers}, into: got}}}}\n"
        for path in paths
        for method in ("GET", "POST")
    )
    last = f"last: {{type: http, config: {{url: '{http_server.url}/error{query}', credential: api, headers: {headers}}}}}"
    file = write_workflow(f"{nodes}own: {{type: ./own.js}}\n{last}")
    with FakeHttpServer() as other:
        http_server.routes |= {
            "/body": echo_request,
            "/header": lambda r: Response(200, {}, {"X-Seen": json.dumps(echo_request(r))}),
            "/error": lambda r: Response(500, ["x" * 150, echo_request(r)]),
            "/broken": lambda r: Response(200, json.dumps(echo_request(r)).encode()[:-1], {"Content-Type": "application/json"}),
            "/file": lambda r: Response(200, b"\xff" + json.dumps(echo_request(r)).encode(), {"Content-Type": "image/png"}),
            "/away": Response(307, b"", {"Location": f"{other.url}/"}),
            "/carried": Response(307, b"", {"Location": f"{other.url}/?key={quote(SECRET)}"}),
        }  # fmt: skip
        async with declare(kind) as project:
            result = await project.run(file)
            again = await project.rerun(file, "bodyGET")
            record = await project.record("last")
        commands = [
            ["events"],
            ["show", "last"],
            *(["show", "last", s.address, "--json"] for s in record.steps[-3:]),
        ]
        printed = [dejarun(*command) for command in commands]

    assert result.error.step == "last" and "[secret:api]" in str(result.error.details)
    assert [request.path for request in other.requests] == ["/", "/"]
    assert_clean(str(other.requests))
    assert "[secret:api]" in dump_history_text(project_directory)
    assert_clean(dump_history_text(project_directory))
    assert_clean(encode_json([result.error, again.outputs]).decode())
    assert_clean(str(printed))


@pytest.fixture
def get(write_workflow, http_server):
    def write_get_workflow(more="", url=http_server.url):
        return write_workflow(
            f"it: {{type: http, config: {{url: '{url}/it', credential: api, {more}}}}}"
        )

    return write_get_workflow


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("bearer", lambda r: r.headers["authorization"], f"Bearer {SECRET}"),
        ("header", lambda r: r.headers["x-key"], SECRET),
        ("query", lambda r: parse_qs(r.path.partition("?")[2]), {"key": [SECRET]}),
        ("basic", lambda r: b64decode(r.headers["authorization"][6:]).decode(), f"me:{SECRET}"),
        ("oauth2", lambda r: r.headers["authorization"], f"Bearer {TOKEN}"),
    ],
)
async def test_each_kind_reaches_its_host(declare, get, http_server, kind, sent, expected):
    async with declare(kind) as project:
        await run_to_output(project, get())
    assert sent(http_server.requests[-1]) == expected


async def test_another_host_gets_no_request(declare, get, http_server):
    async with declare("bearer") as project:
        error = await run_to_failure(
            project, get(url=http_server.url.replace("127.0.0.1", "localhost"))
        )
    assert "to its `hosts`" in error.message and http_server.requests == []


async def test_a_token_is_shared_and_renewed_when_it_is_refused(declare, get, http_server):
    async with declare("oauth2") as project:
        await run_to_output(project, get("concurrency: 5"), make_numbered_items(5))
        http_server.routes["/token"] = {"access_token": "the-second-token"}
        http_server.routes["/it"] = lambda r: Response(
            401 if TOKEN in r.headers["authorization"] else 200
        )
        await run_to_output(project, get("concurrency: 5"), make_numbered_items(5))
    prompt_request = [request.body for request in http_server.requests if request.path == "/token"]
    assert prompt_request == [b"grant_type=client_credentials"] * 2


async def test_a_link_that_repeats_the_key_is_followed(declare, get, http_server):
    def serve_page(request):
        link = {} if "page" in request.path else {"Link": f"<{request.path}&page=2>; rel=next"}
        return Response(200, {}, link)

    http_server.routes["/it"] = serve_page
    async with declare("query") as project:
        await run_to_output(project, get("pages: {next: link}"))
    assert parse_qs(http_server.requests[1].path[4:]) == {"key": [SECRET], "page": ["2"]}


async def test_a_marker_is_never_sent(declare, get, http_server):
    async with declare("bearer") as project:
        error = await run_to_failure(
            project, get("method: POST, json: '={{ $json }}'"), {"k": SECRET}
        )
    assert error.kind == "marker" and http_server.requests == []


async def test_a_short_value_needs_mask_false(declare, project_directory, get, monkeypatch):
    monkeypatch.setenv("API_KEY", "short")
    async with declare("bearer") as project:
        assert "`mask = false`" in (await run_to_failure(project, get())).message
    with (project_directory / "dejarun.toml").open("a") as settings:
        settings.write("mask = false")
    async with Project(project_directory) as project:
        await run_to_output(project, get())
