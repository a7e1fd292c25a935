"""Finding the real programs that tests drive."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]
DEJARUN = Path(os.environ.get("DEJARUN_PROGRAM") or Path(sys.executable).with_name("dejarun"))


def report_missing_tool(what):
    """Skip the test, or fail it when CI=true."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
        f"{what} is missing; .ci/test installs it"
    )


def find_tool(name, directory=None):
    """The program from `.tools/DIRECTORY/bin`, else from PATH."""
    local = REPOSITORY / ".tools" / (directory or name) / "bin"
    found = shutil.which(name, path=local) or shutil.which(name)
    return Path(found) if found else report_missing_tool(name)


def install_node_modules(directory):
    """Install the npm dependencies of `directory`, unless they are there."""
    with FileLock(REPOSITORY / ".tools" / f"{directory.name}-npm.lock"):
        if (directory / "node_modules").exists():
            return
        command = [find_tool("npm"), "install", "--no-package-lock", "--no-audit", "--no-fund"]
        if subprocess.run(command, cwd=directory).returncode:
            report_missing_tool(f"{directory.name}/node_modules")
