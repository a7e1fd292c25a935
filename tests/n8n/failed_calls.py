"""Builds an execution that fails because its sub-execution does."""

from tests.n8n.execution_builder import ExecutionBuilder


def build_failed_call(parent_id, child_id, call_start_seconds=0):
    """Return the builders of the parent and the child."""
    parent = ExecutionBuilder(id=parent_id)
    parent.add_node("Call", "executeWorkflow", 1, {"workflowId": "id-child"}, "Start")
    parent.add_failure("Call", "Start", executionId=child_id)
    parent.run_data["Call"][0]["startTime"] = int(call_start_seconds * 1000)
    child = ExecutionBuilder("child", child_id, trigger=("executeWorkflowTrigger", 1, {}))
    child.add_code("Check", "Start", "throw new Error('no stock')")
    child.add_failure("Check", "Start", message="no stock")
    child.document["data"]["parentExecution"] = {
        "executionId": parent_id,
        "workflowId": "id-orders",
    }
    return parent, child
