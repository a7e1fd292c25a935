"""Executions that a real n8n recorded re-run, replay and run again with n8n's results."""

import json

import pytest

from dejarun.fixes.search import find_verified_fix
from dejarun_n8n.conversion import convert_workflow
from dejarun_n8n.executions import import_executions
from tests.n8n.recordings import FIXTURES_DIRECTORY, PLACEHOLDER_URL, ShopServer

NAMES = sorted(
    file.name.partition(".")[0]
    for file in FIXTURES_DIRECTORY.glob("*.execution.json")
    if "-child" not in file.name
)


async def import_recording(project, name, url=PLACEHOLDER_URL):
    """Import an execution with its sub-executions. Return its workflow and its run."""
    files = [FIXTURES_DIRECTORY / f"{name}.execution.json"]
    files += sorted(FIXTURES_DIRECTORY.glob(f"{name}-child*.execution.json"))
    documents = [(f.name, f.read_text().replace(PLACEHOLDER_URL, url).encode()) for f in files]
    imported, *_ = await import_executions(project, documents)
    return await project.load(imported.workflow.file), await project.record(imported.run.id)


async def load_items_by_address(record):
    outputs = {step.address: await record.outputs(step) for step in record.steps}
    return {
        (address, port): [item.json for item in items]
        for address, ports in outputs.items()
        for port, items in ports.items()
        if items
    }


@pytest.mark.parametrize("name", NAMES)
async def test_each_pure_step_and_the_replay_give_the_recorded_result(project, name):
    workflow, record = await import_recording(project, name)

    differences, replays = {}, []
    for step in record.steps:
        node = workflow.by_id.get(step.node) if step.source == 0 else None
        is_computed = node and step.seed and not (node.is_trigger or node.is_block)
        if is_computed and step.effects == "pure" and step.reason != "no input items":
            result = await project.rerun(workflow, f"{step.address}/", run=record.id)
            if result.executed and result.verdict != ("still-failing" if step.error else "same"):
                differences[step.address] = result.error or list(result.changes())
    await project.replay(workflow, run=record.id, on_result=replays.append)

    assert differences == {}
    assert replays[0].verdict == ("still-failing" if record.info.error else "same")
    # A replay continues with the items that did not fail, so a failed run can gain writes.
    assert {write.change for write in replays[0].writes} <= (
        {"added"} if record.info.error else set()
    )


@pytest.mark.parametrize(
    "name",
    [
        "diamonds",
        "fail-first-branch",
        "fail-second-branch",
        "nested-batches",
        "pagination",
        "poll-in-loop",
    ],
)
async def test_converted_workflow_runs_with_the_recorded_items(project, name):
    with ShopServer() as shop:
        workflow, record = await import_recording(project, name, shop.url)
        trigger_items = (await record.outputs(record.steps[0]))["main"]
        result = await project.run(workflow, [item.json for item in trigger_items])

    actual = await load_items_by_address(await project.record(result.run))
    assert actual == await load_items_by_address(record)


async def test_error_object_fails_with_its_message(project):
    with ShopServer() as shop:
        workflow, record = await import_recording(project, "retry-counter", shop.url)
        result = await project.run(workflow)
    assert result.error.message == record.info.error.message == "Gave up after 3 attempts"


async def test_fix_corrects_a_field_that_was_never_spelled_right(project):
    _, record = await import_recording(project, "fail-misspelled-field")

    search = await find_verified_fix(project, record)

    assert search.fix.descriptions == ["`order`: read `product.sku` instead of `product.SKU`"]
    assert "sku: ={{ $json.product.sku }}" in search.fix.text


async def test_replay_compares_each_write_with_that_of_its_own_item(project):
    workflow, record = await import_recording(project, "fail-misspelled-field")
    edited = await project.load(workflow, workflow.source.text.replace(".SKU", ".sku"))
    replays = []

    await project.replay(edited, run=record.id, on_result=replays.append)

    refused, in_doubt = replays[0].writes
    assert (refused.change, refused.request["json"]) == ("added", {"sku": "A1", "qty": 2})
    assert in_doubt.recorded_request["json"] == {"sku": None, "qty": 1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fail-code", "TypeError: Cannot read properties of null (reading 'trim') [line 1]"),
        (
            "fail-strict-type",
            "Wrong type: '10' is a string but was expecting a number [condition 0, item 1]",
        ),
    ],
)
async def test_failure_message_is_plain_text(project, name, message):
    _, record = await import_recording(project, name)
    assert record.info.error.message == message


async def test_rerun_on_recorded_binary_data_does_not_claim_a_live_read(project):
    workflow, record = await import_recording(project, "files")
    result = await project.rerun(workflow, "from_text", run=record.id)
    assert (result.verdict, result.notes) == ("same", [])


def test_definition_without_defaults_has_the_same_opaque_nodes():
    for name in NAMES:
        definition = json.loads((FIXTURES_DIRECTORY / f"{name}.workflow.json").read_text())
        execution = json.loads((FIXTURES_DIRECTORY / f"{name}.execution.json").read_text())
        expected = convert_workflow(execution["workflowData"]).opaque_names
        assert convert_workflow(definition).opaque_names == expected, name
