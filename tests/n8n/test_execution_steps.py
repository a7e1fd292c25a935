"""The node runs of an execution become steps with their inputs, ancestry and requests."""

import base64

from dejarun.exports import export_run, import_run
from dejarun_n8n.executions import evaluation
from tests.n8n.execution_builder import ExecutionBuilder, build_loop_failure, replay_run

LANGCHAIN = "@n8n/n8n-nodes-langchain"
URL = "http://127.0.0.1:9/posts"


def list_addresses(record):
    return [step.address for step in record.steps if step.status != "skipped"]


async def load_values(record, address, port="main"):
    return [item.json for item in (await record.outputs(record.step(address)))[port]]


async def assert_consistent(project, file, record, ignored_types=()):
    """Assert that the run is a valid export, and that each pure step re-runs as `same`."""
    _, data = await export_run(project, record.id)
    assert (await import_run(project, data, "export")).outcome == "known"
    for step in record.steps:
        if (
            step.effects == "pure"
            and step.seed
            and step.status == "completed"
            and step.type not in ("agent", "loop", *ignored_types)
        ):
            result = await project.rerun(file, f"{step.address}/", run=record.id)
            assert result.verdict == "same", (step.address, list(result.changes()), result.error)


async def test_batches_become_iterations_with_the_error(project):
    file, record = await build_loop_failure().import_into(project)

    iterations = [f"loop/{index}/{node}" for index in range(3) for node in ("title", "publish")]
    assert list_addresses(record) == ["start", "topics", "loop", *iterations]
    error = record.info.error
    assert (record.info.origin, record.info.status) == ("imported", "failed")
    assert (error.step, error.item, error.summary) == ("loop/2/publish", 0, "HTTP 422")
    assert error.details["request"]["body"] == {"title": None, "author": "a2"}
    assert record.step("loop").status == record.step("loop/2").status == "failed"
    assert [(effect.step, effect.state) for effect in await record.effects()] == [
        ("loop/0/publish", "done"),
        ("loop/1/publish", "done"),
    ]
    await assert_consistent(project, file, record)


async def test_ancestry_passes_through_the_done_output(project):
    builder = ExecutionBuilder()
    builder.add_items("Numbers", [{"n": "1"}, {"n": "2"}, {"n": "3"}])
    builder.add_node("Loop", "splitInBatches", 3, {"batchSize": 2}, "Numbers")
    builder.add_set("Body", ("Loop", 1), kind="x")
    builder.connect_nodes("Body", "Loop")
    builder.add_set("After", "Loop", n="={{ $('Numbers').item.json.n }}")
    for source, batch in (("Numbers", ["1", "2"]), ("Body", ["3"])):
        builder.add_run("Loop", source, [], [{"n": n} for n in batch])
        builder.add_run("Body", ("Loop", 1), [{"kind": "x"}] * len(batch))
    builder.add_run("Loop", "Body", [{"kind": "x"}] * 3, [])
    builder.add_run("After", "Loop", [{"n": n} for n in "123"])

    file, record = await builder.import_into(project)

    assert list_addresses(record)[2:] == ["loop", "loop/0/body", "loop/1/body", "after"]
    await assert_consistent(project, file, record)
    assert (await replay_run(project, file)).verdict == "same"


async def test_rounds_of_a_cycle_become_iterations(project):
    builder = ExecutionBuilder()
    builder.add_node("Poll", "httpRequest", 4.2, {"url": URL}, "Start")
    builder.add_node("Ready", "custom.check", 1, {}, "Poll")
    builder.connect_nodes(("Ready", 1), "Poll")
    builder.add_set("Finish", "Ready", state="={{ $json.state }}")
    for source, state in (("Start", "busy"), (("Ready", 1), "busy"), (("Ready", 1), "done")):
        builder.add_run("Poll", source, values := [{"state": state}])
        builder.add_run("Ready", "Poll", *([values, []] if state == "done" else [[], values]))
    builder.add_run("Finish", "Ready", [{"state": "done"}])

    file, record = await builder.import_into(project)

    assert [len(record.list_node_steps(node)) for node in ("poll", "ready", "finish")] == [3, 3, 1]
    await assert_consistent(project, file, record)
    replay = await replay_run(project, file, "$json.state }}", "$json.state + '!' }}")
    assert (replay.verdict, replay.unverified) == ("changed", [])


def build_two_edges():
    """Return an execution whose branches Left and Right are ready to feed one input."""
    builder = ExecutionBuilder()
    builder.add_items("Numbers", [{"n": "1"}, {"n": "2"}, {"n": "3"}])
    builder.add_node("Route", "custom.router", 1, {}, "Numbers")
    builder.add_run("Route", "Numbers", [{"n": "1"}, {"n": "3"}], [{"n": "2"}], parents=[0, 2, 1])
    return builder


async def test_runs_of_an_item_wise_node_become_one_step(project):
    builder = build_two_edges()
    builder.add_set("Join", "Route", n="={{ $('Numbers').item.json.n }}")
    builder.connect_nodes(("Route", 1), "Join")
    builder.add_run("Join", ("Route", 1), [{"n": "2"}])
    builder.add_run("Join", "Route", [{"n": "1"}, {"n": "3"}])

    file, record = await builder.import_into(project)

    assert await load_values(record, "join") == [{"n": "1"}, {"n": "3"}, {"n": "2"}]
    await assert_consistent(project, file, record)


