"""The problems that `check` reports, and their locations."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dejarun import InvalidWorkflow, Project
from tests.support.generated import SEEDED
from tests.support.mutation import mutate_text
from tests.support.runs import run_to_output

FAULTS = [
    ("a: {type: sett}", "unknown-type", "sett", "did you mean `set`?"),
    ("a: {type: set, confg: {}}", "unknown-key", "confg", "did you mean `config`?"),
    ("a: {type: set, config: {feilds: {}}}", "unknown-key", "feilds", "did you mean `fields`?"),
    ("a: {type: set, retry: {trys: 2}}", "unknown-key", "trys", "did you mean `tries`?"),
    ("a: {type: set, on_error: skip}", "bad-value", "skip", "'stop_branch'"),
    ("a: {type: set, timeout: soon}", "bad-value", "soon", "`30s`"),
    ("a: {type: if}", "missing-key", "a", "`condition` is required"),
    ("a: {config: {}}", "missing-key", "a", "`type` is required"),
    ("a: {type: set, from: strat}", "wiring", "strat", "did you mean `start`?"),
    ("a: {type: set, from: b}\nb: {type: set}", "wiring", "b", "not above"),
    ("a: {type: set, from: start.true}", "wiring", "start.true", "no port `true`"),
    ("a: {type: if, config: {condition: true}}\nb: {type: set}", "wiring", "b", "`a.true` or `a.false`"),
    ("a: {type: loop, nodes: {b: {type: set, from: start}}}", "wiring", "start", "another block"),
    ("a: {type: loop, nodes: {b: {type: set}, c: {type: set, from: a}}}", "wiring", "a", "several ends"),
    ("a: {type: loop, nodes: {a: {type: set}}}", "repeated-id", "a", "already used"),
    ("a: {type: loop}", "missing-key", "a", "needs `nodes`"),
    ("a.b: {type: set}", "bad-id", "a.b", "cannot be an id"),
    ("a: {type: set, type: set}", "repeated-key", "type", "repeated"),
    ("a: {type: fail, config: {message: '{{ 1 +* 2 }}'}}", "expression-syntax", "*", "syntax error"),
    ("a: {type: fail, config: {message: 'x {{ 1'}}", "bad-expression", "{", "never closed"),
    ("a: {type: fail, config: {message: \"=$('strat').item\"}}", "unknown-node", "strat", "`start`?"),
    ("a: {type: fail, config: {message: \"=$('b').item\"}}\nb: {type: set}", "node-not-run", "b", "run yet"),
    ("a: {type: if, config: {condition: '{{ 1 }} > 2'}}", "bad-expression", "'{{ 1 }} > 2'", "`={{ 1 > 2 }}`"),
    ("a:\n  type: fail\n  config:\n    message: {{ $json.a }}", "unquoted-expression", "{{ $json.a }}", "quotes"),
    ("a:\n  type: fail\n  config:\n    message: =a ? 1 : 2", "unquoted-expression", "=a ? 1 : 2", "quotes"),
    ("a:\n  type: code\n  config:\n    source: |\n      let a\n      a +* 1", "expression-syntax", "*", "syntax"),
    ("a: {type: loop, config: {concurrency: 2}, nodes: {b: {type: set, save_as: x}}}", "concurrent-variable", "b", "same time"),
    ("a: {type: call, config: {workflow: no.flow.yaml}}", "bad-call", "no.flow.yaml", "no such file"),
]  # fmt: skip


@pytest.mark.parametrize(("nodes", "code", "marked", "says"), FAULTS)
async def test_an_error_is_named_at_its_location(
    project, write_workflow, nodes, code, marked, says
):
    file = write_workflow(nodes + "\n")

    [problem] = await project.check([file])

    line = file.read_text().split("\n")[problem.line - 1]
    assert (problem.code, line[problem.column - 1 : problem.end_column - 1]) == (code, marked)
    assert says in problem.message


async def test_every_error_is_found_in_one_pass_and_nothing_runs(
    project, write_workflow, http_server
):
    file = write_workflow(f"""
        first: {{type: http, config: {{url: "{http_server.url}"}}}}
        a: {{type: sett}}
        b: {{type: set, from: nobody, colour: red}}
        c: {{type: filter, config: {{condition: "={{{{ ( }}}}"}}}}
    """)

    with pytest.raises(InvalidWorkflow) as refusal:
        await project.run(file)

    assert [problem.line for problem in refusal.value.problems] == [4, 5, 5, 6]
    assert http_server.requests == []
    assert await project.runs() == []


async def test_two_files_cannot_share_a_name(project, write_workflow):
    write_workflow("name: other\nnodes: {start: {type: manual}}")
    write_workflow("nodes: {start: {type: manual}}", "other")

    assert [problem.code for problem in await project.check()] == ["repeated-name"] * 2


async def test_scalars_are_yaml_1_2(project, write_workflow):
    file = write_workflow(
        "a: {type: set, config: {fields: {a: no, on: 2027-01-04, c: 0x1F, d: 1e3, e: 1:30}}}"
    )

    assert await run_to_output(project, file) == [
        {"a": "no", "on": "2027-01-04", "c": 31, "d": 1000.0, "e": "1:30"}
    ]


async def test_a_file_with_a_bom_crlf_anchors_and_accents_runs_like_a_clean_one(project_directory):
    file = project_directory / "mes données" / "été.flow.yml"
    file.parent.mkdir()
    text = """\
# a comment 😀
x-shared: &shared {type: set, config: {fields: {n: '={{ ($json.n ?? 0) + 1 }}'}}}
nodes:
  start: {type: manual}
  one: *shared
  two: {<<: *shared, name: Deuxième}
  three: {type: set, config: {fields: {m: '😀 {{ $json.mm.x }}'}}}
"""
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    async with Project(file) as project:
        assert await run_to_output(project, file, until="two") == [{"n": 2}]
        error = (await project.run(file)).error

    assert (error.line, error.column) == (7, text.split("\n")[6].index("$json.mm") + 1)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a: " + "[" * 100_000, "limits.nesting"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)), "limits.yaml_values"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(900)), "limits.nesting"),
    ],
    ids=["nesting", "aliases", "nesting by aliases"],
)  # fmt: skip
async def test_a_file_past_a_limit_is_refused_by_name(project, text, limit):
    workflow = await project.load("main.flow.yaml", text)

    assert any(limit in problem.message for problem in workflow.errors)


SOUND = """\
name: sound
timezone: Europe/Paris
variables: {limit: 3}
nodes:
  start: {type: manual}
  route: &route
    type: switch
    retry: {tries: 2, delay: 1ms}
    config: {cases: {big: "={{ $json.n > $vars.limit }}"}}
  each:
    type: loop
    from: [route.big, route.default]
    config: {batch: 2}
    nodes:
      name:
        type: set
        on_error: continue
        config:
          fields:
            a: "x {{ `${$('start').item.json.n}` }} {{ /}/.test('a') }}"
      more:
        type: code
        config:
          source: |
            return items.map(item => ({...item.json}))
"""


@settings(SEEDED, max_examples=8)
@given(st.randoms(use_true_random=False))
async def test_a_damaged_workflow_is_refused_or_runs_but_never_crashes(project, random):
    for _ in range(60):
        text = mutate_text(SOUND, random, ["*route"])
        workflow = await project.load("main.flow.yaml", text)

        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in workflow.problems)
        with contextlib.suppress(InvalidWorkflow):
            result = await project.run(workflow, {"n": 4})
            assert not workflow.errors
            assert result.status == "completed" or result.error.kind != "node-error"
