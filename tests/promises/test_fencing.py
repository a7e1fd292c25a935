"""A process that has lost a run records the write in flight, and starts no other."""

import asyncio
import shutil
from pathlib import Path

import pytest

from dejarun import Project
from dejarun.common.errors import HistoryError
from tests.support.runs import resume_run

NODES = """\
first: {type: command, config: {argv: [sh, first.sh]}}
second: {type: command, config: {argv: [sh, -c, "echo second >> sent.txt"]}}
"""
FIRST_SCRIPT = "echo first >> sent.txt; until [ -e continue ]; do sleep 0.01; done"


async def revoke_lease(project):
    history = project.services.history
    if isinstance(history.location, Path):
        shutil.rmtree(project.root / ".dejarun" / ".history.db-owners")
    else:
        await history._database.execute_write("SELECT pg_advisory_unlock_all()")


async def test_a_process_that_lost_its_lease_is_fenced(project, project_directory, write_workflow):
    (project_directory / "first.sh").write_text(FIRST_SCRIPT)
    sent_file = project_directory / "sent.txt"
    stale_task = asyncio.create_task(project.run(write_workflow(NODES), {}))
    async with Project(project_directory) as other:
        try:
            while not (sent_file.exists() or stale_task.done()):
                await asyncio.sleep(0.01)
            await revoke_lease(project)
            [run] = await other.runs()
            assert run.error.kind == "died"
        finally:
            (project_directory / "continue").touch()
        with pytest.raises(HistoryError, match="no longer owns"):
            await stale_task
        assert sent_file.read_text().split() == ["first"]
        assert await other.find_run(run.id) == run

        assert (await resume_run(other, run.id)).status == "completed"
    assert sent_file.read_text().split() == ["first", "second"]
