"""Coercing undefined, NaN or an invalid date fails an expression, and is a warning in code."""

import json

import pytest

from dejarun import encode_json
from tests.support.runs import get_step_warnings, run_to_failure, run_to_output

ITEM = {"n": 2, "text": "abc", "amount": "1,234.50", "day": "29-06-2027", "rows": [{"a": 1}, {}]}
CLOCK = 1_800_000_000_000  # 2027-01-15T08:00:00Z
MISSING = "`gone` is missing in item 0"
LONG_ID = "9007199254740993"


def write_set_workflow(write_workflow, *expressions, header="", **node_keys):
    fields = {f"v{index}": f"={{{{ {text} }}}}" for index, text in enumerate(expressions)}
    node = {"type": "set", "config": {"keep": False, "fields": fields}, **node_keys}
    return write_workflow(
        f"{header}nodes:\n  start: {{type: manual}}\n  it: {json.dumps(node, ensure_ascii=False)}\n"
    )


def write_code_workflow(write_workflow, source, mode="all"):
    indented = source.replace("\n", "\n      ")
    return write_workflow(
        f"it:\n  type: code\n  config:\n    mode: {mode}\n    source: |\n      {indented}\n"
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'Hi ' + $json.gone", MISSING),
        ("'é😀' + $json.text.concat($json.gone)", MISSING),
        ("`Hi ${$json.gone}`", MISSING),
        ("'Row ' + $json.rows[0]", "`$json.rows[0]` is an object in item 0"),
        ("`Row ${$json.rows[0]}`", "`$json.rows[0]` is an object in item 0"),
        ("$json.text.replace('a', $json.rows[0])", "converts an object to text"),
        ("'Hi ' + $json.gone?.name", MISSING),
        ("('Hi ' + $json.gone) || 'x'", MISSING),
        ("String($json.gone)", MISSING),
        ("JSON.parse($json.gone)", MISSING),
        ("encodeURIComponent($json.gone)", MISSING),
        ("[$json.text, $json.gone].join(' ')", MISSING),
        ("$json.text.replace('a', $json.gone)", MISSING),
        ("$json.text.includes($json.gone)", MISSING),
        ("/^[a-z]+$/.test($json.gone)", MISSING),
        ("JSON.stringify({a: {b: $json.gone}})", MISSING),
        ("JSON.stringify([$json.gone])", MISSING),
        ("new URLSearchParams({q: $json.gone}).toString()", MISSING),
        ("({[$json.gone]: 1})", MISSING),
        ("Object.fromEntries([[$json.gone, 1]])", MISSING),
        ("Object.groupBy($json.rows, (row) => row.a)", "converts undefined to text in item 0"),
        ("({a: $json.gone}).toJsonString()", MISSING),
        ("new RegExp($json.gone).test('a')", MISSING),
        ("$json.text.match($json.gone)", MISSING),
        ("$json.text.repeat($json.gone)", MISSING),
        ("$now.plus($json.gone, 'days')", MISSING),
        ("$json.text.slice(0, Number($json.text))", "`Number($json.text)` gave NaN in item 0"),
        ("$json.gone > 5", MISSING),
        ("$json.gone % 2 === 0", MISSING),
        ("$json.gone | 0", MISSING),
        ("Math.round($json.gone) === 1", MISSING),
        ("$now.plus({days: $json.gone}).toISO()", MISSING),
        ("$('start').item.json.gone + 'x'", "`$('start').item.json.gone` is missing"),
        ("$json.rows.map((row) => 'a=' + row.a)", "`row.a` is undefined in item 0"),
        ("$json.rows.map((row) => row.a).map(String)", ".map(String)` converts undefined to text in item 0"),
        ("$json.rows.sort((x, y) => x.a - y.a)", ".a` is undefined in item 0, and is used in arithmetic"),
        ("$json.text.replace(/b/, (key) => ({})[key])", "converts undefined to text in item 0"),
        ("'Total ' + Number($json.amount)", "`Number($json.amount)` is NaN in item 0"),
        ("Number($json.amount)", "gave NaN in item 0. It reads `amount`."),
        ("Number($json.amount).toFixed(2)", "`Number($json.amount).toFixed(2)` converts NaN to text"),
        ("Number($json.amount).toLocaleString()", "converts NaN to text"),
        ("JSON.stringify({a: Number($json.amount)})", "converts NaN to text"),
        ("$json.amount > 100", "`$json.amount` is not a number in item 0, and is compared by order"),
        ("DateTime.fromISO($json.day).toFormat('yyyy')", "`DateTime.fromISO($json.day).toFormat('yyyy')` converts an invalid date"),
        ("DateTime.fromISO($json.day).plus({days: 1}).toISO()", "converts an invalid date"),
        ("DateTime.fromISO($json.day).monthLong", "converts an invalid date"),
        ("DateTime.fromISO($json.day) < $now", "`DateTime.fromISO($json.day)` is an invalid date"),
        ("$now.diff(DateTime.fromISO($json.day)).toFormat('d')", "converts an invalid date"),
        ("new Date($json.day).toLocaleDateString()", "converts an invalid date"),
        ("new Date($json.day).toISOString()", "`new Date($json.day).toISOString()` converts an invalid date"),
        ("'On ' + new Date($json.day)", "an invalid date"),
        ("$json.day < $now", "`$json.day` is not an ISO 8601 date in item 0"),
        ("'é😀' + $json.n + $json.text.map(String)", "`text` is text in item 0, which has no method `map`"),
        ("$workflow['i' + 'd'] ?? 1", "`$workflow` has no property `id`. It has name"),
        ("((node) => node.isExecuted ? 1 : 0)($('start'))", "has no property `isExecuted`"),
    ],
)  # fmt: skip
async def test_invalid_coercion_fails_the_step(project, write_workflow, expression, expected):
    error = await run_to_failure(project, write_set_workflow(write_workflow, expression), ITEM)

    assert expected in error.message
    assert (error.step, error.item, error.line) == ("it", 0, 3)


