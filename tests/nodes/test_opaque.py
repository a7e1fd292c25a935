"""An `opaque` node is never executed. `tests/n8n/` tests the replay of its recorded output."""

import pytest

from dejarun import InvalidWorkflow, UsageError

WORKFLOW = """
nodes:
  start: {type: opaque, config: {n8n_type: x.trigger, trigger: true}}
  save: {type: file.write, config: {path: out.json}}
  page:
    type: opaque
    config: {n8n_type: x.page, outputs: 2, parameters: {title: '={{ not ( JavaScript'}}
  unused: {type: opaque, disabled: true, from: page.output_1, config: {n8n_type: x.unused}}
"""


async def test_check_warns_of_each_enabled_opaque_node(project, write_workflow):
    problems = await project.check([write_workflow(WORKFLOW)])

    assert [(problem.node, problem.severity) for problem in problems] == [
        ("start", "warning"),
        ("page", "warning"),
    ]


async def test_run_is_refused_before_any_node_executes(project, write_workflow):
    with pytest.raises(InvalidWorkflow, match=r"(?s)`start` is opaque.*`page` is opaque.*x\.page"):
        await project.run(write_workflow(WORKFLOW))

    assert await project.runs() == []
    assert not (project.root / "out.json").exists()


async def test_run_of_a_caller_is_refused(project, write_workflow):
    write_workflow(WORKFLOW, "child")

    with pytest.raises(InvalidWorkflow, match=r"child\.flow\.yaml"):
        await project.run(write_workflow("it: {type: call, config: {workflow: child.flow.yaml}}"))


async def test_rerun_is_refused(project, write_workflow):
    with pytest.raises(UsageError, match="cannot be re-run"):
        await project.rerun(write_workflow(WORKFLOW), "page", input=[{}])
