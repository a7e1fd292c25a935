"""Item data never becomes a shell script, and an interrupted command is in doubt."""

import json
import sys

import pytest

from dejarun import InvalidWorkflow
from tests.support.runs import run_to_failure, run_to_output

SCRIPT = "echo {{ $json.name }}"
ITEM = {"name": "a; touch marker"}


def build_command(argv, **config):
    return f"job: {json.dumps({'type': 'command', 'config': {'argv': argv, **config}})}\n"


async def assert_refused_at_load(project, file):
    with pytest.raises(InvalidWorkflow) as raised:
        await project.run(file, ITEM)
    [problem] = raised.value.problems
    assert problem.code == "data-in-script" and '"$1"' in problem.message


@pytest.mark.parametrize(
    "argv",
    [
        ["sh", "-c", SCRIPT],
        ["/bin/bash", "-euo", "pipefail", "-c", SCRIPT],
        ["bash", "-ce", SCRIPT],
        ["bash", "--norc", "-c", "-e", "--", SCRIPT],
        ["/usr/bin/env", "-i", "A=1", "sh", "-c", SCRIPT],
        ["env", "-S", f"sh -c '{SCRIPT}'"],
        ["env", "-Ssh -c", SCRIPT],
        ["timeout", 5, "nice", "sh", "-c", SCRIPT],
        ["flock", "lock", "-c", SCRIPT],
        ["/usr/bin/python3.12", "-W", "ignore", "-uc", SCRIPT],
        ["env", "A=1", "node", f"--eval={SCRIPT}"],
        ["perl", "-e", "1;", "-ne", SCRIPT],
        ["ruby", "-r", "json", "-e", SCRIPT],
        ["php", "-r", SCRIPT],
        ["awk", "-F", ",", SCRIPT, "rows.csv"],
        ["sh", "-c", "={{ $('start').first().json.name }}"],
        ["sh", "-c", "echo {{ $input.first().json.name }}"],
    ],
    ids=json.dumps,
)
async def test_data_in_a_script_is_an_error_at_load(project, write_workflow, argv):
    await assert_refused_at_load(project, write_workflow(build_command(argv)))


@pytest.mark.parametrize("argv", [["sh"], ["bash", "-s", "argument"]])
async def test_data_in_a_script_on_stdin_is_an_error_at_load(project, write_workflow, argv):
    await assert_refused_at_load(project, write_workflow(build_command(argv, stdin=SCRIPT)))


@pytest.mark.parametrize(
    "setter",
    [
        "a: {type: vars, config: {set: {name: =$json.name}}}\n",
        "a: {type: set, save_as: saved}\nb: {type: vars, config: {set: {name: =$vars.saved.name}}}\n",
    ],
)
async def test_data_in_a_variable_is_data(project, write_workflow, setter):
    command = build_command(["sh", "-c", "echo {{ $vars.name }}"])
    await assert_refused_at_load(project, write_workflow(setter + command))


async def test_data_in_the_variables_of_a_call_is_data(project, write_workflow):
    call = "sub: {type: call, config: {workflow: %s.flow.yaml, variables: {name: %s}}}"
    write_workflow(build_command(["sh", "-c", "echo {{ $vars.name }}"]), name="inner")
    write_workflow(call % ("inner", "=$vars.name"), name="middle")
    await assert_refused_at_load(project, write_workflow(call % ("middle", "=$json.name")))
    [item] = await run_to_output(project, write_workflow(call % ("middle", "literal")))
    assert item["stdout"] == "literal\n"


@pytest.mark.parametrize(
    "argv",
    [
        ["={{ 'sh' }}", "-c", SCRIPT],
        "=['sh', '-c', 'echo ' + $json.name]",
        "=['python3', '-c', 'print(' + $json.name + ')']",
    ],
)
async def test_shell_that_an_expression_names_is_refused_at_run_time(
    project_directory, project, write_workflow, argv
):
    error = await run_to_failure(project, write_workflow(build_command(argv)), ITEM)
    assert "inside a shell script" in error.message
    assert not (project_directory / "marker").exists()


@pytest.mark.parametrize(
    "command",
    [
        build_command(["sh", "-c", 'echo "$1"', "sh", "{{ $json.name }}"]),
        build_command(["env", "sh", "-ec", '{{ $vars.verb }} "$1"', "sh", "=$json.name"]),
        build_command(["sh", "-c", 'echo "$NAME"'], env={"NAME": "=$json.name"}),
        build_command([sys.executable, "-c", "import sys; print(sys.argv[1])", "=$json.name"]),
        build_command(["awk", "-v", "name={{ $json.name }}", "BEGIN { print name }"]),
        build_command(["sh", "-c", "cat; echo"], stdin="=$json.name"),
        build_command("""=['sh', '-c', 'echo "$1"', 'sh', $json.name]"""),
    ],
)
async def test_data_beside_a_script_stays_text(project, write_workflow, command):
    setter = "a: {type: vars, config: {set: {verb: echo, name: =$json.name}}}\n"
    [item] = await run_to_output(project, write_workflow(setter + command), ITEM)
    assert item["stdout"] == ITEM["name"] + "\n"


@pytest.mark.parametrize(
    ("script", "expected_kind", "expected_tries"),
    [
        ("exit 124", "in-doubt", 1),
        ("sh -c 'kill -9 $$'; exit $?", "in-doubt", 1),
        ("exit 143", "in-doubt", 1),
        ("exit 128", "exit-code", 2),
        ("exit 255", "exit-code", 2),
    ],
)
async def test_interrupted_command_is_not_retried(
    project_directory, apply, script, expected_kind, expected_tries
):
    argv = json.dumps(["sh", "-c", f"echo x >> tries; {script}"])
    result = await apply("command", f"argv: {argv}", keys="retry: {tries: 2, delay: 0}")
    assert result.error.kind == expected_kind
    assert (project_directory / "tries").read_text().count("x") == expected_tries
