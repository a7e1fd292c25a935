"""A module's forms, schemas and errors."""

import pytest


def get_output_values(result):
    assert result.error is None
    return [item.json for item in result.output]


@pytest.mark.parametrize(
    "source",
    [
        "export function execute(input) { return {n: input.n + 1} }",
        "export const execute = async ({n}) => ({n: n + 1})",
        "const run = ({n}) => ({n: n + 1})\nexport { run as execute }",
        "export default { execute: ({n}) => ({n: n + 1}) }",
        "export default async function ({n}) { return {n: n + 1} }",
        "export default function add({n}) { return {n: n + 1} }",
        "export const {execute, a: [one]} = {execute: ({n}) => ({n: n + one}), a: [1]}",
        "module.exports = { by: 1, execute({n}) { return {n: n + this.by} } }",
        "exports.execute = ({n}) => ({n: n + 1}) // to export",
        "\ufeffconst t = `\r\nexport const x`\r\nexport const execute = () => ({n: t.length - 13})",
        "const storage = await 1\nexport const execute = () => ({n: $json.n + storage})",
    ],
)
async def test_each_way_of_exporting_works(project, module, source):
    assert get_output_values(await project.run(module(source), {"n": 1})) == [{"n": 2}]


async def test_each_item_has_its_own_config_ancestors_and_a_fresh_top_level(project, module):
    file = module(
        """
        let calls = 0
        export const configSchema = {properties: {by: {type: "number"}, unit: {default: "kg"}}}
        export function execute(input, config, {$}) {
          console.log("item", $itemIndex)
          if (input.n === 2) return null
          const made = {...config, calls: ++calls, id: $("start").item.json.id}
          return [made, {of: $input.all().length}]
        }
        """,
        "config: {by: '={{ $json.n * 2 }}'}",
        before="narrow: {type: set, config: {keep: false, fields: {n: '={{ $json.n }}'}}}\n",
    )
    result = await project.run(file, [{"n": n, "id": 2**60 + n} for n in (1, 2, 3)])
    assert get_output_values(result) == [
        {"unit": "kg", "by": 2, "calls": 1, "id": 2**60 + 1},
        {"of": 3},
        {"unit": "kg", "by": 6, "calls": 1, "id": 2**60 + 3},
        {"of": 3},
    ]
    again = await project.rerun(file, "own")
    assert (again.verdict, again.logs) == ("same", ["item 0", "item 1", "item 2"])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("export const a = 1\nexport function execute( {\n  return ]", "own.js:3: SyntaxError"),
        ("const a = 1\nconst b = ]\nmodule.exports = {}", "own.js:2: SyntaxError"),
        ("//\nimport fs from 'fs'", "own.js:2: SyntaxError: `import` is not supported"),
        ("//\n\nconst fs = require('fs')", "own.js:3: ReferenceError: `require` is not supported"),
        ("export const run = () => ({})", "must export a function `execute`"),
        ("export const execute = () => ({})\nexport const sideEffects = 'no'", "own.js:2: `side"),
        ("export const execute = () => ({}), sideEffect = true", "did you mean `sideEffects`"),
        ("export const execute = () => ({}), inputSchema = {type: 'text'}", "no JSON Schema"),
        ("export const execute = () => ({}), inputSchema = {type: String}", "is a function"),
        ("await new Promise(() => {})\nexport const a = 1", "never settles"),
        ("for (;;);", "Its top level was stopped (time limit)"),
    ],
)
async def test_an_invalid_module_is_a_problem_at_the_node_s_type(project, module, source, expected):
    (problem,) = await project.check([module(source)])
    assert expected in problem.message
    assert (problem.line, problem.node) == (3, "own")


async def test_a_module_that_is_gone_or_outside_the_project_is_a_problem(
    project, module, project_directory, write_workflow
):
    file = module("export const execute = () => ({})")
    assert await project.check([file]) == []
    (project_directory / "nodes/own.js").unlink()
    assert "There is no module `./nodes/own.js`" in (await project.check([file]))[0].message
    outside = write_workflow("own: {type: ../other.js}")
    assert "outside the project" in (await project.check([outside]))[0].message


async def test_checking_reaches_nothing(project, module, http_server):
    top_level = module("await fetch('SITE/a', {method: 'POST'})\nexport const execute = () => 1")
    assert "own.js:1: Error: A step's data and the host" in str(await project.check([top_level]))
    remote = module("export const execute = () => 1, configSchema = {$ref: 'SITE/schema'}")
    assert "must point into the schema itself" in (await project.check([remote]))[0].message
    assert http_server.requests == []


