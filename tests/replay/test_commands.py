"""`dejarun replay` in a terminal."""

import os
import re
import subprocess

from tests.support.tools import DEJARUN, REPOSITORY


def mask_run_ids(text):
    return re.sub(r"\b[0-9a-f]{8}\b", "RUN", text).strip()


def test_the_manual_gives_what_it_shows(project_directory, dejarun):
    page = (REPOSITORY / "docs" / "replay.md").read_text()
    (project_directory / "blog.flow.yaml").write_text(
        re.findall(r"```yaml\n(.*?)```", page, re.S)[0]
    )
    environment = {**os.environ, "PATH": f"{DEJARUN.parent}{os.pathsep}{os.environ['PATH']}"}
    statuses = []
    for block in re.findall(r"```console\n(.*?)```", page, re.S):
        for part in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, expected = part.partition("\n")
            process = subprocess.run(
                command, shell=True, cwd=project_directory, env=environment, capture_output=True
            )
            if expected:
                assert mask_run_ids(process.stdout.decode()) == mask_run_ids(expected)
                statuses.append(process.returncode)
    assert statuses == [1, 0]

    report = dejarun("replay", "blog.flow.yaml", "--runs", "5", "--json")
    [run] = report["runs"]
    assert (report["scratch"], run["verdict"], run["failures"]) == (True, "fixed", [])
    assert list(run) == ["run", "verdict", "failures", "writes", "unverified"]
    assert list(run["writes"][0]) == ["step", "change", "request"]
    assert "cannot be live" in dejarun("replay", "blog.flow.yaml", "--live", "publish", status=2)
