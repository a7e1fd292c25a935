"""A resume, a retry and a re-run recognize completed writes after edits."""

import pytest

from dejarun import NeedsDecision, UsageError
from tests.support.fake_http_server import DISCONNECT, Response
from tests.support.runs import (
    edit_file,
    get_json_values,
    make_numbered_items,
    resume_run,
    run_to_failure,
    run_to_output,
)


@pytest.fixture
def post(http_server):
    return f"{{type: http, config: {{method: POST, url: '{http_server.url}/a', json: {{n: =$json.n}}}}}}"


@pytest.fixture
def accepted(http_server):
    """The `n` of each accepted POST to `/a`. The third request is refused."""
    values = []

    def handle_request(request):
        if len(http_server.requests) == 3:
            return Response(500, "refused")
        values.append(request.json["n"])
        return request.json

    http_server.routes["/a"] = handle_request
    return values


async def get_question_kind(project):
    """Resume until a step raises a question, and return its kind."""
    result = await resume_run(project)
    assert result.needs_decision, result
    return result.error.details["question"]["kind"]


LAYOUTS = [
    "send: POST",
    "publish: POST",
    "each: {type: loop, nodes: {send: POST}}",
    "each: {type: loop, nodes: {publish: POST}}",
    "each: {type: loop, config: {batch: 3}, nodes: {send: POST}}",
    "send: {type: call, config: {workflow: sub.flow.yaml}}",
    "each: {type: call, config: {workflow: sub.flow.yaml}}",
]


@pytest.mark.parametrize("after", LAYOUTS)
@pytest.mark.parametrize("before", [LAYOUTS[0], LAYOUTS[2], LAYOUTS[5]])
async def test_moved_writer_sends_each_identical_item_once(
    project, write_workflow, post, accepted, before, after
):
    items = [{"n": n} for n in (7, 7, 7, 8)]
    write_workflow(f"send: {post}", "sub")
    await run_to_failure(project, write_workflow(before.replace("POST", post)), items)
    write_workflow(after.replace("POST", post))

    result = await resume_run(project)

    assert (result.status, get_json_values(result.output), accepted) == (
        "completed",
        items,
        [7, 7, 7, 8],
    )
    assert await project.services.history.effects.count_done(result.run) == 4


async def test_reused_id_sends_the_new_node_and_adopts_the_old(
    project, write_workflow, http_server, post, accepted
):
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(3))
    write_workflow(f"send: {post.replace('/a', '/b')}\npublish: {post}")

    assert (await resume_run(project)).status == "completed"
    assert accepted == [0, 1, 2]
    assert [
        request.json for request in http_server.requests if request.path == "/b"
    ] == make_numbered_items(3)


async def test_renaming_a_finished_writer_asks_nothing(project, write_workflow, http_server, post):
    file = write_workflow(f"first: {post}\nsecond: {post}\nlast: {{type: fail}}")
    await run_to_failure(project, file, make_numbered_items(1))
    edit_file(file, "first:", "charge:")
    edit_file(file, "type: fail", "type: set")

    assert ((await resume_run(project)).status, len(http_server.posted)) == ("completed", 2)


async def test_skipped_write_stays_skipped_after_a_rename(
    project, write_workflow, http_server, post
):
    http_server.routes["/a"] = lambda request: (
        DISCONNECT if request.json["n"] == 0 else request.json
    )
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(2))
    write_workflow(f"publish: {post}")

    assert (await resume_run(project, in_doubt="skip")).status == "completed"
    assert http_server.posted == make_numbered_items(2)


async def test_renamed_writer_with_step_key_asks(project, write_workflow, post, accepted):
    post = post.replace("{n:", "{key: =$step.key, n:")
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(3))
    write_workflow(f"publish: {post}")

    assert await get_question_kind(project) == "request-changed"
    assert ((await resume_run(project, keep=True)).status, accepted) == ("completed", [0, 1, 2])


async def test_new_node_with_the_request_of_a_later_node_asks(
    project, write_workflow, post, accepted
):
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(3))
    write_workflow(f"copy: {post}\nsend: {post}")

    assert (await get_question_kind(project), accepted) == ("ambiguous-write", [0, 1])
    assert (await resume_run(project, yes=True)).status == "completed"
    assert accepted == [0, 1, 0, 1, 2, 2]


