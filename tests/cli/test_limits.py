"""Input beyond a limit gets a clear error within bounded memory and CPU time."""

import resource
import subprocess

import pytest

from tests.support.tools import DEJARUN

GIGABYTE = 2**30
MAX_CPU_SECONDS = 20


def limit_resources():
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTE, GIGABYTE))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def create_sparse_file(file, size):
    with file.open("wb") as opened:
        opened.truncate(size)


@pytest.fixture
def refusal(project_directory):
    def run_command(*arguments, statuses=(1, 2)):
        result = subprocess.run(
            [DEJARUN, *arguments],
            cwd=project_directory,
            capture_output=True,
            text=True,
            preexec_fn=limit_resources,
        )
        assert result.returncode in statuses, result.stderr[-2000:]
        assert "Traceback" not in result.stderr, result.stderr[-2000:]
        return result.stdout + result.stderr

    return run_command


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
PAIRS = """
    many: {type: code, config: {source: 'return Array(100_000).fill({})'}}
    pairs: {type: merge, from: [many, many], config: {mode: pairs}}
"""


@pytest.mark.parametrize(
    ("limit", "workflow"),
    [
        ("nesting", "nodes: " + "[" * 1_000_000),
        ("yaml_values", ALIASES + "nodes: {}"),
        ("items", PAIRS),
        ("iterations", "a: {type: loop, config: {times: 1000000000000}, nodes: {b: {type: set}}}"),
        ("call_depth", "a: {type: call, config: {workflow: main.flow.yaml}}"),
        ("script_bytes", "a: {type: code, config: {source: 'const a = []; for (;;) a.push(new Uint8Array(2**24))'}}"),
    ],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_a_workflow_past_a_limit(refusal, write_workflow, limit, workflow):
    assert f"limits.{limit}" in refusal("run", write_workflow(workflow))


def test_a_huge_file_is_refused_unread(refusal, project_directory, write_workflow):
    create_sparse_file(project_directory / "huge.flow.yaml", 4 * GIGABYTE)
    reading = write_workflow("a: {type: file.read, config: {path: huge.flow.yaml, format: binary}}")

    assert "limits.file_bytes" in refusal("run", "huge.flow.yaml")
    assert "limits.input_bytes" in refusal("run", reading, "--input", "huge.flow.yaml")
    assert "limits.input_bytes" in refusal("run", reading)


@pytest.mark.parametrize(
    ("limit", "name", "text"),
    [
        ("nesting", "in.json", '{"a":' * 1_000_000),
        ("items", "in.jsonl", "{}\n" * 1_000_001),
        ("items", "in.csv", "a,b\n" + "1,2\n" * 1_000_001),
    ],
    ids=["nested", "lines", "rows"],
)
def test_an_input_past_a_limit(refusal, project_directory, write_workflow, limit, name, text):
    (project_directory / name).write_text(text)

    assert f"limits.{limit}" in refusal("run", write_workflow("a: {type: set}"), "--input", name)


def test_a_command_that_never_stops_printing(refusal, write_workflow):
    file = write_workflow("a: {type: command, config: {argv: ['yes']}}")
    # It had started, so what it did is in doubt.
    assert "limits.reply_bytes" in refusal("run", file, statuses=[3])


def test_a_flood_of_log_lines_is_cut_and_says_so(refusal, write_workflow):
    source = "const line = 'x'.repeat(10_000); for (let n = 0; n < 500_000; n++) console.log(line); throw Error('end')"
    refusal("run", write_workflow(f'a: {{type: code, config: {{source: "{source}"}}}}'))

    displayed = subprocess.run(
        [DEJARUN, "show", "last", "a"],
        cwd=write_workflow("a: {type: set}").parent,
        capture_output=True,
    )
    assert b"limits.log_bytes" in displayed.stdout
    assert len(displayed.stdout) < 2 * 2**20
