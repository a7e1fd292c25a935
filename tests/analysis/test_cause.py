"""Schema changes that cause a failure, and the divergence of two runs."""

import pytest

from dejarun import NoRecord, encode_json
from dejarun.analysis import compare_runs, find_failure_cause
from tests.analysis.conftest import edit_file, make_topics


async def describe_cause(project, file, *inputs):
    for items in inputs:
        await project.run(file, items)
    found = await find_failure_cause(project, "last")
    return found and str(found)


async def test_a_renamed_field_is_named_against_the_last_completed_run(project, titles):
    details = await describe_cause(project, titles, make_topics("a"), make_topics("b", key="title"))
    assert details == "`topic.name` is gone, `topic.title` is new"


async def test_without_a_good_run_the_earlier_iterations_are_the_measure(project, titles):
    details = await describe_cause(
        project, titles, [*make_topics("a"), {"topic": {"name": 5}, "email": ""}]
    )
    assert details == "`topic.name` was text and is now a number"


async def test_without_a_loop_the_earlier_items_are_the_measure(project, write_workflow):
    file = write_workflow("n: {type: set, config: {fields: {n: '={{ $json.a.b }}'}}}")
    assert (
        await describe_cause(project, file, [{"a": {"b": 1}}, {"c": {"d": 1}}])
        == "`a` is gone, `c` is new"
    )


async def test_a_field_that_was_optional_is_not_called_gone(project, titles):
    good = [{"topic": {"name": "a", "tag": 1}}, {"topic": {"name": "b"}}]
    assert await describe_cause(project, titles, good, [{"topic": {}}]) == "`topic.name` is gone"


async def test_keys_that_are_data_are_not_named(project, titles):
    good = [{"topic": {"name": "a"}, "by": {"ann@example.com": {"n": 1}}}]
    bad = [{"topic": {"bob@example.com": 1, "4111111111111111": 2}, "by": {"id-77123": {"m": 1}}}]
    details = await describe_cause(project, titles, good, bad)
    assert details == "`topic.name` and `by.*.n` are gone, `by.*.m` is new"


async def test_a_change_in_a_node_that_is_looked_up_is_found(project, write_workflow):
    file = write_workflow("""
        bare: {type: set, config: {keep: false, fields: {n: 1}}}
        use: {type: set, config: {fields: {who: "={{ $('start').item.json.author }}"}}}
    """)
    details = await describe_cause(project, file, [{"author": "a"}], [{"writer": "a"}])
    assert details == "in `start`, `author` is gone, `writer` is new"


async def test_no_cause_is_made_up(project, titles):
    assert await describe_cause(project, titles, make_topics("a", key="title")) is None
    assert await describe_cause(project, titles, make_topics("a")) is None
    edit_file(titles, "trim", "trimm")
    assert await describe_cause(project, titles, make_topics("b")) is None


BRANCHING = """
variables: {least: 1}
nodes:
  start: {type: manual}
  big: {type: if, config: {condition: "={{ $json.size > $vars.least }}"}}
  label: {type: set, from: big.true, config: {fields: {label: big}}}
  name: {type: set, from: big.false, config: {fields: {name: "={{ $json.name.trim() }}"}}}
"""


async def test_two_runs_part_in_text_variables_branch_and_shape(project, write_workflow):
    file = write_workflow(BRANCHING)
    good = await project.run(file, {"size": 2, "name": "private"})
    edit_file(file, "label: big", "label: large")
    bad = await project.run(file, {"size": 2, "title": "private"}, variables={"least": 5})
    found = await compare_runs(project, good.run, bad.run)
    changed = [line for line in found.text[2:] if line[0] in "+-"]
    assert [(line[0], "large" in line) for line in changed] == [("-", False), ("+", True)]
    assert [tuple(change) for change in found.variables] == [(("least",), "changed", 1, 5)]
    assert [(p.node, p.kind) for p in found.divergences] == [
        ("start", "shape"),
        ("big", "branch"),
        ("big", "shape"),
        ("label", "edited"),
        ("label", "status"),
        ("name", "status"),
    ]
    assert found.divergences[1].message == "it took `true`, and now `false`"
    assert found.first_divergence.message == "`name` is gone, `title` is new"
    assert b"private" not in encode_json(found.to_json())


async def test_one_run_is_compared_with_the_last_whole_completed_one(project, titles):
    bad = await project.run(titles, make_topics("x", key="title"))
    with pytest.raises(NoRecord, match="no other completed run"):
        await compare_runs(project, bad.run)
    await project.run(titles, make_topics("a"))
    good = await project.run(titles, make_topics("b"))
    await project.run(titles, make_topics("c"), until="start")
    await project.run(titles, make_topics("x", key="title"))
    found = await compare_runs(project, "last-failed")
    assert found.before.id == good.run
    assert str(found.cause) == "`topic.name` is gone, `topic.title` is new"


async def test_runs_with_other_values_of_the_same_shape_do_not_part(project, titles):
    await project.run(titles, make_topics("a"))
    await project.run(titles, make_topics("b"))
    assert not (await compare_runs(project, "last")).differs
