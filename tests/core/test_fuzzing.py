"""Mutated text either works or gets an error message, never a traceback or a hang."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from dejarun import DejarunError, InvalidWorkflow, Project
from tests.support.generated import SEEDED
from tests.support.mutation import mutate_text

randoms = given(st.randoms(use_true_random=False))

EXPRESSIONS = [
    "={{ $json.topic?.tags[0].toUpperCase() + $vars.limit }}",
    "Hello {{ $('start').item.json['topic'].name }} and {{ `${$json.n}px` }}",
    "=$input.all().map(({json}) => json.n / 2).filter((n) => /\\d}/.test(n))",
    "{{ {a: $now.plus({days: 1}).toISODate(), b: [$itemIndex, $step.key]} /* }} */ }}",
]


@settings(SEEDED, max_examples=8)
@randoms
async def test_a_damaged_expression(project, write_workflow, random):
    file = write_workflow("variables: {limit: 3}\nnodes: {start: {type: manual}, a: {type: set}}")
    await project.run(file, {"n": 4, "topic": {"name": "x", "tags": ["y"]}})
    for _ in range(60):
        config = {"fields": {"value": mutate_text(random.choice(EXPRESSIONS), random)}}

        with contextlib.suppress(InvalidWorkflow):
            result = await project.rerun(file, "a", config=config)
            assert result.status == "completed" or result.error.kind != "node-error"


SETTINGS = """\
[limits]
items = 1_000
script_seconds = 2.5
[credentials.blog]
type = "bearer"
env = "BLOG_TOKEN"
hosts = ["blog.example.com:8443"]
[files]
allow = ["../exports"]
"""


@settings(SEEDED, max_examples=4)
@randoms
async def test_damaged_settings(project_directory, write_workflow, random):
    file = write_workflow("a: {type: set}")
    for _ in range(15):
        (project_directory / "dejarun.toml").write_text(mutate_text(SETTINGS, random))

        try:
            async with Project(project_directory) as project:
                await project.run(file, history=False)
        except DejarunError as error:
            assert "dejarun.toml" in error.message
