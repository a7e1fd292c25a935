"""Runs that were recorded in history format 1."""

import gzip
import shutil

import pytest

from tests.support.tools import REPOSITORY

FIXTURE_DIRECTORY = REPOSITORY / "tests" / "core" / "fixtures" / "unfinished-format-1"


@pytest.fixture
def project_directory(project_directory):
    shutil.copytree(FIXTURE_DIRECTORY, project_directory, dirs_exist_ok=True)
    (project_directory / ".dejarun").mkdir()
    history = gzip.decompress((FIXTURE_DIRECTORY / "history.db.gz").read_bytes())
    (project_directory / ".dejarun" / "history.db").write_bytes(history)
    return project_directory


async def test_executed_steps_get_the_recorded_responses_and_errors(project):
    file = project.root / "loop.flow.yaml"
    # A new time zone makes every node with an expression execute.
    [result] = (await project.replay(file, draft=f"timezone: Etc/UTC\n{file.read_text()}")).runs
    assert not result.steps["each/0/first"].is_reused
    assert [failure.step for failure in result.failures] == ["each/1/second"]
    assert [(write.step, write.change) for write in result.writes] == [("each/2/first", "added")]
    assert not (project.root / "sent.txt").exists()


async def test_the_remaining_writes_of_a_paused_run_are_no_change(project):
    [result] = (await project.replay("waiting.flow.yaml")).runs
    assert (result.verdict, {write.change for write in result.writes}) == ("unverified", {"added"})
