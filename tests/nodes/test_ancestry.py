"""`$('x').item` is an item's own ancestor after nodes reorder or drop items."""

import pytest

# Item 2 of 3 has no name, so `tidy` fails on it. `tidy` drops `id`, which only ancestry can give.
PEOPLE = [
    {"id": "a", "name": "Zoe", "pets": ["cat", "eel"]},
    {"id": "b", "name": None, "pets": ["owl"]},
    {"id": "c", "name": "Abe", "pets": ["dog"]},
]
ROUTED = """
tidy:
  type: set
  on_error: route
  config: {keep: false, fields: {name: =$json.name.toUpperCase(), pets: =$json.pets}}
"""
LOOK = """
look:
  type: set
  from: %s
  config: {fields: {ancestor: "={{ $('start').item.json.id }}"}}
"""
SORT = "sorted: {type: sort, from: tidy, config: {by: name}}\n"
SPLIT = SORT + "pets: {type: split, config: {field: pets}}\n"


@pytest.mark.parametrize(
    ("between", "source", "expected"),
    [
        ("", "tidy", "ac"),
        ("", "tidy.error", "b"),
        (SORT, "sorted", "ca"),
        (SPLIT, "pets", "caa"),
        ("pets: {type: split, from: tidy.error, config: {field: pets}}", "pets", "b"),
        (SPLIT + "both: {type: merge, from: [tidy.error, pets]}", "both", "bcaa"),
        (SPLIT + "x: {type: limit, config: {count: 2, keep: last}}", "x", "aa"),
        (SPLIT + "x: {type: dedupe, config: {by: =$json.pets.includes('o')}}", "x", "ca"),
        (SORT + "x: {type: summarize, config: {by: name}}", "x", "ca"),
        (
            SORT + "x: {type: merge, from: [tidy, sorted], config: {mode: fields, by: name}}",
            "x",
            "ac",
        ),
        (
            SORT + "x: {type: merge, from: [tidy, sorted], config: {mode: choose, input: sorted}}",
            "x",
            "ca",
        ),
        (
            "x: {type: sort, from: start, on_error: route, config: {by: =$json.name.trim()}}",
            "[x.error, x]",
            "bca",
        ),
    ],
)
async def test_an_item_finds_its_own_ancestor(project, run, between, source, expected):
    result = await run(ROUTED + between + LOOK % source, PEOPLE)
    assert "".join(each["ancestor"] for each in result.json) == expected

    again = await project.rerun("main.flow.yaml", "look")
    assert (again.verdict, again.outputs["main"]) == ("same", result.items)


async def test_a_combined_item_reaches_into_each_input(run):
    result = await run(
        """
        left: {type: split, config: {field: left}}
        right: {type: split, from: start, config: {field: right}}
        both: {type: merge, from: [left, right], config: {mode: fields, by: k, join: left}}
        look:
          type: set
          config:
            keep: false
            fields:
              seen: ={{ $('left').item.json.v + ($('right').item?.json.v ?? '-') }}
        """,
        {
            "left": [{"k": 1, "v": "a"}, {"k": 2, "v": "b"}, {"k": 3, "v": "c"}],
            "right": [{"k": 3, "v": "z"}, {"k": 1, "v": "x"}],
        },
    )
    assert [each["seen"] for each in result.json] == ["ax", "b-", "cz"]


async def test_an_item_that_was_made_of_many_has_no_single_ancestor(run):
    result = await run("all: {type: aggregate}" + LOOK % "all", PEOPLE)
    assert "made from 3 of its items" in result.error.message
