"""List nodes report a value whose type differs from the rest of its column."""

import pytest

MERGE = """
left: {type: split, from: start, config: {field: left}}
right: {type: split, from: start, config: {field: right}}
node: {type: merge, from: [left, right], config: {mode: fields, by: 'KEY'}}
"""


def build_items(*values):
    return [{"v": value} for value in values]


@pytest.mark.parametrize("placeholder", ["N/A", "-", "1,200"])
async def test_sort_orders_numerals_by_value_around_other_text(apply, placeholder):
    result = await apply("sort", "by: v", build_items("100", "9", placeholder, "", "20"))
    assert result.json == build_items("9", "20", "100", placeholder, "")
    assert "1 of 5 items, first in item 2" in result.warnings


async def test_sort_reads_padded_signed_and_exponent_numerals(apply):
    result = await apply("sort", "by: v", build_items("1e3", " 20 ", "+9", ".5", "-1"))
    assert (result.json, result.warnings) == (build_items("-1", ".5", "+9", " 20 ", "1e3"), "")


async def test_minimum_of_numerals_with_a_placeholder_warns(apply):
    result = await apply("summarize", "fields: {v: {min: v}}", build_items("100", "N/A", "9"))
    assert result.json == build_items("9") and "mixes numerals with other text" in result.warnings


@pytest.mark.parametrize(
    ("node_type", "config"),
    [("summarize", "by: v"), ("summarize", "fields: {n: {count_unique: v}}"), ("dedupe", "by: v")],
)
async def test_equality_across_types_warns(apply, node_type, config):
    mixed = await apply(node_type, config, build_items(1, None, "1"))
    uniform = await apply(node_type, config, build_items(1, None, "", 2.5))
    assert "a number in item 0 and text in item 2" in mixed.warnings
    assert uniform.warnings == ""


@pytest.mark.parametrize(
    ("left", "right"), [((1, 2), ("1", 2)), (("1", 2), (1, 2)), ((True, "x"), ("true", "x"))]
)
async def test_merge_fails_on_keys_that_differ_only_in_type(run, left, right):
    sides = {"left": build_items(*left), "right": build_items(*right)}
    result = await run(MERGE.replace("KEY", "v"), sides)
    assert "in item 0, from `left`" in result.error.message
    assert len((await run(MERGE.replace("KEY", "=String($json.v)"), sides)).json) == 2


async def test_merge_warns_of_a_key_of_another_type(run):
    sides = {"left": build_items(1, 2), "right": build_items("N/A", 2)}
    result = await run(MERGE.replace("KEY", "v"), sides)
    assert result.json == build_items(2) and "text in item 2" in result.warnings
