"""A renamed node keeps its recorded steps."""

import pytest

from dejarun import NoRecord
from dejarun.analysis import rerun_many
from dejarun.common.suggestions import find_closest_match
from dejarun.editing import RunSelection
from dejarun.inspection import build_run_graph
from dejarun.pins import make_pin, run_pin

NODES = """\
alpha: {type: set, config: {fields: {a: "={{ $json.n + 1 }}"}}}
each:
  type: loop
  nodes:
    beta: {type: set, config: {fields: {b: "={{ $('alpha').item.json.a }}"}}}
    gamma: {type: set, config: {fields: {c: "={{ $('beta').item.json.b }}"}}}
omega: {type: set, config: {fields: {d: "={{ $('gamma').item.json.c }}"}}}
"""
RENAMES = {"alpha": "first", "each": "batch", "beta": "second", "gamma": "third"}


@pytest.fixture
async def file(project, write_workflow):
    file = write_workflow(NODES)
    assert (await project.run(file, [{"n": 1}, {"n": 2}])).status == "completed"
    return file


def rename_all(file):
    text = file.read_text()
    for old, new in RENAMES.items():
        text = text.replace(old, new)
    file.write_text(text)


@pytest.mark.parametrize("step", ["first", "batch/0/second", "each/0/beta", "third", "omega"])
async def test_a_rerun_finds_the_steps_of_renamed_nodes(project, file, step):
    rename_all(file)
    assert (await project.rerun(file, step)).verdict == "same"


async def test_a_renamed_and_edited_node_is_compared_with_its_record(project, file):
    draft = file.read_text().replace("alpha", "first").replace("+ 1", "+ 2")
    result = await project.rerun(file, "first", draft=draft)
    assert (result.verdict, result.notes) == ("changed", ["`first` was recorded as `alpha`."])


async def test_a_node_of_another_type_does_not_get_the_record(project, file):
    draft = file.read_text().replace("omega: {type: set, config:", "last: {type: manual} #")
    with pytest.raises(NoRecord):
        await project.rerun(file, "last", draft=draft)


async def test_an_iteration_before_a_rename_and_a_resume_keeps_its_record(project, write_workflow):
    file = write_workflow(NODES.replace("json.a }}", "json.a + $json.list.length }}"))
    result = await project.run(file, [{"n": 1, "list": []}, {"n": 2}])
    assert result.error.step == "each/1/beta"
    text = file.read_text().replace("beta", "second")
    file.write_text(text.replace("$json.list.length", "($json.list?.length ?? 0)"))
    assert (await (await project.resume(result.run)).result()).status == "completed"

    for step in ("each/0/second", "each/0/beta", "each/0/gamma", "each/1/second", "each/1/gamma"):
        assert (await project.rerun(file, step)).verdict == "same", step
    for node in ("second", "gamma"):
        summary = await rerun_many(project, file, node)
        assert (summary.total, "2 same" in summary.line) == (2, True), summary.line
    record, draft = await project.record(result.run), await project.load(file)
    for address in ("each/0/beta", "each/1/second"):
        selected = [address.rpartition("/")[0] + "/second"]
        loop = next(node for node in await build_run_graph(record, selected) if node.children)
        assert loop.children[0].step.address == address
        selection = await RunSelection.from_record(record, draft.name, selected)
        selection.set_draft(draft)
        assert selection.find_step(draft.by_id["second"]).address == address


async def test_bulk_reruns_and_new_pins_use_the_new_ids(project, file):
    rename_all(file)
    assert "2 same" in (await rerun_many(project, file, "third")).line
    pin = await make_pin(project, file, "third")
    pin.write_file()
    assert pin.step == "batch/1/third"
    assert (await run_pin(project, pin.file)).status == "passed"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("email", None), ("active", None), ("fial", "fail"), ("essage", "message")],
)
def test_only_a_similar_name_is_suggested(name, expected):
    assert find_closest_match(name, ["fail", "message"]) == expected
