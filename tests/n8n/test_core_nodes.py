"""n8n's core nodes give n8n's output after the import."""

import pytest
import yaml

from dejarun_n8n.conversion import convert_workflow
from tests.support.n8n_workflows import (
    import_checked,
    make_code_node,
    make_node,
    make_workflow,
    run_imported,
)

ROWS = [{"k": "b", "n": 1, "o": {"p": 1}}, {"k": "A", "n": 2}, {"k": "b", "n": "x"}, {"k": ""}]


def make_set(*assignments, **parameters):
    entries = [{"name": name, "type": kind, "value": value} for name, kind, value in assignments]
    return make_node("set", 3.4, {"assignments": {"assignments": entries}, **parameters})


def make_conditions(value_type, operation, right, validation="strict"):
    operator = {"type": value_type, "operation": operation}
    condition = {"leftValue": "={{ $json.v }}", "rightValue": right, "operator": operator}
    options = {"caseSensitive": True, "typeValidation": validation, "version": 2}
    return {"conditions": {"options": options, "conditions": [condition], "combinator": "and"}}


def make_summarize(aggregation, field, **parameters):
    fields = {"values": [{"aggregation": aggregation, "field": field}]}
    return make_node("summarize", 1.1, {"fieldsToSummarize": fields, **parameters})


def convert_single_node(node):
    conversion = convert_workflow(make_workflow({"Node": node}))
    return yaml.safe_load(conversion.text)["nodes"]["node"]


NODE_CASES = {
    "set converts, nests and drops": (
        make_set(
            ("a.b", "string", "={{ $json.n }}"),
            ("c", "number", "5"),
            ("d", "array", "={{ $json.x.y }}"),
        ),
        [{"n": 1}],
        [{"a": {"b": "1"}, "c": 5, "d": None}],
    ),
    "set keeps selected fields": (
        make_set(includeOtherFields=True, include="selected", includeFields="n, o.p"),
        ROWS[:1],
        [{"n": 1, "p": 1}],
    ),
    "raw set interpolates JSON and repairs it": (
        make_node(
            "set",
            3.4,
            {
                "mode": "raw",
                "jsonOutput": '={"o": {{ $json.o }}, "t": "{{ $json.t }}", "u": {{ $json.u }},}',
            },
        ),
        [{"o": [1], "t": "a\nb"}],
        [{"o": [1], "t": "a\nb", "u": None}],
    ),
    "legacy set omits undefined": (
        make_node("set", 1, {"values": {"string": [{"name": "n", "value": "={{ $json.x }}"}]}}),
        [{"n": 1, "k": 2}],
        [{"k": 2}],
    ),
    "a failed set gives only the error": (
        make_set(("v", "number", "={{ $json.v }}")) | {"onError": "continueRegularOutput"},
        [{"v": "x"}],
        [{"error": "'v' expects a number but we got 'x' [item 0]"}],
    ),
    "filter tells null from undefined": (
        make_node("filter", 2.2, make_conditions("number", "lt", 5)),
        [{"v": None}, {}, {"v": 6}],
        [{"v": None}],
    ),
    "loose filter converts": (
        make_node("filter", 2.2, make_conditions("boolean", "false", "", "loose")),
        [{"v": "false"}, {"v": "no"}],
        [{"v": "false"}],
    ),
    "a failed filter drops the item": (
        make_node("filter", 2.2, make_conditions("number", "gt", 1), continueOnFail=True),
        [{"v": "5"}, {"v": 5}],
        [{"v": 5}],
    ),
    "split out takes any value": (
        make_node("splitOut", 1, {"fieldToSplitOut": "a.b"}),
        [{"a": {"b": {"x": 1, "y": {"z": 2}}}}, {}, {"a": {"b": None}}],
        [{"a.b": 1}, {"z": 2}, {"a.b": None}],
    ),
    "aggregate skips missing values": (
        make_node(
            "aggregate",
            1,
            {"fieldsToAggregate": {"fieldToAggregate": [{"fieldToAggregate": "o.p"}]}},
        ),
        ROWS,
        [{"p": [1]}],
    ),
    "sort puts empty text first": (
        make_node("sort", 1, {"sortFieldsUi": {"sortField": [{"fieldName": "k"}]}}),
        ROWS,
        [ROWS[3], ROWS[1], ROWS[0], ROWS[2]],
    ),
    "empty keys are duplicates": (
        make_node("removeDuplicates", 2, {"compare": "selectedFields", "fieldsToCompare": "k"}),
        [{"k": "", "n": 1}, {"k": "", "n": 2}],
        [{"k": "", "n": 1}],
    ),
    "summarize sums only numbers": (
        make_summarize("sum", "n", fieldsToSplitBy="k", options={"skipEmptySplitFields": True}),
        ROWS,
        [{"k": "b", "sum_n": 1}, {"k": "A", "sum_n": 2}],
    ),
    "summarize nests": (
        make_summarize("count", "n", fieldsToSplitBy="k", options={"outputFormat": "singleItem"}),
        ROWS[:3],
        [{"b": {"count_n": 2}, "A": {"count_n": 1}}],
    ),
    "item lists limits": (
        make_node("itemLists", 3, {"operation": "limit", "keep": "lastItems"}),
        ROWS,
        ROWS[3:],
    ),
    "rename keys": (
        make_node("renameKeys", 1, {"keys": {"key": [{"currentKey": "o.p", "newKey": "q"}]}}),
        [{"o": {"p": 1}}],
        [{"o": {}, "q": 1}],
    ),
    "function item": (
        make_node("functionItem", 1, {"functionCode": "item.m = item.n + 1;\nreturn item;"}),
        [{"n": 1}],
        [{"n": 1, "m": 2}],
    ),
    "code fails as a whole": (
        make_code_node("if (items.length) throw new Error('x')", continueOnFail=True),
        ROWS,
        1,
    ),
    "date arithmetic": (
        make_node(
            "dateTime", 2, {"operation": "addToDate", "magnitude": "={{ $json.t }}", "duration": 1}
        ),
        [{"t": 1700000000}, {"t": "2024-01-02T12:00:00Z"}],
        [
            {"newDate": "2023-11-15T17:13:20.000-05:00"},
            {"newDate": "2024-01-03T07:00:00.000-05:00"},
        ],
    ),
    "hash": (
        make_node("crypto", 1, {"value": "={{ $json.t }}"}),
        [{"t": "a"}],
        [{"t": "a", "data": "0cc175b9c0f1b6a831c399e269772661"}],
    ),
}


