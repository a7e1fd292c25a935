"""The `dejarun` command, as a process: its JSON shapes, its exit statuses, and its text."""

import json
import os
import pty
import signal
import subprocess
import threading
from urllib.request import ProxyHandler, build_opener

import pytest

from dejarun_cli.main import COMMANDS
from tests.support.fake_http_server import DISCONNECT
from tests.support.runs import edit_file, make_numbered_items
from tests.support.tools import DEJARUN


@pytest.fixture
def blog(write_workflow, http_server):
    return write_workflow(f"""
        each:
          type: loop
          nodes:
            title: {{type: set, config: {{fields: {{title: =$json.name}}}}}}
            publish: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json.title}}}}
    """)


TOPICS = json.dumps([{"name": "a"}, {"name": "b"}, {"nom": "c"}])


def test_the_incident_in_json(dejarun, blog, http_server):
    result = dejarun("run", blog, "--input", "-", "--json", input=TOPICS, status=1)
    id = result["run"]
    assert result["status"] == "failed"
    assert result["error"].items() >= {"step": "each/2/title", "item": 0, "line": 6}.items()
    assert [(r["run"], r["workflow"], r["status"]) for r in dejarun("runs", "--json")["runs"]] == [
        (id, "main", "failed")
    ]
    assert [(s["step"], s["status"]) for s in dejarun("show", id[:6], "--json")["steps"]][-1] == (
        "each/2/title",
        "failed",
    )
    step = dejarun("show", "last-failed", "each/1/title", "--json")
    assert (step["input"], step["outputs"]) == (
        [{"json": {"name": "b"}}],
        {"main": [{"json": {"name": "b", "title": "b"}}]},
    )
    assert (
        dejarun("rerun", blog, "title", "--json", status=1)["results"][0]["verdict"]
        == "still-failing"
    )

    edit_file(blog, "=$json.name", "=$json.name ?? $json.nom")
    rerun = dejarun("rerun", blog, "title", "--json")
    assert (rerun["scratch"], rerun["results"][0]["verdict"]) == (True, "fixed")
    assert (
        dejarun("rerun", blog, "each/0/publish", "--json", status=3)["results"][0]["status"]
        == "needs-confirmation"
    )
    done = dejarun("resume", "last", "--json")

    assert (done["run"], done["status"], done["error"], http_server.posted) == (
        id,
        "completed",
        None,
        ["a", "b", "c"],
    )
    assert json.loads(dejarun("events").splitlines()[-1])["status"] == "completed"


def test_a_failure_quotes_its_line_and_ends_with_the_next_command_in_plain_text(dejarun, blog):
    text = dejarun("run", "main.flow.yaml", "--input", "-", input=TOPICS, status=1)

    assert "iterations 0–1" in text
    assert "6 |       title: {type: set" in text
    assert "next: dejarun rerun main.flow.yaml each/2/title" in text
    assert text.splitlines()[-1].startswith("next: dejarun resume")
    assert "\x1b" not in text


def test_control_characters_in_data_do_not_reach_the_terminal(dejarun, write_workflow):
    file = write_workflow("a: {type: fail, config: {message: =$json.text}}")

    text = dejarun("run", file, "--input", "-", input='{"text": "\\u001b[2J\\u009b"}', status=1)
    text += dejarun("show", "last", "a")

    assert "\\u001b[2J" in text
    assert not {"\x1b", "\x9b"} & set(text)


def run_in_terminal(project_directory, *words, answer="", **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", **environment}
    with subprocess.Popen(
        [DEJARUN, *words],
        cwd=project_directory,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment,
    ) as process:
        os.close(theirs)
        os.write(ours, answer.encode())
        text = b""
        with os.fdopen(ours, "rb", buffering=0) as screen, pytest.raises(OSError):
            while text := text + screen.read(4096):
                pass
    return process.returncode, text.decode()


def test_a_terminal_gets_colour_and_a_question(dejarun, project_directory, blog, http_server):
    dejarun("run", blog, "--input", "-", input='{"name": "a"}')

    refused = run_in_terminal(project_directory, "rerun", blog, "publish", answer="\n")
    assert (refused[0], "\x1b[" in refused[1], http_server.posted) == (3, True, ["a"])
    confirmed = run_in_terminal(
        project_directory, "rerun", blog, "publish", answer="y\n", NO_COLOR="1"
    )
    assert (confirmed[0], "\x1b[" in confirmed[1], http_server.posted) == (0, False, ["a", "a"])
    assert "This was sent before" in confirmed[1]


def test_a_long_run_shows_progress_in_a_terminal(project_directory, write_workflow):
    _, text = run_in_terminal(
        project_directory,
        "run",
        write_workflow("l: {type: loop, nodes: {nap: {type: wait, config: {seconds: 1}}}}"),
    )

    assert "l/0/nap (of 1 iteration)" in text


def test_ctrl_c_records_the_write_in_flight_and_the_run_resumes(
    dejarun, project_directory, write_workflow, http_server
):
    arrived, release = threading.Event(), threading.Event()
    http_server.routes["/"] = lambda request: (arrived.set(), release.wait(20), request.json)[2]
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json}}}}"
    )
    (project_directory / "in.json").write_text(json.dumps(make_numbered_items(3)))
    command = [DEJARUN, "run", file, "--input", project_directory / "in.json", "--json"]

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert arrived.wait(60)
        process.send_signal(signal.SIGINT)
        while "Canceling" not in process.stderr.readline():
            assert process.poll() is None
        release.set()
        assert json.loads(process.stdout.read())["status"] == "canceled"

    assert (process.returncode, http_server.posted) == (1, make_numbered_items(1))
    dejarun("resume", "last")
    assert http_server.posted == make_numbered_items(3)


