"""A bulk re-run, whose steps share a sandbox request, gives the results of single re-runs."""

import json

import pytest

from dejarun.analysis import rerun_many
from dejarun.common.items import encode_json
from dejarun.engine import evaluation

WORKFLOW = """
each:
  type: loop
  config: {batch: 2}
  nodes:
    first: {type: set, config: {fields: {copy: "={{ $json.id }}"}}}
    edit: NODE
"""
ITEMS = [
    *({"id": n, "name": f" n{n} ", "size": 1.0, "extra": {"2": 1, "1": 2}} for n in range(4)),
    {"id": 4, "name": 7, "size": "x", "extra": None},
    {"id": 5, "name": "five", "size": 2**60, "extra": {}},
    {"id": 6},
    {"id": 7, "name": None},
    {"id": 8, "name": "eight", "size": 3, "extra": []},
]
EXPRESSIONS = [
    "$json.name.trim()",
    "$json.size",
    "$json.size * 2",
    "$json.extra ?? null",
    "$json.name || 'none'",
    "$json.extra?.length ?? 0",
    "$json.name + $('start').item.json.id",
    "$json.id % 2 ? $('first').item.json.copy : $('start').item.json.size",
    "$('first').first().json.copy",
    "$json.id + $itemIndex + $loop.index",
    "String($json.id).replace(/\\d/g, (digit) => digit + digit)",
    "items.length",
    "console.log($json.id) ?? 1",
    "Math.random()",
    "crypto.randomUUID()",
    "Date.now()",
    "new Date().getTime()",
    "DateTime.now().toMillis()",
    "'2020-01-01'.toDateTime().diffNow().toMillis()",
]
NODES = [
    *({"type": "set", "config": {"fields": {"v": f"={{{{ {e} }}}}"}}} for e in EXPRESSIONS),
    *(
        {"type": "set", "config": {"fields": {"v": "={{ $json.name.trim() }}"}}, **options}
        for options in ({"on_error": "continue"}, {"execute_once": True}, {"save_as": "saved"})
    ),
    {"type": "filter", "config": {"condition": "={{ $json.size }}"}},
    {"type": "limit", "config": {"count": "={{ $json.id % 2 + 1 }}"}},
]


@pytest.fixture
async def write_draft(project, write_workflow):
    """Records two runs, and returns a function that replaces the node `edit`."""

    def write_node(node):
        return write_workflow(WORKFLOW.replace("NODE", json.dumps(node)))

    file = write_node({"type": "set", "config": {"fields": {"v": 1}}})
    for items in (ITEMS, ITEMS[::-1]):
        assert (await project.run(file, items)).status == "completed"
    return write_node


def encode_result(result):
    fields = result.verdict, result.error, result.warnings, result.logs, result.config
    return encode_json([*fields, result.variables, result.outputs, result.before])


async def test_each_result_equals_that_of_a_single_rerun(project, write_draft):
    for node in NODES:
        file = write_draft(node)
        summary = await rerun_many(project, file, "edit", runs=2, keep=True)
        assert summary.total == 10
        for result in summary.results:
            expected = await project.rerun(file, result.step, run=result.run)
            assert encode_result(result) == encode_result(expected), (node, result.step)


async def test_only_steps_that_fail_or_lack_a_path_need_their_own_request(
    project, write_draft, monkeypatch
):
    first_item_ids, resolve_config = [], evaluation.resolve_config

    def record_call(step, *arguments):
        first_item_ids.append(step.items[0].json["id"])
        return resolve_config(step, *arguments)

    monkeypatch.setattr(evaluation, "resolve_config", record_call)
    await rerun_many(project, write_draft(NODES[0]), "edit", runs=2)
    assert first_item_ids == [8, 6, 4, 4, 6]
