"""Oversized output, a full disk, a damaged history and an old SQLite each give a clear error."""

import sqlite3
import subprocess
import threading
import tracemalloc
from pathlib import Path

import pytest

from dejarun import HistoryError, Project
from tests.support.tools import DEJARUN


@pytest.mark.parametrize(
    ("nodes", "summary"),
    [
        ("a: {type: split, config: {field: lines, into: line, keep: true}}", "the output"),
        (
            "a: {type: set, save_as: saved}\n"
            "b: {type: split, config: {field: lines, into: line}}\n"
            "c: {type: command, config: {argv: [cat], stdin: =$vars.saved.text}}",
            "the resolved config",
        ),
    ],
)
async def test_copies_of_a_large_value_are_refused_before_they_are_encoded(
    project_directory, write_workflow, nodes, summary
):
    (project_directory / "dejarun.toml").write_text("[limits]\noutput_bytes = 5_000_000\n")
    item = {"text": "x" * 1_000_000, "lines": list(range(500))}
    async with Project(project_directory) as project:
        workflow = await project.load(write_workflow(nodes))
        tracemalloc.start()
        try:
            result = await project.run(workflow, item)
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    assert (result.error.kind, result.error.summary) == ("limit", f"{summary} is too large")
    assert "limits.output_bytes" in result.error.message
    assert peak_bytes < 50_000_000


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_standard_output_is_an_error_message(
    project_directory, write_workflow, dejarun, options
):
    command = [DEJARUN, "run", write_workflow("a: {type: set}"), *options]
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            command, cwd=project_directory, stdout=full, stderr=subprocess.PIPE
        )

    assert process.returncode == 1
    assert process.stderr.endswith(b"error: No space left on device.\n")
    assert dejarun("show", "last", "--json")["status"] == "completed"


async def test_a_history_that_cannot_be_opened_starts_no_connection_thread(
    project, project_directory, monkeypatch
):
    """Such a thread would outlive the event loop, and print a traceback at exit."""
    (project_directory / ".dejarun").mkdir()
    (project_directory / ".dejarun/history.db").write_bytes(b"hello" * 100)
    names, start = [], threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda self: names.append(self.name) or start(self)
    )

    with pytest.raises(HistoryError, match="not a database"):
        await project.runs()
    assert all(name.startswith("asyncio") for name in names)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET error = x'7b22'",
        "UPDATE runs SET status = 'compl'",
        "UPDATE journal SET entries = x'00'",
        "UPDATE journal SET entries = 7",
        "UPDATE journal SET entries = x'28b52ffde00000000000000001'",
        "DROP TABLE effects; DROP TABLE runs",
        "PRAGMA writable_schema = ON;"
        " UPDATE sqlite_master SET sql = CAST(x'ff' AS TEXT), name = CAST(x'ff' AS TEXT)",
    ],
)
async def test_a_damaged_row_is_a_history_error(project_directory, write_workflow, damage):
    async with Project(project_directory) as project:
        await project.run(write_workflow("a: {type: fail}"))
    db = sqlite3.connect(project_directory / ".dejarun/history.db")
    db.executescript(damage)
    db.close()

    async with Project(project_directory) as project:
        with pytest.raises(HistoryError):
            await project.record("last")


async def test_an_old_sqlite_is_refused_before_the_history_is_created(
    project, project_directory, monkeypatch
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(HistoryError, match=r"SQLite 3\.35\.0 or later"):
        await project.services.history.check_writable()
    assert not (project_directory / ".dejarun").exists()


async def test_a_sync_flushes_the_drive_cache(project):
    await project.services.history.check_writable()
    assert await project.services.history._database.fetch_rows("PRAGMA fullfsync") == [(1,)]
