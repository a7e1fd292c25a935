"""Mutual TLS, against a loopback server that requires a client certificate."""

import ssl

import pytest
import trustme

from dejarun import Project
from tests.promises.test_secret_masking import dump_history_text
from tests.support.fake_http_server import FakeHttpServer

AUTHORITY = trustme.CA()
CLIENT = AUTHORITY.issue_cert("client@example.com")
KEY, CERTIFICATE = (
    CLIENT.private_key_pem.bytes().decode(),
    CLIENT.cert_chain_pems[0].bytes().decode(),
)


@pytest.fixture
def tls_server():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
    AUTHORITY.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    with FakeHttpServer(context) as server:
        yield server


@pytest.fixture
def run_workflow(project_directory, write_workflow, tls_server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    files = {
        "both.pem": KEY + CERTIFICATE,
        "key.pem": KEY,
        "certificate.pem": CERTIFICATE,
        "other-key.pem": AUTHORITY.issue_cert("other").private_key_pem.bytes().decode(),
        "encrypted.pem": KEY.replace("BEGIN", "BEGIN ENCRYPTED"),
        "ca.pem": AUTHORITY.cert_pem.bytes().decode(),
        ".env": f"CLIENT='{CERTIFICATE}{KEY}'\nSSL_CERT_FILE=ca.pem",
    }
    for name, text in files.items():
        (project_directory / name).write_text(text)

    async def run_with_credential(keys, more_nodes=""):
        (project_directory / "dejarun.toml").write_text(
            f'[credentials.api]\ntype = "certificate"\nhosts = ["127.0.0.1"]\n{keys}'
        )
        node = f"get: {{type: http, config: {{url: '{tls_server.url}/', credential: api}}}}\n"
        async with Project(project_directory) as project:
            return await project.run(write_workflow(node + more_nodes))

    return run_with_credential


@pytest.mark.parametrize(
    "keys",
    [
        'file = "both.pem"',
        'env = "CLIENT"',
        'file = "key.pem"\ncertificate_file = "certificate.pem"\nca_file = "ca.pem"',
    ],
)
async def test_the_certificate_is_presented_and_its_key_is_masked(
    run_workflow, tls_server, project_directory, keys
):
    tls_server.routes["/"] = {"key": KEY, "joined": KEY.replace("\n", "")}
    result = await run_workflow(keys)
    assert (result.status, len(tls_server.requests)) == ("completed", 1), result.error
    history = dump_history_text(project_directory)
    assert "[secret:api]" in history and KEY.splitlines()[1] not in history


async def test_a_node_without_the_credential_does_not_reuse_its_connection(
    run_workflow, tls_server
):
    result = await run_workflow(
        'file = "both.pem"', f"anonymous: {{type: http, config: {{url: '{tls_server.url}/'}}}}"
    )
    assert (result.error.step, len(tls_server.requests)) == ("anonymous", 1)


async def test_the_server_is_still_verified(run_workflow, project_directory):
    trustme.CA().cert_pem.write_to_path(project_directory / "other-ca.pem")
    result = await run_workflow('file = "both.pem"\nca_file = "other-ca.pem"')
    assert "cannot be trusted" in result.error.message


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('file = "key.pem"', "a certificate with it or in `certificate_file`"),
        ('file = "other-key.pem"\ncertificate_file = "certificate.pem"', "does not match"),
        ('file = "encrypted.pem"', "is encrypted"),
        ('file = "both.pem"\nca_file = "absent.pem"', "there is no file"),
        ('file = "both.pem"\nca_file = "key.pem"', "is not a PEM certificate"),
    ],
)
async def test_an_unusable_certificate_is_explained(run_workflow, keys, expected):
    assert expected in (await run_workflow(keys)).error.message
