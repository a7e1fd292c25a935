"""The `code` node under `expressions: n8n`."""

import pytest

from tests.support.n8n_mode import format_code_node, format_set_node, format_workflow
from tests.support.runs import make_numbered_items, run_to_failure, run_to_output


@pytest.fixture
def write_code(write_workflow):
    def write_file(source, mode="all", later_nodes=""):
        return write_workflow(
            format_workflow(f"it: {format_code_node(source, mode)}\n{later_nodes}")
        )

    return write_file


@pytest.mark.parametrize(
    ("source", "mode", "expected"),
    [
        ("return {a: NaN, b: undefined, c: new Map()}", "all", [{"a": None, "c": {}}]),
        ("return null", "all", []),
        ("items = items.slice(1); public = 1; return items", "all", [{"n": 1}]),
        ("return [{json: {n: $json.n}, index: 1}]", "all", [{"n": 0}]),
        ("if (item.json.n) return {json: item.json, other: 1}", "each", [{"n": 1}]),
        ("item = $json; item.n++; return item", "each", [{"n": 1}, {"n": 2}]),
        ("return {ms: $now - $now.minus(7, 'days')}", "all", [{"ms": 7}]),
        (
            "return {type: typeof URL, hash: require('crypto').hash('md5', '')[0]}",
            "all",
            [{"type": "undefined", "hash": "d"}],
        ),
    ],
)
async def test_returned_values(project, write_code, source, mode, expected):
    assert (
        await run_to_output(project, write_code(source, mode), make_numbered_items(2)) == expected
    )


@pytest.mark.parametrize(
    ("source", "mode", "message"),
    [
        ("const a = 1", "all", "gave nothing"),
        ("return [1]", "all", "not an object"),
        ("return [{error: 'a', b: 1}]", "all", "the reserved key `error`"),
        ("return [{json: []}]", "all", "`json` is not an object"),
        ("return [{json: {}}, {}]", "all", "only some items have `json`"),
        ("return [item]", "each", "must return one object"),
        ("return $input.first()", "each", "does not allow `$input.first()`"),
        ("return items.first()", "all", "n8n has it only in expressions"),
        ("return {a: $json.a.b}", "each", "`a` is missing"),
        ("try { await this.helpers.httpRequest({}) } catch {} return []", "all", "not supported"),
        ("await new Promise(() => {})", "all", "never settles"),
    ],
)
async def test_errors(project, write_code, source, mode, message):
    error = await run_to_failure(project, write_code(source, mode), make_numbered_items(2))
    assert message in error.message


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("return [{}, {}, {}]", [0, 1, 2]),
        ("return [{}]", [0]),
        ("return items.reverse().map((item) => ({...item}))", [2, 1, 0]),
        ("return [{json: {}, pairedItem: 2}, {json: {}, pairedItem: {item: 1}}]", [2, 1]),
        ("return [{}, {}]", None),
    ],
)
async def test_ancestry_is_guessed_as_in_n8n(project, write_code, source, expected):
    later = "after: " + format_set_node("={{ $('start').item.json.n }}")
    result = await project.run(write_code(source, later_nodes=later), make_numbered_items(3))

    if expected is None:
        assert (result.error.step, result.error.kind) == ("after", "ambiguous-lookup")
    else:
        assert [item.json["value"] for item in result.output] == expected


async def test_an_item_without_ancestry_cannot_read_a_single_item_either(project, write_code):
    later = f"more: {format_code_node('return [{}, {}, {}]')}\n"
    later += "after: " + format_set_node("={{ $('start').item.json }}")
    error = await run_to_failure(project, write_code("return [{}, {}]", later_nodes=later))
    assert (error.step, error.kind) == ("after", "ambiguous-lookup")


async def test_static_data_is_kept_between_runs(project, write_code):
    source = """
        const shared = $getWorkflowStaticData('global'), own = $getWorkflowStaticData('node');
        shared.count = (shared.count ?? 0) + 1;
        (own.counts ??= []).push(shared.count);
        return own"""
    file = write_code(source, later_nodes="after: " + format_set_node("={{ $state.count }}"))
    await run_to_output(project, file)

    assert await run_to_output(project, file) == [{"counts": [1, 2], "value": 2}]
    assert (await project.rerun(file, "it")).verdict == "same"
    assert await run_to_output(project, file) == [{"counts": [1, 2, 3], "value": 3}]
