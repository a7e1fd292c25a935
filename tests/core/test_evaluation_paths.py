"""Seeded differential tests: every way to evaluate an expression gives the same result."""

import json
import random

import pytest

from dejarun.expressions.code import ScriptSource
from dejarun.sandbox import in_process

EXPRESSION_COUNT = 60
ITEMS = [
    {"n": 2, "s": "Ada", "नाम": "é", "a b": 1, "z": None, "l": [3, {"k": 1}], "o": {"k": 1, "p": {"q": "x", "r": 2}, "0": "zero", "length": 7}},
    {"n": -1.5, "s": "", "नाम": "😀", "a b": False, "z": 0, "l": [], "o": {"k": None, "p": [1], "trim": 1}},
    {"n": 2**70, "s": "12", "l": "text", "o": "text", "z": {"k": 5}},
    {"o": None, "unread": {"deep": [1, 2]}},
]  # fmt: skip
PATHS = [
    *("$json.n", "$json.s", "$json.नाम", "$json['a b']", "$json.z", "$json.l", "$json.l[1]"),
    *("$json.l.length", "$json.o", "$json.o.k", "$json.o.p", "$json.o?.p?.q", "$json.o[0]"),
    *("$json.o.length", "$json.z?.k", "$json . o /* $json.n */ . k", '$json["o"]["p"]'),
    *("$json.absent", "$json.s[0]"),
]
LITERALS = ["1", "2.5", "'a'", "'}}'", "null", "true", "'$json.n'"]
OPERATOR_FORMS = [
    *("(A + B)", "(A * B)", "(A / B)", "(A ?? B)", "(A || B)", "(A && B)", "(A === B)"),
    *("(A < B)", "(!A)", "(typeof A)", "(A ? B : 0)"),
]
BOUNDED_CALL_FORMS = [
    *("P.trim()", "String(A).split('').join('-')", "`${A}/${B}`", "JSON.stringify([A, B])"),
    *("Math.round(A)", "['12', 2].includes(A)", "P.map(x => x.k ?? x)", "P?.slice(1)"),
    *("$('start').item.json.n", "$('start').first().json.o", "(A || $('start').item.json.s)"),
    "$itemIndex",
]
CALL_FORMS = [
    *("P.toJsonString()", "(P.toJsonString)()", "P?.hasOwnProperty('k')", "P['toJsonString']()"),
    *("P.trim()", "Object.keys(P ?? {})", "JSON.stringify([A, B])", "({...P})", "`${A}/${B}`"),
    *("('k' in P)", "P?.['k' + '']", "(({k}) => k)(P)", "[/['\"`]\\/\\//.test('x'), A]"),
    *("[1].map($json => $json + 1).concat(A)", "({$json}).$json.n", "eval('$js' + 'on.s')"),
    *("\\u0024json.s", "$json.\\u006e", "$json['\\x6e']", "(P).k", "P.valueOf()", "P.constructor.name"),
]  # fmt: skip


def generate_expression(rng, forms, depth):
    if depth == 0:
        return rng.choice(PATHS if rng.random() < 0.8 else LITERALS)
    operands = {
        "A": generate_expression(rng, forms, rng.randrange(depth)),
        "B": generate_expression(rng, forms, rng.randrange(depth)),
        "P": rng.choice(PATHS),
    }
    form = rng.choice(forms).replace("OwnP", "Own\0")
    return "".join(operands.get(char, char) for char in form).replace("\0", "P")


def build_set_node(expression):
    return {"type": "set", "config": {"keep": False, "fields": {"v": f"={{{{ {expression} }}}}"}}}


def build_whole_item_node(expression):
    """A bare `$json` disables projection, the lookup in Python and the in-process runtime."""
    code = ScriptSource(f"($json, {expression})")
    assert (code.json_projection, code.references.bare_reference, code.is_bounded) == (
        None,
        None,
        False,
    )
    return build_set_node(code.text)


def build_code_node(expression):
    return {"type": "code", "config": {"mode": "each", "source": f"return {{v: {expression}}}"}}


async def run_nodes(project, write_workflow, nodes):
    """For each node, each item's output; "failed" in place of an error."""
    definitions = {
        f"n{index}": {**node, "from": "start", "on_error": "continue"}
        for index, node in enumerate(nodes)
    }
    text = json.dumps({"start": {"type": "manual"}, **definitions}, ensure_ascii=False)
    result = await project.run(write_workflow(f"nodes: {text}"), ITEMS)
    assert result.status == "completed", result.error
    record = await project.record("last")
    outputs = [(await record.outputs(record.step(name)))["main"] for name in definitions]
    return [["failed" if "error" in i.json else i.json for i in items] for items in outputs]


