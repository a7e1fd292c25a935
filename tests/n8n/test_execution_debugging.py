"""The tools for a recorded run work on an imported execution, and none of them sends a request."""

import pytest

from dejarun import Conflict
from dejarun.inspection import build_run_graph
from dejarun.pins import make_run_pin
from tests.n8n.execution_builder import (
    ExecutionBuilder,
    build_authenticated_failure,
    build_loop_failure,
    replay_run,
)

BROKEN, FIXED = "$json.topic.name.trim()", "($json.topic.name ?? $json.topic.title).trim()"


def test_commands_lead_from_the_import_to_the_fix(dejarun, project_directory, http_server):
    execution = build_loop_failure(f"{http_server.url}/posts").encode_json().decode()

    output = dejarun("import", "-", "-o", "posts.flow.yaml", input=execution)
    report = dejarun("import", "-", "--json", input=execution)
    file = project_directory / report["file"]
    file.write_text(file.read_text().replace(BROKEN, FIXED))

    assert "loop/2/publish failed" in output
    assert "likely cause: loop/2/title swallowed an error" in output
    assert (file.name, report["nodes"]["Title"], report["opaque"]) == (
        "posts.flow.yaml",
        "title",
        [],
    )
    assert [p["node"] for p in report["problems"] if p["code"] == "swallowed-error"] == ["title"]
    assert "Clock" in dejarun("rerun", file.name, "title") and "Clock" in dejarun(
        "replay", file.name
    )
    assert "sends no request" in dejarun("rerun", file.name, "publish", "--yes", status=1)
    assert "resume" not in dejarun("replay", file.name)
    assert "imported" in dejarun("resume", report["run"], status=2)
    assert http_server.requests == []


async def test_only_the_failed_item_has_a_swallowed_error(project):
    _, record = await build_loop_failure().import_into(project)

    assert [error.step for error in record.list_swallowed_errors()] == ["loop/2/title"]
    assert [step.address for step in record.steps if step.messages] == ["loop/2/title"]


async def test_replay_shows_the_fix(project):
    file, _ = await build_loop_failure().import_into(project)

    fixed = await replay_run(project, file, BROKEN, FIXED)
    hidden = await replay_run(project, file, BROKEN, "$json.topic.name?.trim()")

    assert (fixed.verdict, hidden.verdict) == ("fixed", "still-failing")
    assert [write.step for write in fixed.writes] == ["loop/2/publish", "loop/3/publish"]
    assert "Clock" in str(fixed.writes[0].request)


async def test_rerun_sends_neither_a_read_nor_a_write(project, http_server):
    builder = ExecutionBuilder()
    builder.add_node("Fetch", "httpRequest", 4.2, {"url": http_server.url}, "Start")
    builder.add_post("Send", "Fetch", http_server.url, "={{ $json }}")
    builder.add_run("Fetch", "Start", [{"id": 1}])
    builder.add_run("Send", "Fetch", [{}])
    file, record = await builder.import_into(project)

    for node in ("fetch", "send"):
        result = await project.rerun(file, node)
        assert (result.executed, result.confirmation, result.verdict) == (False, None, "same")
    with pytest.raises(Conflict, match="sends no request"):
        await project.rerun(file, "send", confirm="token")
    with pytest.raises(Conflict, match="imported"):
        await project.resume(record.id, start="send", yes=True)
    assert http_server.requests == []


async def test_run_pin_has_the_output_of_an_opaque_node(project):
    builder = ExecutionBuilder()
    builder.add_node("Lookup", "custom.crm", 1, {}, "Start")
    builder.add_post("Send", "Lookup", "http://127.0.0.1:9/", "={{ $json }}")
    builder.add_run("Lookup", "Start", [{"name": "Ada"}])
    builder.add_run("Send", "Lookup", [{}])
    file, _ = await builder.import_into(project)

    pin = await make_run_pin(project, file)

    assert pin.notes == ["It holds 1 input item and 2 responses, and expects 1 write."]


async def test_run_graph_selects_the_failed_iteration(project):
    _, record = await build_loop_failure().import_into(project)

    loop = (await build_run_graph(record))[-1]

    assert (loop.iterations.selected, loop.iterations.count) == (2, 4)
    assert [child.step.status for child in loop.children] == ["completed", "failed"]


def test_rerun_needs_no_value_of_an_n8n_credential(dejarun):
    dejarun("import", "-", input=build_authenticated_failure().encode_json().decode())

    output = dejarun("rerun", "blog.flow.yaml", "publish", status=1)

    assert "sends no request" in output and "has no value" not in output