async def test_keep_does_not_give_a_write_to_an_unrelated_node(
    project, write_workflow, http_server, post, accepted
):
    other = post.replace("/a", "/b")
    await run_to_failure(
        project,
        write_workflow(f"each: {{type: loop, nodes: {{send: {post}}}}}\nlog: {other}"),
        make_numbered_items(3),
    )
    write_workflow(
        f"each: {{type: loop, config: {{batch: 3}}, nodes: {{log: {other}, send: {post}}}}}"
    )

    assert ((await resume_run(project, keep=True)).status, accepted) == ("completed", [0, 1, 2])
    assert [
        request.json for request in http_server.requests if request.path == "/b"
    ] == make_numbered_items(3)


@pytest.mark.parametrize("answer", ["yes", "undo"])
async def test_batch_write_split_by_a_loop_asks(project, project_directory, write_workflow, answer):
    save = "{type: file.write, config: {path: out.jsonl, append: true}}"
    await run_to_failure(
        project, write_workflow(f"save: {save}\nlast: {{type: fail}}"), make_numbered_items(3)
    )
    write_workflow(f"each: {{type: loop, nodes: {{append: {save}}}}}\nlast: {{type: set}}")

    result = await resume_run(project, keep=True)
    assert result.error.details["question"]["kind"] == "items-changed"
    if answer == "undo":
        write_workflow(f"save: {save}\nlast: {{type: set}}")

    assert (await resume_run(project, yes=answer == "yes")).status == "completed"
    line_count = len((project_directory / "out.jsonl").read_text().splitlines())
    assert line_count == {"yes": 6, "undo": 3}[answer]


async def test_writer_replaced_by_another_type_asks(project, write_workflow, post, accepted):
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(3))
    write_workflow("send: {type: file.write, config: {path: out.json}}")

    with pytest.raises(NeedsDecision, match="`send` wrote in this run"):
        await project.resume("last")


@pytest.mark.parametrize(("answer", "expected"), [("keep", [2]), ("yes", [0, 1, 2])])
@pytest.mark.parametrize(("old", "new"), [("path: a", "path: b"), ("{{ $vars.path }}", "b")])
async def test_edited_destination_asks(
    project, write_workflow, http_server, post, accepted, old, new, answer, expected
):
    post = post.replace("/a", "/{{ $vars.path }}")
    file = write_workflow(
        f"variables: {{path: a}}\nnodes:\n  start: {{type: manual}}\n  send: {post}"
    )
    await run_to_failure(project, file, make_numbered_items(3))
    edit_file(file, old, new)

    assert (await get_question_kind(project), len(http_server.requests)) == (
        "destination-changed",
        3,
    )
    assert (await resume_run(project, **{answer: True})).status == "completed"
    assert [request.json["n"] for request in http_server.requests[3:]] == expected


async def test_edited_body_keeps_completed_writes(project, write_workflow, post, accepted):
    file = write_workflow(f"send: {post}")
    await run_to_failure(project, file, make_numbered_items(3))
    edit_file(file, "{n:", "{extra: 1, n:")

    assert ((await resume_run(project)).status, accepted) == ("completed", [0, 1, 2])


MODULE = """
export async function execute() {
  for (const n of [1, 2, 3]) {
    const headers = {"Content-Type": "application/json"}
    const reply = await fetch("URL/a", {method: "POST", headers, body: JSON.stringify({n})})
    if (!reply.ok) throw new Error("refused")
  }
  return {}
}
"""


async def test_edited_module_is_matched_by_request(
    project, project_directory, write_workflow, http_server, accepted
):
    (module := project_directory / "send.js").write_text(MODULE.replace("URL", http_server.url))
    await run_to_failure(project, write_workflow("send: {type: ./send.js}"))
    edit_file(module, "[1, 2, 3]", "[0, 2, 1, 3]")

    assert await get_question_kind(project) == "request-changed"
    assert ((await resume_run(project, yes=True)).status, accepted) == ("completed", [1, 2, 0, 3])


async def test_renamed_module_node_adopts_its_writes(
    project, project_directory, write_workflow, http_server, accepted
):
    (project_directory / "send.js").write_text(MODULE.replace("URL", http_server.url))
    await run_to_failure(project, write_workflow("send: {type: ./send.js}"))
    write_workflow("publish: {type: ./send.js}")

    assert ((await resume_run(project)).status, accepted) == ("completed", [1, 2, 3])


