"""`dejarun history copy`, from a history in format 1 that has unfinished runs."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

from dejarun import Conflict, HistoryError, NeedsDecision, Project
from dejarun.retention import copy_history
from dejarun.storage.postgres.connection import Connection
from tests.core.test_upgrade import RUN_IDS, project_directory  # noqa: F401
from tests.support.postgres import PASSWORD
from tests.support.runs import resume_run


@pytest.fixture(autouse=True)
def history_backend(_clear_environment):
    """Override `--history`: these tests select the history themselves."""


@pytest.fixture
def source(project):
    return project.settings.history_file


async def load_contents(directory):
    async with Project(directory) as project:
        runs = await project.runs(limit=100)
        records = [await project.record(run.id) for run in runs]
        events = [event async for event in project.events(0)]
        return runs, events, [(record.steps, await record.effects()) for record in records]


async def test_unfinished_runs_resume_in_the_target_only(
    project, source, postgres, dejarun, monkeypatch
):
    result = dejarun("history", "copy", ".dejarun/history.db", postgres.url, "--json")
    assert result["runs"] == len(await project.runs(limit=100)) >= len(RUN_IDS)
    assert PASSWORD not in result["target"]
    with pytest.raises(HistoryError, match="was moved to postgresql://"):
        await resume_run(project, RUN_IDS["failed"])

    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    async with Project(project.root) as moved:
        with pytest.raises(NeedsDecision):
            await resume_run(moved, RUN_IDS["crashed"])
        results = [
            await resume_run(moved, RUN_IDS["failed"]),
            await resume_run(moved, RUN_IDS["crashed"], in_doubt="skip"),
            await (await moved.carry_on(RUN_IDS["waiting"])).result(),
            await (await moved.decide(RUN_IDS["approval"], True)).result(),
        ]
    assert [result.status for result in results] == ["completed"] * 4
    expected = ["second-b", "second-c", "third-c", *["second-a", "second-b", "second-c"] * 2]
    assert (project.root / "sent.txt").read_text().split() == expected


async def test_the_target_has_the_same_records_and_event_cursors(
    project, source, postgres, postgres_server, monkeypatch
):
    expected = await load_contents(project.root)
    await copy_history(project, source, postgres.url)
    with pytest.raises(Conflict, match="already moved"):
        await copy_history(project, source, postgres_server.create_database().url)
    monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
    assert await load_contents(project.root) == expected


async def test_a_source_in_use_and_a_target_with_runs_are_refused(
    project, source, postgres, monkeypatch
):
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("SELECT count(*) FROM runs").fetchall()
        with pytest.raises(Conflict, match="is in use"):
            await copy_history(project, source, postgres.url)
        assert connection.execute("PRAGMA user_version").fetchall() == [(1,)]

    with monkeypatch.context() as patch:
        patch.setenv("DEJARUN_HISTORY", postgres.url)
        async with Project(project.root) as target:
            await target.run("approval.flow.yaml", {}, paused=True)
    with pytest.raises(Conflict, match="is not empty"):
        await copy_history(project, source, postgres.url)
    await project.check_history_writable()


async def test_a_failed_commit_copies_nothing_and_can_be_repeated(
    project, source, postgres, monkeypatch
):
    async with Project(project.root) as target:
        monkeypatch.setenv("DEJARUN_HISTORY", postgres.url)
        await target.runs()
    execute_script = Connection.execute_script

    def fail_commit(connection, script):
        if script == "COMMIT":
            raise psycopg.OperationalError("the connection is lost")
        execute_script(connection, script)

    with monkeypatch.context() as patch, pytest.raises(HistoryError, match="connection is lost"):
        patch.setattr(Connection, "execute_script", fail_commit)
        await copy_history(project, source, postgres.url)
    assert postgres.execute("SELECT count(*) FROM dejarun.runs") == [(0,)]
    assert (await copy_history(project, source, postgres.url))[1] >= len(RUN_IDS)
