"""Reports the nodes whose type cannot be executed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from dejarun.common.errors import InvalidWorkflow
from dejarun.nodes.recorded_only import RecordedOnlyNode
from dejarun.workflow.model import Node, Workflow

_PROBLEM_CODE = "not-executable"


def describe_unexecutable_node(node: Node) -> str | None:
    """Return a sentence on why `node` cannot be executed, or None if it can be."""
    if node.disabled or not isinstance(node.node_type, RecordedOnlyNode):
        return None
    original = node.node_type.describe_original(node.config)
    return f"`{node.id}` is {node.type}: dejarun cannot execute {original}."


def check_executability(workflow: Workflow) -> None:
    """Add a warning for each enabled node of `workflow` that cannot be executed."""
    for node in workflow.by_id.values():
        if cause := describe_unexecutable_node(node):
            message = f"{cause} Replace or disable it before you run the workflow."
            workflow.source.report_problem(
                node.get_span(), _PROBLEM_CODE, message, node=node.id, severity="warning"
            )


@lru_cache(maxsize=1)
def _collect_reachable_ids(workflow: Workflow) -> set[str]:
    reachable_ids: set[str] = set()
    for node in workflow.nodes:
        is_start = node.is_trigger and not node.disabled
        if is_start or any(link.node in reachable_ids for link in node.inputs):
            reachable_ids.update(inner.id for inner in node.walk())
    return reachable_ids


def require_executable(workflows: Iterable[Workflow]) -> None:
    """Raise InvalidWorkflow with an error for each such node that an enabled trigger reaches."""
    errors = [
        replace(problem, severity="error")
        for workflow in workflows
        for problem in workflow.problems
        if problem.code == _PROBLEM_CODE and problem.node in _collect_reachable_ids(workflow)
    ]
    if errors:
        raise InvalidWorkflow(errors)
