"""sort, limit, dedupe, split, aggregate and summarize."""

import pytest

from dejarun import Attachment, Item


def make_items(*each):
    return [{"v": value} for value in each]


@pytest.mark.parametrize(
    ("given", "order", "expected"),
    [
        ([10, 9.5, None, -1], "asc", [-1, 9.5, 10, None]),
        ([10, 9.5, None, -1], "desc", [10, 9.5, -1, None]),
        (["zoo", "", "Émile", "adam", "Fay"], "asc", ["adam", "Émile", "Fay", "zoo", ""]),
        (["10", "9", "007", "-2.5"], "asc", ["-2.5", "007", "9", "10"]),
        ([2**53 + 1, 2**53], "asc", [2**53, 2**53 + 1]),
        ([True, False], "asc", [False, True]),
    ],
)
async def test_sort_orders_values_as_people_expect(apply, given, order, expected):
    result = await apply("sort", f"by: v, order: {order}", make_items(*given))
    assert result.json == make_items(*expected)


async def test_sort_breaks_ties_by_later_keys_and_then_keeps_the_order(apply):
    rows = [(1, "b"), (2, "b"), (1, "a"), (2, "b"), (2, "a")]
    given = [{"at": at, "n": n, "who": {"tags": [tag]}} for at, (n, tag) in enumerate(rows)]
    result = await apply("sort", "by: [n, 'who.tags[0]'], order: [desc, asc]", given)
    assert [each["at"] for each in result.json] == [4, 1, 3, 2, 0]


async def test_an_expression_gives_each_items_value(apply):
    result = await apply("sort", "by: =$json.v.length", make_items("ccc", "a", "bb"))
    assert result.json == make_items("a", "bb", "ccc")


async def test_a_key_with_a_dot_in_its_name_comes_before_a_path(apply):
    result = await apply("aggregate", "field: a.b", [{"a.b": 1, "a": {"b": 2}}, {"a": {"b": 3}}])
    assert result.json == [{"data": [1, 3]}]


async def test_sort_refuses_values_that_have_no_common_order(apply):
    error = (await apply("sort", "by: v", make_items(1, None, "2"))).error
    assert "a number in item 0 and text in item 2" in error.message
    assert (error.item, error.line) == (2, 3)


async def test_a_field_that_no_item_has_is_an_error_with_the_nearest_one(apply):
    error = (await apply("sort", "by: who.nmae", [{"who": {"name": "a"}}])).error
    assert "did you mean `who.name`?" in error.message


async def test_a_field_that_some_items_lack_is_a_warning(apply):
    result = await apply("sort", "by: v", [{"v": 2}, {}, {"v": 1}])
    assert result.json == [{"v": 1}, {"v": 2}, {}]
    assert "missing in 1 of 3 items, first in item 1" in result.warnings


async def test_an_expression_that_gives_a_fields_name_does_not_drop_items(apply):
    result = await apply("dedupe", """by: "={{ 'v' }}" """, make_items(1, 2))
    assert "must give the value itself" in result.error.message


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("count: 2", [0, 1]),
        ("count: 2, keep: last", [3, 4]),
        ("count: 2, skip: 2", [2, 3]),
        ("count: 2, skip: 1, keep: last", [2, 3]),
        ("count: 0, keep: last", []),
        ("count: 9", [0, 1, 2, 3, 4]),
    ],
)
async def test_limit_keeps_items_from_either_end_in_order(apply, config, expected):
    assert (await apply("limit", config, make_items(*range(5)))).json == make_items(*expected)


async def test_dedupe_compares_whole_items_as_json(apply):
    given = make_items(
        1, 1.0, True, "1", {"a": [1], "b": 2}, {"b": 2, "a": [1]}, [], {}, [True], [1]
    )
    kept = [given[at] for at in (0, 2, 3, 4, 6, 7, 8, 9)]
    assert repr((await apply("dedupe", "", given)).json) == repr(kept)


async def test_dedupe_distinguishes_items_by_their_binary_data(apply):
    given = [Item({}, {"data": Attachment(data)}) for data in (b"a", b"b", b"a")]
    assert len((await apply("dedupe", "", given)).items) == 2


