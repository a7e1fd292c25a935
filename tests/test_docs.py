"""The examples in the docs work, and the docs name only what exists."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from dejarun import Project
from dejarun.config.settings import Limits
from dejarun.retention import pruning
from tests.support.runs import run_to_output
from tests.support.tools import DEJARUN, REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")])
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.S | re.M)
# An example may lean on a file, a credential or an MCP server that the text around it describes.
OUTSIDE_THE_EXAMPLE = re.compile(r"no such file|credential|mcp\.servers")


def list_code_blocks(page, *languages):
    return [(kind, text) for kind, text in FENCE.findall(page.read_text()) if kind in languages]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_workflows_in_the_docs_are_valid(project, page):
    for _, text in list_code_blocks(page, "yaml"):
        if re.search(r"^nodes:", text, re.M):
            problems = (await project.load("example.flow.yaml", text)).problems

            assert [p for p in problems if not OUTSIDE_THE_EXAMPLE.search(p.message)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page

        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    linked_pages = set(re.findall(r"\]\(docs/([\w-]+\.md)", (REPOSITORY / "README.md").read_text()))

    assert linked_pages == {page.name for page in (REPOSITORY / "docs").glob("*.md")}


def test_the_python_example_runs(project_directory):
    [(_, code)] = list_code_blocks(REPOSITORY / "docs" / "python.md", "python")

    subprocess.run([sys.executable, "-c", code], cwd=project_directory, check=True)


def test_the_tutorial_can_be_followed_from_an_empty_directory(tmp_path):
    project_directory = tmp_path
    environment = {**os.environ, "PATH": f"{DEJARUN.parent}{os.pathsep}{os.environ['PATH']}"}
    piped = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "env": environment,
    }
    with ExitStack() as stack:
        for kind, text in list_code_blocks(REPOSITORY / "docs" / "tutorial.md", "console", "diff"):
            if kind == "diff":
                old, new = (line[1:] for line in text.splitlines())
                file = project_directory / "blog.flow.yaml"
                assert old in file.read_text()
                file.write_text(file.read_text().replace(old, new))
                continue
            for command, *expected in (part.splitlines() for part in text.split("$ ")[1:]):
                arguments = command.split()
                if arguments[0] == "cd":
                    project_directory, printed = project_directory / arguments[1], ""
                elif arguments[-1] == "&":
                    server = stack.enter_context(
                        subprocess.Popen(arguments[:-1], cwd=project_directory, **piped)
                    )
                    stack.callback(server.kill)
                    printed = server.stdout.readline()
                else:
                    printed = subprocess.run(arguments, cwd=project_directory, **piped).stdout

                assert [line for line in expected if line not in printed] == [], printed


def test_every_limit_is_in_the_table():
    table = (REPOSITORY / "docs" / "limits.md").read_text()

    assert re.findall(r"^\| `(\w+)` \|", table, re.M) == list(Limits.__struct_fields__)


def test_each_promise_names_a_test_that_exists():
    page = (REPOSITORY / "docs" / "promises.md").read_text()
    rows = re.findall(r"^\| \*\*.*", page, re.M)

    assert len(rows) == 8
    for row in rows:
        named = re.findall(r"`(tests/\S+\.py)::(\w+)`", row)
        assert named
        for file, test in named:
            assert f"def {test}(" in (REPOSITORY / file).read_text()


async def test_the_module_example_runs(project, project_directory, write_workflow, http_server):
    [(_, code)] = list_code_blocks(REPOSITORY / "docs" / "own-nodes.md", "js")
    (project_directory / "subscribe.js").write_text(code)
    http_server.routes["/"] = {"id": 7}
    file = write_workflow(f"it: {{type: ./subscribe.js, config: {{url: '{http_server.url}'}}}}")

    assert await run_to_output(project, file, [{"email": "a"}, {"email": "a"}]) == [{"id": 7}] * 2
    assert len(http_server.requests) == 1


async def test_settings_in_the_docs_are_valid(project_directory):
    for _, text in [block for page in PAGES for block in list_code_blocks(page, "toml")]:
        if text.startswith("[project."):
            continue  # a package's pyproject.toml, which tests/nodes/test_plugins.py installs
        (project_directory / "dejarun.toml").write_text(text)
        async with Project(project_directory) as project:
            assert await project.check() == []
            assert (pruning.get_retention_policy(project) is None) == ("[retention]" not in text)
