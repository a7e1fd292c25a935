import json
import subprocess
import textwrap

import pytest

from dejarun import Project
from tests.support.fake_http_server import FakeHttpServer
from tests.support.postgres import PostgresServer
from tests.support.tools import DEJARUN


@pytest.fixture(autouse=True)
def _clear_environment(monkeypatch):
    for name in (
        "DEJARUN_ENV",
        "DEJARUN_HISTORY",
        "DEJARUN_API_TOKEN",
        "DEJARUN_READ_TOKEN",
        "NO_COLOR",
    ):
        monkeypatch.delenv(name, raising=False)


def pytest_addoption(parser):
    parser.addoption(
        "--history",
        choices=["sqlite", "postgres"],
        help="the back end of every test's history; default: sqlite, and both for tests/promises",
    )


def pytest_generate_tests(metafunc):
    is_promise = metafunc.definition.path.parent.name == "promises"
    if is_promise and not metafunc.config.getoption("history"):
        metafunc.parametrize("history_backend", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def history_backend(request, monkeypatch, _clear_environment):
    """The name of the history's back end. For `postgres`, DEJARUN_HISTORY names a new database."""
    name = getattr(request, "param", None) or request.config.getoption("history") or "sqlite"
    if name == "postgres":
        database = request.getfixturevalue("postgres_server").create_database()
        monkeypatch.setenv("DEJARUN_HISTORY", database.url)
    return name


@pytest.fixture
def project_directory(tmp_path):
    """The directory of an empty project."""
    (tmp_path / "dejarun.toml").touch()
    return tmp_path


@pytest.fixture
async def project(project_directory):
    async with Project(project_directory) as opened:
        yield opened


@pytest.fixture
def dejarun(project_directory):
    """Runs the command in the project, and checks its exit status."""

    def run_command(*arguments, status=0, input=None, cwd=project_directory):
        result = subprocess.run(
            [DEJARUN, *arguments], cwd=cwd, capture_output=True, text=True, input=input or ""
        )
        assert (result.returncode, "Traceback" in result.stderr) == (status, False), (
            result.stdout + result.stderr
        )
        return json.loads(result.stdout) if "--json" in arguments else result.stdout + result.stderr

    return run_command


@pytest.fixture
def http_server():
    """A loopback server that logs every request."""
    with FakeHttpServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """A new, empty PostgreSQL database."""
    return postgres_server.create_database()


@pytest.fixture
def write_workflow(project_directory):
    """Writes a workflow. Text without a top-level `nodes:` is the nodes after a manual `start`."""

    def write_file(text, name="main"):
        text = textwrap.dedent(text).lstrip("\n")
        if not text.startswith("nodes:") and "\nnodes:" not in text:
            text = "nodes:\n  start: {type: manual}\n" + textwrap.indent(text, "  ")
        file = project_directory / f"{name}.flow.yaml"
        file.write_text(text, encoding="utf-8")
        return file

    return write_file
