"""Importing executions: files, identity, sub-executions, secrets and refusals."""

import json

import pytest

from dejarun import UsageError
from dejarun.exports import export_run, import_run
from dejarun.storage.codec import decode_stored
from dejarun_n8n.executions import import_executions, is_execution
from tests.n8n.execution_builder import ExecutionBuilder, build_loop_failure, replay_run


async def test_second_import_of_an_execution_changes_nothing(project):
    data = build_loop_failure().encode_json()

    first, second = [(await import_executions(project, [("a", data)]))[0] for _ in range(2)]

    assert (first.outcome, second.outcome, first.run) == ("imported", "known", second.run)
    assert (len(await project.runs()), len(project.list_workflow_files())) == (1, 1)


async def test_another_execution_keeps_the_edited_file(project):
    file, _ = await build_loop_failure().import_into(project)
    moved, edited = file.with_name("moved.flow.yaml"), file.read_text().replace(".trim()", "")
    file.unlink()
    moved.write_text(edited)

    second_file, record = await build_loop_failure(id="2").import_into(project)

    assert (second_file, moved.read_text()) == (moved, edited)
    assert ".trim()" in (await record.load_workflow()).source.text
    assert len(await project.runs("blog")) == 2


async def test_equal_ids_of_two_servers_are_two_runs(project):
    other = build_loop_failure()
    other.document["startedAt"] = "2027-01-15T07:00:00.000Z"

    records = [(await each.import_into(project))[1] for each in (build_loop_failure(), other)]

    assert records[0].id != records[1].id


def build_caller_and_callee():
    caller = ExecutionBuilder("caller", "4")
    caller.add_set("Prepare", "Start", name="ada")
    reference = {"workflowId": {"__rl": True, "mode": "id", "value": "id-callee"}}
    caller.add_node("Call", "executeWorkflow", 1.2, reference, "Prepare")
    caller.add_run("Prepare", "Start", [{"name": "ada"}])
    metadata = {"subExecution": {"executionId": "5", "workflowId": "id-callee"}}
    caller.add_run("Call", "Prepare", [{"saved": True}], metadata=metadata)
    trigger = "executeWorkflowTrigger", 1.1, {"inputSource": "passthrough"}
    callee = ExecutionBuilder("callee", "5", {"name": "ada"}, trigger=trigger)
    callee.add_post("Save", "Start", "http://127.0.0.1:9/people", "={{ $json }}")
    callee.add_run("Save", "Start", [{"saved": True}])
    callee.document["data"]["parentExecution"] = {"executionId": "4", "workflowId": "id-caller"}
    return caller, callee


@pytest.mark.parametrize("order", ["caller first", "callee first", "together"])
async def test_sub_execution_is_linked_in_any_order(project, order):
    caller, callee = build_caller_and_callee()
    if order == "together":
        page = {"data": [caller.document, callee.document], "nextCursor": None}
        await import_executions(project, [("page", json.dumps(page).encode())])
    for builder in (callee, caller) if order == "callee first" else (caller, callee):
        await builder.import_into(project)

    file, parent = await caller.import_into(project)
    _, child = await callee.import_into(project)

    assert [leg.notes for leg in child.legs[1:]] == [
        [f"Its parent execution 4 is run {parent.info.short_id}."]
    ]
    assert [leg.notes for leg in parent.legs[1:]] == [
        [f"Its sub-execution 5 is run {child.info.short_id}, which `call` started."]
    ]
    assert (parent.find_step_at("call/save") is None) == (order == "caller first")
    replay = await replay_run(project, file)
    assert (replay.verdict, replay.writes) == ("same", [])
    _, data = await export_run(project, parent.id)
    assert (await import_run(project, data, "export")).outcome == "known"


async def test_recomputed_file_reaches_the_steps_of_a_sub_execution(project):
    caller, callee = build_caller_and_callee()
    caller.nodes[1] |= {"type": "n8n-nodes-base.convertToFile", "typeVersion": 1.1}
    caller.nodes[1]["parameters"] = {"operation": "toText", "sourceProperty": "body.text"}
    caller.run_data["Start"][0]["data"]["main"][0][0]["json"]["body"] = {"text": "hello"}
    entry = {"id": "filesystem-v2:x", "mimeType": "text/plain", "fileName": "file.txt", "bytes": 5}
    for task in (caller.run_data["Prepare"][0], callee.run_data["Start"][0]):
        task["data"]["main"][0][0] |= {"json": {}, "binary": {"data": entry}}
    await callee.import_into(project)

    file, record = await caller.import_into(project)

    (item,) = await record.input(record.step("call/save"))
    assert await record.load_bytes(item.binary["data"]["id"]) == b"hello"
    assert (await replay_run(project, file)).verdict == "same"


