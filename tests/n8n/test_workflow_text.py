"""The text of a converted workflow: ids, comments, settings, origins and users' strings."""

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dejarun_n8n.conversion import convert_workflow
from dejarun_n8n.mappings import MAPPINGS
from dejarun_n8n.mappings.base import ConvertedNode, NodeMapping
from tests.support.n8n_workflows import (
    make_code_node,
    make_if_node,
    make_node,
    make_workflow,
    run_imported,
)


def load_nodes(workflow):
    return yaml.safe_load(convert_workflow(workflow).text)["nodes"]


def test_file_has_comments_and_blocks_and_no_defaults():
    nodes = {
        "When clicking ‘Test’": make_node("manualTrigger"),
        "Loop Over Items": make_node("splitInBatches", 3, {"batchSize": 1, "options": {}}),
        "Add tax": make_code_node("const rate = 2; \n\treturn items;", notes="Net prices only"),
        "Note": make_node("stickyNote", 1, {"content": "## Tax\nnodes: {}"}, position=[380, -50]),
        "Intro": make_node("stickyNote", 1, {"content": "Bills customers"}, position=[0, -900]),
    }
    edges = "When clicking ‘Test’>Loop Over Items:1>Add tax>Loop Over Items"
    text = convert_workflow(make_workflow(nodes, edges, name="billing")).text
    assert text.startswith(
        "# Bills customers\nname: billing\nexpressions: n8n\nnodes:\n"
        "  when_clicking_test:\n    type: manual\n    name: When clicking ‘Test’\n"
        "  loop_over_items:\n    type: loop\n    name: Loop Over Items\n    nodes:\n"
        "      # ## Tax\n      # nodes: {}\n      #\n      # Net prices only\n"
        "      add_tax:\n        type: code\n        name: Add tax\n        config:\n"
    )
    assert ": |-\n            const rate = 2; \n            \treturn items;\n" in text


def test_id_never_equals_the_name_of_another_node():
    conversion = convert_workflow(make_workflow({}, "Start>Get Data>get_data>🚀>42>True>数据"))
    assert [placement.id for placement in conversion.nodes.values()] == [
        "start", "get_data_2", "get_data", "noop", "noop_42", "true_2", "数据",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("n8n_settings", "expected"),
    [
        ({"continueOnFail": True}, {"on_error": "continue"}),
        ({"onError": "continueRegularOutput"}, {"on_error": "continue"}),
        ({"onError": "continueErrorOutput", "continueOnFail": True}, {"on_error": "route"}),
        ({"onError": "stopWorkflow", "retryOnFail": False, "maxTries": 5}, {}),
        ({"retryOnFail": True}, {"retry": {"backoff": 1}}),
        ({"retryOnFail": True, "maxTries": 9, "waitBetweenTries": 250}, {"retry": {"tries": 5, "delay": "250ms", "backoff": 1}}),
        ({"executeOnce": True, "alwaysOutputData": True}, {"execute_once": True, "always_output": True}),
    ],
)  # fmt: skip
def test_node_settings(n8n_settings, expected):
    nodes = load_nodes(make_workflow({"A": make_node("noOp", **n8n_settings)}, "Start>A"))
    assert nodes["a"] == {"type": "set", "name": "A", **expected}


async def test_error_output_follows_the_regular_outputs(project):
    nodes = {"A": make_code_node("throw new Error('no')", onError="continueErrorOutput")}
    outputs = await run_imported(project, make_workflow(nodes, "Start>A>Passed, A:1>Failed"))
    assert list(outputs) == ["Start", "A", "Failed"]


async def test_always_output_gives_an_empty_item_only_if_the_node_ran(project):
    empty = make_code_node("return []", alwaysOutputData=True)
    nodes = {"If": make_if_node("true"), "Taken": empty, "Skipped": empty}
    workflow = make_workflow(nodes, "Start>If>Taken>A, If:1>Skipped>B")
    outputs = await run_imported(project, workflow)
    assert outputs["A"] == [[{}]]
    assert "B" not in outputs


def test_unconsumed_parameter_makes_the_node_opaque():
    parameters = {"jsCode": "return items", "options": {"novel": False}}
    workflow = make_workflow({"A": make_node("code", 2, parameters)}, "Start>A")
    assert load_nodes(workflow)["a"]["config"]["parameters"] == parameters
    [problem] = convert_workflow(workflow).problems
    assert "`options.novel`" in problem.message


