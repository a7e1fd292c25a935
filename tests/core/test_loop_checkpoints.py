"""A resume skips a loop's finished iterations in bulk, and equals a run that never failed."""

import pytest

from dejarun.engine import loop_checkpoints
from dejarun.runs import journal_pages
from tests.support.fake_http_server import Response
from tests.support.runs import edit_file, get_json_values, make_numbered_items, resume_run

WORKFLOW = """
    variables: {total: 0, last: null, order: []}
    nodes:
      start: {type: manual}
      each:
        type: loop
        config: CONFIG
        nodes:
          count:
            type: vars
            config: {set: {total: '=$vars.total + $json.n'}}
          send:
            type: http
            config: {method: POST, url: 'URL', json: {n: =$json.n, index: =$loop.index}}
          next: {type: set, config: {fields: {n: '=$json.n + 1'}}}
      report:
        type: set
        config: {fields: {total: =$vars.total, next: "=$('next').item.json.n"}}
"""


def reject_once(http_server, *indexes):
    """Reject the first request of each iteration in `indexes`, and return the accepted bodies."""
    remaining, accepted = set(indexes), []

    def handle_request(request):
        if request.json["index"] in remaining:
            remaining.remove(request.json["index"])
            return Response(400, "rejected")
        accepted.append(request.json)
        return request.json

    http_server.routes["/"] = handle_request
    return accepted


@pytest.fixture(autouse=True)
def save_checkpoints_often(monkeypatch):
    monkeypatch.setattr(loop_checkpoints, "_SAVE_INTERVAL", 3)
    monkeypatch.setattr(loop_checkpoints, "_MIN_ITERATIONS", 1)


@pytest.fixture
def write_loop(write_workflow, http_server):
    return lambda config: write_workflow(
        WORKFLOW.replace("CONFIG", config).replace("URL", http_server.url)
    )


@pytest.mark.parametrize(
    ("config", "numbers"),
    [
        ("{}", range(10)),
        ("{}", [1] * 10),
        ("{batch: 2}", range(19)),
        ("{collect: last}", range(10)),
        ("{times: 10}", [1]),
        ("{while: '=$json.n < 10'}", [0]),
    ],
)
async def test_resumed_loop_equals_a_run_that_never_failed(
    project, write_loop, http_server, config, numbers
):
    file, items = write_loop(config), [{"n": n} for n in numbers]
    expected_requests = reject_once(http_server)
    expected = await project.run(file, items)
    assert expected.status == "completed", expected.error
    requests = reject_once(http_server, 4, 8)
    assert (await project.run(file, items)).status == "failed"
    assert "checkpoint" in (await project.record("last")).step("each").state
    assert (await resume_run(project, "last")).status == "failed"
    assert (await resume_run(project, "last")).output == expected.output
    assert requests == expected_requests


async def test_equal_items_keep_their_occurrence_numbers(project, write_workflow):
    file = write_workflow("""
        each: {type: loop, nodes: {edit: {type: set, config: {fields: {n: =$json.n}}}}}
    """)
    await project.run(file, [*make_numbered_items(30), {}, *make_numbered_items(30) * 2])
    edit_file(file, "=$json.n", "0")
    await resume_run(project, "last")
    iterations = (await project.record("last")).step_table.list_iterations("each")
    occurrences = [int(iteration.key.partition(".")[2]) for iteration in iterations]
    assert occurrences == [0] * 31 + [1] * 30 + [2] * 30