async def test_sub_execution_of_another_server_is_not_linked(project):
    caller, callee = build_caller_and_callee()
    callee.document["startedAt"] = "2027-01-01T08:00:00.000Z"
    await callee.import_into(project)

    _, parent = await caller.import_into(project)

    assert len(parent.legs) == 1


async def test_secrets_stay_out_of_the_history(project):
    header, typed, password = "header0secret0value", "sk-" + "a1B2" * 8, "pw12"
    builder = ExecutionBuilder(headers={"authorization": f"Bearer {header}", "host": "example"})
    builder.add_set(
        "Copy",
        "Start",
        seen="={{ $json.headers.authorization }}",
        apiKey=typed,
        password=password,
        resume="={{ $execution.resumeUrl }}",
    )
    token = builder.document["data"]["resumeToken"]
    values = {"seen": f"Bearer {header}", "apiKey": typed, "password": password, "resume": token}
    builder.add_run("Copy", "Start", [values])
    builder.add_post("Send", "Copy", "http://127.0.0.1:9/", "={{ $json }}")
    request = {"uri": f"http://127.0.0.1:9/?key={typed}", "headers": {"X-Api-Key": "other0secret"}}
    builder.add_failure("Send", "Copy", description=typed, context={"request": request})

    file, record = await builder.import_into(project)

    history = project.services.history
    payloads = await history.payload_store.list_run_payloads(record.id)
    stored = repr([decode_stored(data, bytes) for data in payloads]) + file.read_text()
    stored += repr([await history.journal.read_entries(record.id), await record.effects()])
    assert "example" in stored
    assert [s for s in (header, typed, password, token, "other0secret") if s in stored] == []


def encode_edited(**changes):
    return json.dumps(build_loop_failure().document | changes).encode()


def encode_without_node(name):
    builder = build_loop_failure()
    del builder.run_data[name]
    return builder.encode_json()


REFUSALS = {
    "is damaged: Input data was truncated": build_loop_failure().encode_json()[:900],
    "is damaged: Expected `object": encode_edited(data={"resultData": {"runData": []}}),
    "is still running": encode_edited(status="running"),
    "is still waiting": encode_edited(status="waiting"),
    "has no data. Fetch it with": encode_edited(data=None),
    "has no data of any node": encode_edited(data={"resultData": {"runData": {}}}),
    "was redacted": encode_edited(data={"redactionInfo": {"isRedacted": True}}),
    "ignoreDataSizeLimit": encode_edited(dataTooLargeToDisplay=True),
    "which `runData` lacks": encode_without_node("Topics"),
    "has no nodes": encode_edited(workflowData={"nodes": []}),
    "nested too deeply": b'{"startedAt": ' + b"[" * 2_000_000,
}


@pytest.mark.parametrize("message", REFUSALS)
async def test_unusable_execution_is_refused(project, message):
    documents = [("good.json", ExecutionBuilder().encode_json()), ("bad.json", REFUSALS[message])]

    with pytest.raises(UsageError) as raised:
        await import_executions(project, documents)

    assert is_execution(REFUSALS[message])
    assert raised.value.message.startswith("bad.json") and message in raised.value.message
    assert (await project.runs(), project.list_workflow_files()) == ([], [])


def test_oversized_execution_is_refused(dejarun, project_directory):
    (project_directory / "dejarun.toml").write_text("[limits]\nimport_bytes = 1000")
    (project_directory / "a.json").write_bytes(build_loop_failure().encode_json())

    assert "limits.import_bytes" in dejarun("import", "a.json", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_saved_file_imports_in_any_encoding_with_half_an_emoji(project, encoding):
    text = ExecutionBuilder(body={"text": "\U0001f600 \ud83d"}).encode_json().decode()

    (imported,) = await import_executions(project, [("a.json", text.encode(encoding))])

    (item,) = await (await project.load_record(imported.run)).load_run_input()
    assert item.json["body"] == {"text": "\U0001f600 \ufffd"}


@pytest.mark.parametrize(("status", "expected"), [("canceled", "canceled"), ("crashed", "failed")])
async def test_interrupted_execution_keeps_its_status(project, status, expected):
    builder = ExecutionBuilder()
    builder.document["status"] = status

    assert (await builder.import_into(project))[1].info.status == expected
