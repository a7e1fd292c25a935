"""The example in docs/incidents.md prints what it shows."""

import os
import subprocess

from tests.support.tools import DEJARUN, REPOSITORY
from tests.test_docs import list_code_blocks


def test_the_example_runs(project_directory):
    page = REPOSITORY / "docs" / "incidents.md"
    (_, workflow), (_, session) = list_code_blocks(page, "yaml", "console")
    (project_directory / "orders.flow.yaml").write_text(workflow)
    environment = {**os.environ, "PATH": f"{DEJARUN.parent}{os.pathsep}{os.environ['PATH']}"}

    for command, *expected in (part.splitlines() for part in f"\n{session}".split("\n$ ")[1:]):
        result = subprocess.run(
            ["sh", "-c", command],
            cwd=project_directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert [line for line in expected if line not in result.stdout] == [], result
