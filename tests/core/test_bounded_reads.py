"""Scans and resumes read and retain only the stored data that they need."""

import random
import sqlite3
import weakref
from collections import UserString
from contextlib import closing

import pytest

from dejarun import Project
from dejarun.common.errors import HistoryError
from dejarun.storage.codec import compress_bytes
from dejarun.storage.text_matching import TextMatcher


@pytest.mark.parametrize("padding_bytes", [0, 400, 40_000, 300_000])
@pytest.mark.parametrize("is_compressible", [True, False])
def test_matcher_finds_the_text_at_every_position_in_a_group(padding_bytes, is_compressible):
    padding = bytes(padding_bytes) if is_compressible else random.Random(1).randbytes(padding_bytes)
    other, matching = compress_bytes(padding + b"other"), compress_bytes(padding + b"Needle")
    row_count = 200 if padding_bytes <= 400 else 10
    for expected_key in range(row_count):
        rows = ((key, matching if key == expected_key else other) for key in range(row_count))
        assert TextMatcher("needle").select_keys(rows) == [expected_key]


def test_matcher_reports_a_corrupt_row():
    with pytest.raises(HistoryError, match="damaged"):
        TextMatcher("needle").select_keys([(1, compress_bytes(b"valid")), (2, b"not a frame")])


async def test_a_prefetch_releases_the_values_of_the_previous_one(project, write_workflow):
    result = await project.run(write_workflow("copy: {type: set}"), {"text": "x" * 500})
    ref = (await project.record(result.run)).legs[0].input
    payloads = project.services.history.payloads

    await payloads.prefetch_payloads([ref])
    value = weakref.ref(await payloads.load_payload(ref, UserString))
    assert value() is await payloads.load_payload(ref, UserString)
    await payloads.prefetch_payloads([])

    assert value() is None


async def test_a_resume_loads_the_input_only_to_execute_the_trigger(project, write_workflow):
    file = write_workflow("""
        shrink: {type: code, config: {source: "return [{json: {}}]"}}
        check: {type: set, config: {fields: {n: "={{ $json.absent.n }}"}}}
    """)
    run = (await project.run(file, {"text": "x" * 500})).run
    async with Project(file) as other:
        assert (await (await other.resume(run, start="start")).result()).error.step == "check"
        record = await other.record(run)
        assert (await record.input(record.step("shrink")))[0].json == {"text": "x" * 500}
    with closing(sqlite3.connect(file.parent / ".dejarun" / "history.db")) as database, database:
        database.execute("DELETE FROM payloads WHERE hash = ?", (record.legs[0].input,))

    async with Project(file) as other:
        assert (await (await other.resume(run)).result()).error.step == "check"
        with pytest.raises(HistoryError, match="lacks a payload"):
            await other.resume(run, start="start")


@pytest.mark.parametrize("item_count", [3, 1000])
async def test_an_iteration_has_its_own_item_at_any_loop_size(project, write_workflow, item_count):
    file = write_workflow("""
        each:
          type: loop
          nodes:
            check: {type: set, config: {fields: {n: "={{ $json.order.n }}"}}}
    """)
    values = [{"order": {"n": 0}}, {"text": 'ü"],', "big": 2**60}, *[{}] * (item_count - 2)]
    record = await project.record((await project.run(file, values)).run)

    for index in (0, 1):
        items = await record.input(record.step(f"each/{index}/check"))
        assert [item.json for item in items] == [values[index]]
