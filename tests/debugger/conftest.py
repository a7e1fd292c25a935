import json
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.polling import wait_until
from tests.support.tools import DEJARUN, REPOSITORY, find_tool, install_node_modules

CLIENT = REPOSITORY / "tests" / "debugger" / "client"


class RequestFailed(Exception):
    pass


class Debugger:
    """`dejarun dap`, behind `@vscode/debugadapter-testsupport`."""

    def __init__(self, project_directory):
        command = [find_tool("node"), CLIENT / "bridge.js", DEJARUN]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._bridge = subprocess.Popen(
            command, cwd=project_directory, text=True, bufsize=1, **pipes
        )
        self._news = []
        self.console = ""
        self._adapter = psutil.Process(self._receive_response())
        self.send_request("initialize", adapterID="dejarun", linesStartAt1=True, pathFormat="path")

    def _receive_message(self):
        message = json.loads(self._bridge.stdout.readline())
        if message.get("event") == "output":
            self.console += message["body"]["output"]
        elif message.get("event") in ("stopped", "exited"):
            self._news.append(message["body"])
        return message

    def _receive_response(self):
        while "event" in (message := self._receive_message()):
            pass
        if "refusal" in message:
            raise RequestFailed(message["refusal"])
        return message["body"]

    def send_request(self, command, **arguments):
        print(json.dumps([command, arguments]), file=self._bridge.stdin)
        return self._receive_response()

    def start_session(
        self, file, *breakpoints, request="launch", switches=("failure",), **arguments
    ):
        """Initialize and launch in the order that editors use, and return the first stop."""
        self.send_request(request, program=str(file), **arguments)
        self.set_breakpoints(file, *breakpoints)
        self.send_request("setExceptionBreakpoints", filters=list(switches))
        self.send_request("configurationDone")
        return self.wait_for_stop()

    def set_breakpoints(self, file, *breakpoints):
        """Set breakpoints, each given as text of its line or as a mapping with that text in
        `at`."""
        text, expected = file.read_text(), []
        for each in breakpoints:
            each = {"at": each} if isinstance(each, str) else each
            expected.append(each | {"line": text.count("\n", 0, text.index(each["at"])) + 1})
        return self.send_request(
            "setBreakpoints", source={"path": str(file)}, breakpoints=expected
        )["breakpoints"]

    def wait_for_stop(self):
        """Return the next stop's reason and frame names, or the exit status."""
        while not self._news:
            self._receive_message()
        if "exitCode" in (event := self._news.pop(0)):
            return event["exitCode"]
        return event["reason"], *(frame["name"] for frame in self.list_frames())

    def continue_to_stop(self, command="continue"):
        self.send_request(command, threadId=1)
        return self.wait_for_stop()

    def list_frames(self):
        return self.send_request("stackTrace", threadId=1)["stackFrames"]

    def evaluate_expression(self, expression):
        return self.send_request("evaluate", expression=expression, context="repl")["result"]

    def find_reference(self, scope, *path):
        found = self.send_request("scopes", frameId=self.list_frames()[0]["id"])["scopes"]
        for name in path:
            number = next(each for each in found if each["name"] == scope)["variablesReference"]
            found, scope = (
                self.send_request("variables", variablesReference=number)["variables"],
                name,
            )
        return next(each for each in found if each["name"] == scope)["variablesReference"]

    def get_values(self, *path, **page):
        found = self.send_request(
            "variables", variablesReference=self.find_reference(*path), **page
        )
        return {each["name"]: each["value"] for each in found["variables"]}

    def close(self):
        def has_ended():
            with suppress(psutil.NoSuchProcess):
                return self._adapter.status() == psutil.STATUS_ZOMBIE
            return True

        with self._bridge:
            pass
        wait_until(has_ended)


@pytest.fixture(scope="session")
def _client():
    install_node_modules(CLIENT)


@pytest.fixture
def debugger(_client, project_directory):
    opened = Debugger(project_directory)
    yield opened
    opened.close()


@pytest.fixture
def blog(write_workflow, http_server):
    write_workflow("tag: {type: set, config: {fields: {tag: '={{ $vars.tag ?? 1 }}'}}}", "tagging")
    return write_workflow(f"""
        variables: {{prefix: "#"}}
        nodes:
          start: {{type: manual}}
          each:
            type: loop
            nodes:
              title:
                type: set
                config:
                  fields:
                    title: ={{{{ $vars.prefix + $json.name.trim() }}}}
              tagged: {{type: call, config: {{workflow: tagging.flow.yaml}}}}
              publish: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.title}}}}
          done: {{type: set}}
    """)
