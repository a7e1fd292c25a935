import random
import sqlite3

import pytest

from dejarun import Project

SIDES = """
a: {type: split, from: start, config: {field: a}}
b: {type: split, from: start, config: {field: b}}
c: {type: split, from: start, config: {field: c}}
"""


@pytest.fixture
def merge(run):
    async def run_merge(config, a, b, c=None):
        inputs = "[a, b]" if c is None else "[a, b, c]"
        node = f"node: {{type: merge, from: {inputs}, config: {{{config}}}}}"
        return await run(SIDES + node, {"a": a, "b": b, "c": c or []})

    return run_merge


def make_items(name, *values):
    return [{name: value} for value in values]


async def test_append_gives_the_inputs_in_the_order_of_from(merge):
    assert (await merge("", make_items("x", 1), make_items("x", 2, 3))).json == make_items(
        "x", 1, 2, 3
    )


async def test_choose_passes_on_the_input_named_or_the_first_with_items(merge):
    assert (await merge("mode: choose, input: b", make_items("x", 1), make_items("x", 2))).json == [
        {"x": 2}
    ]
    assert (await merge("mode: choose", [], make_items("x", 2), make_items("x", 3))).json == [
        {"x": 2}
    ]
    result = await merge("mode: choose, input: z", make_items("x", 1), [])
    assert "not an entry of `from`" in result.error.message


async def test_pairs_combines_each_with_each(merge):
    result = await merge("mode: pairs", make_items("x", 1, 2), make_items("y", 3, 4))
    assert result.json == [{"x": x, "y": y} for x in (1, 2) for y in (3, 4)]


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        ("inner", [{"x": 1, "y": 3}]),
        ("right", [{"x": 1, "y": 3}]),
        ("left", [{"x": 1, "y": 3}, {"x": 2}]),
        ("outer", [{"x": 1, "y": 3}, {"x": 2}]),
        ("left_only", [{"x": 2}]),
        ("right_only", []),
    ],
)
async def test_position_with_different_lengths_does_as_join_says(merge, join, expected):
    result = await merge(f"mode: position, join: {join}", make_items("x", 1, 2), make_items("y", 3))
    assert result.json == expected


async def test_position_drops_no_item_unasked(merge):
    result = await merge("mode: position", make_items("x", 1, 2), make_items("y", 3))
    assert "`a` has 2, `b` has 1" in result.error.message


QUERIES = {
    "inner": "SELECT l, r FROM a JOIN b USING (k)",
    "left": "SELECT l, r FROM a LEFT JOIN b USING (k)",
    "right": "SELECT l, r FROM b LEFT JOIN a USING (k)",
    "outer": "SELECT l, r FROM a LEFT JOIN b USING (k) UNION SELECT l, r FROM b LEFT JOIN a USING (k)",
    "left_only": "SELECT l, r FROM a LEFT JOIN b USING (k) WHERE r IS NULL",
    "right_only": "SELECT l, r FROM b LEFT JOIN a USING (k) WHERE l IS NULL",
}


@pytest.mark.parametrize("join", QUERIES)
async def test_a_merge_by_fields_gives_the_rows_that_sqlite_gives(merge, join):
    for seed in range(8):
        generator, db = random.Random(seed), sqlite3.connect(":memory:")
        sides = []
        for table, name in ("a", "l"), ("b", "r"):
            keys = generator.choices([None, 1, 2, 3, 4], k=generator.randrange(table == "a", 7))
            sides.append([{"k": key, name: index} for index, key in enumerate(keys)])
            db.execute(f"CREATE TABLE {table} (k, {name})")
            db.executemany(f"INSERT INTO {table} VALUES (:k, :{name})", sides[-1])
        expected = db.execute(QUERIES[join]).fetchall()
        db.close()

        result = await merge(f"mode: fields, by: k, join: {join}", *sides)

        expected.sort(key=lambda row: [(index is None, index) for index in row])
        assert [(each.get("l"), each.get("r")) for each in result.json] == expected, seed


async def test_three_inputs_join_on_keys_that_the_first_lacks(merge):
    result = await merge(
        "mode: fields, by: k, join: outer", [{"k": 1}], [{"k": 2, "b": 0}], [{"k": 2, "c": 0}]
    )
    assert result.json == [{"k": 1}, {"k": 2, "b": 0, "c": 0}]


async def test_keys_of_different_types_are_an_error_until_one_is_converted(merge):
    sides = make_items("id", "7"), make_items("n", 7)
    result = await merge("mode: fields, by: id, right_by: n", *sides)
    assert "is text in `a`, and its partner in `b` is a number" in result.error.message
    result = await merge("mode: fields, by: =Number($json.id), right_by: n", *sides)
    assert result.json == [{"id": "7", "n": 7}]


@pytest.mark.parametrize(
    ("clash", "expected", "warns"),
    [
        ("", {"k": 1, "v": "b"}, True),
        ("clash: last", {"k": 1, "v": "b"}, False),
        ("clash: first", {"k": 1, "v": "a"}, False),
        ("clash: suffix", {"k": 1, "v_1": "a", "v_2": "b"}, False),
    ],
)
async def test_a_value_is_not_overwritten_unseen(merge, clash, expected, warns):
    result = await merge(
        f"mode: fields, by: k, {clash}", [{"k": 1, "v": "a"}], [{"k": 1, "v": "b"}]
    )
    assert result.json == [expected]
    assert ("different values for `v`," in result.warnings) is warns


@pytest.mark.parametrize("config", ["mode: pairs", "mode: fields, by: k"])
async def test_a_huge_result_is_refused_before_it_is_built(
    project_directory, write_workflow, config
):
    file = write_workflow(SIDES + f"node: {{type: merge, from: [a, b], config: {{{config}}}}}")
    many = [{"k": 1}] * 30_000
    async with Project(project_directory) as project:
        result = await project.run(file, {"a": many, "b": many, "c": []}, history=False)
    assert "900,000,000 items" in result.error.message