async def assert_same_as_whole_items(project, write_workflow, expressions):
    expected = await run_nodes(project, write_workflow, map(build_whole_item_node, expressions))
    actual = await run_nodes(project, write_workflow, map(build_set_node, expressions))
    assert dict(zip(expressions, actual, strict=True)) == dict(
        zip(expressions, expected, strict=True)
    )
    success_count = sum(value != "failed" for values in expected for value in values)
    assert success_count > len(expressions)
    return expected


async def test_lookup_in_python_equals_worker(project, write_workflow):
    expressions = [*PATHS, *(f"(({path}))" for path in PATHS)]
    assert all(ScriptSource(expression).references.bare_reference for expression in expressions)
    await assert_same_as_whole_items(project, write_workflow, expressions)


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_in_process_runtime_equals_worker(project, write_workflow, monkeypatch, seed):
    monkeypatch.setattr(in_process, "_CALLS_BEFORE_LOADING", 0)
    rng = random.Random(seed)
    forms = OPERATOR_FORMS + BOUNDED_CALL_FORMS * (seed - 1)
    expressions = [generate_expression(rng, forms, 2) for _ in range(EXPRESSION_COUNT)]
    assert (
        sum(ScriptSource(expression).is_bounded for expression in expressions)
        > EXPRESSION_COUNT / 2
    )
    await assert_same_as_whole_items(project, write_workflow, expressions)


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_projected_items_equal_whole_items_in_expressions_and_code(
    project, write_workflow, seed
):
    rng = random.Random(seed)
    forms = CALL_FORMS * 2 + OPERATOR_FORMS
    expressions = [generate_expression(rng, forms, 2) for _ in range(EXPRESSION_COUNT)]
    assert (
        sum(bool(ScriptSource(each).json_projection) for each in expressions) > EXPRESSION_COUNT / 2
    )

    expected = await assert_same_as_whole_items(project, write_workflow, expressions)
    from_code = await run_nodes(project, write_workflow, map(build_code_node, expressions))

    # `code` only warns of some values that fail an expression, so failures are not compared.
    for expression, values, code_values in zip(expressions, expected, from_code, strict=True):
        for value, code_value in zip(values, code_values, strict=True):
            assert value in ("failed", code_value), expression


@pytest.mark.parametrize("seed, lookup", [(1, "item"), (2, "item"), (3, "first()"), (4, "last()")])
async def test_prefetched_lookups_equal_host_calls(project, write_workflow, seed, lookup):
    rng = random.Random(seed)
    forms = [*CALL_FORMS, *OPERATOR_FORMS, "(P = 1)", "(P++)", "(delete P)", "([P] = [1])"]
    forms = [form for form in forms if "$js" not in form]
    paths = [path for path in PATHS if "?." not in path and "/*" not in path]
    templates = [*PATHS, *(generate_expression(rng, forms[:-4], 2) for _ in range(40))]
    templates += [f"[{form.replace('P', rng.choice(paths))}, $json.n]" for form in forms[-4:]]

    templates = [template for template in templates if "'$json" not in template]

    def build_nodes(name_code):
        for template in templates:
            node = build_set_node(template.replace("$json", f"$({name_code}).{lookup}.json"))
            node["config"]["fields"]["w"] = f"={{{{ $({name_code}).{lookup}.json.n ?? 0 }}}}"
            yield node

    # A computed name is resolved by a host call, which returns the whole item.
    expected = await run_nodes(project, write_workflow, build_nodes("`start`.trim()"))
    actual = await run_nodes(project, write_workflow, build_nodes("`start`"))

    assert ScriptSource(f"$(`start`).{lookup}.json.n + 1").references.certain_lookups
    assert dict(zip(templates, actual, strict=True)) == dict(zip(templates, expected, strict=True))
    assert sum(value != "failed" for values in expected for value in values) > len(templates) / 3


async def test_a_bounded_expression_that_outgrows_the_process_moves_to_a_worker(
    project, write_workflow, monkeypatch
):
    monkeypatch.setattr(in_process, "_CALLS_BEFORE_LOADING", 0)
    expression = "$json.text.split('').join($json.text).length"
    file = write_workflow(f"it: {json.dumps(build_set_node(expression))}")

    result = await project.run(file, {"text": "x" * 4000})

    assert ScriptSource(expression).is_bounded
    assert [item.json for item in result.output] == [{"v": 4000 + 3999 * 4000}]
