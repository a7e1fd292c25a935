import pytest

from tests.editors import incident
from tests.editors.editor import Editor
from tests.support.fake_http_server import FakeHttpServer
from tests.support.histories import select_shared_scope


@pytest.fixture(scope=select_shared_scope)
def _shared_editor():
    with Editor() as started:
        yield started
        assert "Traceback" not in started.read_stderr()


@pytest.fixture
def editor(_shared_editor):
    """One server serves a module's tests, each in a project of its own."""
    answers = dict(_shared_editor.answers)
    _shared_editor.received.clear()
    yield _shared_editor
    _shared_editor.answers = answers


@pytest.fixture(scope=select_shared_scope)
def _shared_blog(tmp_path_factory):
    with FakeHttpServer() as http_server:
        file = incident.write_blog(tmp_path_factory.mktemp("blog"), http_server)
        incident.run_to_failure(file)
        yield file


@pytest.fixture
def blog(editor, _shared_blog):
    """A shared failed blog workflow, open in the editor, for read-only tests."""
    buffer = editor.open(_shared_blog)
    yield buffer
    buffer.close()


@pytest.fixture
def own_blog(editor, project_directory, http_server):
    """A failed blog workflow in a separate project, for tests that execute nodes."""
    file = incident.write_blog(project_directory, http_server)
    incident.run_to_failure(file)
    return editor.open(file)
