"""The values and errors of expressions, in the order of docs/expressions.md."""

import json

import pytest

from dejarun import Project, encode_json
from dejarun.expressions.code import ScriptSource
from tests.support.runs import get_step_warnings, make_numbered_items, run_to_failure, run_to_output

ITEM = {"n": 2, "name": "Ada", "tags": ["b", "a"], "topic": {"title": "T"}, "none": None}


def write_set_workflow(write_workflow, *values, head=""):
    fields = {f"v{position or ''}": value for position, value in enumerate(values)}
    node = json.dumps(
        {"type": "set", "config": {"keep": False, "fields": fields}}, ensure_ascii=False
    )
    return write_workflow(
        f"{head}variables: {{list: [3, 1]}}\nnodes:\n  start: {{type: manual}}\n  it: {node}\n"
    )


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("={{ $json.n + 1 }}", 3),
        ("=$json.n", 2),
        ("{{ $json.tags }}", ["b", "a"]),
        ("{{ $json.n }} ", "2 "),
        ("=Hi {{ $json.name }}", "Hi Ada"),
        ("{{ $json.topic }}|{{ $json.none }}|{{ true }}", '{"title":"T"}||true'),
        ("{{ {a: {b: '}}'}} }}", {"a": {"b": "}}"}}),
        ("{{ `${$json.n}}}` }}", "2}}"),
        ("{{ $json.tags.length }}", 2),
        ("{{ $json['na' + 'me'] }}", "Ada"),
        ("{{ $json.hasOwnProperty('name') }}", True),
        ("{{ $json.missing ?? null }}", None),
        ("{{ $json.tags.sort() }}", ["a", "b"]),
        ("{{ $vars.list.sort().concat($vars.list) }}", [1, 3, 1, 3]),
        ("{{ [$itemIndex, $input.all().length, $input.item.json.n, $workflow.name] }}", [0, 1, 2, "main"]),
        ("{{ $('start').first().json.topic }}", {"title": "T"}),
        ("{{ $now.toISO() }} {{ new Date().getTime() }}", "2027-01-15T08:00:00.000Z 1800000000000"),
        ("{{ $today.plus({days: 1}).toISODate() }}", "2027-01-16"),
        ("{{ JSON.parse('[9007199254740993]')[0] + 1n }}", 9007199254740994),
        ("{{ JSON.stringify({id: 2n ** 64n}) }}", '{"id":18446744073709551616}'),
        ("{{ ['constructor'].reduce((seen, word) => ((seen[word] = 1), seen), {}) }}", {"constructor": 1}),
    ],
)  # fmt: skip
async def test_value(project, write_workflow, written, value):
    assert await run_to_output(
        project, write_set_workflow(write_workflow, written), ITEM, clock=1_800_000_000_000
    ) == [{"v": value}]


@pytest.mark.parametrize(
    ("written", "says"),
    [
        (
            "={{ $json.topic.name.trim() }}",
            "`topic.name` is missing in item 0; did you mean `topic.title`?",
        ),
        ("Hi {{ $json.nmae }}", "`nmae` is missing in item 0; did you mean `name`?"),
        ("={{ $json.none.x }}", "`none` is null"),
        ("={{ $json.m + 1 }}", "`m` is missing"),
        ("={{ {a: $json.m} }}", "`m` is missing"),
        ("={{ $vars.lits }}", "did you mean `$vars.list`?"),
        ("={{ $('start').item.json.nmae }}", "did you mean `$('start').item.json.name`?"),
        ("={{ $json.tags.find(tag => tag === 'c') }}", "gave undefined in item 0. Add `?? null`"),
        ("={{ $json.name.map(String) }}", "`name` is text in item 0, which has no method `map`"),
        ("={{ new Set([1]) }}", "gave a Set"),
        ("={{ 1 / 0 }}", "gave Infinity"),
        ("={{ new Date('soon') }}", "gave an invalid date"),
        ("={{ $loop.index }}", "only inside a loop"),
        ("={{ eval('nobody') }}", "nobody is not defined"),
    ],
)
async def test_loud_a_missing_value_fails_and_names_its_location(
    project, write_workflow, written, says
):
    error = await run_to_failure(project, write_set_workflow(write_workflow, written), ITEM)

    assert says in error.message
    assert (error.step, error.item, error.line) == ("it", 0, 4)


@pytest.mark.parametrize(
    ("written", "says"),
    [
        (
            "={{ $json.nmae === 'Ada' }}",
            "Line 4: `nmae` is missing in every input item; did you mean `name`?",
        ),
        ("={{ 2 ** 53 + 2 }}", "beyond 2^53"),
        ("={{ '😀'.slice(0, 1) }}", "middle of a character"),
        ("={{ $json.extra ?? 1 }}", None),
        ("={{ !$json.extra }}", None),
        ("={{ $json.extra ? $json.extra.x : 1 }}", None),
        ("={{ $json.extra?.x === 1 }}", None),
        ("={{ '$json.extra' }}", None),
    ],
)
async def test_loud_a_suspicious_value_is_a_warning_unless_it_is_guarded(
    project, write_workflow, written, says
):
    await run_to_output(project, write_set_workflow(write_workflow, written), ITEM)

    assert [says in warning for warning in await get_step_warnings(project, "it")] == [True] * bool(
        says
    )


