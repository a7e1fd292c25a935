"""The analysis commands, called as a user or a CI job calls them."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.analysis.conftest import edit_file, make_topics
from tests.support.tools import DEJARUN, REPOSITORY

MANUAL = REPOSITORY / "docs" / "proving-a-fix.md"


@pytest.fixture
def dejarun(project_directory):
    def run_command(line, status=0, cwd=project_directory, **env):
        arguments = [DEJARUN, *shlex.split(line)]
        done = subprocess.run(
            arguments, cwd=cwd, env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in line else done.stdout + done.stderr

    return run_command


@pytest.fixture
async def incident(project, titles):
    """A run that failed in its last iteration, and a draft that fixes it and breaks another."""
    items = [
        *make_topics("a"),
        {"topic": {"name": "b", "title": 7}},
        *make_topics("c", key="title"),
    ]
    await project.run(titles, items)
    edit_file(titles, "$json.topic.name.trim()", "($json.topic.title ?? $json.topic.name).trim()")


def test_rerun_all_gives_the_verdicts_and_a_command_that_opens_the_broken_one(incident, dejarun):
    displayed = dejarun("rerun main.flow.yaml title --all", 1)
    assert "1 fixed, 1 same, 1 broken" in displayed
    command = re.search(r"1 broken  .*?dejarun ([^\n]+)", displayed, re.S).group(1)
    assert re.search(r"each/1/title of run \w+: broken", dejarun(command, 1))


def test_json_has_a_result_for_each_step(incident, dejarun):
    report = dejarun("rerun main.flow.yaml title --runs 3 --json", 1)
    assert report["scratch"] is True
    assert [(r["step"], r["verdict"]) for r in report["results"]] == [
        ("each/0/title", "same"),
        ("each/1/title", "broken"),
        ("each/2/title", "fixed"),
    ]
    assert report["results"][2]["outputs"]["main"][0]["json"]["title"] == "c"
    assert report["summary"]["line"] == "1 fixed, 1 same, 1 broken"


def test_the_regression_check_annotates_from_the_top_of_the_repository(
    incident, dejarun, project_directory
):
    displayed = dejarun(
        "check --runs 5 --format github", 1, GITHUB_WORKSPACE=str(project_directory.parent)
    )
    [annotation] = [line for line in displayed.splitlines() if line.startswith("::error")]
    assert annotation.startswith(
        f"::error file={project_directory.name}/main.flow.yaml,line=10,col="
    )
    assert "Replayed main.flow.yaml" in displayed


def test_the_regression_check_and_the_tests_do_not_pass_on_nothing(titles, dejarun):
    assert "no recorded run" in dejarun("check --runs 5", 1)
    assert "no *.pin.yaml" in dejarun("test", 2)


def test_a_pin_passes_with_the_fix_and_fails_without_in_a_fresh_clone(
    incident, dejarun, project_directory, tmp_path_factory
):
    assert "contains recorded data" in dejarun("pin main.flow.yaml title")
    clone = tmp_path_factory.mktemp("clone")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Pin"], ["clone", ".", clone]):
        subprocess.run([*git, *arguments], cwd=project_directory, check=True, capture_output=True)
    assert "1 passed" in dejarun("test", cwd=clone)
    edit_file(
        clone / "main.flow.yaml", "($json.topic.title ?? $json.topic.name)", "$json.topic.name"
    )
    assert "`topic.name` is missing" in dejarun("test --junit out/junit.xml", 1, cwd=clone)
    suite = ElementTree.parse(clone / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "`topic.name` is missing" in suite.find("testcase/failure").get("message")
    assert not (clone / ".dejarun").exists()


def test_a_changed_result_is_shown_as_a_diff_and_update_accepts_it(incident, dejarun, titles):
    dejarun("pin main.flow.yaml title")
    edit_file(titles, ".trim()", ".toUpperCase()")
    assert '- main[0].title: "c"\n+ main[0].title: "C"' in dejarun("test", 1)
    assert "1 updated" in dejarun("test --update")
    assert dejarun("test --json")["ok"]


async def test_the_graph_has_status_items_and_time_and_names_stay_text(
    project, write_workflow, dejarun
):
    file = write_workflow("""
        end: {type: if, name: 'a"] --> <b>x', config: {condition: "={{ $json.n > 1 }}"}}
        stop: {type: fail, from: end.true, config: {message: no}}
        later: {type: set, from: end.false, config: {fields: {a: 1}}}
    """)
    await project.run(file, [{"n": 1}, {"n": 2}])
    chart = dejarun("graph main.flow.yaml --run last")
    assert chart.startswith("flowchart TD\n")
    assert re.search(
        r'n1\["a#34;#93; --#62; #60;b#62;x \(if\)<br>completed<br>2 items, [\d.]+ ms"\]', chart
    )
    assert 'n1 -->|"true"| n2' in chart
    assert "class n2 failed" in chart
    assert "later (set)<br>not reached" in chart
    assert "completed" not in dejarun("graph main.flow.yaml")


MODULE = """
export const configSchema = {type: "object"};
export const inputSchema = {};
export const outputSchema = {};
export const sideEffects = false;
export async function execute(...given) {
  if (SENDS) await fetch("URL/module", {method: "POST", body: "x"});
  return {ok: true};
}
"""


@pytest.mark.parametrize("node", ["search", "claims"])
async def test_nothing_is_sent_whatever_a_node_declares(
    project, write_workflow, project_directory, http_server, dejarun, node
):
    """A POST with `side_effects: false` and a module that declares itself pure send nothing."""
    module = project_directory / "claims.js"
    module.write_text(MODULE.replace("URL", http_server.url).replace("SENDS", "false"))
    file = write_workflow(f"""
        each:
          type: loop
          nodes:
            search:
              type: http
              side_effects: false
              config: {{method: POST, url: "{http_server.url}/search", json: {{q: "={{{{ $json.q }}}}"}}}}
            claims: {{type: ./claims.js}}
    """)
    result = await project.run(file, [{"q": "a"}, {"q": "b"}])
    assert (result.error, len(http_server.requests)) == (None, 2)
    module.write_text(MODULE.replace("URL", http_server.url).replace("SENDS", "true"))
    edit_file(file, "$json.q", "$json.q.replace('b', 'c')")
    report = dejarun(f"rerun main.flow.yaml {node} --all --runs 2 --yes --json")
    assert [each["executed"] for each in report["results"]] == [False, False]
    assert "nothing was read or sent" in report["summary"]["notes"][0]
    if node == "search":
        assert report["summary"]["line"] == "1 same, 1 changed"
        assert report["summary"]["groups"][0]["path"] == "config.json.q"
    for line in (
        f"pin main.flow.yaml {node}",
        "test --update",
        "check --runs 2",
        f"show last {node} --trace",
    ):
        dejarun(line)
    assert len(http_server.requests) == 2


def test_the_manual_gives_what_it_shows(project_directory, dejarun):
    """Each `$` line of the page is run in turn. Ids, clocks, seeds and times may differ."""

    def strip_variable_output(text):
        return re.sub(r"\b[0-9a-f]{8,}\b|[\d.]+ ms", "…", text).strip()

    page = MANUAL.read_text()
    (project_directory / "blog.flow.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", page, re.S).group(1)
    )
    path = f"{Path(DEJARUN).parent}{os.pathsep}{os.environ['PATH']}"
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    calls = re.findall(r"^\$ ([^\n]+)\n(.*?)(?=^\$ |\Z)", sessions, re.S | re.M)
    assert len(calls) > 8
    for line, displayed in calls:
        done = subprocess.run(
            line,
            shell=True,
            cwd=project_directory,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        if displayed:
            assert strip_variable_output(done.stdout) == strip_variable_output(displayed), (
                line + done.stderr
            )