@pytest.mark.parametrize(("keep", "expected"), [("first", [0, 1, 2, 4]), ("last", [1, 2, 3, 4])])
async def test_dedupe_by_a_field_keeps_items_that_have_no_value(apply, keep, expected):
    given = [{"at": at, "v": v} for at, v in enumerate(["a", None, "b", "a", None])]
    result = await apply("dedupe", f"by: v, keep: {keep}", given)
    assert [each["at"] for each in result.json] == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("field: o.tags", [{"x": 1}, {"tags": 2}]),
        ("field: o.tags, into: t", [{"t": {"x": 1}}, {"t": 2}]),
        ("field: =$json.o.tags", [{"x": 1}, {"value": 2}]),
        (
            "field: o.tags, keep: true",
            [{"id": 7, "o": {"k": 0}, "tags": {"x": 1}}, {"id": 7, "o": {"k": 0}, "tags": 2}],
        ),
    ],
)
async def test_split_makes_an_item_of_each_element(apply, config, expected):
    given = [{"id": 7, "o": {"k": 0, "tags": [{"x": 1}, 2]}}, {"o": {"tags": []}}]
    assert (await apply("split", config, given)).json == expected


async def test_split_fails_only_the_item_that_has_no_list(apply):
    given = make_items([1], {"a": 1}, [2])
    assert "Object.values" in (await apply("split", "field: v", given)).error.message
    result = await apply("split", "field: v", given, "on_error: continue")
    assert [(each["v"], "error" in each) for each in result.json] == [
        (1, False),
        (2, False),
        ({"a": 1}, True),
    ]


async def test_aggregate_lists_the_items_or_one_value_of_each(apply):
    assert (await apply("aggregate", "into: all", make_items(1, 2))).json == [
        {"all": make_items(1, 2)}
    ]
    assert (await apply("aggregate", "field: v", make_items(1, None))).json == [{"data": [1, None]}]


async def test_no_items_give_an_empty_list_and_a_count_of_zero_when_asked(apply):
    assert (await apply("aggregate", "field: v", [], "when_empty: run")).json == [{"data": []}]
    config = "fields: {n: count, total: {sum: v}, top: {max: v}}"
    result = await apply("summarize", config, [], "when_empty: run")
    assert result.json == [{"n": 0, "total": 0, "top": None}]


async def test_summarize_computes_each_measure_for_each_group(run):
    rows = [("n", 0.1), ("s", None), ("n", 0.2), ("n", ""), ("n", 0.2)]
    result = await run(
        """
        node:
          type: summarize
          config:
            by: shop.side
            fields:
              rows: count
              filled: {count: v}
              distinct: {count_unique: v}
              sum: {sum: v}
              mean: {average: v}
              low: {min: v}
              high: {max: v}
              first: {first: v}
              last: {last: v}
              all: {list: v}
              text: {join: v, separator: "={{ '/' }}"}
        """,
        [{"shop": {"side": side}, "v": v} for side, v in rows],
    )
    assert [list(each.values()) for each in result.json] == [
        ["n", 4, 3, 2, 0.5, 0.5 / 3, 0.1, 0.2, 0.1, 0.2, [0.1, 0.2, 0.2], "0.1/0.2/0.2"],
        ["s", 1, 0, 0, 0, None, None, None, None, None, [], ""],
    ]
    assert next(iter(result.json[0])) == "side"


async def test_summarize_groups_by_named_expressions(apply):
    result = await apply("summarize", "by: {odd: =$json.v % 2 === 1}", make_items(1, 2, 3))
    assert result.json == [{"odd": True, "count": 2}, {"odd": False, "count": 1}]


@pytest.mark.parametrize(("given", "total"), [([0.1, 0.2], 0.3), ([2**60, 1], 2**60 + 1)])
async def test_a_sum_loses_no_digits(apply, given, total):
    assert (await apply("summarize", "fields: {t: {sum: v}}", make_items(*given))).json == [
        {"t": total}
    ]


async def test_a_sum_does_not_guess_what_text_means(apply):
    error = (await apply("summarize", "fields: {t: {sum: v}}", make_items(1, "1.234"))).error
    assert "is text in item 1, not a number" in error.message


async def test_two_output_fields_cannot_share_a_name(apply):
    result = await apply("summarize", "by: [a.id, b.id]", [{"a": {"id": 1}, "b": {"id": 2}}])
    assert "would be called `id`" in result.error.message


@pytest.mark.parametrize(
    ("node", "said"),
    [
        ("{type: sort, config: {by: [a, b], order: [asc]}}", "one entry for each"),
        ("{type: summarize, config: {fields: {t: {sum: a, max: a}}}}", "needs one measure"),
        ("{type: merge, config: {by: id}}", "goes with `mode: fields`"),
        ("{type: merge, config: {mode: fields}}", "needs `by`"),
        ("{type: merge, config: {mode: fields, by: [a, b], right_by: c}}", "one entry for each"),
    ],
)
async def test_a_config_that_cannot_work_is_an_error_at_load(project, write_workflow, node, said):
    (problem,) = await project.check([write_workflow(f"node: {node}")])
    assert said in problem.message
