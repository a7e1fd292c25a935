import threading

import pytest

from tests.support.cluster import Cluster


@pytest.fixture
def takeover_seconds():
    return 10


@pytest.fixture
def cluster(project_directory, postgres, takeover_seconds):
    (project_directory / "dejarun.toml").write_text(
        f"[server]\ntakeover_seconds = {takeover_seconds}\nlongest_sleep = 0.2\nshutdown_seconds = 1\n"
    )
    with Cluster(project_directory, postgres) as created:
        yield created


@pytest.fixture
def write_webhook(write_workflow, http_server):
    """Writes a workflow of a webhook at /webhook/NAME and `nodes`, in which URL is the receiver."""

    def write_file(name, *nodes, header=""):
        trigger = f"start: {{type: webhook, config: {{path: {name}}}}}"
        text = "".join(f"  {node}\n" for node in (trigger, *nodes))
        return write_workflow(f"{header}\nnodes:\n{text.replace('URL', http_server.url)}", name)

    return write_file


class BlockingRoute:
    """A route of the receiver that counts its requests, and responds after `release`."""

    def __init__(self):
        self.requests = []
        self._is_released = threading.Event()

    def __call__(self, request):
        self.requests.append(request)
        self._is_released.wait(60)
        return {}

    def release(self):
        self._is_released.set()


@pytest.fixture
def blocking_route(http_server):
    http_server.routes["/block"] = route = BlockingRoute()
    yield route
    route.release()
