"""Each shape of an n8n graph converts to a workflow that gives n8n's items."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dejarun_n8n.conversion import convert_workflow
from tests.support.n8n_workflows import (
    import_checked,
    make_code_node,
    make_if_node,
    make_node,
    make_workflow,
    run_imported,
)
from tests.support.runs import make_numbered_items

COUNT = make_code_node("return [{json: {count: $input.all().length}}]")
INCREMENT = make_code_node("return $input.all().map(item => ({json: {n: item.json.n + 1}}))")


def make_batch_node(size=1, version=3, **options):
    return make_node("splitInBatches", version, {"batchSize": size, "options": options})


def make_items(*numbers):
    return [{"n": number} for number in numbers]


def get_messages(problems, node_id):
    return " ".join(problem.message for problem in problems if problem.node == node_id)


@pytest.mark.parametrize(("version", "body", "done"), [(3, 1, 0), (2, 0, 1)])
async def test_batch_loop_collects_the_returning_items(project, version, body, done):
    workflow = make_workflow(
        {"Loop": make_batch_node(2, version), "Count": COUNT},
        f"Start>Loop:{body}>Count>Loop:{done}>Done",
    )
    outputs = await run_imported(project, workflow, make_numbered_items(3))
    assert outputs["Done"] == [[{"count": 2}, {"count": 1}]]


async def test_version_1_batch_loop_defaults_to_ten_items(project):
    nodes = {"Loop": make_node("splitInBatches"), "Count": COUNT}
    workflow = make_workflow(nodes, "Start>Loop>Count>Loop")
    outputs = await run_imported(project, workflow, make_numbered_items(12))
    assert outputs["Count"] == [[{"count": 10}], [{"count": 2}]]


async def test_batch_node_without_back_edge_emits_one_batch(project):
    workflow = make_workflow({"Loop": make_batch_node(2)}, "Start>Loop:1>Body, Loop:0>Done")
    outputs = await run_imported(project, workflow, make_numbered_items(3))
    assert outputs["Body"] == [make_items(0, 1)]
    assert "Done" not in outputs


async def test_side_branch_of_a_batch_loop_runs_in_each_iteration(project):
    nodes = {"Loop": make_batch_node(), "Add": INCREMENT}
    workflow = make_workflow(nodes, "Start>Loop:1>Add>Loop:0>Done, Loop:1>Side")
    outputs = await run_imported(project, workflow, make_numbered_items(2))
    assert outputs["Side"] == [make_items(0), make_items(1)]
    assert outputs["Done"] == [make_items(1, 2)]


async def test_items_leave_a_batch_loop_for_a_shared_node(project):
    nodes = {"Loop": make_batch_node(), "Add": INCREMENT, "If": make_if_node("$json.n > 0")}
    workflow = make_workflow(nodes, "Start>Loop:1>Add>Loop:0>Done>Log, Loop:1>If>Log")
    outputs = await run_imported(project, workflow, make_numbered_items(2))
    assert outputs["Done"] == [make_items(1, 2)]
    assert sorted(outputs["Log"][0], key=str) == make_items(1, 1, 2)


async def test_polling_cycle_repeats_until_its_exit(project):
    nodes = {"Add": INCREMENT, "If": make_if_node("$json.n >= 3")}
    workflow = make_workflow(nodes, "Start>Add>If>Done, If:1>Add")
    outputs = await run_imported(project, workflow, make_items(0))
    assert outputs["Add"] == [make_items(1), make_items(2), make_items(3)]
    assert outputs["Done"] == [make_items(3)]


@pytest.mark.parametrize("joins", ["", ", Ready>End, Failed>End", ", Start>Ready, Start>Failed"])
async def test_cycle_with_several_exits_routes_each_item(project, joins):
    nodes = {
        "Add": INCREMENT,
        "Ok": make_if_node("$json.n == 2"),
        "Bad": make_if_node("$json.n > 11"),
    }
    workflow = make_workflow(nodes, f"Start>Add>Ok>Ready, Ok:1>Bad>Failed, Bad:1>Add{joins}")
    outputs = await run_imported(project, workflow, make_items(0, 10))
    direct = make_items(0, 10) if "Start" in joins else []
    assert outputs["Ready"] == [direct + make_items(2)]
    assert outputs["Failed"] == [direct + make_items(12)]


async def test_polling_cycle_nests_in_a_batch_loop(project):
    nodes = {"Loop": make_batch_node(), "Add": INCREMENT, "If": make_if_node("$json.n % 3 == 0")}
    workflow = make_workflow(nodes, "Start>Loop:1>Add>If>Loop:0>Done, If:1>Add")
    outputs = await run_imported(project, workflow, make_items(1, 3))
    assert outputs["Done"] == [make_items(3, 6)]
    assert convert_workflow(workflow).nodes["If"].loops == ("loop", "repeat_add")


async def test_parallel_edges_run_a_list_node_once_each(project):
    nodes = {"Count": COUNT, "One": make_code_node("return [{json: {}}]", position=[0, 100])}
    workflow = make_workflow(nodes, "Start>All>Count>After, Start>One>Count")
    outputs = await run_imported(project, workflow, make_numbered_items(3))
    assert outputs["After"] == [[{"count": 3}], [{"count": 1}]]


@pytest.mark.parametrize(("limit", "counts"), [(0, [1, 2]), (-1, [3]), (9, [3])])
async def test_alternative_edges_run_a_list_node_once_each(project, limit, counts):
    nodes = {"Add": INCREMENT, "If": make_if_node(f"$json.n - 1 > {limit}"), "Count": COUNT}
    workflow = make_workflow(nodes, "Start>Add>If>Count, If:1>Count")
    outputs = await run_imported(project, workflow, make_numbered_items(3))
    assert outputs["Count"] == [[{"count": count}] for count in counts]


def test_alternative_edges_of_a_single_item_need_no_loop():
    nodes = {"If": make_if_node("$json.n > 0"), "Count": COUNT}
    conversion = convert_workflow(make_workflow(nodes, "Start>If>A>Count, If:1>Count"))
    assert (conversion.loops, conversion.problems) == ({}, [])


async def test_edges_before_a_list_node_that_another_branch_joins_get_a_warning(project):
    workflow = make_workflow({"Count": COUNT}, "Start>A>Count>End, Start>B>Count, Start>End")
    _, problems = await import_checked(project, workflow)
    assert "once for each" in get_messages(problems, "count")


async def test_two_edges_into_one_input_of_a_merge_stay_one_input(project):
    parameters = {"mode": "combine", "combineBy": "combineAll"}
    nodes = {"Merge": make_node("merge", 3, parameters), "Count": COUNT}
    workflow = make_workflow(nodes, "Start>A>Merge, Start>B>Merge, Start>Count>1:Merge")
    outputs = await run_imported(project, workflow, make_items(7))
    assert outputs["Merge"] == [[{"n": 7, "count": 1}] * 2]


async def test_several_triggers_share_nodes(project):
    workflow = make_workflow({"Other": make_node("manualTrigger")}, "Start>A>End, Other>B>End")
    outputs = await run_imported(project, workflow, make_items(1), trigger="other")
    assert list(outputs) == ["Other", "B", "End"]


async def test_fragment_without_trigger_gets_a_manual_one(project):
    outputs = await run_imported(
        project, make_workflow({"Add": INCREMENT}, "Add>End"), make_items(1)
    )
    assert outputs["End"] == [make_items(2)]


async def test_unconnected_and_disabled_nodes_do_nothing(project):
    nodes = {
        "Off": make_node("notion", disabled=True),
        "Stray": make_node("notion"),
        "Add": INCREMENT,
    }
    outputs = await run_imported(
        project, make_workflow(nodes, "Start>Off>End, Add>End"), make_items(1)
    )
    assert outputs == {"Start": [make_items(1)], "End": [make_items(1)]}


@pytest.mark.parametrize(
    ("order", "expected"),
    [("v1", ["start", "top", "top_2", "bottom"]), (None, ["start", "bottom", "top", "top_2"])],
)
def test_nodes_are_in_execution_order(order, expected):
    nodes = {"Bottom": make_node("noOp", position=[0, 300])}
    workflow = make_workflow(
        nodes, "Start>Bottom, Start>Top>Top 2", settings={"executionOrder": order}
    )
    assert list(yaml.safe_load(convert_workflow(workflow).text)["nodes"]) == expected


async def test_node_after_a_loop_reads_the_last_iteration(project):
    nodes = {"Loop": make_batch_node(), "Read": make_code_node("return [$('Body').first()]")}
    workflow = make_workflow(nodes, "Start>Loop:1>Body>Loop:0>Read")
    assert (await run_imported(project, workflow, make_items(4, 5)))["Read"] == [make_items(5)]


@pytest.mark.parametrize(
    ("loop", "edges", "opaque_name", "cause"),
    [
        (make_batch_node(reset=True), "Start>Loop:1>A>Loop", "Loop", "`reset`"),
        (make_batch_node(), "Start>Loop:1>A>B>Loop, Start>B", "B", "one entry"),
        (make_batch_node(), "Start>Loop:1>A>B>Loop, A>C>Loop", "A", "parallel branches"),
    ],
)
async def test_irregular_cycle_has_a_located_diagnostic(project, loop, edges, opaque_name, cause):
    imported, problems = await import_checked(project, make_workflow({"Loop": loop}, edges))
    assert imported.conversion.opaque_names == [opaque_name]
    [problem] = [problem for problem in problems if cause in problem.message]
    assert problem.quote.strip() == f"{opaque_name.lower()}:"


async def test_loops_that_n8n_ends_early_get_a_warning(project):
    nodes = {"Outer": make_batch_node(), "Inner": make_batch_node(), "If": make_if_node("$json.a")}
    workflow = make_workflow(nodes, "Start>Outer:1>Inner:1>If>Inner:0>Outer")
    _, problems = await import_checked(project, workflow)
    assert "first iteration" in get_messages(problems, "inner")
    assert "does not return" in get_messages(problems, "if")


NODE_CHOICES = [
    make_node("noOp"),
    make_node("noOp", onError="continueErrorOutput"),
    make_node("notion"),
    make_node("merge", 3),
    make_node("merge", 3, disabled=True),
    make_node("manualTrigger"),
    make_if_node("$json.a"),
    make_batch_node(),
    make_batch_node(version=2),
    COUNT,
]
INDEXES = st.integers(0, 6)
EDGES = st.tuples(INDEXES, st.integers(0, 1), st.sampled_from([0, 0, 0, 1]), INDEXES)


async def test_any_graph_converts_to_a_valid_workflow(project):
    workflows = []

    @settings(max_examples=150, derandomize=True, database=None, deadline=None)
    @given(
        st.lists(st.sampled_from(NODE_CHOICES), min_size=7, max_size=7),
        st.lists(EDGES, min_size=5, max_size=13),
    )
    def collect_workflow(nodes, edges):
        paths = ["Start>N0", *(f"N{a}:{output}>{index}:N{b}" for a, output, index, b in edges)]
        workflows.append(make_workflow({f"N{i}": n for i, n in enumerate(nodes)}, ", ".join(paths)))

    collect_workflow()
    for workflow in workflows:
        conversion = convert_workflow(workflow)
        loaded = await project.load("draft.flow.yaml", conversion.text)
        assert loaded.errors == [], conversion.text
        assert {name: loaded.by_name[name].id for name in conversion.nodes} == {
            node["name"]: conversion.nodes[node["name"]].id for node in workflow["nodes"]
        }
