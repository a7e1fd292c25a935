"""Whether a write is done, not done or in doubt, and how proxies and certificates are selected."""

import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest

from dejarun import Project, UsageError
from dejarun.http import select_proxy
from dejarun_server.client import pull_run
from tests.support.fake_http_server import FakeHttpServer, Response
from tests.support.runs import get_step_warnings, run_to_failure, run_to_output


@pytest.fixture(autouse=True)
def _clear_network_variables(monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
def start_raw_server():
    """Starts a loopback server that answers with fixed bytes. Returns `host:port` and its log."""
    with ExitStack() as stack:

        def start_server(response, keep_open=False):
            request_lines = []

            class Handler(socketserver.StreamRequestHandler):
                def handle(self):
                    request_lines.append(self.rfile.readline().decode().strip())
                    while self.rfile.readline().strip():
                        pass
                    self.wfile.write(response)
                    if keep_open:
                        self.rfile.read()

            server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
            server.daemon_threads = True
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_address[1]}", request_lines

        yield start_server


@pytest.fixture
def write_http_workflow(write_workflow):
    return lambda url, config="method: POST", options="": write_workflow(
        f"send: {{type: http, config: {{url: '{url}', {config}}}, {options}}}"
    )


@pytest.mark.parametrize("status", [520, 524])
async def test_cloudflare_origin_error_is_in_doubt(
    project, write_http_workflow, http_server, status
):
    http_server.routes["/"] = Response(status)
    error = await run_to_failure(project, write_http_workflow(http_server.url, options="retry: 3"))
    assert (error.kind, len(http_server.requests)) == ("in-doubt", 1)


@pytest.mark.parametrize(
    "remainder",
    [
        b"Content-Encoding: br\r\nContent-Length: 5\r\n\r\n\xff\xff\xff\xff\xff",
        b"Content-Encoding: zstd\r\nContent-Length: 5\r\n\r\nplain",
        b"Transfer-Encoding: chunked\r\n\r\nnot a chunk\r\n",
        b"Content-Length: many\r\n\r\n",
        b"Content-Le",
    ],
)
@pytest.mark.parametrize(("status", "kind"), [(201, "bad-reply"), (422, "http-status"), (524, "in-doubt")])  # fmt: skip
async def test_status_decides_outcome_of_malformed_response(
    project, write_http_workflow, start_raw_server, remainder, status, kind
):
    address, request_lines = start_raw_server(b"HTTP/1.1 %d X\r\n%s" % (status, remainder))
    error = await run_to_failure(project, write_http_workflow(f"http://{address}"))
    assert (error.kind, len(request_lines)) == (kind, 1)


async def test_timeout_after_status_is_not_in_doubt(project, write_http_workflow, start_raw_server):
    address, _ = start_raw_server(b"HTTP/1.1 201 X\r\nContent-Length: 9\r\n\r\n{", keep_open=True)
    error = await run_to_failure(
        project, write_http_workflow(f"http://{address}", options="timeout: 2s")
    )
    assert (error.kind, "The write is done" in error.message) == ("bad-reply", True)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
async def test_302_is_not_done(project, write_http_workflow, http_server, method):
    http_server.routes["/"] = Response(302, b"", {"Location": "/v2"})
    assert (
        "now at /v2"
        in (
            await run_to_failure(project, write_http_workflow(http_server.url, f"method: {method}"))
        ).message
    )
    http_server.routes["/"] = {}
    assert (await (await project.resume("last")).result()).status == "completed"
    assert [request[:2] for request in http_server.requests] == [(method, "/")] * 2


@pytest.mark.parametrize(("status", "warning_count"), [(302, 1), (303, 0)])
async def test_302_on_post_warns(project, write_http_workflow, http_server, status, warning_count):
    http_server.routes["/"] = Response(status, b"", {"Location": "/login"})
    await run_to_output(project, write_http_workflow(http_server.url))
    assert len(await get_step_warnings(project, "send")) == warning_count


async def test_cookies_follow_redirects_of_one_request_and_host(
    project, write_http_workflow, http_server
):
    other_host = http_server.url.replace("127.0.0.1", "localhost")
    http_server.routes["/a"] = Response(
        302, b"", {"Location": "/b", "Set-Cookie": "id=x/y=; Path=/"}
    )
    http_server.routes["/b"] = Response(302, b"", {"Location": f"{other_host}/c"})
    file = write_http_workflow(f"{http_server.url}/a", "headers: {Cookie: 'id=old; theme=dark'}")
    await run_to_output(project, file, [{}, {}])
    expected = ["id=old; theme=dark", "theme=dark; id=x/y=", None] * 2
    assert [request.headers.get("cookie") for request in http_server.requests] == expected


