"""Resume: its start step, the steps that it reuses, and its questions."""

import asyncio

import pytest

from dejarun import Conflict, NeedsDecision, Project
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.runs import (
    edit_file,
    get_json_values,
    get_step_statuses,
    make_numbered_items,
    resume_run,
)


def make_rejecting_handler(*refused, response=None):
    """Return a request handler that rejects each of the listed values of `n` once."""
    left = set(refused)

    def handle_request(request):
        if request.json["n"] in left:
            left.remove(request.json["n"])
            return response or Response(400, "no")
        return request.json

    return handle_request


def list_sent_numbers(http_server):
    return [json["n"] for json in http_server.posted]


@pytest.fixture
def send(http_server):
    return (
        f"{{type: http, config: {{method: POST, url: '{http_server.url}', json: {{n: =$json.n}}}}}}"
    )


@pytest.fixture
def looped(write_workflow, send):
    return write_workflow(f"""
        pick: {{type: filter, config: {{condition: '=$json.n >= 0'}}}}
        each:
          type: loop
          nodes:
            prepare: {{type: set, config: {{fields: {{n: =$json.n}}}}}}
            send: {send}
    """)


async def test_a_writing_node_goes_on_at_the_item_that_failed(
    project, write_workflow, http_server, send
):
    http_server.routes["/"] = make_rejecting_handler(6)
    first = await project.run(write_workflow(f"send: {send}"), make_numbered_items(10))

    second = await resume_run(project)

    assert (first.error.item, second.run, get_json_values(second.output)) == (
        6,
        first.run,
        make_numbered_items(10),
    )
    assert list_sent_numbers(http_server) == [0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 9]
    with pytest.raises(Conflict, match="already completed"):
        await project.resume(first.run)


async def test_earlier_attempts_stay_readable(project, looped, http_server):
    http_server.routes["/"] = make_rejecting_handler(1)
    await project.run(looped, make_numbered_items(3))
    before = await get_step_statuses(project)

    await resume_run(project)

    assert await get_step_statuses(project, attempt=1) == before
    assert before["each/1/send"] == "failed"
    record = await project.record("last")
    assert [step.attempt for step in record.list_node_steps("prepare")] == [1, 1, 2]


async def test_a_fix_that_feeds_the_failed_step_is_where_the_resume_starts(
    project, looped, http_server
):
    http_server.routes["/"] = make_rejecting_handler(1)
    await project.run(looped, make_numbered_items(3))
    edit_file(looped, "fields: {n: =$json.n}", "fields: {n: =$json.n + 10}")

    result = await resume_run(project)

    assert list_sent_numbers(http_server) == [0, 1, 11, 12]
    assert "Started from `each/1/prepare`" in result.notes[0]


async def test_a_fix_before_an_effect_needs_from_or_keep(project, looped, http_server):
    http_server.routes["/"] = make_rejecting_handler(1)
    await project.run(looped, make_numbered_items(3))
    edit_file(looped, ">= 0", "!== 1")

    with pytest.raises(NeedsDecision, match="`pick` has changed") as question:
        await project.resume("last")
    with pytest.raises(NeedsDecision, match="would repeat 1 write"):
        await project.resume("last", start="pick")

    assert (question.value.kind, (await project.find_run("last")).attempt) == (
        "upstream-changed",
        1,
    )
    assert get_json_values((await resume_run(project, keep=True)).output) == make_numbered_items(3)
    assert list_sent_numbers(http_server) == [0, 1, 1, 2]


async def test_from_repeats_effects_only_when_confirmed(project, looped, http_server):
    await project.run(looped, make_numbered_items(3))

    result = await resume_run(project, start="each/1/send", yes=True)

    assert (list_sent_numbers(http_server), get_json_values(result.output)) == (
        [0, 1, 2, 1, 2],
        make_numbered_items(3),
    )
    record = await project.record("last")
    assert [step.attempt for step in record.list_node_steps("prepare")] == [1, 1, 2]


@pytest.mark.parametrize("in_loop", [True, False])
async def test_items_that_moved_are_known_by_content_not_position(
    project, write_workflow, http_server, send, in_loop
):
    http_server.routes["/"] = make_rejecting_handler(2)
    writer = f"each: {{type: loop, nodes: {{send: {send}}}}}" if in_loop else f"each: {send}"
    file = write_workflow(writer + "\n")
    await project.run(file, make_numbered_items(4))
    edit_file(
        file, "  each:", "  turn: {type: code, config: {source: 'return items.reverse()'}}\n  each:"
    )

    result = await resume_run(project)

    assert (list_sent_numbers(http_server), get_json_values(result.output)) == (
        [0, 1, 2, 3, 2],
        make_numbered_items(4)[::-1],
    )


