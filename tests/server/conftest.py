from contextlib import ExitStack

import pytest

from tests.support.server import Server


@pytest.fixture
def serve(project_directory):
    """Starts a server on the project. Each is stopped when the test ends."""
    with ExitStack() as stack:

        def start_server(settings=None, **options):
            if settings:
                (project_directory / "dejarun.toml").write_text(settings)
            return stack.enter_context(Server(project_directory, **options))

        yield start_server


@pytest.fixture
def hook(write_workflow):
    """Writes a workflow of a webhook at /webhook/NAME and these nodes."""

    def write_webhook_workflow(*nodes, name="main", config=""):
        trigger = f"start: {{type: webhook, config: {{path: {name}, {config}}}}}"
        return write_workflow(
            "nodes:\n" + "".join(f"  {node}\n" for node in (trigger, *nodes)), name
        )

    return write_webhook_workflow


@pytest.fixture
def post(http_server):
    return f"post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.body}}}}"