CONFIGURED = """
export const configSchema = {
  type: "object",
  properties: {size: {type: "integer", minimum: 1, description: "How many."}},
  required: ["size"],
  additionalProperties: false,
}
export const execute = (input, config) => config
"""


async def test_config_is_checked_as_written_and_again_when_resolved(project, module):
    problems = await project.check([module(CONFIGURED, "config: {sise: 1}")])
    assert {(p.code, p.suggestion) for p in problems} == {
        ("unknown-key", "size"),
        ("missing-key", None),
    }
    (problem,) = await project.check([module(CONFIGURED, "config: {size: 0}")])
    assert "`size` does not fit the schema: it breaks `minimum: 1`" in problem.message
    file = module(CONFIGURED, "config: {size: '={{ $json.n }}'}")
    assert await project.check([file]) == []
    error = (await project.run(file, [{"n": 1}, {"n": "2"}])).error
    assert (error.kind, error.item) == ("bad-config", 1)
    assert 'type: "integer"' in error.message


async def test_editors_can_describe_a_module_s_config(project, module):
    from dejarun.reference.node_types import describe_node_type

    workflow = await project.load(module(CONFIGURED, "config: {size: 1}"))
    (key,) = describe_node_type(workflow.get_node("own").node_type).keys
    assert (key.name, key.doc, key.required) == ("size", "How many.", True)


SHAPED = """
export const inputSchema = {required: ["n"]}
export const outputSchema = {properties: {n: {maximum: 5}}}
export async function execute(input) {
  await fetch("SITE/post", {method: "POST", body: JSON.stringify(input)})
  return input
}
"""


async def test_bad_input_stops_the_step_before_its_first_write(project, module, http_server):
    error = (await project.run(module(SHAPED), [{"n": 1}, {"m": 2}])).error
    assert (error.kind, error.item, http_server.posted) == ("bad-input", 1, [])
    assert "`n` is required" in error.message


async def test_bad_output_stops_the_step_before_the_next_item(project, module, http_server):
    error = (await project.run(module(SHAPED), [{"n": 9}, {"n": 1}])).error
    assert (error.kind, error.item, http_server.posted) == ("bad-output", 0, [{"n": 9}])


async def test_failed_items_go_on_in_order_under_on_error(project, module):
    file = module(SHAPED, "on_error: continue")
    supplied = get_output_values(await project.run(file, [{"n": 1}, {}, {"n": 9}, {"n": 2}]))
    assert [each.get("error", {}).get("kind") for each in supplied] == [
        None,
        "bad-input",
        "bad-output",
        None,
    ]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("throw new Error('no luck')", "Error: no luck"),
        ("input.a.b", "TypeError"),
        ("await fetch('nowhere')", "nowhere"),
        ("fetch('nowhere', {method: 'POST'})", "nowhere"),
        ("await fetch('SITE', {signal: 1})", "The option `signal` of `fetch`"),
        ("await fetch('SITE', {method: 'POST', body: {}})", "JSON.stringify"),
        ("$('nobody').first()", "There is no node `nobody`"),
        ("setTimeout(() => {}, 1)", "`setTimeout` is not supported"),
    ],
)
async def test_an_error_points_at_the_module_s_own_line(project, module, statement, expected):
    file = module(f"""
        export async function execute(input) {{
          if (!input.bad) return input
          {statement}
          return input
        }}
    """)
    error = (await project.run(file, [{}, {"bad": True}])).error
    assert (error.file, error.line, error.item) == ("nodes/own.js", 3, 1)
    assert expected in error.message


@pytest.mark.parametrize(
    ("body", "expected"),
    [("", "end it with `return`"), ("await new Promise(() => {})", "never settles")],
)
async def test_execute_must_give_something(project, module, body, expected):
    file = module(f"export async function execute() {{ {body} }}")
    assert expected in (await project.run(file, [{}, {}])).error.message


async def test_a_rerun_takes_the_module_as_it_is_now_and_the_record_keeps_the_old(project, module):
    old = "export const sideEffects = false, execute = () => ({r: Math.random(), at: Date.now()})"
    file = module(old)
    run = (await project.run(file, [{}, {}])).run
    assert (await project.rerun(file, "own")).verdict == "same"
    module(old.replace("r:", "s:"))
    assert (await project.rerun(file, "own")).verdict == "changed"
    record = await project.record(run)
    assert (await record.load_workflow(record.find_step_at("own"))).modules == {
        "./nodes/own.js": old
    }


async def test_until_runs_the_nodes_that_a_module_reads(project, module):
    before = "side: {type: set, config: {fields: {a: 1}}}\n"
    file = module("export const execute = () => $('side').first()", "from: start", before)
    assert get_output_values(await project.run(file, until="own")) == [{"a": 1}]
