"""Queries through the page index give the same results as decoding the whole journal."""

import random
import sqlite3
from contextlib import closing

import pytest

from dejarun import Project
from dejarun.common import addresses
from dejarun.debug.timeline import Timeline
from dejarun.records import page_index
from tests.support.runs import edit_file, make_numbered_items, resume_run, run_to_failure

NESTED_LOOPS = """
    pages:
      type: loop
      config: {concurrency: CONCURRENCY}
      nodes:
        three: {type: code, config: {source: 'return [0, 1, 2].map(m => ({...$json, m}))'}}
        rows:
          type: loop
          output: [odd, even]
          nodes:
            fork: {type: if, config: {condition: '=$json.m == 1'}}
            odd: {type: set, from: fork.true}
            even:
              type: set
              from: fork.false
              config: {fields: {x: '=$json.n == 5 ? $json.a.b : 1'}}
    after: {type: set}
"""
LONG_LOOP = """
    each:
      type: loop
      nodes:
        first: {type: set}
        edit: {type: set, config: {fields: {x: '=$json.n == 1499 ? $json.a.b : 1'}}}
"""


async def load_uncached_record(project, attempt=None):
    async with Project(project.root) as reader:
        return await reader.record("last", attempt=attempt)


def count_decoded_pages(record):
    return sum("entries" in vars(page) for page in record.step_table.pages)


async def assert_index_matches_journal(project, attempt=None):
    record = await load_uncached_record(project, attempt)
    by_id, by_address = (await load_uncached_record(project, attempt)).step_table.all_steps
    table, steps = record.step_table, [s for s in by_address.values() if s.type != "iteration"]
    assert sum(page.stored_index is not None for page in table.pages) > 1

    assert {id: table.find_step_by_id(id) for id in by_id} == by_id
    assert table.find_step_by_id(table.next_step_id) is None
    for address in {step.address for step in by_id.values()} | {"", "pages/00", "pages/99/x"}:
        assert table.find_step(address) == by_address.get(address)
        assert {child.address for child in table.list_children(address)} == {
            other for other in by_address if addresses.get_parent(other) == address
        }
    assert table.count_steps() == len(steps)
    assert list(table.iter_steps_from(0)) == sorted(steps, key=lambda step: step.id)
    assert {step.id for step in table.list_unfinished_steps()} == {
        step.id for step in by_address.values() if not step.finished
    }
    for node in {step.node for step in steps}:
        actual = record.list_node_steps(node)
        assert {step.id for step in actual} == {step.id for step in steps if step.node == node}
        for block in ("pages", "pages/4", "pages/4/rows", "pages/4/rows/1"):
            assert list(record.list_node_steps(node, block=block)) == [
                step for step in actual if step.address.startswith(f"{block}/")
            ]
        assert record.step(node) == record.select_default_step(list(actual))


@pytest.mark.parametrize(("page_size", "concurrency"), [(1, 1), (7, 1), (5, 3)])
async def test_the_index_follows_failures_resumes_and_discards(
    project, write_workflow, monkeypatch, page_size, concurrency
):
    monkeypatch.setattr(page_index, "_PAGE_STEP_COUNT", page_size)
    file = write_workflow(NESTED_LOOPS.replace("CONCURRENCY", str(concurrency)))

    monkeypatch.setattr("dejarun.runs.step_table._LOOKUPS_PER_PAGE", 10**6)
    # A commit for every few steps puts page boundaries inside loops and running steps.
    generator = random.Random(page_size)
    monkeypatch.setattr(
        "dejarun.storage.recorder.Recorder.is_full", property(lambda _: generator.random() < 0.3)
    )
    await run_to_failure(project, file, make_numbered_items(8))
    await assert_index_matches_journal(project)

    edit_file(file, "$json.a.b", "2")
    await resume_run(project, "last")
    await assert_index_matches_journal(project)

    edit_file(file, "[0, 1, 2]", "[0, 1]")
    await resume_run(project, "last", start="pages/3/three")
    for attempt in (1, 2, 3):
        await assert_index_matches_journal(project, attempt)


async def test_the_timeline_is_the_same_from_any_position_in_both_directions(
    project, write_workflow
):
    file = write_workflow(NESTED_LOOPS.replace("CONCURRENCY", "1"))
    await run_to_failure(project, file, make_numbered_items(6))
    record = await project.record("last")
    timeline = Timeline(record)

    positions = list(timeline.iter_positions(None, 1))

    assert [each.step for each in positions] == [s for s in record.steps if s.reason is None]
    for index, position in enumerate(positions):
        assert list(timeline.iter_positions(position, 1)) == positions[index + 1 :]
        assert list(timeline.iter_positions(position, -1)) == positions[:index][::-1]
    near_failure = [each.step.address for each in timeline.iter_positions(None, 1, max_depth=-1)]
    assert near_failure[-1] == record.info.error.step
    assert all(address.startswith("pages/5/") for address in near_failure if "/" in address)


async def test_finding_a_step_of_a_long_run_decodes_few_pages(project, write_workflow):
    await run_to_failure(project, write_workflow(LONG_LOOP), make_numbered_items(1500))

    record = await load_uncached_record(project)

    assert record.step("edit").address == "each/1499/edit"
    assert len(record.list_node_steps("first")) == 1500
    assert [item.json["n"] for item in await record.input(record.step("edit"))] == [1499]
    assert count_decoded_pages(record) <= 2 < len(record.step_table.pages) - 2


async def test_a_resume_after_a_long_loop_does_not_decode_its_iterations(
    project, write_workflow, monkeypatch
):
    # Without timed flushes, the page boundaries do not depend on the machine's speed.
    monkeypatch.setattr("dejarun.storage.recorder._FLUSH_DELAY_SECONDS", 600)
    failing_node = "    after: {type: set, config: {fields: {x: '=$json.a.b'}}}\n"
    file = write_workflow(LONG_LOOP.replace("$json.a.b", "2") + failing_node)
    await run_to_failure(project, file, make_numbered_items(1500))
    edit_file(file, "$json.a.b", "3")
    pages = (await project.record("last")).step_table.pages

    result = await resume_run(project)

    assert (result.status, len(result.output)) == ("completed", 1500)
    assert sum("entries" in vars(page) for page in pages) <= 2 < len(pages) - 2


async def test_the_backfill_indexes_rows_that_have_no_index(project, write_workflow):
    from dejarun.storage.sql.page_index import backfill_page_indexes

    await run_to_failure(project, write_workflow(LONG_LOOP), make_numbered_items(1500))
    query = "SELECT id, page_index FROM journal WHERE page_index IS NOT NULL ORDER BY id"

    with closing(sqlite3.connect(project.root / ".dejarun" / "history.db")) as connection:
        expected = connection.execute(query).fetchall()
        connection.execute("UPDATE journal SET page_index = NULL")
        backfill_page_indexes(connection)

        assert expected
        assert connection.execute(query).fetchall() == expected
