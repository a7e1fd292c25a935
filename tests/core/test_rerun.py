"""Single re-runs: target selection, the sources of input and config, and confirmations."""

import asyncio

import pytest

from dejarun import Conflict, InvalidWorkflow, NoRecord, Project, reports
from tests.support.fake_http_server import Response
from tests.support.runs import edit_file, get_json_values, make_numbered_items

TOPICS = [{"topic": {"name": "a"}}, {"topic": {"title": "b"}}, {"topic": {"name": "c"}}]
FIXED = {"fields": {"title": "=$json.topic.name ?? $json.topic.title"}, "keep": False}


@pytest.fixture
async def failed(project, write_workflow):
    file = write_workflow("""
        variables: {suffix: '!', given: none}
        nodes:
          start: {type: manual}
          each:
            type: loop
            nodes:
              count: {type: set, config: {fields: {at: =$loop.index}}}
              title: {type: set, config: {keep: false, fields: {title: =$json.topic.name}}}
              last: {type: set}
    """)
    await project.run(file, TOPICS, variables={"given": "by the run"})
    return file


@pytest.mark.parametrize(
    ("step", "config", "address", "verdict"),
    [
        ("title", None, "each/1/title", "still-failing"),
        ("title", FIXED, "each/1/title", "fixed"),
        ("each/0/title", FIXED, "each/0/title", "same"),
        ("each/0/title", {"fields": {"title": "x"}}, "each/0/title", "changed"),
        ("each/0/title", "fields:\n  title: =$json.nothing", "each/0/title", "broken"),
        ("count", None, "each/1/count", "same"),
        ("each", None, "each", "same"),
        ("each", {"batch": 2}, "each", "changed"),
    ],
)
async def test_verdict(project, failed, step, config, address, verdict):
    result = await project.rerun(failed, step, config=config)

    assert (result.step, result.verdict) == (address, verdict)


async def test_the_diff_is_value_by_value(project, failed):
    result = await project.rerun(
        failed, "each/0/count", config={"fields": {"at": False}, "remove": "topic"}
    )

    assert reports.serialize_rerun_result(result)["changes"] == [
        {"path": "main[0].topic", "kind": "removed", "before": {"name": "a"}, "after": None},
        {"path": "main[0].at", "kind": "changed", "before": 0, "after": False},
    ]


async def test_the_draft_reads_what_the_old_config_never_read(project, failed):
    reads = "=[$('count').item.json.at, $('start').all().length, $vars.suffix, $vars.given, $loop.count]"
    draft = failed.read_text().replace("suffix: '!', given: none", "suffix: '?', given: draft")

    result = await project.rerun(failed, "title", draft=draft, config={"fields": {"v": reads}})

    assert result.outputs["main"][0].json["v"] == [1, 3, "?", "by the run", 3]


async def test_a_rerun_reads_only_the_run_that_it_names(project, failed):
    first = (await project.find_run("last")).id
    await project.run(failed, [{"topic": {"name": "newer"}}])
    config = {"keep": False, "fields": {"v": "=$('start').first().json.topic.name"}}

    named = await project.rerun(failed, "title", run=first[:8], config=config)
    latest = await project.rerun(failed, "title", config=config)

    assert (named.run, get_json_values(named.outputs["main"])) == (first, [{"v": "a"}])
    assert get_json_values(latest.outputs["main"]) == [{"v": "newer"}]


async def test_errors_elsewhere_do_not_block_but_a_deleted_node_cannot_be_read(project, failed):
    text = failed.read_text()
    elsewhere = text.replace("last: {type: set}", "last: {type: sett}\n      oops: [")
    gone = text.replace("count:", "renamed:").replace("=$json.topic.name", "\"=$('count').item\"")

    assert (await project.rerun(failed, "each/0/title", draft=elsewhere)).verdict == "same"
    with pytest.raises(InvalidWorkflow, match="no node `count`"):
        await project.rerun(failed, "title", draft=gone)


async def test_other_wiring_keeps_the_recorded_input_and_says_so(project, failed):
    edit_file(failed, "last: {type: set}", "last: {type: set, from: [count, title]}")

    result = await project.rerun(failed, "each/0/last")

    assert (result.verdict, "wires this node differently" in result.notes[0]) == ("same", True)


async def test_a_new_node_takes_the_output_of_its_from_in_the_failed_iteration(project, failed):
    edit_file(
        failed,
        "      title: {type",
        "      fresh: {type: set, config: {remove: topic}}\n      title: {type",
    )

    result = await project.rerun(failed, "fresh")

    assert (result.step, result.verdict, get_json_values(result.outputs["main"])) == (
        "each/1/fresh",
        "new",
        [{"at": 1}],
    )


async def test_supplied_input_needs_no_run(project, write_workflow, project_directory):
    file = write_workflow("a: {type: set, config: {fields: {m: =$json.n + 1}}}")
    with pytest.raises(NoRecord):
        await project.rerun(file, "a")

    result = await project.rerun(file, "a", input={"n": 1})

    assert (result.run, result.verdict, get_json_values(result.outputs["main"])) == (
        None,
        "new",
        [{"n": 1, "m": 2}],
    )
    assert not (project_directory / ".dejarun").exists()