async def test_handled_missing_value_gives_no_warning(project, write_workflow):
    expected = {
        "parseInt($json.gone, 10) || 0": 0,
        "($json.gone * 2) || 0": 0,
        "Number.isNaN(Number($json.gone))": True,
        "Number.isFinite(+$json.gone)": False,
        "['a', 'a'].reduce((counts, key) => ({[key]: ++counts[key] || 1}), {})": {"a": 2},
        "(() => { try { return JSON.parse($json?.gone) } catch { return 0 } })()": 0,
    }

    [output] = await run_to_output(project, write_set_workflow(write_workflow, *expected), ITEM)

    assert dict(zip(expected, output.values(), strict=True)) == expected
    assert await get_step_warnings(project, "it") == []


async def test_invalid_coercion_in_a_later_item_prevents_every_request(
    project, write_workflow, http_server
):
    config = {"method": "POST", "url": http_server.url, "json": {"text": "='Hi ' + $json.name"}}
    file = write_workflow(f"send: {json.dumps({'type': 'http', 'config': config})}")

    error = await run_to_failure(project, file, [{"name": "Ann"}, {"nmae": "Bo"}])

    assert error.message == "`name` is missing in item 1; did you mean `nmae`?"
    assert http_server.requests == []


async def test_invalid_coercion_fails_only_its_item_with_on_error(project, write_workflow):
    file = write_set_workflow(write_workflow, "'#' + $json.n", on_error="continue")

    output = await run_to_output(project, file, [{}, {"n": 1}, {}])

    assert [each.get("v0") or each["error"]["kind"] for each in output] == [
        "missing-path",
        "#1",
        "missing-path",
    ]


async def test_in_process_runtime_is_strict_too(project, write_workflow):
    node = """{type: set, on_error: continue, config: {fields: {v: "='#' + $json.gone"}}}"""
    file = write_workflow(f"each: {{type: loop, config: {{times: 210}}, nodes: {{it: {node}}}}}")

    output = await run_to_output(project, file, {})

    assert {each["error"]["message"] for each in output} == {f"{MISSING}."}


async def test_lenient_workflow_warns_and_keeps_the_javascript_value(project, write_workflow):
    file = write_set_workflow(write_workflow, "$json.n > 1", header="expressions: lenient\n")

    assert await run_to_output(project, file, [{"n": 2}, {}, {}]) == [
        {"v0": v} for v in (True, False, False)
    ]
    [warning] = await get_step_warnings(project, "it")
    assert warning.startswith("Line 4: `$json.n` is undefined in item 1, and is compared by order")


