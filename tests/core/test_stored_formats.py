"""A history and an export of each format open whole. The fixtures are never made again.

Both hold one run, which wrote in two iterations and then failed twice in the third.
"""

import gzip
import shutil
from pathlib import Path

import pytest

from dejarun.exports import import_run
from dejarun.pins import run_pin
from tests.support.runs import edit_file, get_json_values, resume_run

TOKENS_BY_RUN = {
    "6c2875c3ffc4ad8cd466": 0.4379562355144372,
    "d838b61dcfaba164139d": 0.9194524652464118,
}
"""The run of each format's fixture, and its recorded `Math.random()` in iteration 1."""
FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, project_directory):
    shutil.copytree(request.param, project_directory, dirs_exist_ok=True)
    return project_directory


@pytest.fixture
def history(stored):
    (stored / ".dejarun").mkdir()
    data = gzip.decompress((stored / "history.db.gz").read_bytes())
    (stored / ".dejarun" / "history.db").write_bytes(data)


async def assert_whole(project):
    record = await project.record("last")
    run = record.info.id
    assert (record.info.status, record.info.attempt) == ("failed", 2)
    assert (record.info.error.step, record.info.error.line) == ("each/2/price/cost", 3)
    assert (await project.record(run, attempt=1)).step("cost").attempt == 1
    assert [step.status for step in record.steps].count("completed") == 13
    assert [effect.step for effect in await record.effects()] == ["each/0/book", "each/1/book"]

    book = record.step("each/1/book")
    [item] = await record.input(book)
    assert item.json == {"name": "茶", "price": 5, "qty": 1, "cost": 5, "token": TOKENS_BY_RUN[run]}
    assert await record.load_bytes(item.binary["data"]["id"]) == b"Leave at the door. " * 20
    assert await record.variables(book) == {"total": 11}
    assert (await project.resolved_config(record, book))[0]["content"] == "茶"
    assert get_json_values(await record.input(record.step("cost"))) == [
        {"name": "salt", "price": 1}
    ]

    # The recorded seed gives the same `Math.random()`.
    assert (await project.rerun("price.flow.yaml", "each/0/price/cost", run=run)).verdict == "same"


async def test_a_stored_history_opens_whole_and_resumes(
    history, project, project_directory, request
):
    stored_format = FORMATS.index(request.node.callspec.params["stored"]) + 1
    await assert_whole(project)

    edit_file(project_directory / "price.flow.yaml", "$json.qty", "($json.qty ?? 1)")
    result = await resume_run(project, "last")
    if stored_format > 1:  # from format 2 on, a copied history counts as restored
        assert result.error.kind == "in-doubt"
        result = await resume_run(project, "last", in_doubt="retry")

    assert [item["cost"] for item in get_json_values(result.output)] == [6, 5, 1]
    assert (project_directory / "booked.txt").read_text() == "salt\n"


async def test_a_stored_export_opens_whole(stored, project):
    await import_run(project, (stored / "run.dejarun").read_bytes(), "run.dejarun")
    await assert_whole(project)


@pytest.mark.parametrize("stored", FORMATS[1:], indirect=True, ids=lambda path: path.name)
async def test_a_stored_run_pin_replays(stored, project):
    pin = stored / "orders.run.pin.yaml"
    assert (await run_pin(project, pin)).error.step == "each/2/price/cost"

    edit_file(stored / "price.flow.yaml", "$json.qty", "($json.qty ?? 1)")
    writes = [change for change in (await run_pin(project, pin)).changes if "writes" in change.path]
    assert [(change.path[1], change.kind) for change in writes] == [("each/2/book", "added")]
