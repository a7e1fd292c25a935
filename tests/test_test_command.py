"""`.ci/test` on a machine where servers and clients cannot be installed.

The scripts run in a copy of `.ci`, with stubs in place of the package managers and pytest.
"""

import shutil
import subprocess

import pytest

from tests.support.tools import REPOSITORY

SHELL_UTILITIES = ["bash", "dirname", "grep", "mkdir", "mktemp", "rm", "tail", "touch", "tr"]
SUMMARY_HEADING = "could not be installed, so their tests did not run:\n"


def write_script(file, body=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/usr/bin/env bash\n{body}\n")
    file.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(REPOSITORY / ".ci", tmp_path / ".ci")
    write_script(tmp_path / ".ci/install")
    write_script(tmp_path / ".venv/bin/python")
    write_script(tmp_path / ".venv/bin/pytest", 'echo "pytest ran"; exit "${PYTEST_STATUS:-0}"')
    (tmp_path / "path").mkdir()
    for name in SHELL_UTILITIES:
        (tmp_path / "path" / name).symlink_to(shutil.which(name))
    return tmp_path


def run_test_command(checkout, **environment):
    """Return the exit status, the output before pytest's, and the cause for each missing tool."""
    result = subprocess.run(
        [checkout / ".ci/test"],
        env={"PATH": str(checkout / "path"), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    progress, summary = result.stdout.split("pytest ran\n")
    lines = summary.partition(SUMMARY_HEADING)[2].splitlines()
    return result.returncode, progress, dict(line.split(": ", 1) for line in lines)


def test_without_package_managers_each_tool_is_named_and_the_tests_run(checkout):
    status, progress, causes = run_test_command(checkout)

    assert (status, len(causes)) == (0, 10)
    assert "needs micromamba" in causes["PostgreSQL"]
    assert "needs apt-get" in causes["Chromium"]
    assert "needs npm" in causes["MCP filesystem server"]
    assert all(f"{name} is missing: {cause}" in progress for name, cause in causes.items())


def test_a_failed_installation_gives_its_error_and_the_others_continue(checkout):
    write_script(
        checkout / "path/micromamba",
        """
        case "$*" in
          *postgresql*) echo "Could not resolve host" >&2; exit 1 ;;
          *code-server*) printf 'nothing provides\\n  code-server\\n' >&2; exit 1 ;;
          *nvim*) mkdir -p "$5/bin"; touch "$5/bin/nvim" ;;
          *) exit 7 ;;
        esac""",
    )

    status, _, causes = run_test_command(checkout)

    assert status == 0
    assert causes["PostgreSQL"] == "Could not resolve host"
    assert causes["code-server"] == "nothing provides code-server"
    assert "exit status 7" in causes["llama.cpp"]
    assert "Neovim" not in causes
    assert "Installing Neovim" not in run_test_command(checkout)[1]


@pytest.mark.parametrize(
    ("environment", "expected_status"), [({"CI": "true"}, 1), ({"PYTEST_STATUS": "5"}, 5)]
)
def test_a_missing_tool_fails_in_ci_and_pytest_keeps_its_status(
    checkout, environment, expected_status
):
    status, _, causes = run_test_command(checkout, **environment)

    assert (status, "PostgreSQL" in causes) == (expected_status, True)


def test_programs_on_path_are_not_missing(checkout):
    for name in ("initdb", "nvim", "code-server", "chromium", "llama-server", "npm"):
        write_script(checkout / "path" / name)
    write_script(checkout / ".tools/llama/smollm2.gguf")

    status, _, causes = run_test_command(checkout, CI="true")

    assert (status, causes) == (0, {})
