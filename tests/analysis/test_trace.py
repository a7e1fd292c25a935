"""Tracing an item, a field or a variable to its origin."""

import pytest

from dejarun import NotFound, UsageError
from dejarun.analysis import list_traceable_references, trace, trace_provenance

PRICES = """
variables: {rate: 1, unit: cents}
nodes:
  start: {type: manual}
  dear: {type: filter, config: {condition: "={{ $json.price > 1 }}"}}
  turn: {type: code, config: {source: "return $input.all().reverse()"}}
  rate: {type: vars, config: {set: {rate: 2}}}
  each:
    type: loop
    nodes:
      double: {type: set, config: {fields: {price: "={{ $json.price * $vars.rate }}"}}}
      tag: {type: set, config: {fields: {tag: x}, remove: [id]}}
  total:
    type: set
    config:
      fields:
        text: "{{ $json.price }} {{ $('dear').item.json.price }} {{ $vars.rate }} {{ $vars.unit }}"
        more: "{{ $('double').item.json.id }} {{ $('turn').last().json.id }}"
"""
ITEMS = [{"id": id, "price": price} for id, price in zip("abcd", (5, 1, 7, 9), strict=True)]


async def test_an_item_is_followed_through_a_filter_a_reordering_and_a_loop(
    project, write_workflow
):
    await project.run(write_workflow(PRICES), ITEMS)
    found = await trace(project, "last", "total", 1, "price")
    assert [(hop.step, hop.index, found.get_value(hop)) for hop in found.entries] == [
        ("start", 2, 7),
        ("dear", 1, 7),
        ("turn", 1, 7),
        ("rate", 1, 7),
        ("each/1/double", 0, 14),
        ("each/1/tag", 0, 14),
        ("total", 1, 14),
    ]
    assert found.conclusion == "`price` last changed at `each/1/double`."
    assert found.entries[-2].changed == ["id", "tag"]
    dropped = await trace(project, "last", "total", 1, "id")
    assert dropped.conclusion == "`id` was dropped at `each/1/tag`."


async def test_by_default_it_is_the_item_that_failed_and_the_field_that_it_lacked(
    project, write_workflow
):
    file = write_workflow("""
        clean: {type: code, config: {mode: each, source: "return $json.n ? {n: 1} : $json"}}
        use: {type: set, config: {fields: {name: "={{ $json.name }}"}}}
    """)
    await project.run(file, [{"name": "a"}, {"name": "b", "n": 1}])
    found = await trace(project, "last", "use")
    assert (found.item, found.conclusion) == (1, "`name` was dropped at `clean`.")


async def test_it_goes_through_a_call_and_back_through_the_iterations_of_a_while(
    project, write_workflow
):
    write_workflow("add: {type: set, config: {fields: {n: '={{ $json.n + 10 }}'}}}", "other")
    file = write_workflow("""
        sub: {type: call, config: {workflow: other.flow.yaml}}
        more:
          type: loop
          config: {while: "={{ $json.n < 12 }}", collect: last}
          nodes:
            up: {type: set, config: {fields: {n: "={{ $json.n + 1 }}"}}}
        end: {type: set, config: {fields: {done: true}}}
    """)
    await project.run(file, {"n": 0})
    found = await trace(project, "last", "end", 0, "n")
    assert [(hop.step, found.get_value(hop)) for hop in found.entries] == [
        ("start", 0),
        ("sub/start", 0),
        ("sub/add", 10),
        ("more/0/up", 11),
        ("more/1/up", 12),
        ("end", 12),
    ]
    assert found.entries[2].file == "other.flow.yaml"


async def test_missing_lineage_is_reported_and_not_guessed(project, write_workflow):
    file = write_workflow("""
        made: {type: code, config: {source: "return [{n: 1}, {n: 2}]"}}
        end: {type: set, config: {fields: {done: true}}}
    """)
    await project.run(file, [{"n": 1}, {"n": 2}])
    found = await trace(project, "last", "end", 1, "n")
    assert [hop.step for hop in found.entries] == ["made", "end"]
    assert "did not record" in found.entries[0].note


async def test_each_read_of_an_expression_has_its_origin(project, write_workflow):
    file = write_workflow(PRICES)
    await project.run(file, ITEMS)
    target = await project.target(file, "total")
    text, details = file.read_text(), {}
    for start, end, read in list_traceable_references(target.node):
        found = await trace_provenance(project, target, read, item=1)
        value = found.trace and found.trace.get_value(found.trace.entries[-1])
        details[text[start:end]] = found.step, value
    assert details == {
        "$json.price": ("each/1/double", 14),
        "$('dear').item.json.price": ("start", 7),
        "$vars.rate": ("rate", None),
        "$vars.unit": (None, None),
        "$('double').item.json.id": ("start", "c"),
        "$('turn').last().json.id": ("start", "a"),
    }


async def test_an_item_or_a_field_that_cannot_be_is_refused(project, write_workflow):
    await project.run(write_workflow(PRICES), ITEMS)
    with pytest.raises(NotFound, match="no item 3: it had 3 input items"):
        await trace(project, "last", "total", 3)
    with pytest.raises(UsageError, match="is not a field"):
        await trace(project, "last", "total", 0, "a[")
