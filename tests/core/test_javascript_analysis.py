"""What the JavaScript parser finds: template boundaries, references, globals and cursors."""

import json

import pytest

from dejarun.analysis import list_traceable_references, trace, trace_provenance
from dejarun.editing import CALL, ELEMENT, Chain, analyze_cursor, find_open_expression
from dejarun.expressions.code import ScriptSource
from dejarun.expressions.references import find_module_reads
from tests.support.runs import get_step_warnings, run_to_failure, run_to_output


def write_expression(write_workflow, value, header=""):
    node = {"type": "set", "config": {"keep": False, "fields": {"v": value}}}
    return write_node(write_workflow, node, header)


def write_script(write_workflow, source):
    return write_node(write_workflow, {"type": "code", "config": {"source": source}})


def write_node(write_workflow, node, header=""):
    text = json.dumps(node, ensure_ascii=False)
    return write_workflow(f"{header}nodes:\n  start: {{type: manual}}\n  it: {text}\n")


def get_marked_text(file, problem):
    line = file.read_text().split("\n")[problem.line - 1]
    return line[problem.column - 1 : problem.end_column - 1]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ /}}/.test('}}') }}", True),
        ("{{ [1].map(x => /['}}]/.source)[0] }}!", "['}}]!"),
        ("{{ 6 / 2 }} and {{ 8 / 2 }}", "3 and 4"),
        ("{{ {a:{b:1}}}}", {"a": {"b": 1}}),
        ("{{ {a:{b:1}} // it's }} ` ${ {{ 2 }}", '{"a":{"b":1}} ` ${ 2'),
        ("{{ {a:{b:1}}; }}", {"a": {"b": 1}}),
        ("{{ 1 /* }} */ + `${`}}`}` }}", "1}}"),
        ("{{ '😀é' + $json.नाम }}", "😀éx"),
        ("{{ $json.user.toJsonString() }}", '{"name":"Ann"}'),
        ("{{ [{a: 1}].map($json => $json.a) }}", [1]),
        ("{{ '$(\"absent\") $jsn' }}", '$("absent") $jsn'),
        ("{{ typeof process === 'undefined' ? 1 : process.pid }}", 1),
        ("{{ ['" + "é}}" * 2000 + "'].length }}", 1),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_expression_gives_value_without_warning(project, write_workflow, template, expected):
    item = {"नाम": "x", "user": {"name": "Ann"}}
    assert await run_to_output(project, write_expression(write_workflow, template), item) == [
        {"v": expected}
    ]
    assert await get_step_warnings(project, "it") == []


@pytest.mark.parametrize(
    ("expression", "code", "marked", "message"),
    [
        ("$jsn.id", "unknown-global", "$jsn", "did you mean `$json`?"),
        ("'😀' + $env.KEY", "unknown-global", "$env", "Use `$vars`"),
        ("$node['start'].json", "unknown-global", "$node", "Use `$('name').item`"),
        ("email", "unknown-global", "email", "write `$json.email`"),
        ("[[1].map(row => row), row]", "unknown-global", "row", "not defined"),
        ("$workflow.id ?? 1", "unknown-property", "id", "It has `name`."),
        ("$run['triger']", "unknown-property", "triger", "did you mean `trigger`?"),
        ("$('start').isExecuted", "unknown-property", "isExecuted", "It has `item`"),
        ("$input.first().email", "unknown-property", "email", "write `.json.email`"),
        ("/[/][/]'/.test($(/* strat */ 'strat').item)", "unknown-node", "strat", "`start`?"),
        ("$json.a€", "expression-syntax", None, "syntax error"),
    ],
)
async def test_check_reports_unknown_name(
    project, write_workflow, expression, code, marked, message
):
    file = write_expression(write_workflow, f"={{{{ {expression} }}}}")

    [problem] = await project.check([file])

    assert (problem.code, problem.severity) == (code, "error")
    assert marked in (None, get_marked_text(file, problem))
    assert message in problem.message


