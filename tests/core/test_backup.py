"""Backups, and what a restored history may do."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from dejarun import NeedsDecision, Project, UsageError
from dejarun.retention.backup import back_up_history
from tests.support.runs import resume_run


def copy_with_sqlite(source, destination):
    with closing(sqlite3.connect(source)) as db, closing(sqlite3.connect(destination)) as copy:
        db.backup(copy)


@pytest.fixture
def workflow(write_workflow, http_server):
    return write_workflow(f"""
        delay: {{type: wait, config: {{seconds: 0.2}}}}
        post: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json}}}}
    """)


async def start_paused_run(directory, workflow):
    async with Project(directory) as project:
        result = await project.run(workflow, [{"n": 1}, {"n": 2}, {"n": 3}], longest_sleep=0)
        assert result.status == "paused"
        return result.run


async def finish_run(directory, run):
    async with Project(directory) as project:
        assert (await (await project.carry_on(run)).result()).status == "completed"


@pytest.mark.parametrize("method", ["backup", "sqlite", "file", "directory", "directory-in-place"])
async def test_a_restored_run_stops_before_each_write(
    project_directory, workflow, http_server, method
):
    directory, copy = project_directory / ".dejarun", project_directory / "copy"
    history = directory / "history.db"
    run = await start_paused_run(project_directory, workflow)
    if method == "backup":
        async with Project(project_directory) as project:
            await back_up_history(project, copy)
    else:
        copiers = {"sqlite": copy_with_sqlite, "file": shutil.copy2}
        copiers[method](history, copy) if method in copiers else shutil.copytree(directory, copy)
    await finish_run(project_directory, run)
    if method == "directory":
        shutil.rmtree(directory)
    if copy.is_dir():
        shutil.copytree(copy, directory, dirs_exist_ok=True)
    else:
        shutil.copy2(copy, history)

    async with Project(project_directory) as project:
        assert await project.services.history.runs.list_due_runs(time.time() + 60) == []
        info = await project.find_run(run)
        assert (info.status, info.error.kind) == ("failed", "restored")
        assert await project.services.history._database.fetch_rows("PRAGMA journal_mode") == [
            ("wal",)
        ]

        assert (await resume_run(project, run)).error.kind == "in-doubt"
        with pytest.raises(NeedsDecision):
            await project.resume(run)
        assert (await resume_run(project, run, in_doubt="skip")).error.item == 1
        assert len(http_server.posted) == 3

        assert (await resume_run(project, run, in_doubt="retry")).status == "completed"
        assert http_server.posted[3:] == [{"n": 2}, {"n": 3}]
        assert (await project.run(workflow, {"n": 4})).status == "completed"


async def test_a_failed_run_may_have_been_resumed_after_the_backup(
    project_directory, write_workflow, http_server
):
    post = f"post: {{type: http, config: {{method: POST, url: '{http_server.url}'}}}}"
    async with Project(project_directory) as project:
        run = (await project.run(write_workflow(f"gate: {{type: fail}}\n{post}"))).run
        await back_up_history(project, project_directory / "copy")
        write_workflow(f"gate: {{type: set}}\n{post}")
        await resume_run(project, run)
    shutil.copy(project_directory / "copy", project_directory / ".dejarun/history.db")

    async with Project(project_directory) as project:
        assert (await resume_run(project, run)).error.kind == "in-doubt"
    assert len(http_server.requests) == 1


async def test_a_moved_project_is_not_a_restored_one(
    project_directory, workflow, http_server, tmp_path_factory
):
    run = await start_paused_run(project_directory, workflow)
    moved = project_directory.rename(tmp_path_factory.mktemp("parent") / "moved")
    await finish_run(moved, run)
    assert len(http_server.posted) == 3


async def test_a_chmod_does_not_interrupt_a_live_run(project, project_directory, write_workflow):
    handle = await project.start(
        write_workflow("delay: {type: wait, config: {seconds: 30}}"), longest_sleep=60
    )
    await handle.flush_journal()
    (project_directory / ".dejarun/.history.db-identity/marker").chmod(0o400)

    async with Project(project_directory) as reader:
        assert (await reader.find_run(handle.id)).status == "running"


async def test_a_backup_finishes_during_writes_and_is_private(
    project, write_workflow, project_directory, dejarun
):
    file = write_workflow("a: {type: set}")
    await project.run(file)
    backup = asyncio.create_task(asyncio.to_thread(dejarun, "backup", "copy.db", "--json"))
    while not backup.done():
        await project.run(file)

    status = (project_directory / "copy.db").stat()
    assert (status.st_mode & 0o777, status.st_size) == (0o600, backup.result()["bytes"])
    with closing(sqlite3.connect(project_directory / "copy.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT count(*) FROM runs").fetchone()[0] > 1


async def test_a_backup_replaces_only_an_earlier_backup(project, write_workflow, project_directory):
    file = write_workflow("a: {type: set}")
    with pytest.raises(UsageError, match="no history"):
        await back_up_history(project, project_directory / "copy.db")
    await project.run(file)
    for _ in range(2):
        await back_up_history(project, project_directory / "copy.db")

    for destination, reason in [
        (file, "not a dejarun backup"),
        (project_directory, "not a dejarun backup"),
        (project_directory / ".dejarun/history.db", "the history itself"),
        (project_directory / "missing/copy.db", "cannot be written"),
    ]:
        with pytest.raises(UsageError, match=reason):
            await back_up_history(project, destination)
