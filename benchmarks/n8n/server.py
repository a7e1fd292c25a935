"""An n8n server on loopback, with default settings except that it contacts no other host."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from benchmarks.deployments import Deployment
from benchmarks.n8n.translation import translate_workflow
from benchmarks.workloads import require_condition
from tests.support.postgres import find_free_port
from tests.support.server import send_request

INSTALL_DIRECTORY = Path(__file__).parents[2] / ".tools" / "n8n"
NODE = INSTALL_DIRECTORY / "node" / "bin" / "node"
PACKAGE = INSTALL_DIRECTORY / "n8n" / "node_modules" / "n8n"

_DISABLED_FEATURES = (
    "AI_GATEWAY",
    "COMMUNITY_PACKAGES",
    "DIAGNOSTICS",
    "DYNAMIC_BANNERS",
    "LICENSE_AUTO_RENEW",
    "PERSONALIZATION",
    "TEMPLATES",
    "UNVERIFIED_PACKAGES",
    "VERIFIED_PACKAGES",
    "VERSION_NOTIFICATIONS",
    "VERSION_NOTIFICATIONS_WHATS_NEW",
)
_ENVIRONMENT = {
    **{f"N8N_{feature}_ENABLED": "false" for feature in _DISABLED_FEATURES},
    "N8N_DISABLED_MODULES": (
        "agents,community-packages,external-secrets,instance-ai,mcp-registry,otel,quick-connect"
    ),
    "N8N_LICENSE_DETACH_FLOATING_ON_SHUTDOWN": "false",
    "N8N_HOST": "127.0.0.1",
    "N8N_LISTEN_ADDRESS": "127.0.0.1",
    "N8N_RUNNERS_BROKER_LISTEN_ADDRESS": "127.0.0.1",
    "N8N_SECURE_COOKIE": "false",
    "N8N_EXPRESSION_ENGINE": "legacy",  # the faster of its two engines
    "NODE_ENV": "production",
    "PATH": f"{NODE.parent}{os.pathsep}{os.defpath}",
}
_OWNER = {"email": "owner@example.com", "password": "Benchmark-0"}


@cache
def install_n8n():
    """Install n8n if it is missing, and return a description of its version."""
    subprocess.run([Path(__file__).with_name("install")], check=True)
    node_version = subprocess.check_output([NODE, "--version"], text=True).strip()
    version = json.loads((PACKAGE / "package.json").read_text())["version"]
    return f"n8n {version} on Node {node_version}"


def start_process(directory, *arguments, env=None, stdout=subprocess.DEVNULL):
    """Start `n8n ARGUMENTS` in a new process group, with its data in `directory`."""
    install_n8n()
    locations = {
        "HOME": str(directory),
        "N8N_USER_FOLDER": str(directory),
        "N8N_RUNNERS_BROKER_PORT": str(find_free_port()),
    }
    return subprocess.Popen(
        [NODE, PACKAGE / "bin" / "n8n", *arguments],
        cwd=directory,
        env={**_ENVIRONMENT, **locations, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def stop_process(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class N8nDeployment(Deployment):
    database = Path(".n8n/database.sqlite")
    completed_count_query = "SELECT count(*) FROM execution_entity WHERE status = 'success'"

    def __init__(self, directory, env=None):
        super().__init__(directory)
        self._env = env or {}
        self._cookie = None

    def start_server(self):
        self.port = find_free_port()
        env = {**self._env, "N8N_PORT": str(self.port)}
        self.process = start_process(self.directory, "start", env=env)
        self._wait_for_route("GET", "/healthz/readiness", lambda status: status == 200)

    def stop_server(self):
        stop_process(self.process)

    def deploy_workflow(self, nodes, request_body):
        self.start_server()
        saved = self.call_rest_api("POST", "/workflows", translate_workflow(nodes, webhook=True))
        activation = {"versionId": saved["versionId"]}
        self.call_rest_api("POST", f"/workflows/{saved['id']}/activate", activation)
        self._wait_for_route("POST", "/webhook/job", lambda status: status != 404, request_body)

    def call_rest_api(self, method, path, body=None):
        """Call the API of n8n's editor as the owner, which the first call creates."""
        if self._cookie is None:
            self._wait_for_route("GET", "/rest/settings", lambda status: status == 200)
            owner = {**_OWNER, "firstName": "Benchmark", "lastName": "Owner"}
            response = send_request(self.port, "POST", "/rest/owner/setup", owner)
            self._cookie = response.headers["Set-Cookie"].partition(";")[0]
        response = send_request(self.port, method, f"/rest{path}", body, {"Cookie": self._cookie})
        require_condition(response.status == 200, f"n8n: {method} {path}: {response.body[:300]}")
        return response.json["data"]

    def _wait_for_route(self, method, path, is_ready, body=None):
        deadline = time.monotonic() + 600
        while True:
            with suppress(ConnectionError):
                if is_ready(send_request(self.port, method, path, body).status):
                    return
            require_condition(self.process.poll() is None, "n8n exited while it was starting")
            require_condition(time.monotonic() < deadline, f"n8n does not serve {path}")
            time.sleep(0.05)
