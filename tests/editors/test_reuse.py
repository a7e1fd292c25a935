"""Parsing a draft incrementally gives the same workflow as parsing it from scratch."""

import random

from msgspec.structs import replace

from dejarun import Project
from tests.editors.test_text import FILE

EXTRA = "  more:\n    type: set\n    config: {fields: {a: 1, b: =$json.a}}\n"


def describe_workflow(workflow):
    nodes = [
        (node.id, node.order, node.line, node.within, node.inputs, node.ports, node.definition)
        for node in workflow.by_id.values()
    ]
    return nodes, workflow.problems


async def test_seeded_edits_read_the_same_with_and_without_a_past(project, project_directory):
    generator = random.Random(1)
    lines = (FILE + EXTRA).splitlines(keepends=True)
    async with Project(project_directory) as other:
        for edit in range(300):
            edited = list(lines)
            index, source = generator.randrange(len(lines)), generator.choice(lines)
            edited[index : index + generator.randrange(4)] = generator.choice(
                [[], [source], [f" {lines[index]}"], [lines[index].replace("1", "true")], [EXTRA]]
            )
            text = "".join(edited)
            typed = await project.load("typed.flow.yaml", text)
            afresh = await other.load(f"{edit}/typed.flow.yaml", text)
            afresh.source.problems[:] = [
                replace(problem, file=typed.source.name) for problem in afresh.source.problems
            ]
            assert describe_workflow(typed) == describe_workflow(afresh), text
