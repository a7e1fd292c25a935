"""A real `dejarun serve` process on a free loopback port, and a small client for it."""

import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tests.support.polling import wait_until

TOKEN = "a-token-that-may-do-everything"
READ_TOKEN = "a-token-that-may-only-read"


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def send_request(port, method, path, body=None, headers=None):
    """Send a request on a new connection. A `body` other than bytes is encoded as JSON."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return HttpResponse(response.status, response.headers, response.read())


class Server:
    """`with Server(directory) as server:` returns once it listens. A None in `env` unsets a name."""

    def __init__(self, directory, *arguments, env=None):
        expected = {"DEJARUN_API_TOKEN": TOKEN, "DEJARUN_READ_TOKEN": READ_TOKEN, **(env or {})}
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", "dejarun_cli", "serve", "--port", "0", *arguments],
            cwd=directory,
            env={k: v for k, v in {**os.environ, **expected}.items() if v is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        line = self.process.stdout.readline()
        if not line.startswith("Serving on "):
            raise AssertionError(f"the server ended with {self.process.wait()}:\n{self.log}")
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    @property
    def log(self):
        return Path(self._log.name).read_text(encoding="utf-8")

    def send_request(self, method, path, body=None, headers=None):
        return send_request(self.port, method, path, body, headers)

    def post_webhook(self, path, body=None, headers=None):
        return self.send_request("POST", f"/webhook/{path}", body, headers)

    def call_api(self, method, path, body=None, token=TOKEN, headers=None):
        headers = {"Authorization": f"Bearer {token}", **(headers or {})}
        return self.send_request(method, f"/api/v1{path}", body, headers)

    def list_runs(self, query=""):
        return self.call_api("GET", f"/executions?limit=1000&{query}").json["runs"]

    def wait_for(self, run, status):
        wait_until(lambda: self.call_api("GET", f"/executions/{run}").json["status"] == status)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.process.stdout.close()
        self._log.close()