async def test_loud_numbers_keep_every_digit(project, write_workflow):
    item = {"id": 2**70 + 1, "exact": {"2": 1.0, "1": 1700000000000, "text": "a\0b"}}
    file = write_set_workflow(write_workflow, "=$json.id + 1n", "id {{ $json.id }}", "=$json.exact")

    output = await run_to_output(project, file, item)

    assert encode_json(output) == encode_json(
        [{"v": 2**70 + 2, "v1": f"id {2**70 + 1}", "v2": item["exact"]}]
    )


async def test_a_failing_item_stops_the_step_before_any_effect(
    project, write_workflow, http_server
):
    file = write_workflow(
        f"send: {{type: http, config: {{method: POST, url: '{http_server.url}', json: '=$json.n'}}}}"
    )

    error = await run_to_failure(project, file, [{"n": 1}, {"m": 2}])

    assert (error.item, http_server.requests) == (1, [])


async def test_data_is_never_evaluated(project, write_workflow):
    data = {"text": "={{ 1 + 1 }}"}

    assert await run_to_output(
        project, write_set_workflow(write_workflow, "=$json.text", "<{{ $json.text }}>"), data
    ) == [{"v": "={{ 1 + 1 }}", "v1": "<={{ 1 + 1 }}>"}]


async def test_text_in_a_url_stays_text(project, write_workflow, http_server):
    file = write_workflow(
        "get: {type: http, config: {url: '{{ $json.site }}/a/{{ $json.q }}?q={{ $json.q }}'}}"
    )

    await run_to_output(project, file, {"site": http_server.url, "q": "a&b=c d#"})

    assert http_server.requests[0].path == "/a/a%26b%3Dc%20d%23?q=a%26b%3Dc%20d%23"


async def test_a_lenient_workflow_logs_and_uses_the_text(project, write_workflow):
    file = write_set_workflow(write_workflow, "Hi {{ $json.a.b }}!", head="expressions: lenient\n")

    assert await run_to_output(project, file) == [{"v": "Hi {{ $json.a.b }}!"}]
    assert "`a` is missing" in (await project.record("last")).step("it").messages.logs[0]


@pytest.mark.parametrize(
    "change",
    [
        "$json.tags.push('c')",
        "$vars.list.push(9)",
        "$('start').item.json.tags.push('c')",
        "$input.all().pop()",
        "globalThis.leak = 1",
        "Array.prototype.join = () => 'x'",
        "Object.prototype.leak = 1",
        "Math.random = () => 4",
        "Object.getPrototypeOf($('start')).first = () => 1",
        "Object.defineProperty($now.zone, 'name', {value: 'x'})",
        "DateTime.prototype.toISO = () => 'x'",
    ],
)
async def test_no_expression_changes_what_another_sees(project, write_workflow, change):
    look = """={{ [$json.tags.join(), $vars.list, $('start').first().json.tags, $input.all().length,
        typeof leak, Math.random() < 1, $now.zone.name, $now.toISO().length] }}"""
    meddle = f"={{{{ (() => {{ try {{ {change} }} catch {{}} return 1 }})() }}}}"

    output = await run_to_output(
        project, write_set_workflow(write_workflow, meddle, look), [ITEM, ITEM]
    )

    untouched = ["b,a", [3, 1], ["b", "a"], 2, "undefined", True, "UTC", 24]
    assert [json["v1"] for json in output] == [untouched] * 2
    record = await project.record("last")
    assert (await record.input(record.step("it")))[0].json == ITEM


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("(() => { for (;;) 'a'.toUpperCase() })()", "time limit"),
        ("/^(a+)+$/.test('a'.repeat(64) + 'b')", "time limit"),
        ("(function again() { Promise.resolve().then(again); return 1 })()", "time limit"),
        ("(() => { const all = []; for (;;) all.push('x'.repeat(1e6) + all.length) })()", "memory"),
        ("(() => { const all = []; for (;;) all.push(new Array(1e5).fill(1)) })()", "memory"),
        ("(function down() { return down() + 1 })()", "recursed too deeply"),
        ("(() => { const a = {}; a.a = a; return a })()", "circular"),
    ],
)
async def test_a_nonterminating_expression_fails_its_step_and_the_next_one_works(
    project_directory, write_workflow, code, says
):
    seconds = 1 if says == "time limit" else 60
    (project_directory / "dejarun.toml").write_text(
        f"[limits]\nscript_seconds = {seconds}\nscript_bytes = 32_000_000"
    )
    async with Project(project_directory) as project:
        error = await run_to_failure(
            project, write_set_workflow(write_workflow, f"={{{{ {code} }}}}")
        )

        assert says in error.message
        assert (error.step, error.line) == ("it", 4)
        assert await run_to_output(project, write_set_workflow(write_workflow, "={{ 1 + 1 }}")) == [
            {"v": 2}
        ]