async def test_asctime_retry_after_is_utc(project, write_http_workflow, http_server, monkeypatch):
    http_server.routes["/"] = Response(
        429, {}, {"Retry-After": time.asctime(time.gmtime(time.time() - 5))}
    )
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            await run_to_failure(
                project, write_http_workflow(http_server.url, "", "retry: {tries: 2, delay: 0}")
            )
    finally:
        time.tzset()
    assert len(http_server.requests) == 2


async def test_oauth_token_with_null_expiry(project_directory, write_http_workflow, http_server):
    http_server.routes["/token"] = {"access_token": "token-123456", "expires_in": None}
    (project_directory / ".env").write_text("CLIENT_SECRET=secret-123456")
    (project_directory / "dejarun.toml").write_text(
        '[credentials.api]\ntype = "oauth2"\nenv = "CLIENT_SECRET"\nclient_id = "client"\n'
        f'token_url = "{http_server.url}/token"\nhosts = ["127.0.0.1"]'
    )
    async with Project(project_directory) as project:
        await run_to_output(
            project, write_http_workflow(http_server.url, "credential: api"), [{}, {}]
        )
    assert [request.path for request in http_server.requests] == ["/token", "/", "/"]


# In these tests only the loopback proxy is contacted, and it opens no tunnel.
@pytest.mark.parametrize(
    ("response", "expected"),
    [(b"HTTP/1.1 407 X\r\n\r\n", "status 407"), (b"HTTP/1.1 502 X\r\n\r\n", "status 502"), (b"", "closed")],
)  # fmt: skip
async def test_refused_tunnel_is_not_in_doubt(
    project, write_http_workflow, start_raw_server, monkeypatch, response, expected
):
    address, request_lines = start_raw_server(response)
    monkeypatch.setenv("HTTPS_PROXY", f"user:proxy-password@{address}")
    error = await run_to_failure(project, write_http_workflow("https://api.invalid/posts"))
    assert request_lines == ["CONNECT api.invalid:443 HTTP/1.1"]
    assert error.kind == "connection" and expected in error.message
    assert address in error.message and "proxy-password" not in error.message


async def test_pull_uses_proxy(project, start_raw_server, monkeypatch):
    address, request_lines = start_raw_server(b"HTTP/1.1 407 X\r\n\r\n")
    monkeypatch.setenv("HTTPS_PROXY", address)
    monkeypatch.setenv("DEJARUN_READ_TOKEN", "a-token-that-may-only-read")
    with pytest.raises(UsageError, match="status 407"):
        await pull_run(project, "last", "https://flows.invalid", allow_http=False)
    assert request_lines == ["CONNECT flows.invalid:443 HTTP/1.1"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.invalid", "http://proxy.invalid:3128"),
        ("wss://api.invalid/socket", "http://proxy.invalid:3128"),
        ("http://api.invalid", None),
        ("https://localhost", None),
        ("https://a.internal.invalid", None),
        ("https://api.invalid:8443", None),
    ],
)
async def test_proxy_selection(project, project_directory, url, expected):
    (project_directory / ".env").write_text("HTTPS_PROXY=proxy.invalid:3128\nno_proxy=.internal.invalid,api.invalid:8443")  # fmt: skip
    assert select_proxy(project.services, url) == expected


async def test_ssl_cert_file_in_dotenv(project, project_directory, write_http_workflow):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    )
    subprocess.run(command.split(), cwd=project_directory, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(project_directory / "ca.pem", project_directory / "key.pem")
    http_server = FakeHttpServer()
    http_server._server.socket = context.wrap_socket(http_server._server.socket, server_side=True)
    with http_server:
        file = write_http_workflow(http_server.url.replace("http", "https"))
        assert "cannot be trusted" in (await run_to_failure(project, file)).message
        (project_directory / ".env").write_text("SSL_CERT_FILE=absent.pem")
        error = await run_to_failure(project, file)
        assert (error.kind, "absent.pem" in error.message) == ("connection", True)
        (project_directory / ".env").write_text("SSL_CERT_FILE=ca.pem")
        assert await run_to_output(project, file) == [{"path": "/"}]
