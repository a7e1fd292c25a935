"""An installed package adds a node type, a credential type and a settings table."""

import json
import re
import subprocess
import tomllib
from hashlib import sha256

import pytest

from dejarun.nodes import StepContext
from tests.support.fake_http_server import Response
from tests.support.tools import DEJARUN, REPOSITORY

MANUAL = (REPOSITORY / "docs" / "own-nodes.md").read_text()
SECRET = "correct-horse-battery"
CREDENTIAL = '[credentials.shop]\ntype = "acme"\nenv = "ACME_KEY"\nhosts = ["127.0.0.1"]\n'
DATABASE_CREDENTIAL = """
from dejarun.secrets import Credential

class DatabaseCredential(Credential, frozen=True):
    def list_derived_secrets(self, value):
        return [value.partition(":")[2]]
"""


def get_code_block(language):
    return re.search(rf"^```{language}\n(.*?)^```$", MANUAL, re.S | re.M)[1]


@pytest.fixture(autouse=True)
def install_package(tmp_path_factory, monkeypatch):
    """Install the manual's example, and two more entry points, for child processes."""
    directory = tmp_path_factory.mktemp("site")
    (directory / "acme.py").write_text(get_code_block("python") + DATABASE_CREDENTIAL)
    groups = tomllib.loads(get_code_block("toml"))["project"]["entry-points"]
    groups["dejarun.credentials"] |= {"db": "acme:DatabaseCredential", "bad": "acme:AcmeSettings"}
    (metadata := directory / "acme-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
            for group, entries in groups.items()
        )
    )
    monkeypatch.setenv("PYTHONPATH", str(directory))
    monkeypatch.setenv("ACME_KEY", SECRET)


@pytest.fixture
def run_workflow(project_directory, write_workflow):
    def run_with_settings(settings, nodes):
        (project_directory / "dejarun.toml").write_text(settings)
        command = [DEJARUN, "run", write_workflow(nodes), "--json"]
        process = subprocess.run(command, cwd=project_directory, capture_output=True, text=True)
        assert "Traceback" not in process.stderr
        return process

    return run_with_settings


def test_a_package_authenticates_a_request_and_reads_its_table(run_workflow, http_server):
    proof = sha256(f"a1:{SECRET}".encode()).hexdigest()
    http_server.routes["/me"] = Response(200, {"echo": proof})
    host = http_server.url.removeprefix("http://")

    process = run_workflow(
        CREDENTIAL.replace("127.0.0.1", host) + 'account = "a1"\n[acme]\nregion = "us"\n',
        f"get: {{type: http, config: {{url: '{http_server.url}/me', credential: shop}}}}\n"
        "add: {type: acme.region}",
    )

    assert http_server.requests[0].headers["x-acme-proof"] == proof
    expected = {"echo": "[secret:shop]", "region": "us"}
    assert json.loads(process.stdout)["output"] == [{"json": expected}]


def test_a_non_http_credential_is_masked_and_never_sent(run_workflow, http_server, monkeypatch):
    monkeypatch.setenv("ACME_KEY", f"user:{SECRET}")
    http_server.routes["/me"] = Response(200, {"echo": SECRET})
    url = f"{http_server.url}/me"

    process = run_workflow(
        CREDENTIAL.replace('"acme"', '"db"'),
        f"get: {{type: http, config: {{url: '{url}'}}}}\n"
        f"send: {{type: http, on_error: continue, config: {{url: '{url}', credential: shop}}}}",
    )

    [item] = json.loads(process.stdout)["output"]
    assert item["json"]["echo"] == "[secret:shop]"
    assert "has the type `db`, which is not for HTTP" in item["json"]["error"]["message"]
    assert len(http_server.requests) == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (CREDENTIAL, "[credentials.shop]: `account` is required"),
        (CREDENTIAL + 'acount = "a1"', "credential has no `acount`"),
        (CREDENTIAL.replace('"acme"', '"acne"'), "imap, acme, bad, db"),
        (CREDENTIAL.replace('"acme"', '"bad"'), "is not a dejarun credential type"),
        ('[acme]\nregoin = "us"', "[acme] has no setting `regoin`"),
        ("[acmee]", "`acme`"),
    ],
)
def test_invalid_settings_of_a_package_are_reported(run_workflow, settings, expected):
    process = run_workflow(settings, "a: {type: set}")

    assert process.returncode == 2
    assert expected in process.stdout + process.stderr


def test_the_manual_lists_every_member_of_the_step_protocol():
    table = MANUAL.partition("| purpose | members |")[2].partition("\n\n")[0]
    documented = {
        name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[2])
    }
    members = {*vars(StepContext), *StepContext.__annotations__}

    assert documented == {name for name in members if not name.startswith("_")}
