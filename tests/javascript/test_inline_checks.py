"""Type inference and inline fast paths give the results and records of the checked operators."""

import json
import random

import pytest

from dejarun.expressions import inline_checks, instrumentation, type_inference
from dejarun.sandbox.runtime import Runtime

VALUES = [
    *("0", "1", "-3", "2.5", "94906267", "3e9", "4503599627370497", "9007199254740991", "1e300"),
    *("0 / 0", "1 / 0", "undefined", "null", "true", "''", "'a'", "'12'", "'9007199254740993'"),
    *("'2024'", "'2024-03-01'", "new Date(5)", "new Date(NaN)", "7n", "[]", "({})", "'ab'.length"),
    *("'a'.charCodeAt(5)", "Math.floor(7 / 2)", "Math.sqrt(-1)", "Number('x')"),
]
OPERATORS = [*"+-*/%+-*<>|", "<=", ">=", "==", "!=", "**", "<<", "||", "&&"]
STATEMENTS = [
    *("out.push(E)", "a = E", "a += E", "b -= E", "b *= E", "a++", "[a] = [E]", "o.p += E"),
    *("o[E] = 1", "out.push(`${E}`)", "if (E) b = E", "for (let i = 0; i < 3; i++) a += i * E"),
    *("out.push(((p, q = E) => p + q * E)(E))", "out.push(String(E), -E)", "out.push(a + (a = E))"),
    *("E", "for (b of [E]) a = a * b", "out.push(a - (() => a++)())", "out.push(isNaN(E))"),
]


@pytest.fixture(scope="module")
def runtime():
    return Runtime(2**27, call_parent=str)


def generate_expression(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "c", "o.p", "o.q", "2", "31", f"({rng.choice(VALUES)})"])
    left, right = (generate_expression(rng, rng.randrange(depth)) for _ in range(2))
    return f"({left} {rng.choice(OPERATORS)} {right})"


def generate_script(rng):
    values = VALUES[:11] if rng.random() < 0.5 else VALUES
    a, b, c, p, q = (rng.choice(values) for _ in range(5))
    lines = [f"let a = {a}, b = {b}; const c = {c}, o = {{p: {p}, q: {q}}}, out = []"]
    for statement in rng.sample(STATEMENTS, 2):
        parts = (generate_expression(rng, rng.randrange(3)) if x == "E" else x for x in statement)
        lines.append("try {" + "".join(parts) + "} catch (error) { out.push(error.name) }")
    lines.append("return {out: [...out, a, b, o.p].map((x) => [typeof x, (0, [].join).call([x])])}")
    return "\n".join(lines)


def run_script(runtime, source):
    """Return the items, the error names, and each record's operation, value and source span."""
    code = instrumentation.instrument_script.__wrapped__(source)
    assert code.is_instrumented
    context = {"scope": {}, "zone": "UTC", "clock": 0}
    request = [["script", context, code.text, [], False, False, None, [{}]], [], 0]
    items, errors, _, records, *_ = json.loads(runtime.handle_request(json.dumps(request).encode()))
    spans = {
        (operation, value, code.sites[site][operand])
        for _, _, operation, value, site, operand, _ in records
        if site is not None
    }
    return items, [error[0] for _, error in errors], spans


@pytest.mark.parametrize("seed", [1, 2])
def test_optimized_code_equals_checked_calls(runtime, monkeypatch, seed):
    rng = random.Random(seed)
    scripts = [generate_script(rng) for _ in range(300)]
    actual = [run_script(runtime, script) for script in scripts]

    monkeypatch.setattr(inline_checks.Temporaries, "can_allocate", lambda *_: False)
    monkeypatch.setattr(type_inference.InferredTypes, "get_type", lambda *_: type_inference.UNKNOWN)

    for script, (items, errors, records) in zip(scripts, actual, strict=True):
        expected_items, expected_errors, expected_records = run_script(runtime, script)
        assert (items, errors) == (expected_items, expected_errors), script
        # A site keeps one record, and a concatenation has a site for each operand.
        assert records >= expected_records, script
        assert bool(records) == bool(expected_records), script
    assert sum(bool(records) for _, _, records in actual) > len(scripts) / 4


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("const o = {n: 1}\nlet v = o\no.n++\nreturn {v: v.n}", 2),
        ("const f = (n) => n < 2 ? n : f(n - 1) + f(n - 2)\nreturn {v: f(10)} // end", 55),
        ("class A { x = $json.n ?? 2; y = this.x * this.x }\nreturn {v: new A().y}", 4),
        ("function* g(o) { return o.n + (yield) }\nconst [a, b] = [g({n: 1}), g({n: 5})]\n"
         "a.next(); b.next(); return {v: a.next(1).value}", 2),
        ("const f = (a) => (b) => a - -1 - b\nreturn {v: f(3)(1)}", 3),
    ],
)  # fmt: skip
def test_temporaries_do_not_change_the_meaning(runtime, source, expected):
    items, errors, records = run_script(runtime, source)

    assert (items[0][0], errors, records) == ({"v": expected}, [], set())


def test_bounded_arithmetic_has_no_checks():
    source = "let h = 1; for (let i = 0; i < 1e6; i++) h = (h * 31 + i) % 1000003"

    assert instrumentation.instrument_script(source).text == source