@pytest.mark.parametrize(("node", "items", "expected"), NODE_CASES.values(), ids=NODE_CASES)
async def test_a_node_gives_the_output_of_n8n(project, node, items, expected):
    outputs = await run_imported(project, make_workflow({"Node": node}, "Start>Node"), items)
    [actual] = outputs["Node"]
    assert (len(actual) if isinstance(expected, int) else actual) == expected


async def test_a_failed_if_sends_the_unchanged_item_to_false(project):
    node = make_node("if", 2.2, make_conditions("number", "gt", 1), onError="continueErrorOutput")
    workflow = make_workflow({"If": node}, "Start>If>Yes, If:1>No, If:2>Failed")
    outputs = await run_imported(project, workflow, [{"v": "5"}])
    assert (outputs["No"], outputs.keys() & {"Yes", "Failed"}) == ([[{"v": "5"}]], set())


async def test_switch_outputs_keep_their_indexes(project):
    rules = [make_conditions("string", "equals", text) for text in ("a", "b")]
    parameters = {"rules": {"values": rules}, "options": {"fallbackOutput": "extra"}}
    nodes = {"Route": make_node("switch", 3.2, parameters)}
    workflow = make_workflow(nodes, "Start>Route:1>Second, Route:2>Other")
    outputs = await run_imported(project, workflow, [{"v": text} for text in "abc"])
    assert (outputs["Second"], outputs["Other"]) == ([[{"v": "b"}]], [[{"v": "c"}]])


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"joinMode": "enrichInput1"}, [{"k": None, "o": {"a": 1, "b": 2}}, {"k": 1}]),
        ({"outputDataFrom": "input2"}, [{"k": None, "o": {"b": 2}}]),
        (
            {"joinMode": "keepNonMatches"},
            [{"k": 1, "_source": "input1"}, {"k": "1", "_source": "input2"}],
        ),
        ({"combineBy": "combineByPosition"}, [{"k": "1"}, {"k": None, "o": {"a": 1, "b": 2}}]),
        ({"mode": "chooseBranch", "useDataOfInput": 2}, [{"k": "1"}, {"k": None, "o": {"b": 2}}]),
    ],
)
async def test_merge_matches_and_combines_as_n8n(project, parameters, expected):
    nodes = {
        "Left": make_code_node("return [{k: 1}, {k: null, o: {a: 1}}]"),
        "Right": make_code_node("return [{k: '1'}, {k: null, o: {b: 2}}]"),
        "Join": make_node(
            "merge", 3.2, {"mode": "combine", "fieldsToMatchString": "k", **parameters}
        ),
    }
    outputs = await run_imported(
        project, make_workflow(nodes, "Start>Left>Join, Start>Right>1:Join")
    )
    assert outputs["Join"] == [expected]


