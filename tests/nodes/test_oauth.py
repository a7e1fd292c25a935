"""Refresh tokens, `dejarun auth` and Google service accounts."""

import asyncio
import json
import stat
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import pytest

from dejarun import DejarunError, Project, UsageError
from dejarun.authorization import authorize_credential
from tests.support.oauth_server import (
    INITIAL_REFRESH_TOKEN,
    SERVICE_ACCOUNT_EMAIL,
    OAuthProvider,
    create_service_account_key,
)
from tests.support.runs import run_to_failure
from tests.support.tools import DEJARUN


@pytest.fixture
def provider(http_server):
    return OAuthProvider(http_server)


@pytest.fixture
def declare_credential(project_directory, http_server, provider):
    def write_settings(keys='env = "REFRESH"'):
        (project_directory / "dejarun.toml").write_text(
            '[credentials.api]\ntype = "oauth2"\ngrant = "refresh_token"\nclient_id = "app"\n'
            f'token_url = "{http_server.url}/token"\nhosts = ["127.0.0.1"]\n{keys}'
        )

    (project_directory / ".env").write_text(
        f"REFRESH={INITIAL_REFRESH_TOKEN}\nAPP=client-password\n"
    )
    write_settings()
    return write_settings


@pytest.fixture
def workflow(write_workflow, http_server, declare_credential):
    return write_workflow(
        f"get: {{type: http, config: {{url: '{http_server.url}/api', credential: api}}}}"
    )


async def assert_completes(workflow):
    async with Project(workflow.parent) as project:
        result = await project.run(workflow)
    assert result.status == "completed", result.error


async def get_failure(workflow):
    async with Project(workflow.parent) as project:
        return await run_to_failure(project, workflow)


@pytest.mark.parametrize("rotates", [True, False])
async def test_the_next_process_uses_the_latest_refresh_token(workflow, provider, rotates):
    provider.expires_in, provider.rotates = 0, rotates
    for _ in range(3):
        await assert_completes(workflow)
    sent = [form["refresh_token"] for form in provider.token_forms]
    assert sent == [f"refresh-token-{index * rotates}" for index in range(3)]
    assert provider.token_forms[0]["client_id"] == "app"
    [file] = (workflow.parent / ".dejarun/tokens").glob("*.json")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


async def test_a_rejected_access_token_is_refreshed(workflow, provider):
    await assert_completes(workflow)
    provider.access_token = "revoked"
    await assert_completes(workflow)
    assert len(provider.token_forms) == 2


async def test_a_new_configured_value_replaces_the_stored_token(workflow, provider):
    await assert_completes(workflow)
    provider.refresh_token = "reissued-token"
    (workflow.parent / ".env").write_text("REFRESH=reissued-token")
    await assert_completes(workflow)
    assert provider.token_forms[-1]["refresh_token"] == "reissued-token"


async def test_the_client_secret_is_sent_and_masked(workflow, declare_credential, http_server):
    declare_credential('env = "REFRESH"\nclient_secret_env = "APP"')
    await assert_completes(workflow)
    expected = f"Basic {b64encode(b'app:client-password').decode()}"
    assert http_server.requests[0].headers["authorization"] == expected
    async with Project(workflow.parent) as project:  # it has not used the credential
        text = project.secrets.mask_text("client-password refresh-token-1 access-token-1")
        assert text.split() == ["[secret:api]"] * 3


