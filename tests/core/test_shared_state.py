"""`$state`, the `state` node, and `dedupe` with `across_runs`."""

import asyncio

import pytest

from dejarun import NeedsDecision, Project
from dejarun.exports import export_run, import_run
from dejarun.pins import make_pin
from dejarun.replay.recording import RecordingSource, build_recording
from tests.support.fake_http_server import Response
from tests.support.runs import (
    edit_file,
    get_json_values,
    resume_run,
    run_to_failure,
    run_to_output,
)
from tests.support.tools import REPOSITORY
from tests.test_docs import list_code_blocks

COUNT = "count: {type: state, config: {set: {n: '={{ ($state.n ?? 0) + 1 }}'}}}\n"
REPORT = "report: {type: set, config: {fields: {n: '={{ $state.n }}'}}}\n"
ASK = "ask: {type: approval}\n"
DEDUPE = "fresh: {type: dedupe, config: {by: id, across_runs: 1h}}\n"


@pytest.fixture
def charge(http_server):
    config = f"{{method: POST, url: '{http_server.url}/charge', json: '={{{{ $json }}}}'}}"
    return f"charge: {{type: http, config: {config}}}\n"


async def approve_run(project, run):
    return await (await project.decide(run, True)).result()


async def test_state_is_committed_only_when_the_run_completes(
    project, write_workflow, charge, http_server
):
    file = write_workflow(COUNT + REPORT + charge)
    assert await run_to_output(project, file) == [{"n": 1}]
    http_server.routes["/charge"] = Response(400)
    await run_to_failure(project, file)
    await run_to_failure(project, file)
    del http_server.routes["/charge"]
    assert get_json_values((await resume_run(project)).output) == [{"n": 2}]
    assert (await project.run(file, until="report")).status == "completed"
    assert await run_to_output(project, file) == [{"n": 3}]
    assert await run_to_output(project, write_workflow(COUNT + REPORT, "other")) == [{"n": 1}]


async def test_concurrent_updates_fail_and_resume_without_loss(project, write_workflow):
    file = write_workflow(COUNT + ASK + REPORT)
    first, second = await project.run(file), await project.run(file)
    assert (await approve_run(project, first.run)).status == "completed"
    error = (await approve_run(project, second.run)).error
    assert (error.kind, error.step, error.line) == ("state-conflict", "count", 3)
    assert (await project.find_run(second.run)).status == "failed"
    await resume_run(project, second.run)
    assert get_json_values((await approve_run(project, second.run)).output) == [{"n": 2}]


async def test_a_conflict_after_a_write_needs_a_decision(
    project, write_workflow, charge, http_server
):
    file = write_workflow(COUNT + REPORT + ASK + charge)
    runs = [(await project.run(file)).run for _ in range(2)]
    assert [(await approve_run(project, run)).status for run in runs] == ["completed", "failed"]
    with pytest.raises(NeedsDecision, match="would repeat 1 write"):
        await project.resume(runs[1])
    assert (await resume_run(project, runs[1], keep=True)).status == "completed"
    assert len(http_server.requests) == 2
    assert get_json_values((await project.run(file, until="report")).output) == [{"n": 2}]


async def test_updates_of_different_keys_do_not_conflict(project, write_workflow):
    file = write_workflow(
        "save: {type: state, config: {set: '={{ $json }}'}}\n"
        + ASK
        + "all: {type: set, config: {fields: {all: '={{ $state }}'}}}"
    )
    for result in [await project.run(file, {key: 1}) for key in "ab"]:
        assert (await approve_run(project, result.run)).status == "completed"
    last = await approve_run(project, (await project.run(file, {"a": None})).run)
    assert last.output[0].json["all"] == {"b": 1}


async def test_a_resume_keeps_the_updates_of_finished_iterations_and_calls(project, write_workflow):
    write_workflow(COUNT + REPORT, "inner")
    file = write_workflow("""
        each:
          type: loop
          config: {times: 3}
          nodes:
            inner: {type: call, config: {workflow: inner.flow.yaml}}
            check: {type: set, config: {fields: {x: '={{ $loop.index < 1 ? 1 : $json.no.x }}'}}}
    """)
    await run_to_failure(project, file)
    edit_file(file, "$json.no.x", "1")
    assert (await resume_run(project)).status == "completed"
    assert await run_to_output(project, file.with_name("inner.flow.yaml")) == [{"n": 4}]


async def test_concurrent_iterations_lose_no_update(project, write_workflow):
    file = write_workflow(
        "each:\n  type: loop\n  config: {times: 8, concurrency: 8}\n  nodes:\n    " + COUNT + REPORT
    )
    result = await project.run(file)
    while result.error:
        assert result.error.kind == "state-race"
        result = await resume_run(project)
    assert result.output[0].json == {"n": 8}