async def test_moved_file_is_found_by_name(
    project, project_directory, write_workflow, post, accepted
):
    file = write_workflow(f"name: orders\nnodes:\n  start: {{type: manual}}\n  send: {post}")
    await run_to_failure(project, file, make_numbered_items(3))
    moved = file.rename(project_directory / "moved.flow.yaml")
    (duplicate := project_directory / "copy.flow.yaml").write_text(moved.read_text())
    with pytest.raises(UsageError, match="several workflows are named `orders`"):
        await project.resume("last")
    duplicate.unlink()
    moved.write_text(moved.read_text() + "\n  review: {type: approval}")

    result = await resume_run(project)
    approved = await (await project.decide(result.run, True)).result()

    assert (result.status, approved.status, accepted) == ("paused", "completed", [0, 1, 2])
    assert (await project.find_run("last")).file == "moved.flow.yaml"
    assert (await project.record("last", attempt=1)).get_snapshot().file == "main.flow.yaml"


@pytest.mark.parametrize("block", ["call", "loop"])
async def test_retry_of_a_block_repeats_no_finished_iteration(
    project, write_workflow, post, accepted, block
):
    inner_loop = f"""
              each:
                type: loop
                nodes:
                  tally: {{type: vars, config: {{set: {{total: =$vars.total + 1}}}}}}
                  stamp: {{type: set, config: {{fields: {{at: =Math.random() + Date.now()}}}}}}
                  send: {post}
              report: {{type: set, config: {{fields: {{total: =$vars.total}}}}}}"""
    header = "\n        variables: {total: 0}\n        nodes:\n"
    write_workflow(f"{header}              start: {{type: manual}}{inner_loop}", "sub")
    config = "{workflow: sub.flow.yaml}" if block == "call" else "{batch: 9}\n            nodes:"
    file = write_workflow(f"""{header}
          start: {{type: manual}}
          outer:
            type: {block}
            retry: {{delay: 0}}
            config: {config}{inner_loop if block == "loop" else ""}
    """)

    output = await run_to_output(project, file, make_numbered_items(4))

    assert (accepted, output[-1]["total"]) == ([0, 1, 2, 3], 4)


@pytest.mark.parametrize("block", ["call", "loop"])
async def test_retry_does_not_reapply_the_updates_of_a_later_iteration(
    project, write_workflow, post, accepted, block
):
    """With `stop_branch`, iteration 3 finishes in the first try and iteration 2 in the second."""
    send = post.replace("config:", "on_error: stop_branch, config:")
    summary = "{type: vars, config: {set: {total: =$vars.total + 1}}}"
    nodes = (
        f"each: {{type: loop, nodes: {{send: {send}, tally: {summary}}}}}, "
        "report: {type: set, config: {fields: {total: =$vars.total}}}"
    )
    template = "variables: {total: 0}\nnodes: {start: {type: manual}, NODES}"
    write_workflow(template.replace("NODES", nodes), "sub")
    keys = {"call": "config: {workflow: sub.flow.yaml}", "loop": "config: {batch: 9}, nodes: {N}"}
    outer = f"outer: {{type: {block}, retry: {{delay: 0}}, {keys[block].replace('N', nodes)}}}"

    output = await run_to_output(
        project, write_workflow(template.replace("NODES", outer)), make_numbered_items(4)
    )

    assert (accepted, output[-1]["total"]) == ([0, 1, 3, 2], 4)


@pytest.mark.parametrize("on_error", ["continue", "route"])
async def test_rerun_sends_only_the_items_that_on_error_passed(
    project, write_workflow, post, accepted, on_error
):
    file = write_workflow("send: " + post.replace("config:", f"on_error: {on_error}, config:"))
    await run_to_output(project, file, make_numbered_items(4))

    confirmation = (await project.rerun(file, "send")).confirmation
    await project.rerun(file, "send", confirm=confirmation.token)

    assert (confirmation.repeats, accepted) == (0, [0, 1, 3, 2])
    assert (await project.rerun(file, "send")).confirmation is None
    assert (await project.rerun(file, "send", resend=True)).confirmation.repeats == 4


async def test_rerun_of_a_renamed_writer_sends_only_unsent_items(
    project, write_workflow, post, accepted
):
    await run_to_failure(project, write_workflow(f"send: {post}"), make_numbered_items(4))
    file = write_workflow(f"publish: {post}")

    confirmation = (await project.rerun(file, "publish")).confirmation
    await project.rerun(file, "publish", confirm=confirmation.token)

    assert ((await resume_run(project)).status, accepted) == ("completed", [0, 1, 2, 3])
