"""Data neither leaves its directory nor becomes a file that dejarun executes."""

import json

import pytest

from dejarun import Project
from tests.support.runs import run_to_failure, run_to_output

MODULE = "export function execute(input) { return input }"


def build_writer(path, variables=None):
    node = {"type": "file.write", "config": {"path": path, "content": "data"}}
    nodes = f"nodes:\n  start: {{type: manual}}\n  save: {json.dumps(node)}\n"
    return f"variables: {json.dumps(variables or {})}\n{nodes}"


@pytest.mark.parametrize(
    "name",
    ["x.flow.yaml", "x.FLOW.yml", "x.pin.yaml", "x.js", "x.mjs", "dejarun.toml", "a/.env.local"],
)
async def test_upload_cannot_be_a_source_or_settings_file(
    project_directory, project, write_workflow, name
):
    error = await run_to_failure(
        project, write_workflow(build_writer("uploads/{{ $json.n }}")), {"n": name}
    )
    assert error.kind == "path"
    assert not (project_directory / "uploads").exists()


@pytest.mark.parametrize("path", ["lib/m.js", "lib/missing.js", "sub.yaml", "link.txt"])
async def test_file_that_another_workflow_uses_is_not_written(
    project_directory, project, write_workflow, path
):
    (project_directory / "lib").mkdir()
    (project_directory / "lib/m.js").write_text(MODULE)
    (project_directory / "link.txt").symlink_to("lib/m.js")
    write_workflow(
        """
        each: {type: loop, nodes: {a: {type: ./lib/m.js}, b: {type: ./lib/missing.js}}}
        sub: {type: call, config: {workflow: sub.yaml}}
        """,
        name="other",
    )
    error = await run_to_failure(project, write_workflow(build_writer(path)))
    assert "a node cannot create or change" in error.message
    assert (project_directory / "lib/m.js").read_text() == MODULE


@pytest.mark.parametrize("path", ["site/{{ $json.n }}.js", "site/a.yaml", "site/a.environment"])
async def test_other_javascript_and_yaml_files_are_data(
    project_directory, project, write_workflow, path
):
    await run_to_output(project, write_workflow(build_writer(path)), {"n": "a"})
    assert [file.read_text() for file in (project_directory / "site").iterdir()] == ["data"]


async def test_database_cannot_be_named_like_a_workflow(apply):
    result = await apply("sql.open", "path: '{{ $json.n }}'", {"n": "x.flow.yaml"})
    assert "is a workflow file" in result.error.message


@pytest.mark.parametrize("name", [".env.production", "app/.ENV.local", ".env"])
async def test_environment_files_are_not_read(project_directory, apply, name):
    (project_directory / "values").write_text("A=1")
    (project_directory / name).parent.mkdir(exist_ok=True)
    (project_directory / name).symlink_to(project_directory / "values")
    assert "secrets" in (await apply("file.read", f"path: {name}")).error.message


@pytest.mark.parametrize(
    "path",
    [
        "out/{{ $json.n }}",
        "{{ $vars.directory }}/{{ $json.n }}",
        "{{ $vars.nested.directory }}/{{ $json.n }}",
        "out/{{ $vars.directory }}/{{ $json.n }}",
        "={{ $vars.directory + '/' + $json.n }}",
        "={{ `out/${$json.n}` }}",
        "=['out', $json.n].join('/')",
    ],
)
async def test_data_stays_in_the_given_directory(project_directory, project, write_workflow, path):
    file = write_workflow(build_writer(path, {"directory": "out", "nested": {"directory": "out"}}))
    for name in ("../escaped.txt", "a/../../escaped.txt"):
        assert "leaves" in (await run_to_failure(project, file, {"n": name})).message
    await run_to_output(project, file, {"n": "a/..b.txt"})
    assert not list(project_directory.rglob("escaped.txt"))
    assert len(list((project_directory / "out").rglob("..b.txt"))) == 1


@pytest.mark.parametrize(
    "path",
    [
        "../out/{{ $json.n }}",
        "{{ $vars.parent }}/out/{{ $json.n }}",
        "{{ $vars.current }}/../out/{{ $json.n }}",
        "={{ '../out/' + $json.n }}",
        "={{ $vars.parent + '/out/' + $json.n }}",
    ],
)
async def test_file_or_variable_can_give_a_parent_directory(
    project_directory, write_workflow, path
):
    (project_directory / "flows").mkdir()
    file = write_workflow(build_writer(path, {"parent": "..", "current": "."}), name="flows/main")
    async with Project(project_directory) as project:
        await run_to_output(project, file, {"n": "a.txt"})
        assert (await run_to_failure(project, file, {"n": "../a.txt"})).kind == "path"
    assert list(project_directory.rglob("a.txt")) == [project_directory / "out/a.txt"]
