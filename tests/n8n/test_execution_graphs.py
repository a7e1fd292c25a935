"""Executions of random graphs, most of them irregular, import with every item."""

import random
from collections import Counter

import pytest

from tests.n8n.execution_builder import ExecutionBuilder
from tests.n8n.test_execution_steps import assert_consistent

GRAPH_COUNT = 12
MAX_RUNS = 30
OUTPUT_COUNTS = {"set": 1, "count": 1, "router": 2, "batch": 2}


def build_random_graph(generator):
    builder = ExecutionBuilder()
    builder.add_items("Numbers", [{"n": str(n)} for n in range(3)])
    kinds = {f"N{index}": generator.choice([*OUTPUT_COUNTS]) for index in range(5)}
    ports = [("Numbers", 0)]
    for name, kind in kinds.items():
        source = generator.choice(ports[-3:])
        if kind == "set":
            builder.add_set(name, source, n="={{ $json.n }}")
        elif kind == "count":
            builder.add_code(name, source, "return [{json: {n: String(items.length)}}]")
        else:
            node = ("splitInBatches", 3, {"batchSize": 2}) if kind == "batch" else ("custom.route",)
            builder.add_node(name, *node)
            builder.connect_nodes(source, name)
        ports += [(name, index) for index in range(OUTPUT_COUNTS[kind])]
    for source in generator.sample(ports, 3):
        if (target := generator.choice([*kinds])) not in list_targets(builder, *source):
            builder.connect_nodes(source, target)
    return builder, kinds


def list_targets(builder, name, output):
    outputs = builder.connections.get(name, {}).get("main", [])
    return [edge["node"] for edge in outputs[output]] if output < len(outputs) else []


def compute_outputs(generator, kind, items, batch_state):
    """Return the items of each output, and the parent index of each item."""
    if kind == "set":
        return [items], None
    if kind == "count":
        return [[{"n": str(len(items))}]], [0]
    if kind == "router":
        cut = generator.randint(0, len(items))
        return [items[:cut], items[cut:]], None
    if "remaining" in batch_state:
        batch_state["returned"] = batch_state["returned"] + items
    else:
        batch_state |= {"remaining": items, "returned": []}
    batch, batch_state["remaining"] = batch_state["remaining"][:2], batch_state["remaining"][2:]
    return [[], batch] if batch else [batch_state["returned"], []], None


def simulate_execution(generator, builder, kinds):
    """Add runs depth-first, as n8n does, and a failure if they do not end. Count the items."""
    item_counts, batch_states, stack = Counter(), {name: {} for name in kinds}, []

    def push_targets(name, outputs):
        for index, items in reversed([*enumerate(outputs)]):
            source = builder.describe_source((name, index))
            stack.extend((t, source, items) for t in list_targets(builder, name, index) if items)

    push_targets("Numbers", [[{"n": str(n)} for n in range(3)]])
    while stack:
        name, source, items = stack.pop()
        if builder.run_count >= MAX_RUNS or len(items) > 100:
            builder.add_failure(name, None)
            builder.run_data[name][-1]["source"] = [source]
            break
        outputs, parents = compute_outputs(generator, kinds[name], items, batch_states[name])
        builder.add_run(name, None, *outputs, parents=parents)["source"] = [source]
        item_counts[name] += sum(map(len, outputs)) if kinds[name] != "batch" else 0
        push_targets(name, outputs)
    return +item_counts


@pytest.mark.parametrize("seed", range(GRAPH_COUNT))
async def test_every_run_of_a_random_graph_is_recorded(project, seed):
    generator = random.Random(seed)
    builder, kinds = build_random_graph(generator)
    expected_counts = simulate_execution(generator, builder, kinds)

    file, record = await builder.import_into(project)

    counts = Counter()
    for step in record.steps:
        counts[step.node.upper()] += step.item_count
    assert {name: counts[name] for name in expected_counts} == expected_counts
    assert (record.info.error is None) == (builder.document["status"] == "success")
    # A Loop Over Items node that became `limit` has state in n8n if it runs twice.
    await assert_consistent(project, file, record, ignored_types=["limit"])