async def test_random_numbers_differ_by_item_and_by_run(project, write_workflow):
    file = write_set_workflow(write_workflow, "={{ Math.random() }}", "={{ Math.random() }}")

    outputs = [await run_to_output(project, file, make_numbered_items(50)) for _ in range(2)]

    assert len({value for output in outputs for json in output for value in json.values()}) == 200


@pytest.mark.parametrize(
    ("source", "mode", "expected"),
    [
        ("return {total: items.length}", "all", [{"total": 2}]),
        ("for (item of $input.all()) item.json.n++\nreturn $input.all()", "all", [{"n": 1}, {"n": 2}]),
        ("return await Promise.all(items.map(async (i) => ({json: {m: i.json.n}})))", "all", [{"m": 0}, {"m": 1}]),
        ("$input.item.json.m = $itemIndex\nreturn $input.item", "each", [{"n": 0, "m": 0}, {"n": 1, "m": 1}]),
        ("return $json.n ? {text: '{{ n }}'} : null", "each", [{"text": "{{ n }}"}]),
    ],
)  # fmt: skip
async def test_code(project, write_workflow, source, mode, expected):
    file = write_workflow(
        f"it: {json.dumps({'type': 'code', 'config': {'source': source, 'mode': mode}})}"
    )

    assert await run_to_output(project, file, make_numbered_items(2)) == expected


@pytest.mark.parametrize(
    ("statement", "says", "line"),
    [
        ("throw new Error('no ' + count)", "Error: no 2", 8),
        ("return $json.a.b", "`a` is missing", 8),
        ("return [1]", "a number as an item", 7),
        ("count", "end it with `return`", 7),
        ("await new Promise(() => {})", "never settles", 7),
    ],
)
async def test_a_failure_in_code_names_its_line(project, write_workflow, statement, says, line):
    file = write_workflow(f"""
        it:
          type: code
          config:
            source: |
              const count = items.length; console.log('items:', count)
              {statement}
    """)

    error = await run_to_failure(project, file, make_numbered_items(2))

    assert (says in error.message, error.line) == (True, line), error
    assert (await project.record("last")).step("it").messages.logs == ["items: 2"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$json.n + 1 > 1 ? $json.t : -1", "é"),
        ("$json.big - $json.big + $json.big", 2**70),
        ("!$json.a?.b && $json['t'] === 'é'", True),
        ("$json.a.b + 1", "`a` is missing in item 0"),
        ("$json.n / 0", "gave Infinity"),
    ],
)
async def test_operators_give_the_same_on_the_first_call_and_the_last(
    project, write_workflow, expression, expected
):
    """Operator-only expressions move to the in-process runtime after repeated calls."""
    node = f'{{type: set, on_error: continue, config: {{fields: {{v: "={expression}"}}}}}}'
    file = write_workflow(f"each: {{type: loop, config: {{times: 300}}, nodes: {{it: {node}}}}}")

    output = await run_to_output(project, file, {"n": 1, "t": "é", "big": 2**70})

    [value] = {each["error"]["message"] if "error" in each else each["v"] for each in output}
    assert expected in value if isinstance(expected, str) else value == expected


@pytest.mark.parametrize(
    "code",
    ["$json.a()", "$json.a?.()", "($json.a)(1)", "$json['a'](1)", "$json.a`x`", "$json.a ** 9", "9n", "/a/", "$json.a = 1", "$json.a[$json.b]", "x => 1", "1; for(;;);", "$vars.a",
     "$json.a.repeat(9)", "$json.a.padEnd(9)", "$json.a.includes($json.b)", "$json.a.split(/b/)", "$json.a.replace('b', $json.a)", "$json.a['trim']()", "$json.a.trim.call(1)",
     "$json.a.map(x => $json.a)", "$json.a.map(x => [x, x])", "$json.a.map(x => x.map(y => y))", "$json.a.map(x => x(x))", "$json.a.map(x => { for (;;); })", "$json.a.map(String)",
     "$json.a.reduce((a, b) => a + a)", "(x => x)(1)", "({length: 9})", "JSON.stringify($json, $json.a)", "Math.random()", "Array(9)", "$('a').all()", "$json.a" + ".trim()" * 9],
)  # fmt: skip
def test_code_that_can_run_long_is_evaluated_in_a_worker(code):
    assert not ScriptSource(code).is_bounded


@pytest.mark.parametrize(
    "expression", ["($json.a ?? $json.b).trim()", "$json.a ? $json.a : $json.b"]
)
async def test_an_alternative_that_is_not_taken_may_be_missing(project, write_workflow, expression):
    file = write_workflow(f'it: {{type: set, config: {{fields: {{v: "={expression}"}}}}}}')
    await run_to_output(project, file, {"a": "x"})
    assert await get_step_warnings(project, "it") == []