async def test_reruns_pins_and_imports_see_the_recorded_values(
    project, write_workflow, tmp_path_factory
):
    plain = "plain: {type: set, config: {fields: {m: 0}}}\n"
    file = write_workflow(COUNT + REPORT + plain)
    runs = [(await project.run(file)).run for _ in range(3)]
    assert (await project.rerun(file, "count", run=runs[1])).verdict == "same"
    assert (await project.rerun(file, "report", run=runs[1])).verdict == "same"
    edited = await project.rerun(
        file, "plain", run=runs[1], config="fields: {m: '={{ $state.n }}'}"
    )
    assert edited.outputs["main"][0].json["m"] == 2
    assert "$state.n" in (await make_pin(project, file, "report", run=runs[1])).fields
    assert await run_to_output(project, file) == [{"n": 4, "m": 0}]

    directory = tmp_path_factory.mktemp("copy")
    (directory / file.name).write_text(file.read_text())
    async with Project(directory) as other:
        await import_run(other, (await export_run(project, runs[1]))[1], "export")
        assert (await other.rerun(directory / file.name, "report")).verdict == "same"


async def test_environments_share_no_state_or_keys(project_directory, write_workflow):
    (project_directory / "dejarun.toml").write_text("[environments.a]\n[environments.b]\n")
    file = write_workflow(DEDUPE + COUNT + REPORT)
    for environment in ("a", "b", None):
        async with Project(project_directory, environment=environment) as project:
            assert await run_to_output(project, file, {"id": 1}) == [{"id": 1, "n": 1}]


async def test_state_has_a_size_limit(project, write_workflow):
    file = write_workflow("""big: {type: state, config: {set: {a: '={{ "x".repeat(2e6) }}'}}}""")
    assert "limits.state_bytes" in (await run_to_failure(project, file)).message


async def test_ten_orders_delivered_four_times_give_ten_charges(
    project, project_directory, write_workflow, charge, http_server
):
    file = write_workflow(DEDUPE + charge)
    async with Project(project_directory) as other:
        results = await asyncio.gather(
            *(each.run(file, {"id": id}) for id in range(10) for each in (project, other) * 2)
        )
    assert {result.status for result in results} == {"completed"}
    assert sorted(request.json["id"] for request in http_server.requests) == list(range(10))


async def test_a_failed_run_keeps_its_keys_for_its_resume(
    project, write_workflow, charge, http_server
):
    file = write_workflow(DEDUPE + charge)
    http_server.routes["/charge"] = Response(400)
    failed = await project.run(file, {"id": 1})
    del http_server.routes["/charge"]
    duplicate = await project.run(file, [{"id": 1.0}, {"id": "1"}, {"id": None}])
    assert get_json_values(duplicate.output) == [{"id": "1"}, {"id": None}]
    resumed = await resume_run(project, failed.run, start="fresh")
    assert get_json_values(resumed.output) == [{"id": 1}]
    for run in (failed.run, duplicate.run):
        assert (await project.rerun(file, "fresh", run=run)).verdict == "same"
    assert await run_to_output(project, file, {"id": None}) == [{"id": None}]


async def test_iterations_of_one_run_share_keys_across_a_resume(project, write_workflow):
    check = "check: {type: set, config: {fields: {x: '={{ $json.id == 2 ? $json.no.x : 1 }}'}}}"
    file = write_workflow(f"each:\n  type: loop\n  nodes:\n    {DEDUPE}    {check}")
    await run_to_failure(project, file, [{"id": id} for id in (1, 1, 2, 1, 2, 3)])
    edit_file(file, "$json.no.x", "1")
    assert [item.json["id"] for item in (await resume_run(project)).output] == [1, 2, 3]


async def test_reruns_partial_runs_and_expired_claims_block_no_item(project, write_workflow):
    file = write_workflow(DEDUPE + "after: {type: set, config: {fields: {}}}")
    await project.run(file, {"id": 1}, until="fresh")
    await project.rerun(file, "fresh", input={"id": 1})
    edit_file(file, "1h", "0.000001")
    for _ in range(2):
        assert await run_to_output(project, file, {"id": 1}) == [{"id": 1}]


async def test_replays_see_the_recorded_state_and_keys(
    project, write_workflow, charge, http_server
):
    file = write_workflow(DEDUPE + COUNT + REPORT + charge)
    runs = [(await project.run(file, {"id": id})).run for id in (1, 2, 1, 3)]
    draft = file.read_text().replace("$state.n }}", "$state.n * 1 }}")
    replayer = await project.create_replayer(file, draft=draft)
    edited = await project.create_replayer(file, draft=file.read_text().replace("+ 1", "+ 10"))
    for run in runs:
        record = await project.record(run)
        assert (await replayer.replay_run(record)).verdict == "same"
        recording = await build_recording(replayer.create_source(record))
        source = RecordingSource(recording, project.services.history.payloads)
        assert (await replayer.replay_run(source)).verdict == "same"
    result = await edited.replay_run(await project.record(runs[1]))
    assert (await result.steps["report"].load_outputs())["main"][0].json["n"] == 11
    context = await result.steps["report"].create_step_context()
    assert await context.load_state() == {"n": 11}
    assert len(http_server.requests) == 3
    assert await run_to_output(project, file, {"id": 4}) == [{"id": 4, "n": 4}]


async def test_the_examples_in_the_manual_pass_each_item_once(project, write_workflow):
    examples = list_code_blocks(REPOSITORY / "docs" / "state.md", "yaml")
    assert len(examples) == 2
    for _, text in examples:
        file = write_workflow(text)
        assert len(await run_to_output(project, file, [{"id": 1}, {"id": 2}])) == 2
        assert await run_to_output(project, file, [{"id": 2}, {"id": 3}]) == [{"id": 3}]