@pytest.mark.parametrize("in_loop", [True, False])
async def test_items_that_changed_after_a_write_make_it_ask(
    project, write_workflow, http_server, send, in_loop
):
    http_server.routes["/"] = make_rejecting_handler(1)
    writer = f"each: {{type: loop, nodes: {{send: {send}}}}}" if in_loop else f"each: {send}"
    file = write_workflow(writer + "\n")
    await project.run(file, make_numbered_items(2))
    edit_file(file, "  each:", "  more: {type: set, config: {fields: {n: =$json.n + 5}}}\n  each:")

    result = await resume_run(project)

    assert (result.error.kind, result.needs_decision, list_sent_numbers(http_server)) == (
        "needs-decision",
        True,
        [0, 1],
    )
    assert (await resume_run(project, yes=True)).status == "completed"


async def test_renamed_writer_resumes_without_a_question(project, looped, http_server):
    http_server.routes["/"] = make_rejecting_handler(1)
    await project.run(looped, make_numbered_items(2))
    edit_file(looped, "send:", "publish:")

    assert (await resume_run(project)).status == "completed"
    assert list_sent_numbers(http_server) == [0, 1, 1]
    assert "failed" not in (await get_step_statuses(project)).values()


async def test_a_given_variable_wins_over_what_finished_steps_had_set(project, write_workflow):
    file = write_workflow("""
        a: {type: vars, config: {set: {ok: false, other: 1}}}
        b: {type: set, config: {fields: {v: '=$vars.ok ? $vars.other : $json.no'}}}
    """)
    await project.run(file)

    assert get_json_values((await resume_run(project, variables={"ok": True})).output) == [{"v": 1}]


async def test_it_goes_on_inside_a_called_workflow_as_that_file_is_now(
    project, write_workflow, http_server, send
):
    sub = write_workflow(f"send: {send}\nafter: {{type: fail}}", "sub")
    await project.run(
        write_workflow("sub: {type: call, config: {workflow: sub.flow.yaml}}"),
        make_numbered_items(2),
    )
    edit_file(sub, "type: fail", "type: set")

    assert (
        get_json_values((await resume_run(project)).output),
        list_sent_numbers(http_server),
    ) == (
        make_numbered_items(2),
        [0, 1],
    )


@pytest.fixture
async def sent_by_rerun(project, write_workflow, http_server):
    http_server.routes["/"] = make_rejecting_handler(0)
    body = "{n: =$json.n, at: =Date.now(), luck: =Math.random()}"
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: {body}}}}}"
    )
    await project.run(file, make_numbered_items(1))
    prompt_request = await project.rerun(file, "send", by="operator")
    await project.rerun(file, "send", confirm=prompt_request.confirmation.token, by="operator")
    return file


async def test_the_write_of_a_confirmed_rerun_is_adopted(project, sent_by_rerun, http_server):
    result = await resume_run(project)

    assert (get_json_values(result.output), len(http_server.posted)) == ([http_server.posted[1]], 2)
    assert "confirmed by operator" in (await project.record("last")).step("send").messages.notes[0]


@pytest.mark.parametrize(("answer", "posts"), [("keep", 2), ("yes", 3)])
async def test_it_asks_if_the_request_changed_after_the_rerun(
    project, sent_by_rerun, http_server, answer, posts
):
    edit_file(sent_by_rerun, "{n:", "{more: 1, n:")

    assert (await resume_run(project)).needs_decision
    assert len(http_server.posted) == 2
    assert (await resume_run(project, **{answer: True})).status == "completed"
    assert len(http_server.posted) == posts


@pytest.mark.parametrize(("choice", "expected"), [("retry", [0, 1, 1, 2]), ("skip", [0, 1, 2])])
async def test_doubt_needs_a_choice(project, looped, http_server, choice, expected):
    http_server.routes["/"] = make_rejecting_handler(1, response=DISCONNECT)
    await project.run(looped, make_numbered_items(3))

    with pytest.raises(NeedsDecision, match="`each/1/send` item 0"):
        await project.resume("last", yes=True)

    assert (await resume_run(project, in_doubt=choice)).status == "completed"
    assert list_sent_numbers(http_server) == expected


async def test_two_owners_resuming_at_once_execute_the_run_once(
    project, project_directory, looped, http_server
):
    http_server.routes["/"] = make_rejecting_handler(0)
    run = (await project.run(looped, make_numbered_items(3))).run

    async with Project(project_directory) as other:
        tries = [resume_run(each, run) for each in (project, other, project, other)]
        results = await asyncio.gather(*tries, return_exceptions=True)

    assert sorted(type(result).__name__ for result in results) == ["Conflict"] * 3 + ["RunResult"]
    assert (list_sent_numbers(http_server), (await project.find_run(run)).attempt) == (
        [0, 0, 1, 2],
        2,
    )
