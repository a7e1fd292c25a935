"""Typed comparisons in `if`, `filter` and `switch`."""

import json

import pytest

CASES = [
    ("string: V, equals: a, ignore_case: true", ["a", "A"], ["b", None]),
    ("string: V, not_contains: b", ["a", None], ["abc"]),
    ("string: V, starts_with: '1', convert: true", [12, "1"], [21]),
    ("string: V, matches: '/^a\\d$/i'", ["A1"], ["a", "xa1"]),
    ("string: V, is: empty", ["", None], [" "]),
    ("number: V, gte: 5", [5, 5.5], [4, None]),
    ("number: V, equals: 5, convert: true", [" 5 ", "5.0", "0x5"], ["6", ""]),
    ("number: V, is: missing, blank_is_null: true", [None, " ", []], [0]),
    ("boolean: V, is: true, convert: true", ["TRUE", 1, "yes"], ["false", "0", "", None]),
    ("date: V, gt: 2024-01-02T00:00:00Z", ["2024-01-01T23:00:00-02:00"], ["2024-01-02", None]),
    ("array: V, contains: 1", [[2, 1]], [["1", True], None]),
    ("length: V, lt: 2", [[1], None], [[1, 2]]),
    ("object: V, is: not_empty", [{"a": None}], [{}, None]),
    ("value: V, gt: 1", [2, "2"], [None, "a", True]),
    ("any: [{string: V, equals: a}, {string: V, ends_with: z}]", ["a", "az"], ["za"]),
    ("all: [{number: V, gt: 1}, {number: V, lt: 3}]", [2], [1, 3]),
]


def format_condition(text):
    return "{" + text.replace("V", "'={{ $json.v }}'") + "}"


@pytest.mark.parametrize(("condition", "matching", "others"), CASES)
async def test_a_comparison_keeps_the_matching_values(apply, condition, matching, others):
    items = [{"v": value} for value in others + matching]
    result = await apply("filter", f"condition: {format_condition(condition)}", items)
    assert json.dumps([item["v"] for item in result.json]) == json.dumps(matching)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("number: V, gt: 1", '`number` is the string "x", but the comparison expects'),
        ("number: V, gt: 1, convert: true", "not a valid number"),
        ("date: V, is: present", "not a valid date"),
        ("string: V, matches: '('", "not a valid regular expression"),
    ],
)
async def test_an_invalid_operand_fails_the_item(apply, condition, message):
    result = await apply("if", f"condition: {format_condition(condition)}", {"v": "x"})
    assert message in result.error.message


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("if, config: {condition: {number: 1}}", "one type, such as `number`, and one operator"),
        ("if, config: {condition: {number: 1, contains: 1}}", "does not apply to `number`"),
        ("if, config: {condition: {all: [{number: 1, gt: 1}], gt: 1}}", "no key beside it"),
        ("switch, config: {cases: {a: {number: 1, gt: 1}, b: '={{ 1 }}'}}", "typed comparison"),
        ("switch, config: {cases: {a: '={{ 1 }}'}, default: b}", "not the name of a case"),
        ("switch, config: {ports: [a]}", "either `cases`, or `ports` and `select`"),
    ],
)
async def test_check_rejects_a_malformed_condition(project, write_workflow, node, message):
    problems = await project.check([write_workflow(f"node: {{type: {node}}}")])
    assert any(message in problem.message for problem in problems), problems


async def test_switch_can_send_an_item_to_every_matching_case_or_to_a_default_case(run):
    nodes = """
    route:
      type: switch
      config:
        match: all
        default: large
        cases:
          positive: {number: '={{ $json.v }}', gt: 0}
          large: {number: '={{ $json.v }}', gt: 9}
    both: {type: merge, from: [route.positive, route.large]}
    """
    result = await run(nodes, [{"v": -1}, {"v": 1}, {"v": 10}])
    assert [item["v"] for item in result.json] == [1, 10, -1, 10]


async def test_switch_selects_a_port_by_name_or_index(run):
    nodes = """
    route: {type: switch, config: {ports: [a, b], select: '={{ $json.v }}'}}
    second: {type: set, from: route.b}
    """
    assert (await run(nodes, [{"v": 0}, {"v": "b"}, {"v": 1}])).json == [{"v": "b"}, {"v": 1}]
    assert "an index from 0 to 1" in (await run(nodes, {"v": 2})).error.message