async def test_unknown_global_is_warning_where_workflow_recovers(project, write_workflow):
    file = write_expression(write_workflow, "{{ name }}", "expressions: lenient\n")
    assert [problem.severity for problem in await project.check([file])] == ["warning"]
    file = write_script(write_workflow, "try { require('x') } catch { return {ok: true} }")
    assert [problem.severity for problem in await project.check([file])] == ["warning"]
    assert await run_to_output(project, file) == [{"ok": True}]


async def test_every_kind_of_declaration_is_known(project, write_workflow):
    source = """
        first = second = hoisted();
        [third] = [3];
        for (key in {k: 1});
        { var late = 4 }
        function hoisted() { return arguments.length + 1 }
        class Box { static size = 5; get value() { return Box.size } }
        const {a, b: [c = 6], ...rest} = {a: 1, b: [], d: 7};
        outer: for (const [index] of [[0]]) { if (!index) break outer }
        try { throw 1 } catch (error) { first += error }
        const named = function self(n) { return n ? self(n - 1) : 8 };
        return {v: [first, second, third, key, late, new Box().value, a, c, rest.d, named(1)]}
    """
    file = write_script(write_workflow, source)
    assert await project.check([file]) == []
    assert await run_to_output(project, file) == [{"v": [2, 1, 3, "k", 4, 5, 1, 6, 7, 8]}]


@pytest.mark.parametrize("expression", ["$json.email.trim()", "$json.email.length"])
async def test_trace_follows_field_without_method_name(project, write_workflow, expression):
    file = write_expression(write_workflow, f"={expression}")
    error = await run_to_failure(project, file, {"email": None})
    assert error.message.startswith("`email` is null in item 0")
    assert (await trace(project, "last", "it")).path == ("email",)

    target = await project.target(file, "it")
    [(_, _, read)] = list_traceable_references(target.node)
    assert (await trace_provenance(project, target, read)).trace.path == ("email",)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("$json.a.b + $json.c[0].d // $json.e", {"a": {"b": None}, "c": None}),
        ("$json.a.b.trim()", {"a": {"b": None}}),
        ("$json.a[key]", {"a": None}),
        ("$json.a + eval(text)", None),
        ("$json.a +* 1", None),
        ("/* " * 5000, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_projection_keeps_read_fields_or_everything_when_unsure(code, expected):
    assert ScriptSource(code).json_projection == expected


def test_module_dependencies_ignore_comments_and_strings():
    reads = find_module_reads("host.$('a'); $(`b`); // $('c') $vars\n`${1}$(`")
    assert reads == ({"a", "b"}, False, False)
    assert find_module_reads("$(config.node)").reads_any_node


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("$json.a?.", Chain("$json", None, ("a",))),
        ("/'/.test(x) ? `${$json.नाम.", Chain("$json", None, ("नाम",))),
        ("f({a: 1, b: $('x').first().js", Chain("$", "x", ("first", CALL))),
        ("$json.rows.map(({user: u}) => c ? u.", Chain("$json", None, ("rows", ELEMENT, "user"))),
        ("const a = $json.a\nfor (const b of a) { if (b.", Chain("$json", None, ("a", ELEMENT))),
        ("const a = $json.a; { const a = $json.b }\na.", Chain("$json", None, ("a",))),
        ("const a = a.b; a.", None),
        ("'$json.", None),
        ("// $json.", None),
    ],
)
def test_cursor_in_incomplete_code_finds_receiver(code, expected):
    assert analyze_cursor(code, is_script=True).receiver == expected


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("{{ 1 }} and ", None),
        ("{{ 1 }} {{ a", " a"),
        ("{{ '}}' + {a:{b:1}}.", " '}}' + {a:{b:1}}."),
    ],
)
def test_open_expression_is_found_in_prefix(prefix, expected):
    assert find_open_expression(prefix) == expected
