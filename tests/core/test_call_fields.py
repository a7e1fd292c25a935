"""`fields` of `call` adds to the items that the called workflow gets."""

from tests.support.runs import edit_file, get_json_values

CALLER = """
call: {type: call, config: {workflow: sub.flow.yaml, fields: {m: '={{ $json.n + 1 }}'}}}
origin: {type: set, config: {fields: {n: "={{ $('start').item.json.n }}"}}}
"""


async def test_the_called_workflow_gets_the_fields_also_in_a_replay(project, write_workflow):
    write_workflow("copy: {type: set, config: {keep: [m]}}", "sub")
    file = write_workflow(CALLER)
    result = await project.run(file, [{"n": 1}, {"n": 5}])
    assert get_json_values(result.output) == [{"m": 2, "n": 1}, {"m": 6, "n": 5}]
    assert (await project.replay(file)).runs[0].verdict == "same"
    edit_file(file, "+ 1", "+ 2")
    assert (await project.replay(file)).runs[0].verdict == "changed"