async def test_item_ancestry_passes_through_list_nodes(project):
    nodes = {
        "Split": make_node("splitOut", 1, {"fieldToSplitOut": "n"}),
        "Sort": make_node("sort", 1, {"type": "code", "code": "return b.json.n - a.json.n"}),
        "Origin": make_set(("id", "number", "={{ $('Start').item.json.id }}")),
    }
    items = [{"id": 1, "n": [1, 3]}, {"id": 2, "n": [2]}]
    outputs = await run_imported(project, make_workflow(nodes, "Start>Split>Sort>Origin"), items)
    assert outputs["Origin"] == [[{"id": 1}, {"id": 2}, {"id": 1}]]


async def test_triggers_give_the_fields_of_n8n(project):
    failure = {"run": "r", "workflow": "w", "step": "s", "error": {"message": "m"}}
    outputs = await run_imported(project, make_workflow({"T": make_node("errorTrigger")}), failure)
    assert outputs["T"][0][0]["execution"]["error"]["message"] == "m"
    workflow = make_workflow({"T": make_node("scheduleTrigger", 1.2)}, name="Daily")
    outputs = await run_imported(project, workflow, {"scheduled": "2024-01-02T05:00:00Z"})
    assert outputs["T"][0][0]["Readable date"] == "January 2nd 2024, 12:00:00 am"
    inputs = {"workflowInputs": {"values": [{"name": "a"}, {"name": "b"}]}}
    workflow = make_workflow({"T": make_node("executeWorkflowTrigger", 1.1, inputs)}, name="Sub")
    assert (await run_imported(project, workflow, {"a": 1, "c": 2}))["T"] == [[{"a": 1, "b": None}]]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{}], {"cron": "0 0 * * *"}),
        ([{"triggerAtHour": 8}, {"triggerAtHour": 17}], {"cron": "0 8,17 * * *"}),
        ([{"field": "weeks", "triggerAtDay": [1, 5]}], {"cron": "0 0 * * 1,5"}),
        ([{"field": "minutes", "minutesInterval": 45}], {"every": "45m"}),
    ],
)
def test_schedule_rules_become_one_schedule(rules, expected):
    node = make_node("scheduleTrigger", 1.2, {"rule": {"interval": rules}})
    assert convert_single_node(node)["config"] == {**expected, "overlap": True}


@pytest.mark.parametrize(
    "node",
    [
        make_node("scheduleTrigger", 1.2, {"rule": {"interval": [{"daysInterval": 3}]}}),
        make_node("wait", 1.1, {"resume": "webhook"}),
        make_node("merge", 3.2, {"mode": "combineBySql"}),
        make_node("code", 2, {"language": "python", "pythonCode": "return []"}),
        make_code_node("return await this.helpers.httpRequest({})"),
        make_set(("={{ $json.name }}", "string", "x")),
    ],
)
def test_a_node_without_an_exact_equivalent_is_opaque(node):
    assert convert_single_node(node)["type"] == "opaque"


async def test_a_loop_that_resets_when_it_is_done_nests(project):
    reset = {"options": {"reset": "={{ $node['Inner'].context['done'] }}"}}
    nodes = {
        "Outer": make_node("splitInBatches", 3),
        "Rows": make_node("splitOut", 1, {"fieldToSplitOut": "n"}),
        "Inner": make_node("splitInBatches", 3, reset),
    }
    edges = "Start>Outer:1>Rows>Inner:1>Body>Inner>Outer>Done"
    outputs = await run_imported(project, make_workflow(nodes, edges), [{"n": [1, 2]}, {"n": [3]}])
    assert outputs["Done"] == [[{"n": 1}, {"n": 2}, {"n": 3}]]


@pytest.mark.parametrize("authentication", ["basicAuth", "headerAuth"])
async def test_an_authenticated_webhook_declares_a_valid_credential(project, authentication):
    parameters = {"path": "a", "authentication": authentication, "responseMode": "lastNode"}
    workflow = make_workflow({"Hook": make_node("webhook", 2, parameters)})
    imported, _ = await import_checked(project, workflow)
    config = yaml.safe_load(imported.conversion.text)["nodes"]["hook"]["config"]
    assert (config["respond_with"], "credential" in config) == ("first", True)
