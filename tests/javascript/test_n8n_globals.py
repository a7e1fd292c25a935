"""The globals of `expressions: n8n`."""

import pytest

from tests.support.n8n_mode import format_code_node, format_set_node, format_workflow
from tests.support.runs import make_numbered_items, run_to_failure, run_to_output

BRANCHES = """
    gate: {type: if, name: My Gate, params: {size: 3}, config: {condition: "={{ $json.n > 0 }}"}}
    never: {type: filter, from: gate.true, config: {condition: "={{ false }}"}}
    skipped: {type: set, config: {fields: {}}}
    aside: {type: set, from: gate.false, config: {fields: {}}}
    it: %s, from: gate.true}
"""
LOOP = """
    each:
      type: loop
      config: {batch: 1}
      nodes:
        odd: {type: filter, config: {condition: "={{ $json.n %% 2 === 1 }}"}}
        inner: {type: set, config: {fields: {}}}
        it: %s
        later: {type: set, config: {fields: {}}}
    after: %s
"""


@pytest.fixture
def write_expression(write_workflow):
    def write_file(expression):
        node = format_set_node(f"={{{{ {expression} }}}}")[:-1]
        header = "id: wf1\nvariables: {REGION: eu}"
        return write_workflow(format_workflow(BRANCHES % node, header))

    return write_file


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[$node.start.json.n, $node['My Gate'].json.n, $('start').item.json.n]", [1, 2, 2]),
        ("[$items().length, $items('start').length, $items('gate', 1).length]", [2, 3, 1]),
        ("[$item(0).$json.n, $item('0').$node.start.json.n]", [1, 0]),
        (
            "[$('gate').all().length, $('gate').last(1).json.n, $('gate').all(0, 0).length]",
            [2, 0, 2],
        ),
        ("[$('start').itemMatching(0).json.n, $('start').pairedItem().json.n]", [1, 2]),
        ("['never', 'skipped'].map((name) => $(name).isExecuted)", [True, False]),
        ("$if($('skipped').isExecuted, $('skipped').item.json, 'no')", "no"),
        ("[$('gate').params.size, $node.gate.parameter.size, $input.params.size]", [3, 3, 3]),
        ("$prevNode", {"name": "My Gate", "outputIndex": 0, "runIndex": 0}),
        ("[$runIndex, $itemIndex, $workflow.id, $execution.mode]", [0, 1, "wf1", "test"]),
        ("$execution.id === $run.id", True),
        ("[$env.REGION, $vars.REGION, $vars.OTHER]", ["eu", "eu", None]),
        ("$input.last()", {"json": {"n": 2}, "pairedItem": {"item": 1}}),
        ("$now.zoneName", "America/New_York"),
    ],
)
async def test_a_global_gives_its_value(project, write_expression, expression, expected):
    file = write_expression(expression)
    output = await run_to_output(project, file, make_numbered_items(3))

    assert output[-1]["value"] == expected
    assert (await project.rerun(file, "it")).verdict == "same"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("$('nobody').item.json.n", "There is no node `nobody`"),
        ("$('skipped').first().json.n", "`skipped` has not run"),
        ("$('aside').item.json.n", "No connection leads from `aside`"),
        ("$node.aside.json.n", "reads item 1 of `aside`, which has 1"),
        ("$('gate').all(2)", "a branch index from 0 to 1"),
        ("$('gate').all(0, 1)", "has no run 1"),
        ("$('start').params", "has no key `params`"),
        ("$env.PATH", "`$env.PATH` from the environment is not supported"),
        ("$execution.resumeUrl", "not supported"),
        ("new Intl.Segmenter()", "`Intl.Segmenter` is not supported"),
        ("(() => { try { return $credentials } catch {} })()", "not supported"),
        ("1 +", "SyntaxError"),
    ],
)
async def test_these_errors_are_never_swallowed(project, write_expression, expression, message):
    error = await run_to_failure(project, write_expression(expression), make_numbered_items(3))
    assert (error.step, message in error.message) == ("it", True), error.message


async def test_runs_are_counted_across_iterations(project, write_workflow):
    inside = """={{ [$runIndex, $node.odd.runIndex, $node.each.context.noItemsLeft,
        $if($('later').isExecuted, $('later').first().json.n, null)] }}"""
    after = "={{ [$json.value, $('inner').first().json.n, $('inner').first(0, 0).json.n] }}"
    file = write_workflow(format_workflow(LOOP % (format_set_node(inside), format_set_node(after))))

    output = await run_to_output(project, file, make_numbered_items(6))

    assert [item["value"] for item in output] == [
        [[0, 1, False, None], 5, 1],
        [[1, 3, False, 1], 5, 1],
        [[2, 5, True, 3], 5, 1],
    ]
    for step in ("each/3/it", "after"):
        assert (await project.rerun(file, step)).verdict == "same"


def test_a_pin_holds_the_runs_that_the_node_reads(dejarun, project_directory, write_workflow):
    after = format_set_node("={{ [$('inner').isExecuted, $('inner').first().json.n, $runIndex] }}")
    file = write_workflow(format_workflow(LOOP % (format_set_node("a"), after)))
    (project_directory / "in.json").write_text('[{"n": 1}, {"n": 3}]')
    dejarun("run", file, "--input", "in.json")
    dejarun("pin", file, "after")

    dejarun("test")
    file.write_text(file.read_text().replace("first().json.n", "first().json.n + 1"))
    dejarun("test", status=1)


async def test_execute_once_leaves_the_whole_input_visible(project, write_workflow):
    node = format_set_node("={{ [$input.all().length, $items().length] }}")[:-1]
    file = write_workflow(format_workflow(f"it: {node}, execute_once: true}}"))
    assert await run_to_output(project, file, make_numbered_items(3)) == [{"n": 0, "value": [3, 1]}]


async def test_binary_data_has_the_fields_of_n8n(project, write_workflow):
    create = """const data = await this.helpers.prepareBinaryData(Buffer.alloc(1234), 'a.csv');
        return [{json: {}, binary: {data}}]"""
    read = """const bytes = await this.helpers.getBinaryDataBuffer(0, 'data');
        item.json.length = bytes.length; return item"""
    fields = (
        "={{ $binary.data.fileExtension }} {{ $binary.data.fileType }} {{ $binary.data.fileSize }}"
    )
    nodes = f"a: {format_code_node(create)}\nb: {format_code_node(read, 'each')}\n"
    file = write_workflow(format_workflow(f"{nodes}c: {format_set_node(fields)}"))
    assert await run_to_output(project, file) == [{"length": 1234, "value": "csv text 1.23 kB"}]


async def test_check_only_warns(project, write_workflow):
    template = "={{ $jsn }} {{ 1 + }} {{ $node['nobody'].json }} {{ $secrets }} {{ $workflow.id }}"
    script = format_code_node("const package = require('crypto'); return new URL(item)")
    file = write_workflow(format_workflow(f"a: {format_set_node(template)}\nb: {script}"))

    problems = (await project.load(file)).problems

    assert {problem.severity for problem in problems} == {"warning"}
    assert [problem.message.partition(" ")[0] for problem in problems] == [
        *("`$jsn`", "This", "There", "`$secrets`", "`URL`")
    ]
