"""Types, paths and field selection of `set`."""

import pytest

ITEM = {"id": 1, "user": {"name": "Ada", "tags": ["x"]}}


@pytest.mark.parametrize(
    ("value_type", "values", "expected"),
    [
        ("string", [1.0, 1e-7, True, {"a": [1]}, None], ["1", "1e-7", "true", '{"a":[1]}', None]),
        ("number", [" 1.50 ", "", True, "1e3"], [1.5, 0, 1, 1000]),
        ("boolean", ["False", "1", 0], [False, True, False]),
        ("array", ["[1]", "['a']"], [[1], ["a"]]),
        ("object", ['{"a": 1}', "{a: 'b'}"], [{"a": 1}, {"a": "b"}]),
    ],
)
async def test_types_convert_values(apply, value_type, values, expected):
    config = f"fields: {{v: '={{{{ $json.v }}}}'}}, types: {value_type}"
    result = await apply("set", config, [{"v": value} for value in values])
    assert [item["v"] for item in result.json] == expected


async def test_a_value_that_does_not_convert_fails_or_is_kept(apply):
    config = "fields: {v: 1_0x}, types: {v: number}"
    assert 'the string "1_0x"' in (await apply("set", config)).error.message
    result = await apply("set", f"{config}, on_type_error: keep")
    assert result.json == [{"v": "1_0x"}]
    assert "It was set unchanged" in result.warnings


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("keep: false, fields: {a.b: 1}", {"a.b": 1}),
        ("keep: false, nest: true, fields: {a.b: 1, 'c[1]': 2}", {"a": {"b": 1}, "c": [None, 2]}),
        ("keep: [id, user.name, absent], nest: true", {"id": 1, "name": "Ada"}),
        ("remove: [id, user.tags], nest: true", {"user": {"name": "Ada"}}),
        ("rename: {id: key, absent: other}, remove: user", {"key": 1}),
        ('keep: false, json: \'{"a": {{ $json.id }}, "b": 1}\', fields: {b: 2}', {"a": 1, "b": 2}),
    ],
)
async def test_fields_are_selected_and_assigned(apply, config, expected):
    assert (await apply("set", config, ITEM)).json == [expected]


async def test_a_nested_assignment_does_not_change_the_input(run):
    nodes = """
    change: {type: set, config: {nest: true, fields: {'user.tags[0]': y}}}
    both: {type: merge, from: [start, change]}
    """
    assert [item["user"]["tags"] for item in (await run(nodes, ITEM)).json] == [["x"], ["y"]]


async def test_invalid_json_and_a_huge_index_are_errors(apply):
    assert "not valid JSON" in (await apply("set", "json: '{a'")).error.message
    result = await apply("set", "nest: true, fields: {'a[99999999999]': 1}")
    assert "exceeds the limit" in result.error.message