def test_unknown_version_is_opaque():
    workflow = make_workflow({"A": make_node("code", 99, {"jsCode": "return items"})}, "Start>A")
    assert convert_workflow(workflow).opaque_names == ["A"]


def test_origins_name_the_n8n_parameter():
    nodes = {"A": make_code_node("return items"), "If": make_if_node("$json.a")}
    placements = convert_workflow(make_workflow(nodes, "Start>A>If")).nodes
    assert ("A", ("jsCode",), True) in placements["A"].origins.values()
    paths = {origin.parameter_path for origin in placements["If"].origins.values()}
    assert ("conditions", "conditions", 0, "leftValue") in paths


AWKWARD_TEXTS = ["no", "1e3", "0o17", "010", "+1", "~", "<<", "=", "a #b", "a\n\n", "\n a", "\ta\nb", "a\n...\n", "a\u2028b: c", "a\r\nb", " \n", "a\n  ", "\x85", "🚀", "\\ud83d\\ude80"]  # fmt: skip
TEXTS = (
    st.sampled_from(AWKWARD_TEXTS) | st.text("a1 \n\t\r#:-'\"{}[],.\\|e", max_size=8) | st.text()
)


async def test_any_text_reads_back_unchanged(project):
    cases = []

    @settings(max_examples=100, derandomize=True, database=None, deadline=None)
    @given(st.lists(TEXTS, min_size=1, max_size=6))
    @example(AWKWARD_TEXTS)
    def collect_case(texts):
        cases.append(texts)

    collect_case()
    for texts in cases:
        parameters = {"numbers": [1e-7, 1e21, 0.1], "keys": dict.fromkeys(texts, 1), "texts": texts}
        name = f"{texts[0]}" or "empty"
        note = make_node("stickyNote", 1, {"content": "".join(texts)})
        nodes = {name: make_node("notion", 1, parameters), "Note": note, "Last": make_node("noOp")}
        conversion = convert_workflow(make_workflow(nodes, name=texts[-1]))
        loaded = await project.load("draft.flow.yaml", conversion.text)
        assert loaded.errors == [], conversion.text
        node = loaded.by_id[conversion.nodes[name].id]
        assert (node.name, node.config["parameters"]) == (name, parameters)


def test_node_with_an_invalid_config_is_opaque():
    workflow = make_workflow({"A": make_node("limit", 1, {"maxItems": -1})}, "Start>A")
    conversion = convert_workflow(workflow)
    assert conversion.opaque_names == ["A"]
    assert "rejects its settings" in conversion.problems[0].message


@pytest.mark.parametrize(
    ("policy", "output_index", "kept"),
    [("continueRegularOutput", 0, {}), ("continueErrorOutput", 1, {"n": 1})],
)
async def test_failed_item_has_the_message_as_its_error(project, policy, output_index, kept):
    parameters = {"mode": "runOnceForEachItem", "jsCode": "throw new Error('no stock')"}
    nodes = {"A": make_node("code", 2, parameters, onError=policy)}
    workflow = make_workflow(nodes, f"Start>A:{output_index}>B")
    [[item]] = (await run_imported(project, workflow, [{"n": 1}]))["B"]
    message = item.pop("error")
    assert isinstance(message, str) and "no stock" in message
    assert item == kept


def test_trigger_of_a_sub_workflow_comes_first():
    nodes = {"Called": make_node("executeWorkflowTrigger", position=[0, 500])}
    assert next(iter(load_nodes(make_workflow(nodes, "Start>A, Called>A")))) == "called"


def test_node_with_an_invalid_credential_declaration_is_opaque(monkeypatch):
    def convert_node(context):
        credential = context.declare_credential("shop", type="bearer")
        return ConvertedNode("http", {"url": "https://shop.example", "credential": credential})

    monkeypatch.setitem(MAPPINGS, "vendor.shop", NodeMapping(convert_node, max_version=1))
    conversion = convert_workflow(make_workflow({"A": make_node("vendor.shop")}, "Start>A"))
    assert (conversion.opaque_names, conversion.credentials) == (["A"], {})