def build_separate_runs():
    """`Start` also feeds `End`, so no loop can enclose the two runs of `Count`."""
    builder = build_two_edges()
    builder.add_code("Count", "Route", "return [{json: {count: $input.all().length}}]")
    builder.connect_nodes(("Route", 1), "Count")
    builder.add_set("Label", "Count", label="=n{{ $('Count').first().json.count }}")
    builder.add_set("End", "Label", status="done")
    builder.connect_nodes("Start", "End")
    builder.add_run("End", "Start", [{"status": "done"}])
    for output, count in ((0, 2), (1, 1)):
        builder.add_run("Count", ("Route", output), [{"count": count}])
        builder.add_run("Label", "Count", [{"label": f"n{count}"}])
        builder.add_run("End", "Label", [{"status": "done"}])
    return builder


async def test_runs_of_a_list_node_stay_separate_steps(project):
    file, record = await build_separate_runs().import_into(project)

    labels = [await load_values(record, step.address) for step in record.list_node_steps("label")]
    assert labels == [[{"label": "n2"}], [{"label": "n1"}]]
    await assert_consistent(project, file, record)


async def test_parallel_branches_become_iterations_in_any_order(project):
    builder = ExecutionBuilder()
    builder.add_set("Left", "Start", side="left")
    builder.add_set("Right", "Start", side="right")
    builder.add_code("List", "Left", "return [{json: {sides: items.map((i) => i.json.side)}}]")
    builder.connect_nodes("Right", "List")
    for name in ("Right", "Left"):
        builder.add_run(name, "Start", [{"side": name.lower()}])
        builder.add_run("List", name, [{"sides": [name.lower()]}])

    file, record = await builder.import_into(project)

    assert len(record.list_node_steps("list")) == 2
    await assert_consistent(project, file, record)
    assert (await replay_run(project, file)).verdict == "same"


async def test_error_output_is_the_error_port(project):
    builder = ExecutionBuilder()
    builder.add_items("Numbers", [{"n": 1}, {"n": 2}])
    builder.add_post("Send", "Numbers", URL, "={{ $json }}", onError="continueErrorOutput")
    builder.add_set("Report", ("Send", 1), n="=n{{ $('Numbers').item.json.n }}")
    failed = {"n": 2, "error": {"message": "Not found", "status": 404}}
    builder.add_run("Send", "Numbers", [{"ok": True}], [failed])
    builder.add_run("Report", ("Send", 1), [{"n": "n2"}])

    file, record = await builder.import_into(project)

    assert await load_values(record, "send", "error") == [failed]
    assert record.info.format_status() == "completed with failed items"
    assert [effect.state for effect in await record.effects()] == ["done"]
    await assert_consistent(project, file, record)


async def test_other_writes_of_a_failed_node_are_in_doubt(project):
    builder = ExecutionBuilder()
    builder.add_items("Numbers", [{"n": 1}, {"n": -2}, {"n": 3}])
    builder.add_post("Send", "Numbers", URL, "={{ {n: $json.n} }}")
    builder.add_failure("Send", "Numbers", item=1, httpCode="400")

    file, record = await builder.import_into(project)

    assert [(e.item, e.state) for e in await record.effects()] == [(0, "in-doubt"), (2, "in-doubt")]
    assert [failure.item for failure in (await replay_run(project, file)).failures] == [1]
    assert (await replay_run(project, file, "$json.n", "Math.abs($json.n)")).failures == []


async def test_replay_answers_unchanged_requests_from_the_record(project):
    builder = ExecutionBuilder(body={"id": "7"})
    builder.add_set("Prepare", "Start", id="={{ $json.body.id }}", remark="first")
    builder.add_node("Fetch", "httpRequest", 4.2, {"url": f"={URL}/{{{{ $json.id }}}}"}, "Prepare")
    builder.add_post("Send", "Fetch", URL, "={{ $json }}")
    builder.add_run("Prepare", "Start", [{"id": "7", "remark": "first"}])
    builder.add_run("Fetch", "Prepare", [{"row": 1}, {"row": 2}], parents=[0, 0])
    builder.add_run("Send", "Fetch", [{"saved": 1}, {"saved": 2}])
    file, _ = await builder.import_into(project)

    same_request = await replay_run(project, file, "first", "second")
    other_request = await replay_run(project, file, "$json.body.id", "'8'")

    assert (same_request.verdict, same_request.unverified) == ("same", [])
    assert other_request.unverified == ["fetch", "send"]


def build_opaque_execution():
    builder = ExecutionBuilder()
    builder.add_set("Remark", "Start", remark="first")
    builder.add_set("Prepare", "Remark", id="seven")
    builder.add_node("Lookup", "custom.crm", 1, {"field": "email"}, "Prepare")
    builder.add_set("Greet", "Lookup", text="=Hello {{ $json.name }}")
    builder.add_run("Remark", "Start", [{"remark": "first"}])
    builder.add_run("Prepare", "Remark", [{"id": "seven"}])
    builder.add_run("Lookup", "Prepare", [{"name": "Ada"}])
    builder.add_run("Greet", "Lookup", [{"text": "Hello Ada"}])
    return builder