async def test_a_step_of_a_called_workflow_is_reached_from_either_file(project, write_workflow):
    sub = write_workflow("inner: {type: set, config: {fields: {m: =$json.no}}}", "sub")
    file = write_workflow(
        "inner: {type: set}\nsub: {type: call, config: {workflow: sub.flow.yaml}}"
    )
    await project.run(file, {"n": 1})
    edit_file(sub, "$json.no", "$json.n")

    for result in await project.rerun(sub, "inner"), await project.rerun(file, "sub/inner"):
        assert (result.step, result.verdict) == ("sub/inner", "fixed")


async def test_a_read_runs_and_says_that_it_was_live(project, write_workflow, http_server):
    file = write_workflow(f"get: {{type: http, config: {{url: '{http_server.url}'}}}}")
    await project.run(file)
    http_server.routes["/"] = {"now": "different"}

    live, preview = (
        await project.rerun(file, "get"),
        await project.preview(await project.target(file, "get")),
    )

    assert (live.verdict, "read live" in live.notes[0]) == ("changed", True)
    assert (preview.verdict, preview.executed, len(http_server.requests)) == ("same", False, 2)


@pytest.fixture
async def half_sent(project, write_workflow, http_server):
    """Items 0 and 1 were sent, 2 was refused, and 3 was not reached."""
    http_server.routes["/"] = lambda request: (
        Response(400, "no") if request.json["n"] == 2 else request.json
    )
    file = write_workflow(f"""
        send:
          type: http
          config:
            method: POST
            url: {http_server.url}
            json: {{n: =$json.n, at: =Date.now(), luck: =Math.random()}}
    """)
    await project.run(file, make_numbered_items(4))
    http_server.routes.clear()
    http_server.requests.clear()
    return file


async def test_a_write_asks_and_then_sends_exactly_what_was_shown(project, half_sent, http_server):
    prompt_request = await project.rerun(half_sent, "send")
    assert (prompt_request.status, prompt_request.confirmation.node, http_server.requests) == (
        "needs-confirmation",
        "send",
        [],
    )

    sent = await project.rerun(half_sent, "send", confirm=prompt_request.confirmation.token)

    assert http_server.posted == [
        request["json"] for request in prompt_request.confirmation.requests
    ]
    assert [json["n"] for json in http_server.posted] == [2, 3]
    assert (sent.verdict, [json["n"] for json in get_json_values(sent.outputs["main"])]) == (
        "fixed",
        [0, 1, 2, 3],
    )


async def test_resend_covers_every_item_and_says_which_are_repeats(project, half_sent):
    confirmation = (await project.rerun(half_sent, "send", resend=True)).confirmation

    assert (len(confirmation.requests), confirmation.repeats) == (4, 2)


async def test_not_twice_by_a_double_click(project, half_sent, http_server):
    tokens = [(await project.rerun(half_sent, "send")).confirmation.token for _ in range(2)]

    clicks = [project.rerun(half_sent, "send", confirm=token) for token in tokens * 2]
    await asyncio.gather(*clicks, return_exceptions=True)
    again = await project.rerun(half_sent, "send")

    assert sorted(json["n"] for json in http_server.posted) == [2, 3]
    assert (again.confirmation, again.status) == (None, "completed")


async def test_after_a_rerun_has_sent_all_another_request_is_asked_about_as_a_repeat(
    project, half_sent
):
    await project.rerun(
        half_sent, "send", confirm=(await project.rerun(half_sent, "send")).confirmation.token
    )
    edit_file(half_sent, "{n:", "{more: 1, n:")

    confirmation = (await project.rerun(half_sent, "send")).confirmation

    assert confirmation.repeats == len(confirmation.requests) > 0


@pytest.mark.parametrize("why", ["changed", "stranger", "declined", "expired"])
async def test_a_confirmation_is_void(project_directory, half_sent, http_server, why):
    (project_directory / "dejarun.toml").write_text(
        f"[limits]\nconfirmation_seconds = {0 if why == 'expired' else 60}"
    )
    async with Project(project_directory) as project:
        token = (await project.rerun(half_sent, "send", by="a")).confirmation.token
        if why == "changed":
            edit_file(half_sent, "{n:", "{more: 1, n:")
        if why == "declined":
            assert await project.decline_confirmation(token, by="a")

        with pytest.raises(Conflict, match="Nothing was sent"):
            await project.rerun(
                half_sent, "send", confirm=token, by="b" if why == "stranger" else "a"
            )

    assert http_server.requests == []


@pytest.mark.parametrize(
    ("recorded", "draft", "asks"),
    [
        ("config: {method: POST, ", "config: {method: GET, ", True),
        ("config: {method: GET, ", "config: {method: POST, ", True),
        ("side_effects: true, config: {", "side_effects: true, config: {", True),
        (
            "side_effects: false, config: {method: POST, ",
            "side_effects: false, config: {method: POST, ",
            False,
        ),
    ],
)
async def test_a_rerun_goes_by_the_stricter_of_record_and_draft(
    project, write_workflow, http_server, recorded, draft, asks
):
    file = write_workflow(f"a: {{type: http, {recorded}url: '{http_server.url}'}}}}")
    await project.run(file)

    result = await project.rerun(file, "a", draft=file.read_text().replace(recorded, draft))

    assert (result.confirmation is not None, len(http_server.requests)) == (asks, 1 if asks else 2)


async def test_a_pure_steps_resolved_config_is_derived_from_the_record(project, failed):
    edit_file(failed, "=$loop.index", "=99")
    record = await project.record("last")

    assert await project.resolved_config(record, record.step("each/1/count")) == [
        {"fields": {"at": 1}}
    ]
