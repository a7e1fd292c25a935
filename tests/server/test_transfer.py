"""Pulling, exporting and importing runs, and pruning old ones."""

import random
import shutil

import pytest
import zstandard

from dejarun import DejarunError, Project, UsageError
from dejarun.exports import export_run, import_run
from dejarun.retention import pruning
from tests.support.polling import wait_until
from tests.support.runs import edit_file, make_numbered_items
from tests.support.server import READ_TOKEN

LOOP = "each: {type: loop, nodes: {title: {type: set, config: {fields: {title: =$json.name}}}}}"


def test_a_failure_is_pulled_and_its_fix_checked_locally(
    serve, hook, dejarun, tmp_path_factory, monkeypatch
):
    file = hook("topics: {type: split, config: {field: body}}", LOOP)
    server = serve()
    run = server.post_webhook("main", [{"name": "a"}, {"nom": "b"}]).json["run"]
    server.wait_for(run, "failed")
    home = tmp_path_factory.mktemp("home")
    draft = shutil.copy(file, home / file.name)
    edit_file(draft, "$json.name", "$json.nom")
    monkeypatch.setenv("DEJARUN_READ_TOKEN", READ_TOKEN)

    dejarun("pull", "last-failed", "--server", server.url, cwd=home)

    [result] = dejarun("rerun", draft, "title", "--json", cwd=home)["results"]
    assert (result["run"], result["step"], result["verdict"]) == (run, "each/1/title", "fixed")
    assert "imported" in dejarun("resume", run, cwd=home, status=2)


def test_an_export_moves_through_a_file_and_its_writes_stay_unsent(
    dejarun, write_workflow, post, http_server, tmp_path_factory
):
    file = write_workflow(post)
    dejarun("run", file, "--input", "-", input='{"body": 1}')
    dejarun("export", "last", "-o", "run.dejarun")
    home = tmp_path_factory.mktemp("home")
    shutil.copy(file, home)

    for _ in range(2):
        dejarun("import", file.parent / "run.dejarun", cwd=home)

    assert len(dejarun("runs", "--json", cwd=home)["runs"]) == 1
    there, here = (
        dejarun("show", "last", "post", "--json", cwd=index) for index in (file.parent, home)
    )
    assert here == there
    assert "imported" in dejarun("rerun", file.name, "post", "--yes", cwd=home, status=2)
    assert http_server.posted == [1]


async def test_a_damaged_export_is_refused_or_can_be_read(
    project, write_workflow, tmp_path_factory
):
    file = write_workflow(LOOP)
    await project.run(file, [{"name": "a"}, {}])
    _, data = await export_run(project, "last")
    head, _, frame = data.partition(b"\n")
    content, generator, refused = zstandard.decompress(frame), random.Random(1), 0
    for _ in range(150):
        changed = bytearray(content)
        changed[generator.randrange(len(changed))] = generator.randrange(256)
        async with Project(tmp_path_factory.mktemp("home")) as home:
            try:
                await import_run(home, head + b"\n" + zstandard.compress(changed), "it")
            except UsageError:
                refused += 1
                assert await home.runs() == []
                continue
            record = await home.load_record((await home.runs())[0])
            for step in record.steps:
                await record.input(step), await record.outputs(step)
    assert refused > 50
    for bad, expected in [(data[:-9], "cut short"), (data.replace(b" 2\n", b" 3\n", 1), "newer")]:
        with pytest.raises(DejarunError, match=expected):
            await import_run(project, bad, "it")


async def test_pruning_nine_tenths_leaves_under_half_and_keeps_who_waits(
    project, write_workflow, dejarun
):
    waiting = await project.run(write_workflow("ask: {type: approval}", "asking"))
    file, generator = write_workflow("a: {type: set}"), random.Random(1)
    for _ in range(100):
        kept = await project.run(
            file, [{"noise": generator.randbytes(5000).hex()}, *make_numbered_items(2)]
        )
    await project.close()
    before = await pruning.get_history_size(project)

    assert dejarun("prune", "--keep", "10", "--dry-run", "--json")["runs"] == 90
    dejarun("prune", "--keep", "10", status=3)
    assert len(dejarun("runs", "--limit", "200", "--json")["runs"]) == 101
    dejarun("prune", "--keep", "10", "--yes")

    assert await pruning.get_history_size(project) < before / 2
    assert dejarun("show", kept.run, "a", "--json")["outputs"]["main"][2] == {"json": {"n": 1}}
    dejarun("prune", "--older-than", "0s", "--yes")
    assert [each["run"] for each in dejarun("runs", "--json")["runs"]] == [waiting.run]


def test_a_retention_setting_prunes_as_the_server_runs(serve, dejarun, write_workflow):
    for _ in range(2):
        last = dejarun("run", write_workflow("a: {type: set}"), "--json")["run"]
    assert len(serve().list_runs()) == 2
    server = serve("[retention]\nkeep = 1")
    wait_until(lambda: [each["run"] for each in server.list_runs()] == [last])
