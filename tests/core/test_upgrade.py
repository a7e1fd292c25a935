"""Runs that were left unfinished in format 1 complete after the upgrade, with no repeated write.

The release that used format 1 wrote the fixture, so it is never regenerated. Each workflow ran
once on the items a, b and c, and `send.sh` logs every write in `sent.txt`.
"""

import gzip
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from dejarun import NeedsDecision, Project
from dejarun.exports import export_run, import_run
from tests.server.test_schedules import SimulatedScheduler
from tests.support.runs import get_json_values, resume_run

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "unfinished-format-1"
RUN_IDS = {
    "failed": "eef3d4c57c2657bf3bc3",
    "loop": "8f13a10a69ca476fb88b",
    "waiting": "a11b25534dcb107d4637",
    "approval": "9a88055655057aa1787b",
    "crashed": "3203193ca18d0c9badfb",
}
STEP_COUNTS = {"failed": 5, "loop": 10, "waiting": 5, "approval": 5, "crashed": 5}


@pytest.fixture
def project_directory(project_directory):
    shutil.copytree(FIXTURE_DIRECTORY, project_directory, dirs_exist_ok=True)
    (project_directory / ".dejarun").mkdir()
    history = gzip.decompress((FIXTURE_DIRECTORY / "history.db.gz").read_bytes())
    (project_directory / ".dejarun" / "history.db").write_bytes(history)
    return project_directory


def assert_completed(project, result, expected_writes):
    assert result.status == "completed", result.error
    assert [item["upper"] for item in get_json_values(result.output)] == ["A", "B", "C"]
    assert (project.root / "sent.txt").read_text().split() == expected_writes


async def test_partly_sent_step_sends_only_the_remaining_items(project):
    result = await resume_run(project, RUN_IDS["failed"])
    assert_completed(project, result, ["second-b", "second-c"])


async def test_failed_loop_continues_in_its_iteration(project):
    result = await resume_run(project, RUN_IDS["loop"])
    assert_completed(project, result, ["second-b", "first-c", "second-c"])
    record = await project.record(result.run)
    assert await record.variables(record.step("each/2/second")) == {"ids": ["a", "b", "c"]}


async def test_write_interrupted_by_sigkill_is_in_doubt(project):
    with pytest.raises(NeedsDecision, match="`third` item 1"):
        await resume_run(project, RUN_IDS["crashed"])
    result = await resume_run(project, RUN_IDS["crashed"], in_doubt="skip")
    assert_completed(project, result, ["third-c"])


async def test_waiting_run_continues(project):
    result = await (await project.carry_on(RUN_IDS["waiting"])).result()
    assert_completed(project, result, ["second-a", "second-b", "second-c"])


async def test_pending_approval_can_be_approved(project):
    result = await (await project.decide(RUN_IDS["approval"], True)).result()
    assert_completed(project, result, ["second-a", "second-b", "second-c"])


@pytest.mark.parametrize(
    ("workflow", "address"),
    [("failed", "enrich"), ("failed", "shuffle"), ("loop", "each/1/collect")],
)
async def test_pure_step_reruns_as_same(project, workflow, address):
    result = await project.rerun(f"{workflow}.flow.yaml", address, run=RUN_IDS[workflow])
    assert result.verdict == "same"


async def test_schedules_do_not_count_as_changed(project):
    """Both were registered at 00:10 UTC. A changed schedule would not catch up."""
    scheduler = SimulatedScheduler(project)
    await scheduler.restart("2026-03-02T09:00Z")
    await scheduler.advance_until("2026-03-02T09:01Z")

    occurrences = set()
    for run in await project.runs("schedules"):
        [item] = await (await project.record(run.id)).load_run_input()
        occurrences.add((run.trigger, datetime.fromisoformat(item.json["scheduled"])))
    assert occurrences == {
        ("interval", datetime.fromisoformat("2026-03-02T06:00Z")),
        ("cron", datetime.fromisoformat("2026-03-02T08:30Z")),
    }


async def test_run_resumed_after_the_upgrade_can_be_exported(project, tmp_path_factory):
    result = await resume_run(project, RUN_IDS["loop"])
    _, data = await export_run(project, result.run)
    async with Project(tmp_path_factory.mktemp("importer")) as importer:
        await import_run(importer, data, "run.dejarun")
        imported, original = await importer.record(result.run), await project.record(result.run)
        assert imported.steps == original.steps


async def test_history_opens_after_sigkill_at_each_migration_statement(
    project_directory, tmp_path_factory
):
    output_directory = tmp_path_factory.mktemp("migrations")
    script = Path(__file__).with_name("kill_migration.py")
    subprocess.run([sys.executable, script, project_directory, output_directory], check=True)

    directories = list(output_directory.glob("killed-*"))
    assert len(directories) > 10
    for directory in directories:
        async with Project(directory) as project:
            records = {name: await project.record(run_id) for name, run_id in RUN_IDS.items()}
            assert {name: len(record.steps) for name, record in records.items()} == STEP_COUNTS
            assert sum([len(await record.effects()) for record in records.values()]) == 18