async def test_opaque_output_is_used_while_input_and_config_are_unchanged(project):
    file, _ = await build_opaque_execution().import_into(project)

    downstream_edit = await replay_run(project, file, "Hello", "Hi")

    assert (downstream_edit.verdict, downstream_edit.unverified) == ("changed", [])
    assert (await replay_run(project, file, "first", "second")).verdict == "same"
    for old, new in (("seven", "eight"), ("email", "phone")):
        assert (await replay_run(project, file, old, new)).unverified == ["lookup", "greet"]


async def test_opaque_node_is_unverified_if_a_node_that_it_reads_changed(project):
    builder = build_opaque_execution()
    builder.nodes[3]["parameters"]["text"] = "={{ $('Remark').item.json.remark }}"
    file, _ = await builder.import_into(project)

    assert (await replay_run(project, file, "first", "second")).unverified == ["lookup", "greet"]


def add_model_run(builder, prompt, answer):
    response = {"generations": [[{"text": answer}]]}
    output = {"response": response, "tokenUsage": {"promptTokens": 9, "completionTokens": 2}}
    builder.add_run(
        "Model",
        "Agent",
        data={"ai_languageModel": [[{"json": output}]]},
        inputOverride={"ai_languageModel": [[{"json": {"messages": [prompt]}}]]},
    )


async def test_agent_has_a_turn_for_each_model_call(project):
    builder = ExecutionBuilder()
    parameters = {"promptType": "define", "text": "What is the stock?"}
    builder.add_node("Agent", f"{LANGCHAIN}.agent", 3, parameters, "Start")
    model = {"model": {"__rl": True, "mode": "id", "value": "mock"}}
    builder.add_node("Model", f"{LANGCHAIN}.lmChatOpenAi", 1.2, model)
    tool = {"toolDescription": "Stock", "url": f"={URL}/{{{{ $fromAI('sku') }}}}"}
    builder.add_node("Stock", "httpRequestTool", 4.2, tool)
    builder.connect_nodes("Model", "Agent", "ai_languageModel")
    builder.connect_nodes("Stock", "Agent", "ai_tool")
    add_model_run(builder, "Human: What is the stock?", "")
    builder.add_run(
        "Stock",
        "Agent",
        data={"ai_tool": [[{"json": {"count": 4}}]]},
        inputOverride={"ai_tool": [[{"json": {"sku": "a1"}}]]},
    )
    add_model_run(builder, "Human: What is the stock?\nAI: []\nTool: 4", "Four")
    builder.add_run("Agent", "Start", [{"output": "Four"}])

    file, record = await builder.import_into(project)

    turns = ["agent/0/agent_model", "agent/0/stock", "agent/1/agent_model"]
    assert list_addresses(record) == ["start", "agent", *turns]
    assert str(record.sum_usage()) == "2 model calls, 18 input and 4 output tokens"
    await assert_consistent(project, file, record)
    assert (await replay_run(project, file)).verdict == "same"
    assert (await replay_run(project, file, "the stock?", "left?")).unverified


async def import_file_reader(project, entry):
    builder = ExecutionBuilder()
    builder.run_data["Start"][0]["data"]["main"][0][0]["binary"] = {"data": entry}
    builder.add_node("Parse", "extractFromFile", 1, {"operation": "csv"}, "Start")
    builder.add_run("Parse", "Start", [{"n": "1"}])
    return await builder.import_into(project)


async def test_binary_data_without_content_keeps_its_metadata(project):
    entry = {"data": "filesystem-v2", "id": "filesystem-v2:x", "fileName": "a.csv", "bytes": 4}
    file, record = await import_file_reader(project, entry | {"mimeType": "text/csv"})

    (item,) = await record.input(record.step("parse"))
    result = await project.rerun(file, "parse")
    replay = await replay_run(project, file, "    name: Parse", "    name: Parse\n    timeout: 9")

    assert (item.binary["data"]["fileName"], item.binary["data"]["size"]) == ("a.csv", 4)
    assert not result.executed and "not its content" in " ".join(result.notes)
    assert replay.failures == []


async def test_inline_binary_data_keeps_its_content(project):
    entry = {"data": base64.b64encode(b"n\n1\n").decode(), "mimeType": "text/csv"}
    file, _ = await import_file_reader(project, entry)

    result = await project.rerun(file, "parse")

    assert (result.executed, result.verdict) == (True, "same")


async def test_evaluation_stops_at_its_time_limit(project, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_EVALUATION_SECONDS", 0.2)
    builder = ExecutionBuilder()
    builder.add_set("Spin", "Start", x="={{ (() => { while (true) {} })() }}")
    builder.add_run("Spin", "Start", [{"x": "1"}])

    _, record = await builder.import_into(project)

    assert await load_values(record, "spin") == [{"x": "1"}]
    assert "no swallowed errors until they are re-run" in record.legs[0].notes[1]
