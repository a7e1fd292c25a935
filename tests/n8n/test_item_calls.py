"""Execute Workflow's mode that calls once for each item, and its removed inputs."""

from tests.support.n8n_workflows import (
    import_checked,
    make_code_node,
    make_node,
    make_workflow,
    run_imported,
)


async def test_each_item_gets_its_own_call(project):
    trigger = {"workflowInputs": {"values": [{"name": "n"}, {"name": "m"}]}}
    callee = {
        "In": make_node("executeWorkflowTrigger", 1.1, trigger),
        "Count": make_code_node("return { ...$json, count: $input.all().length }"),
    }
    await import_checked(project, make_workflow(callee, "In>Count", id="w2", name="Callee"))
    inputs = {
        "value": {"n": "={{ $json.n * 2 }}"},
        "schema": [{"displayName": "m", "removed": True}],
    }
    parameters = {"workflowId": "w2", "mode": "each", "workflowInputs": inputs}
    source = "return { ...$('Call').item.json, first: $('Start').item.json.n }"
    nodes = {
        "Call": make_node("executeWorkflow", 1.2, parameters),
        "After": make_node("code", 2, {"mode": "runOnceForEachItem", "jsCode": source}),
    }

    workflow = make_workflow(nodes, "Start>Call>After")
    outputs = await run_imported(project, workflow, [{"n": 1, "m": 5}, {"n": 2}])

    assert outputs["After"] == [[{"n": 2 * n, "m": None, "count": 1, "first": n} for n in (1, 2)]]
