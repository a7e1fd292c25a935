"""Checks the installation of dejarun that belongs to the running interpreter.

Usage: python -I check_installation.py [--extras]
"""

import importlib
import json
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
EXTRA_MODULES = ["aiosmtplib", "google.auth", "imapclient", "mcp", "pgqueuer", "psycopg"]
NODES_BY_EXTRA = {
    "html": {"type": "html.extract", "config": {"html": "<p>a</p>", "fields": {"text": "p"}}},
    "xlsx": {"type": "file.write", "config": {"path": "report.xlsx"}},
}


def check_package_files() -> None:
    """Require each tracked file of each package, including JavaScript, in the installation."""
    patterns = [":(glob)*/dejarun*/**"]
    tracked_files = subprocess.check_output(
        ["git", "ls-files", *patterns], cwd=REPOSITORY, text=True
    )
    expected_files = [name.partition("/")[2] for name in tracked_files.splitlines()]
    missing_files = [name for name in expected_files if not (SITE_PACKAGES / name).is_file()]
    if missing_files or not expected_files:
        sys.exit(f"Of {len(expected_files)} files, the installation lacks {missing_files}.")


def run_dejarun(directory: str, *arguments: str) -> dict:
    command = [Path(sys.executable).with_name("dejarun"), *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=directory, stdout=subprocess.PIPE).stdout)


def check_extra_nodes(directory: str, has_extras: bool) -> None:
    """Require that a node completes with its extra, and otherwise fails and names the extra."""
    for extra, node in NODES_BY_EXTRA.items():
        start = {"type": "set", "config": {"fields": {"year": "={{ $now.year }}"}}}
        workflow = {"nodes": {"start": {"type": "manual"}, "item": start, "checked": node}}
        Path(directory, "check.flow.yaml").write_text(json.dumps(workflow))
        result = run_dejarun(directory, "run", "check.flow.yaml")
        names_extra = f"dejarun[{extra}]" in (result["error"] or {}).get("message", "")
        if not (result.get("status") == "completed" if has_extras else names_extra):
            sys.exit(f"Unexpected result of `{node['type']}` with {has_extras=}: {result}")


def check_installation(has_extras: bool) -> None:
    check_package_files()
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory() as directory:
        node_types = {entry["name"] for entry in run_dejarun(directory, "nodes")["nodes"]}
        if missing_types := project["entry-points"]["dejarun.nodes"].keys() - node_types:
            sys.exit(f"The installation lacks the node types {missing_types}.")
        check_extra_nodes(directory, has_extras)
    if has_extras:
        for module_name in EXTRA_MODULES:
            importlib.import_module(module_name)
    print(f"The installation works {'with' if has_extras else 'without'} extras.")


if __name__ == "__main__":
    check_installation("--extras" in sys.argv)
