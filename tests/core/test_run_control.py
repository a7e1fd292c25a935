"""Pausing, stepping, canceling, waiting and approving, and the resulting events."""

import asyncio
import threading

import pytest

from dejarun import Conflict, Project
from tests.support.runs import (
    edit_file,
    get_json_values,
    get_step_statuses,
    make_numbered_items,
    resume_run,
)


@pytest.fixture
async def other(project_directory):
    """The same history, as another process sees it."""
    async with Project(project_directory) as opened:
        yield opened


async def wait_for_step(project, step, kind="step.started"):
    async for event in project.events(follow=True):
        if (event.type, event.step) == (kind, step):
            return event
    raise AssertionError


async def test_a_paused_run_is_stepped_and_continued_as_it_was_written(
    project, other, write_workflow
):
    file = write_workflow("each: {type: loop, nodes: {a: {type: set, config: {fields: {v: old}}}}}")
    run = (await project.run(file, make_numbered_items(2), paused=True)).run
    edit_file(file, "old", "new")

    stops = [(await (await other.carry_on(run, steps=1)).result()).waiting.step for _ in range(2)]
    result = await (await project.carry_on(run)).result()

    assert stops == ["each/0/a", "each/1/a"]
    assert [json["v"] for json in get_json_values(result.output)] == ["old", "old"]
    assert (await project.find_run(run)).attempt == 1


async def test_a_wait_keeps_its_deadline_through_a_pause_a_cancel_and_a_resume(
    project, other, write_workflow
):
    handle = await project.start(write_workflow("nap: {type: wait, config: {seconds: 1h}}"))
    await wait_for_step(other, "nap")

    await other.pause(handle.id)
    assert (await handle.result()).status == "paused"
    deadline = (await other.record(handle.id)).step("nap").state["until"]
    await other.cancel(handle.id)
    result = await resume_run(other, longest_sleep=60)

    assert (result.waiting.reason, result.waiting.until) == ("wait", deadline)


async def test_a_cancel_lets_the_write_in_flight_finish(
    project, other, write_workflow, http_server
):
    arrived, release = threading.Event(), threading.Event()
    http_server.routes["/"] = lambda request: (arrived.set(), release.wait(20), request.json)[2]
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: =$json}}}}"
    )
    handle = await project.start(file, make_numbered_items(3))
    await asyncio.to_thread(arrived.wait, 20)

    handle.cancel()
    release.set()

    assert ((await handle.result()).status, http_server.posted) == (
        "canceled",
        make_numbered_items(1),
    )
    assert (get_json_values((await resume_run(other)).output), http_server.posted) == (
        make_numbered_items(3),
        make_numbered_items(3),
    )


async def test_a_busy_run_notices_a_cancel_from_elsewhere(project, other, write_workflow):
    handle = await project.start(
        write_workflow("l: {type: loop, config: {times: 1000000}, nodes: {a: {type: set}}}")
    )
    await wait_for_step(other, "l/0/a")

    await other.cancel(handle.id)

    assert (await handle.result()).status == "canceled"


APPROVALS = """
    each:
      type: loop
      config: {concurrency: %d}
      nodes:
        ask: {type: approval, config: {message: 'Publish {{ $json.n }}?'}}
"""


@pytest.mark.parametrize("concurrency", [1, 2])
async def test_an_approval_is_for_one_step_once_and_records_who(
    project, other, write_workflow, concurrency
):
    first = await project.run(write_workflow(APPROVALS % concurrency), make_numbered_items(2))
    second = await (await other.decide(first.run, True, by="a")).result()
    with pytest.raises(Conflict):
        await other.decide(first.run, True, step=first.waiting.step)
    third = await (await project.decide(first.run, True, by="b", comment="fine")).result()

    assert [r.waiting and r.waiting.message for r in (first, second, third)] == [
        "Publish 0?",
        "Publish 1?",
        None,
    ]
    steps = (await project.record("last")).list_node_steps("ask")
    assert [step.messages.notes for step in steps] == [["Approved by a."], ["Approved by b: fine"]]


async def test_a_rejection_fails_the_step_and_a_resume_asks_again(project, write_workflow):
    run = (await project.run(write_workflow(APPROVALS % 1), make_numbered_items(1))).run
    assert (await resume_run(project)).status == "paused"

    rejected = await (await project.decide(run, False, by="a")).result()

    assert (rejected.error.kind, rejected.error.message) == ("rejected", "Rejected by a.")
    assert (await resume_run(project)).waiting.reason == "approval"


async def test_an_approval_after_the_deadline_does_not_count(project, write_workflow):
    result = await project.run(write_workflow("ask: {type: approval, config: {deadline: 300ms}}"))
    waited = write_workflow(
        f"nap: {{type: wait, config: {{until: '=new Date({result.waiting.until * 1000 + 1})'}}}}",
        "nap",
    )
    await project.run(waited)

    late = await (await project.decide(result.run, True)).result()

    assert late.error.kind == "approval-expired"


async def test_events_go_on_from_any_cursor(project, write_workflow):
    file = write_workflow("a: {type: set, config: {fields: {n: =1 + 1}}}\nb: {type: fail}")
    await project.run(file)
    edit_file(file, "type: fail", "type: set")
    await resume_run(project)

    events = [event async for event in project.events()]

    assert [(event.type, event.step, event.status) for event in events] == [
        ("run.started", None, "running"),
        *[(f"step.{kind}", id, status) for id in ("start", "a") for kind, status in (("started", "running"), ("finished", "completed"))],
        ("step.started", "b", "running"),
        ("step.failed", "b", "failed"),
        ("run.ended", "b", "failed"),
        ("run.started", None, "running"),
        ("step.started", "b", "running"),
        ("step.finished", "b", "completed"),
        ("run.ended", None, "completed"),
    ]  # fmt: skip
    for position, event in enumerate(events):
        assert [later async for later in project.events(event.cursor)] == events[position + 1 :]
    assert [event async for event in project.events(await project.cursor())] == []
    assert len([event async for event in project.events(steps=False)]) == 4
    record = await project.record(events[4].run, attempt=events[4].attempt)
    assert await project.resolved_config(record, record.step(events[4].step)) == [
        {"fields": {"n": 2}}
    ]
    assert await get_step_statuses(project) == dict.fromkeys(("start", "a", "b"), "completed")
