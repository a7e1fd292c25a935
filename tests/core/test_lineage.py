"""`$('x').item` returns the item's own ancestor, or an error that gives the cause."""

import pytest

from tests.support.runs import make_numbered_items, run_to_failure, run_to_output

READ = "read: {type: set, config: {keep: false, fields: {n: \"=$('%s').item?.json.n ?? null\"}}}"


def format_code_node(source, mode="all"):
    return f"it: {{type: code, config: {{mode: {mode}, source: '{source}'}}}}"


BLANK = "{type: set, config: {keep: false}}"


@pytest.mark.parametrize(
    ("between", "ancestors"),
    [
        ("it: {type: filter, config: {condition: '=$json.n > 0'}}", [1, 2]),
        (format_code_node("return items.reverse()"), [2, 1, 0]),
        (format_code_node("return items.slice(1).map(({json}) => ({...json, n: 9}))"), [1, 2]),
        (format_code_node("return [{json: {}, pairedItem: 2}, {json: {}, pairedItem: {item: 0}}]"), [2, 0]),
        (format_code_node("return [{}, {}]", "each"), [0, 0, 1, 1, 2, 2]),
        (f"l: {{type: loop, nodes: {{{format_code_node('return [{}, {}]')}}}}}", [0, 0, 1, 1, 2, 2]),
        (f"l: {{type: loop, config: {{batch: 2}}, nodes: {{{format_code_node('return items.reverse()')}}}}}", [1, 0, 2]),
        (f"l: {{type: loop, config: {{times: 2}}, nodes: {{it: {BLANK}}}}}", [0, 1, 2, 0, 1, 2]),
        (
            f"l: {{type: loop, config: {{while: '=$loop.index < 1'}}, nodes: {{{format_code_node('return items.reverse()')}}}}}",
            [2, 1, 0, 0, 1, 2],
        ),
        ("it: {type: call, config: {workflow: sub.flow.yaml}}", [2, 1, 0]),
    ],
)  # fmt: skip
async def test_ancestry_holds_through(project, write_workflow, between, ancestors):
    write_workflow(format_code_node("return items.reverse()"), "sub")
    file = write_workflow(f"{between}\nblank: {BLANK}\n{READ % 'start'}\n")

    assert [
        json["n"] for json in await run_to_output(project, file, make_numbered_items(3))
    ] == ancestors
    assert (await project.rerun(file, "read")).verdict == "same"


async def test_a_node_inside_a_finished_loop_can_be_read(project, write_workflow):
    file = write_workflow(f"""
        outer:
          type: loop
          config: {{batch: 2}}
          nodes:
            inner:
              type: loop
              nodes:
                double: {{type: set, config: {{fields: {{n: '=$json.n * 2'}}}}}}
                blank: {BLANK}
        {READ % "double"}
    """)

    assert await run_to_output(project, file, make_numbered_items(3)) == [
        {"n": 0},
        {"n": 2},
        {"n": 4},
    ]
    assert await run_to_output(project, file, make_numbered_items(3), history=False) == [
        {"n": 0},
        {"n": 2},
        {"n": 4},
    ]
    assert (await project.rerun(file, "read")).verdict == "same"


async def test_on_a_branch_not_taken_it_is_undefined_even_if_that_branch_had_one_item(
    project, write_workflow
):
    file = write_workflow(f"""
        fork: {{type: if, config: {{condition: '=$json.n === 1'}}}}
        one: {{type: set, from: fork.true}}
        join: {{type: set, from: [one, fork.false]}}
        {READ % "one"}
    """)

    assert await run_to_output(project, file, make_numbered_items(3)) == [
        {"n": 1},
        {"n": None},
        {"n": None},
    ]


async def test_a_node_with_one_item_gives_that_item_to_anyone(project, write_workflow):
    file = write_workflow(
        f"{format_code_node('return {n: 7}')}\nother: {{type: set, from: start}}\n{READ % 'it'}\n"
    )

    assert await run_to_output(project, file, make_numbered_items(2)) == [{"n": 7}] * 2


@pytest.mark.parametrize(
    ("between", "node", "says"),
    [
        (format_code_node("return items.map(() => ({}))"), "start", "give them a `pairedItem`"),
        (
            format_code_node("return {json: {}, pairedItem: [0, 1]}"),
            "start",
            "made from 2 of its items",
        ),
        ("it: {type: set}\nother: {type: set, from: start}", "it", "did not come through"),
    ],
)
async def test_loud_an_ambiguous_look_up_is_an_error_that_says_how_to_fix_it(
    project, write_workflow, between, node, says
):
    error = await run_to_failure(
        project, write_workflow(f"{between}\n{READ % node}\n"), make_numbered_items(2)
    )

    assert (error.kind, error.step, error.item) == ("ambiguous-lookup", "read", 0)
    assert says in error.message


async def test_all_gives_the_port_that_leads_here(project, write_workflow):
    file = write_workflow("""
        fork: {type: if, config: {condition: '=$json.n > 0'}}
        count:
          type: code
          from: fork.true
          config:
            source: "return {here: $('fork').all().length, other: $('fork').all('false').length}"
    """)

    assert await run_to_output(project, file, make_numbered_items(3)) == [{"here": 2, "other": 1}]
