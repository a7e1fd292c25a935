"""Finding triggers that listen on the same route, of which a server can serve only one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import ValidationError

from dejarun.common.errors import Problem, UsageError
from dejarun.nodes.base import TriggerNode
from dejarun.workflow.loader import WorkflowLoader
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.source import Source


async def find_route_conflicts(
    loader: WorkflowLoader, workflows: Sequence[Workflow]
) -> list[Problem]:
    """Report each trigger of `workflows` whose route another trigger of the project has."""
    if not any(True for workflow in workflows for _ in _list_routes(workflow)):
        return []
    by_file = {workflow.file: workflow for workflow in workflows}
    for file in (file.resolve() for file in loader.list_files()):
        with suppress(UsageError):  # reported when that file itself is checked
            by_file[file] = by_file.get(file) or await loader.load_workflow(file)
    listeners: dict[str, list[tuple[Workflow, Node]]] = defaultdict(list)
    for workflow in by_file.values():
        for route, node in _list_routes(workflow):
            listeners[route].append((workflow, node))
    problems = []
    for workflow in workflows:
        source_copy = Source(workflow.source.text, workflow.source.name)
        for route, node in _list_routes(workflow):
            others = (
                f"{owner.source.name}:{other.line}"
                for owner, other in listeners[route]
                if (owner.file, other.id) != (workflow.file, node.id)
            )
            if location := next(others, None):
                message = f"{location} also listens on {route}, and only one can be served."
                source_copy.report_problem(node.get_span(), "repeated-route", message, node=node.id)
        problems += source_copy.problems
    return problems


def _list_routes(workflow: Workflow) -> Iterator[tuple[str, Node]]:
    for node in workflow.nodes:
        if isinstance(node_type := node.node_type, TriggerNode) and not node.disabled:
            with suppress(ValidationError):  # already among the workflow's problems
                if route := node_type.get_route(node_type.validate(node.config)):
                    yield route, node
