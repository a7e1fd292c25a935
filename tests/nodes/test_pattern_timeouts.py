"""A regular expression that backtracks exponentially fails its step, and blocks nothing."""

import asyncio

import pytest

from dejarun.modules.schemas import Schema

PATTERN, TEXT = "^(a+)+$", "a" * 60 + "b"
CONDITION = f"{{string: =$json.text, matches: '{PATTERN}'}}"


@pytest.mark.parametrize(
    ("type", "config"),
    [("filter", f"condition: {CONDITION}"), ("switch", f"cases: {{a: {CONDITION}}}")],
)
async def test_matches_stops_at_the_timeout(project, write_workflow, type, config):
    file = write_workflow(f"it: {{type: {type}, timeout: 300ms, config: {{{config}}}}}")

    result = await project.run(file, [{"text": TEXT}])

    assert (result.status, result.error.kind) == ("failed", "time-limit")


async def test_handled_timeouts_do_not_add_up(project, write_workflow):
    keys = "type: if, timeout: 300ms, on_error: continue"
    file = write_workflow(f"it: {{{keys}, config: {{condition: {CONDITION}}}}}")

    result = await asyncio.wait_for(project.run(file, [{"text": TEXT}] * 1000), 60)

    assert result.status == "completed"


async def test_a_comparison_that_is_not_reached_is_not_matched(project, write_workflow):
    condition = f"{{any: [{{truthy: 1, is: true}}, {CONDITION}]}}"
    file = write_workflow(f"it: {{type: filter, config: {{condition: {condition}}}}}")

    result = await project.run(file, [{"text": TEXT}])

    assert [item.json for item in result.output] == [{"text": TEXT}]


def test_a_schema_pattern_stops_at_its_timeout():
    schema = Schema({"type": "string", "pattern": PATTERN})

    [issue] = schema.list_issues(TEXT)

    assert "ran past its time limit" in issue.message
    assert schema.list_issues("aaa") == []
