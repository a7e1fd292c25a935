from typing import NamedTuple

import pytest

from dejarun import Failure, Item


class NodeResult(NamedTuple):
    id: str
    items: list[Item]
    error: Failure | None
    warnings: str
    """Those of every step, as one text."""

    @property
    def json(self):
        assert self.error is None, self.error.message
        return [item.json for item in self.items]


@pytest.fixture
def run(project, write_workflow):
    """Runs the nodes that follow a manual `start`."""

    async def run_nodes(text, input=None):
        result = await project.run(write_workflow(text), input)
        steps = (await project.record(result.run)).steps
        warnings = [w for step in steps if step.messages for w in step.messages.warnings]
        return NodeResult(result.run, result.output, result.error, "\n".join(warnings))

    return run_nodes


@pytest.fixture
def apply(run):
    """Runs one node, `node`, whose config is written as the inside of a YAML mapping."""

    async def run_node(type, config, input=None, keys=""):
        return await run(f"node: {{type: {type}, config: {{{config}}}, {keys}}}", input)

    return run_node
