"""Secrets are masked before their first use, and masking corrupts no copy."""

import pytest

from dejarun import InvalidWorkflow, Project
from tests.support.fake_http_server import Response
from tests.support.runs import run_to_failure, run_to_output

TOKEN = "first-token-12345678"
CREDENTIAL = '[credentials.blog]\ntype = "bearer"\nhosts = []\n'
PRINT_HOOK = "job: {type: command, config: {argv: [printenv, HOOK], secrets: [HOOK]}}"
COPY = """
    read: {type: file.read, config: {path: source.bin, format: binary}}
    save: {type: file.write, config: {path: copy.bin}}
"""


@pytest.fixture
def credential(project_directory):
    (project_directory / ".env").write_text(f"BLOG={TOKEN}\n")
    (project_directory / "dejarun.toml").write_text(CREDENTIAL + 'env = "BLOG"')


@pytest.mark.parametrize("value", ["https://hooks.example/T0/XyZ123", "4711"])
async def test_listed_variable_is_masked_whatever_its_name_or_length(
    project_directory, project, write_workflow, value
):
    (project_directory / ".env").write_text(f"HOOK={value}\n")
    [item] = await run_to_output(project, write_workflow(PRINT_HOOK))
    assert item["stdout"] == "[secret:HOOK]\n"


async def test_listed_variable_is_masked_before_its_command_runs(
    project_directory, project, write_workflow
):
    (project_directory / ".env").write_text(f"HOOK={TOKEN}\n")
    file = write_workflow(f"before: {{type: set}}\n{PRINT_HOOK}")
    assert await run_to_output(project, file, {"a": TOKEN}, until="before") == [
        {"a": "[secret:HOOK]"}
    ]


async def test_workflow_cannot_hold_a_listed_value(project_directory, project, write_workflow):
    (project_directory / ".env").write_text(f"HOOK={TOKEN}\n")
    with pytest.raises(InvalidWorkflow, match="value of the secret `HOOK`"):
        await project.run(write_workflow(f"{PRINT_HOOK} # {TOKEN}"))


@pytest.mark.parametrize(
    ("source", "name", "prefix"), [('env = "BLOG"', ".env", "BLOG="), ('file = "key"', "key", "")]
)
async def test_rotated_value_is_masked_before_first_use(
    project_directory, write_workflow, source, name, prefix
):
    (project_directory / "dejarun.toml").write_text(CREDENTIAL + source)
    (project_directory / name).write_text(prefix + TOKEN)
    file, rotated = write_workflow("node: {type: set}"), "rotated-token-12345678"
    async with Project(project_directory) as project:
        await project.run(file)
        (project_directory / name).write_text(prefix + rotated)
        output = await run_to_output(project, file, {"a": [TOKEN, rotated]})
    assert output == [{"a": ["[secret:blog]"] * 2}]


async def test_binary_copy_is_exact_or_refused(project_directory, write_workflow, credential):
    file = write_workflow(COPY)
    async with Project(project_directory) as project:
        (project_directory / "source.bin").write_bytes(b"\0\xff no secret: here")
        await run_to_output(project, file)
        (project_directory / "source.bin").write_bytes(b"\0\xff" + TOKEN.encode())
        assert (await run_to_failure(project, file)).kind == "marker"
    (project_directory / "dejarun.toml").write_text("")
    async with Project(project_directory) as project:
        result = await (await project.resume("last")).result()
    assert result.error.kind == "marker"
    assert (project_directory / "copy.bin").read_bytes() == b"\0\xff no secret: here"


async def test_masked_binary_data_can_be_parsed(project_directory, write_workflow, credential):
    (project_directory / "source.bin").write_text(TOKEN)
    file = write_workflow("""
        read: {type: file.read, config: {path: source.bin, format: binary}}
        parse: {type: file.read, config: {binary: data, format: text}}
    """)
    async with Project(project_directory) as project:
        assert await run_to_output(project, file) == [{"text": "[secret:blog]"}]


async def test_module_gets_no_corrupt_binary_response(
    project_directory, write_workflow, http_server, credential
):
    http_server.routes["/"] = Response(body=b"\xff" + TOKEN.encode())
    (project_directory / "m.js").write_text(f"""
        export async function execute(input, config, {{ fetch }}) {{
          return {{ size: (await (await fetch("{http_server.url}")).arrayBuffer()).byteLength }};
        }}
    """)
    async with Project(project_directory) as project:
        error = await run_to_failure(project, write_workflow("module: {type: ./m.js}"))
    assert "masking it would corrupt it" in error.message