async def test_changed_batch_size_invalidates_the_checkpoint(project, write_workflow):
    file = write_workflow("""
        each:
          type: loop
          config: {batch: 1}
          nodes:
            edit: {type: set, config: {fields: {n: =$json.n, index: =$loop.index}}}
    """)
    await project.run(file, [*make_numbered_items(7), {}])
    edit_file(file, "batch: 1", "batch: 2")
    edit_file(file, "=$json.n", "'=$json.n ?? 7'")
    result = await resume_run(project, "last")
    assert get_json_values(result.output) == [{"n": n, "index": n // 2} for n in range(8)]


async def test_start_step_inside_the_checkpoint_invalidates_it(project, write_workflow):
    file = write_workflow("""
        each: {type: loop, nodes: {edit: {type: set, config: {fields: {n: =$json.n}}}}}
    """)
    await project.run(file, [*make_numbered_items(7), {}])
    edit_file(file, "=$json.n", "-1")
    result = await resume_run(project, "last", start="each/2/edit")
    assert [value["n"] for value in get_json_values(result.output)] == [0, 1] + [-1] * 6


async def test_resume_decodes_no_page_of_finished_iterations(project, write_workflow, monkeypatch):
    monkeypatch.setattr(loop_checkpoints, "_SAVE_INTERVAL", 1000)
    file = write_workflow("""
        each: {type: loop, nodes: {edit: {type: set, config: {fields: {n: =$json.n}}}}}
    """)
    await project.run(file, [*make_numbered_items(2500), *[{}] * 600])
    edit_file(file, "=$json.n", "'=$json.n ?? 0'")
    decoded_ids, unpack_entries = set(), journal_pages.unpack_entries

    def record_decoded_ids(data):
        entries = unpack_entries(data)
        decoded_ids.update(getattr(entry, "id", 0) for entry in entries)
        return entries

    monkeypatch.setattr(journal_pages, "unpack_entries", record_decoded_ids)
    result = await resume_run(project, "last")
    assert [value["n"] for value in get_json_values(result.output)] == [*range(2500), *[0] * 600]
    assert decoded_ids and decoded_ids.isdisjoint(range(1500, 3500))


@pytest.mark.parametrize("order", [("count", "send"), ("send", "count")])
async def test_stop_branch_loses_no_variable_update(project, write_workflow, http_server, order):
    nodes = {
        "count": """{type: vars, config: {set: {total: '=$vars.total + 1', last: =$loop.index,
              order: '=[...$vars.order, $loop.index]'}}}""",
        "send": f"""{{type: http, on_error: stop_branch, config: {{method: POST,
              url: '{http_server.url}', json: {{index: =$loop.index}}}}}}""",
    }
    file = write_workflow(f"""
    variables: {{total: 0, last: null, order: []}}
    nodes:
      start: {{type: manual}}
      each:
        type: loop
        config: {{collect: last}}
        nodes:
          {order[0]}: {nodes[order[0]]}
          {order[1]}: {nodes[order[1]]}
      gate:
        type: http
        config: {{method: POST, url: '{http_server.url}', json: {{index: -1}}}}
      report:
        type: set
        config: {{fields: {{total: =$vars.total, last: =$vars.last, order: =$vars.order}}}}
    """)
    requests = reject_once(http_server, 1, 3, -1)
    await project.run(file, make_numbered_items(6))
    assert (await resume_run(project, "last")).error.step == "gate"
    [report] = get_json_values((await resume_run(project, "last")).output)
    assert (report["total"], report["last"], report["order"]) == (6, 5, [*range(6)])
    assert [request["index"] for request in requests] == [0, 2, 4, 5, 1, 3, -1]


async def test_resume_keeps_the_assignment_of_a_retried_iteration(
    project, write_workflow, http_server
):
    file = write_workflow(f"""
    variables: {{total: 0}}
    nodes:
      start: {{type: manual}}
      each:
        type: loop
        retry: {{tries: 2, delay: 1ms}}
        nodes:
          count: {{type: vars, config: {{set: {{total: '=$vars.total + 1'}}}}}}
          fetch: {{type: http, config: {{url: '{http_server.url}'}}}}
    """)
    # Iteration 0 succeeds in its second try, and iteration 1 fails in both.
    statuses = iter([503, 200, 503, 503, 200])
    http_server.routes["/"] = lambda _: Response(next(statuses), "text")
    assert (await project.run(file, make_numbered_items(2))).status == "failed"
    record = await project.record("last")
    iteration = record.step("each/0")
    assert await record.variables(iteration) == {"total": 0}
    assert await record.variables(iteration, after=True) == {"total": 1}
