"""A small blocking LSP client over a real process's standard input and output."""

import itertools
import json
import subprocess
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor

NO_ANSWER = object()


class LspError(Exception):
    pass


class LspClient:
    """`answers` maps a server's request to a function of its params; others get null."""

    def __init__(self, command, *, capabilities=None, answers=None, cwd=None, env=None):
        self.answers = dict(answers or {})
        self.received = []
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=cwd,
            env=env,
        )
        self._ids = itertools.count(1)
        self._pending = {}
        self._arrived = threading.Condition()
        self._writing = threading.Lock()
        self._answering = ThreadPoolExecutor()
        threading.Thread(target=self._read_messages, daemon=True).start()
        params = {"processId": None, "rootUri": None, "capabilities": capabilities or {}}
        self.capabilities = self.send_request("initialize", params)["capabilities"]
        self.send_notification("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        try:
            if self.process.poll() is None:
                self.send_request("shutdown", None)
                self.send_notification("exit", None)
                self.process.stdin.close()
                self.process.wait(20)
        finally:
            self.process.kill()
            self._answering.shutdown(wait=False)

    def read_stderr(self):
        self._errors.seek(0)
        return self._errors.read().decode()

    def send_notification(self, method, params):
        self._write_message({"method": method} | ({} if params is None else {"params": params}))

    def start(self, method, params):
        """Send a request. The future has the request's `id`, for cancelling."""
        future = Future()
        future.id = next(self._ids)
        self._pending[future.id] = future
        self._write_message(
            {"id": future.id, "method": method} | ({} if params is None else {"params": params})
        )
        return future

    def send_request(self, method, params, timeout=60):
        return self.start(method, params).result(timeout)

    def list_received(self, method, since=0):
        return [params for name, params in self.received[since:] if name == method]

    def wait_for_message(self, method, matching=lambda _: True, *, since=0, timeout=30):
        """Wait for and return the first `method` message at or after index `since`."""

        def find_matches():
            return [params for params in self.list_received(method, since) if matching(params)]

        with self._arrived:
            assert self._arrived.wait_for(find_matches, timeout), (
                f"no such {method}; got {self.list_received(method, since)[-3:]}\n{self.read_stderr()}"
            )
            return find_matches()[0]

    def _write_message(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self.process.stdin.flush()

    def _read_messages(self):
        length = 0
        for header in self.process.stdout:
            if header.lower().startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
            elif not header.strip():
                self._handle_message(json.loads(self.process.stdout.read(length)))
        for future in list(self._pending.values()):
            future.set_exception(LspError(f"the server ended\n{self.read_stderr()}"))

    def _handle_message(self, message):
        if "method" in message:
            with self._arrived:
                self.received.append((message["method"], message.get("params")))
                self._arrived.notify_all()
            if "id" in message:
                self._answering.submit(self._answer_request, message)
        elif "error" in message:
            self._pending.pop(message["id"]).set_exception(LspError(message["error"]))
        else:
            self._pending.pop(message["id"]).set_result(message.get("result"))

    def _answer_request(self, request):
        result = self.answers.get(request["method"], lambda _: None)(request.get("params"))
        if result is not NO_ANSWER:
            self._write_message({"id": request["id"], "result": result})