async def test_iso_string_compares_with_a_date_in_the_workflow_timezone(project, write_workflow):
    expected = {
        "'2001-01-01T00:00:00Z' < $now": True,
        "$now > '2030-01-01'": False,
        "$now >= '2027-01-15T09:00:00+01:00'": True,
        "$now < '2027-01-15 17:00:01'": True,
        "$now > '2027-01-15T16:59:59'": True,
        "$today == '2027-01-15'": True,
        "$today != '2027-01-15'": False,
        "$now.hasSame('2027-01-15', 'day')": True,
        "$today.equals('2027-01-15')": True,
        "$now.diff('2027-01-15', 'hours').hours": 17,
        "new Date() > '2027-01-01'": True,
    }
    file = write_set_workflow(write_workflow, *expected, header="timezone: Asia/Tokyo\n")

    [output] = await run_to_output(project, file, clock=CLOCK)

    assert dict(zip(expected, output.values(), strict=True)) == expected


async def test_code_warns_once_per_line_and_keeps_the_javascript_value(project, write_workflow):
    source = "let sum = 0\nsum += $json.n\nconsole.log(NaN, new Date(NaN))\nreturn {text: 'Hi ' + $json.name}"
    items = [{"n": 1, "name": "Ann"}, {"n": 1}, {}, {}]

    output = await run_to_output(
        project, write_code_workflow(write_workflow, source, "each"), items
    )

    assert [each["text"] for each in output] == ["Hi Ann", *["Hi undefined"] * 3]
    assert [warning.split(", and")[0] for warning in await get_step_warnings(project, "it")] == [
        "Line 11: `$json.name` is undefined in item 1",
        "Line 9: `$json.n` is undefined in item 2",
    ]


@pytest.mark.parametrize("effects", ["pure", "writes"])
async def test_module_warns_once_with_its_line(project, module, effects):
    file = module(f"""
        export const sideEffects = "{effects}"
        export const execute = (item) => ({{ text: `Hi ${{item.name}}` }})
    """)

    await run_to_output(project, file, [{"name": "Ann"}, {}, {}])

    [warning] = await get_step_warnings(project, "own")
    assert warning.startswith("./nodes/own.js, line 2: `item.name` is undefined in item 1")


async def test_instrumentation_preserves_automatic_semicolon_insertion(project, write_workflow):
    source = "let a = 1, b = 2\na\n++b\nconst c = a\n  + b // sum\nfor (;a < b; a++) b -= 1\nreturn{c: await(c)+1, a}"

    assert await run_to_output(project, write_code_workflow(write_workflow, source)) == [
        {"c": 5, "a": 2}
    ]


@pytest.mark.parametrize(
    ("expression", "is_lossy"),
    [
        ("Number($json.id)", True),
        ("parseInt($json.id) % 10", True),
        ("+$json.id > 0", True),
        ("$json.id % 10", True),
        ("$json.id == 2 ** 53", True),
        ("[$json.id].map(Number).length", True),
        ("Number(BigInt($json.id)) > 0", True),
        ("'#' + $json.id.toNumber()", True),
        ("[{id: 2 ** 60}]", True),
        ("(94906267 * 94906267) % 10", True),
        (f"{LONG_ID} > 0", True),
        ("BigInt($json.id) + 1n", False),
        ("5e18 / 10 ** 18", False),
        ("Number('9007199254740991')", False),
    ],
)
async def test_lost_digits_are_a_warning(project, write_workflow, expression, is_lossy):
    for write_node_workflow, source in [
        (write_set_workflow, expression),
        (write_code_workflow, f"return {{value: {expression}}}"),
    ]:
        await run_to_output(project, write_node_workflow(write_workflow, source), {"id": LONG_ID})

        warnings = await get_step_warnings(project, "it")
        assert ["beyond 2^53" in warning for warning in warnings] == [True] * is_lossy


async def test_a_path_gives_the_same_value_however_it_is_written(project, write_workflow):
    value = {"2": 1.0, "1": [-0.0, 1e20], "b": True}
    expressions = [
        "$json.o",
        "($json.o)",
        "$json.o ?? null",
        "$json.gone || $json.o",
        "$json.o ? $json.o : 0",
        "$('start').item.json.o",
        "$input.first().json.o",
    ]

    [output] = await run_to_output(
        project, write_set_workflow(write_workflow, *expressions), {"o": value}
    )

    assert [encode_json(each) for each in output.values()] == [encode_json(value)] * len(
        expressions
    )


@pytest.mark.parametrize(("operand_count", "warning_count"), [(499, 0), (3000, 1)])
async def test_long_operator_chain_runs(project, write_workflow, operand_count, warning_count):
    file = write_set_workflow(write_workflow, " + ".join(["$json.n"] * operand_count))

    assert await run_to_output(project, file, ITEM) == [{"v0": 2 * operand_count}]
    warnings = await get_step_warnings(project, "it")
    assert ["are not checked" in warning for warning in warnings] == [True] * warning_count