def test_concurrent_processes_refresh_once(workflow, provider):
    processes = [
        subprocess.Popen([DEJARUN, "run", workflow], cwd=workflow.parent) for _ in range(3)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(provider.token_forms) == 1


async def test_overlapping_refreshes_are_serialized(workflow, provider):
    await asyncio.gather(*(assert_completes(workflow) for _ in range(4)))
    assert len(provider.token_forms) == 1


async def test_a_rotated_token_survives_sigkill(workflow, provider, http_server):
    provider.expires_in = 0
    http_server.routes["/api"] = lambda _: process.kill()
    process = subprocess.Popen([DEJARUN, "run", workflow], cwd=workflow.parent)
    assert process.wait() == -9
    http_server.routes["/api"] = provider.check_access_token
    await assert_completes(workflow)
    assert provider.token_forms[-1]["refresh_token"] == "refresh-token-1"


async def test_a_node_timeout_does_not_lose_a_rotated_token(workflow, provider, http_server):
    has_timed_out = threading.Event()
    http_server.routes["/token"] = lambda request: (
        has_timed_out.wait(60) and provider.issue_tokens(request)
    )
    timeout_workflow = workflow.with_name("timeout.flow.yaml")
    timeout_workflow.write_text(
        workflow.read_text().replace("type: http,", "type: http, timeout: 200ms,")
    )
    async with Project(workflow.parent) as project:
        assert (await run_to_failure(project, timeout_workflow)).kind == "timeout"
        has_timed_out.set()
    await assert_completes(workflow)
    assert len(provider.token_forms) == 1


async def test_a_revoked_token_names_the_command(workflow, provider):
    provider.refresh_token = "another"
    assert "Run `dejarun auth api`" in (await get_failure(workflow)).message


async def test_an_unusable_store_fails_before_the_token_is_spent(
    workflow, provider, declare_credential
):
    declare_credential('env = "REFRESH"\ntoken_directory = ".env/tokens"')
    assert "`token_directory`" in (await get_failure(workflow)).message
    assert provider.token_forms == []


@contextmanager
def start_auth_command(directory):
    """Yield the process of `dejarun auth api`, and the URL that it prints."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([DEJARUN, "auth", "api"], cwd=directory, text=True, **pipes) as process:
        try:
            yield process, next(line for line in process.stderr if line.startswith("http")).strip()
        finally:
            process.kill()


async def test_auth_obtains_a_refresh_token_with_pkce(
    workflow, provider, declare_credential, http_server
):
    declare_credential(
        f'authorize_url = "{http_server.url}/authorize?tenant=1"\nscope = "read write"'
    )
    assert "Run `dejarun auth api`" in (await get_failure(workflow)).message
    provider.expires_in = 0
    with start_auth_command(workflow.parent) as (process, url):
        query = dict(parse_qsl(urlsplit(url).query))
        with pytest.raises(HTTPError, match="400"):
            urlopen(f"{query['redirect_uri']}?code=stale&state=stale")
        urlopen(url).close()
        output = "".join(process.communicate())
    assert process.returncode == 0 and "-token-" not in output
    assert (query["tenant"], query["scope"], query["response_type"]) == ("1", "read write", "code")
    await assert_completes(workflow)
    assert [form["grant_type"] for form in provider.token_forms] == [
        "authorization_code",
        "refresh_token",
    ]


def test_auth_reports_denied_access(workflow, declare_credential, http_server):
    declare_credential(f'authorize_url = "{http_server.url}/authorize"')
    with start_auth_command(workflow.parent) as (process, url):
        query = dict(parse_qsl(urlsplit(url).query))
        urlopen(f"{query['redirect_uri']}?error=access_denied&state={query['state']}").close()
        assert "refused access: access_denied" in process.communicate()[1]
    assert process.returncode == 2


async def test_auth_reports_a_timeout_and_an_unsuitable_credential(
    workflow, declare_credential, http_server
):
    async with Project(workflow.parent) as project:
        with pytest.raises(UsageError, match="`authorize_url`"):
            await authorize_credential(project, "api", print, 1)
    declare_credential(f'authorize_url = "{http_server.url}/authorize"')
    async with Project(workflow.parent) as project:
        with pytest.raises(DejarunError, match="No browser was redirected"):
            await authorize_credential(project, "api", print, 0.01)


@pytest.fixture
def service_account(workflow, http_server):
    (workflow.parent / "dejarun.toml").write_text(
        '[credentials.api]\ntype = "google"\nfile = "key.json"\nscope = "a b"\n'
        'subject = "user@example.com"\nhosts = ["127.0.0.1"]'
    )
    file = workflow.parent / "key.json"
    file.write_text(create_service_account_key(f"{http_server.url}/token"))
    return file


async def test_a_service_account_signs_an_assertion(workflow, provider, service_account):
    await assert_completes(workflow)
    claims = provider.claims
    assert (claims["iss"], claims["scope"], claims["sub"]) == (
        SERVICE_ACCOUNT_EMAIL,
        "a b",
        "user@example.com",
    )


@pytest.mark.parametrize(
    "key",
    ["not JSON at all", '{"installed": {}}', json.dumps({"client_email": "a", "private_key": "b"})],
)
async def test_an_invalid_service_account_key_is_explained(workflow, service_account, key):
    service_account.write_text(key)
    assert "is not a service account's JSON key" in (await get_failure(workflow)).message


async def test_a_service_account_names_its_extra(workflow, service_account, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    assert "pip install 'dejarun[google]'" in (await get_failure(workflow)).message


async def test_a_service_account_is_for_google_hosts_by_default(
    workflow, service_account, http_server
):
    settings = workflow.parent / "dejarun.toml"
    settings.write_text(settings.read_text().partition("hosts")[0])
    assert "is not for this host" in (await get_failure(workflow)).message
    assert http_server.requests == []
