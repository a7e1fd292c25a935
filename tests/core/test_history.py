"""The history file: its contents, concurrent writers, and invalid files."""

import json
import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from dejarun import HistoryError, Project
from tests.support.runs import get_json_values, make_numbered_items, resume_run, run_to_output
from tests.support.tools import DEJARUN


def query_history(project, sql):
    with closing(sqlite3.connect(project.settings.history_file)) as db:
        return db.execute(sql).fetchall()


async def test_a_payload_is_stored_whole_and_once(project, write_workflow):
    item = {"text": os.urandom(1_500_000).hex() + "é😀"}
    file = write_workflow("a: {type: set}\nb: {type: filter, config: {condition: true}}")

    for _ in range(3):
        await run_to_output(project, file, item)

    assert query_history(project, "SELECT count(*) FROM payloads WHERE length(data) > 100000") == [
        (1,)
    ]
    async with Project(project.root) as fresh:
        record = await fresh.record("last")
        assert get_json_values(await record.input(record.step("b"))) == [item]


async def test_the_history_is_private_and_ignores_itself(
    project, write_workflow, project_directory
):
    await run_to_output(project, write_workflow("a: {type: set}"))

    assert (project_directory / ".dejarun").stat().st_mode & 0o077 == 0
    assert project.settings.history_file.stat().st_mode & 0o077 == 0
    assert (project_directory / ".dejarun" / ".gitignore").read_text() == "*\n"


async def test_the_environment_names_another_history(
    project_directory, write_workflow, monkeypatch
):
    monkeypatch.setenv("DEJARUN_HISTORY", str(project_directory / "elsewhere" / "h.db"))
    async with Project(project_directory) as project:
        await run_to_output(project, write_workflow("a: {type: set}"))

    assert (project_directory / "elsewhere" / "h.db").exists()
    assert not (project_directory / ".dejarun").exists()


async def test_many_processes_create_write_and_read_one_history_at_once(
    project, write_workflow, http_server
):
    file = write_workflow(
        f"l: {{type: loop, config: {{times: 30}}, nodes: {{a: {{type: http, config: {{method: POST, url: '{http_server.url}'}}}}}}}}"
    )

    writers = [
        subprocess.Popen([DEJARUN, "run", file, "--json"], stdout=subprocess.PIPE) for _ in range(5)
    ]
    ended = []
    async for event in project.events(follow=True, steps=False):
        ended += [event.status] * (event.type == "run.ended")
        if len(ended) == 5:
            break

    assert (
        [json.loads(writer.communicate()[0])["status"] for writer in writers]
        == ended
        == ["completed"] * 5
    )
    assert [len((await project.record(run.id)).steps) for run in await project.runs()] == [32] * 5
    assert query_history(project, "PRAGMA integrity_check") == [("ok",)]


async def test_a_full_disk_stops_the_run_before_its_next_write(
    project, write_workflow, http_server, project_directory
):
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json}}}}"
    )
    (project_directory / "in.json").write_text(json.dumps(make_numbered_items(200)))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    command = [DEJARUN, "run", file, "--input", project_directory / "in.json"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)

    assert (
        result.returncode,
        "cannot be written" in result.stderr,
        "Traceback" in result.stderr,
    ) == (
        1,
        True,
        False,
    )
    record = await project.record("last")
    assert 0 < len(http_server.posted) == len(await record.effects()) < 200
    assert (await resume_run(project, in_doubt="skip")).status == "completed"
    assert http_server.posted == make_numbered_items(200)


@pytest.mark.parametrize(
    ("damage", "says"),
    [("PRAGMA user_version = 99", "newer dejarun"), ("PRAGMA application_id = 1", "not a dejarun history"), (None, "not a database")],
)  # fmt: skip
async def test_a_newer_foreign_or_damaged_history_is_refused_and_left_as_it_was(
    project_directory, write_workflow, damage, says
):
    async with Project(project_directory) as project:
        await run_to_output(project, file := write_workflow("a: {type: set}"))
    history = project.settings.history_file
    query_history(project, damage) if damage else history.write_bytes(b"garbage " * 1000)
    before = history.read_bytes()

    async with Project(project_directory) as project:
        for call in project.runs(), project.run(file):
            with pytest.raises(HistoryError, match=says):
                await call

    assert history.read_bytes() == before