def test_waiting_for_a_decision_is_status_3(dejarun, write_workflow, http_server):
    http_server.routes["/"] = DISCONNECT
    file = write_workflow(
        f"ask: {{type: approval}}\nsend: {{type: http, config: {{method: POST, url: '{http_server.url}'}}}}"
    )

    dejarun("run", file, "--paused")
    dejarun("step", "last")
    assert "next: dejarun approve" in dejarun("continue", "last", status=3)
    assert dejarun("approve", "last", "--json", status=3)["error"]["kind"] == "in-doubt"
    assert "--in-doubt retry|skip" in dejarun("resume", "last", status=3)
    dejarun("resume", "last", "--in-doubt", "skip")
    dejarun("run", file, status=3)
    assert dejarun("cancel", "last", "--json")["status"] == "canceled"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["run", "nothing.flow.yaml"], "no such file"),
        (["run", "main.flow.yaml", "--var", "x"], "NAME=VALUE"),
        (["run", "main.flow.yaml", "--until", "titel"], "did you mean `title`?"),
        (["rerun", "main.flow.yaml", "title"], "no run of `main` yet"),
        (["show", "abc"], "no run `abc`"),
        (["rnu"], "did you mean `run`?"),
    ],
)
def test_a_bad_call_is_status_2(dejarun, blog, words, says):
    assert says in dejarun(*words, status=2)


def test_check_gives_each_problem_its_location(dejarun, write_workflow):
    file = write_workflow("a: {type: sett}")

    [problem] = dejarun("check", "--json", status=2)["problems"]

    place = {
        "file": "main.flow.yaml",
        "line": 3,
        "column": 13,
        "severity": "error",
        "code": "unknown-type",
    }
    assert problem.items() >= place.items()
    assert "^^^^" in dejarun("run", file, status=2)


def test_init_starts_a_project_that_runs(dejarun):
    dejarun("init")

    assert dejarun("run", "hello.flow.yaml", "--var", "greeting=007", "--json")["output"] == [
        {"json": {"message": "007, world!"}}
    ]


def test_nodes_describes_a_type_from_its_declaration(dejarun):
    assert "switch" in dejarun("nodes")
    assert "How many items each iteration gets" in dejarun("nodes", "loop")


@pytest.mark.parametrize("history_backend", ["sqlite"], indirect=True)
def test_the_demo_publishes_each_post_once_and_leaves_the_incident_to_try(
    dejarun, project_directory
):
    text = dejarun("demo")

    checks, _, outcome = text.partition("$ dejarun resume last")
    assert (checks.count("replay: 0 calls"), checks.count("re-run: 1 call (1 to /posts)")) == (3, 1)
    assert (outcome.count("$ dejarun resume"), outcome.count("published 1 time")) == (0, 5)
    rerun = dejarun(
        "rerun", project_directory / "dejarun-demo" / "blog.flow.yaml", "title", "--json", status=1
    )
    assert rerun["results"][0]["step"] == "each/3/title"

    command = [DEJARUN, "demo", "--blog", project_directory / "dejarun-demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as blog:
        try:
            url = blog.stdout.readline().split()[4].rstrip(",")
            with build_opener(ProxyHandler({})).open(url) as response:
                assert len(json.load(response)["posts"]) == 3
        finally:
            blog.kill()


def test_a_closed_pipe_ends_the_command_quietly(dejarun, project_directory, write_workflow):
    dejarun(
        "run", write_workflow("l: {type: loop, config: {times: 2000}, nodes: {a: {type: set}}}")
    )

    result = subprocess.run(
        f"'{DEJARUN}' events | head -1",
        shell=True,
        cwd=project_directory,
        capture_output=True,
        text=True,
    )

    assert (result.stdout.count("\n"), result.stderr) == (1, "")


def test_every_command_has_help(dejarun):
    assert dejarun("--version").startswith("dejarun ")
    for command in COMMANDS:
        assert dejarun(command, "--help").startswith(f"usage: dejarun {command}")


def test_the_shell_completes_commands_and_options(dejarun, project_directory):
    assert "dejarun" in dejarun("completion", "bash")
    for line, expected in ("dejarun rer", "rerun"), ("dejarun resume --in-d", "--in-doubt"):
        asking = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        answer = {"_ARGCOMPLETE_STDOUT_FILENAME": str(project_directory / "answer")}
        subprocess.run([DEJARUN], env=os.environ | asking | answer, check=True)

        assert (project_directory / "answer").read_text().strip() == expected
