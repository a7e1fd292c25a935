"""Node types and awkward inputs, each at one size and at ten times that.

    python -m benchmarks.growth [NAME...]

Each is one run through the Python API, in a new process, with its output counted. The target is
at most twelve times the time and the memory, sorting aside.
"""

import asyncio
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.workloads import make_code_node, make_set_node, require_condition, write_workflow
from dejarun import Project

MOST_GROWTH = 12


def generate_rows(count):
    order = random.Random(1).sample(range(count), count)
    return [{"id": n, "name": f"Zoë 柳 {n}", "group": n % 100, "tags": [n, 1]} for n in order]


class Case(NamedTuple):
    size: int
    nodes: Callable[[int], dict]
    count: Callable[[int], int] = lambda size: size
    """How many items must come out."""
    input: Callable[[int], object] = generate_rows
    keys: Mapping[str, str] = {}
    """The top-level keys of the workflow, other than `nodes`."""


def make_node_case(type, gives=lambda size: size, keys=None, **config):
    return Case(10_000, lambda _: {"it": {"type": type, "config": config, **(keys or {})}}, gives)


def make_loop_case(size, inner, **more):
    return Case(size, lambda _: {"each": {"type": "loop", "nodes": {"it": inner}}}, **more)


def make_workload_case(name, size):
    make = getattr(workloads, f"make_{name}_workload")
    return Case(size, lambda n: make(n).nodes, lambda _: 1, lambda n: {"body": make(n).body(1)})


def make_nested_object(depth):
    return {"inner": make_nested_object(depth - 1)} if depth else 1


def make_file_node(type, path, **config):
    return {"type": type, "config": {"path": path, **config}}


def write_binary_file(megabytes):
    Path("in.bin").write_bytes(os.urandom(megabytes * 2**20))
    return {}


def make_round_trip_case(path):
    nodes = {
        "write": make_file_node("file.write", path),
        "once": {"type": "limit", "config": {"count": 1}},
        "read": make_file_node("file.read", path),
    }
    return Case(10_000, lambda _: nodes)


def format_xml_row(row):
    return '<row id="{id}"><name>{name}</name><group>{group}</group></row>'.format_map(row)


def write_xml_file(count):
    rows = "".join(map(format_xml_row, generate_rows(count)))
    Path("a.xml").write_text(f"<rows>{rows}</rows>", encoding="utf-8")
    return {}


def format_html_row(row):
    return '<li><h2>{name}</h2><a href="/{id}">{group}</a></li>'.format_map(row)


def make_extract_node(**config):
    fields = {"title": "h2", "link": {"selector": "a", "attribute": "href"}}
    return {"type": "html.extract", "config": {"html": "=$json.text", "fields": fields, **config}}


def make_state_node(**values):
    return {"type": "state", "config": {"set": values}}


def get_single_count(_):
    return 1


BOTH = {"from": ["start", "start"]}
N8N = {"expressions": "n8n"}
TYPED_CONDITION = {
    "all": [
        {"number": "={{ $json.group }}", "lt": 50},
        {"string": "={{ $json.name }}", "contains": "7"},
    ]
}
GROW = {"type": "vars", "config": {"set": {"all": "=[...($vars.all ?? []), $json.id]"}}}
CASES = {
    "chain": make_workload_case("chain", 100),
    "wide": make_workload_case("wide", 10_000),
    "loop": make_workload_case("loop", 10_000),
    "loop with a method call": make_loop_case(1000, make_set_node(n="$json.name.trim()")),
    "sort": make_node_case("sort", by="name"),
    "limit": make_node_case("limit", lambda _: 5, count=5),
    "dedupe": make_node_case("dedupe"),
    "split": make_node_case("split", lambda size: 2 * size, field="tags"),
    "aggregate": make_node_case("aggregate", get_single_count),
    "summarize": make_node_case(
        "summarize", lambda _: 100, by="group", fields={"sum": {"sum": "id"}}
    ),
    "merge by fields": make_node_case("merge", keys=BOTH, mode="fields", by="id"),
    "merge by position": make_node_case("merge", keys=BOTH, mode="position"),
    "switch": make_node_case("switch", cases={"a": "=$json.group < 50", "b": "=$json.group < 75"}),
    "code for each item": make_node_case("code", mode="each", source="return {n: $json.id}"),
    "CSV, written and read": make_round_trip_case("a.csv"),
    "xlsx, written and read": make_round_trip_case("a.xlsx")._replace(size=2000),
    "XML, read": Case(
        10_000,
        lambda _: {"read": make_file_node("file.read", "a.xml", format="xml", element="row")},
        input=write_xml_file,
    ),
    "xml.parse for each item": Case(
        2000,
        lambda _: {"it": {"type": "xml.parse", "config": {"xml": "=$json.text"}}},
        input=lambda size: [{"text": format_xml_row(row)} for row in generate_rows(size)],
    ),
    "html.extract from one page": Case(
        10_000,
        lambda _: {"it": make_extract_node(each="li")},
        input=lambda size: {"text": "".join(map(format_html_row, generate_rows(size)))},
    ),
    "html.extract for each item": Case(
        1000,
        lambda _: {"it": make_extract_node()},
        input=lambda size: [{"text": format_html_row(row)} for row in generate_rows(size)],
    ),
    "dedupe across runs": make_node_case(
        "dedupe", by="={{ $run.id + $json.id }}", across_runs="1h"
    ),
    "$state for each item": Case(
        10_000,
        lambda _: {
            "store": make_state_node(ids="=$input.all().map(item => item.json.id)"),
            "read": make_set_node(n="$state.ids[$itemIndex]"),
        },
    ),
    "$state in each iteration": make_loop_case(500, make_state_node(n="=($state.n ?? 0) + 1")),
    "a typed condition": make_node_case("if", condition=TYPED_CONDITION),
    "n8n: a typed condition": make_node_case("if", condition=TYPED_CONDITION)._replace(keys=N8N),
    "n8n: expressions": Case(
        10_000,
        lambda _: {
            "a": make_set_node(n="$json.name.toSnakeCase()", m="$json.tags.sum()"),
            "b": make_set_node(n="$('start').item.json.id"),
        },
        keys=N8N,
    ),
    "n8n: code for each item": make_node_case(
        "code", mode="each", source="return {json: {n: $json.id}}"
    )._replace(keys=N8N),
    "n8n: $('x').item in each iteration": make_loop_case(
        500, make_set_node(n="$('start').item.json.id"), keys=N8N
    ),
    "$('x').item for each item": Case(
        10_000,
        lambda _: {"a": make_set_node(n="1"), "b": make_set_node(n="$('start').item.json.id")},
    ),
    "$('x').all() for each item": Case(
        10_000, lambda _: {"a": make_set_node(n="$('start').all()[$itemIndex].json.id")}
    ),
    "$('x').item in each iteration": make_loop_case(
        1000, make_set_node(n="$('start').item.json.id")
    ),
    "$('x').all() in each iteration": make_loop_case(
        1000, make_set_node(n="$('start').all().length")
    ),
    "a variable that grows in a loop": make_loop_case(500, GROW),
    "items of 100 KB": Case(
        100,
        lambda _: {
            "a": make_set_node(keep=True, n="$json.text.length"),
            "b": make_code_node("return items"),
        },
        input=lambda size: [{"text": f"{n:04}é" * 16_667} for n in range(size)],
    ),
    "items nested 90 deep": Case(
        1000,
        lambda _: {"a": make_code_node("return items")},
        input=lambda size: [make_nested_object(90)] * size,
    ),
    "a binary, in MB": Case(
        20,
        lambda _: {
            "read": make_file_node("file.read", "in.bin", format="binary"),
            "pass": make_set_node(keep=True, n="1"),
            "write": make_file_node("file.write", "out.bin"),
        },
        get_single_count,
        write_binary_file,
    ),
}


async def run_once(case, size):
    async with Project(Path.cwd()) as project:
        for each in (size // 10 if size < 1000 else 300, size):  # the first loads what is needed
            file = write_workflow(Path.cwd(), "job", case.nodes(each), **case.keys)
            supplied = case.input(each)
            started_at = time.perf_counter()
            result = await project.run(file, supplied)
            elapsed = time.perf_counter() - started_at
    require_condition(len(result.output) == case.count(size) and not result.error, result.error)
    return elapsed * 1000, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_case(name, size):
    command = [sys.executable, "-m", "benchmarks.growth", "--once", name, str(size)]
    return json.loads(subprocess.check_output(command))


def main(names):
    print("| workload | size | time | at ten times | memory | at ten times |")
    print("|---|---|---|---|---|---|")
    for name in names:
        size = CASES[name].size
        (ms, mib), (more_ms, more_mib) = measure_case(name, size), measure_case(name, 10 * size)
        missed = ", **missed**" * (max(more_ms / ms, more_mib / mib) > MOST_GROWTH)
        times = f"{ms:,.0f} ms | {more_ms:,.0f} ms ({more_ms / ms:.1f}x{missed})"
        print(f"| {name} | {size:,} | {times} | {mib:.0f} MiB | {more_mib:.0f} MiB |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--once"]:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            print(json.dumps(asyncio.run(run_once(CASES[sys.argv[2]], int(sys.argv[3])))))
    else:
        main(sys.argv[1:] or CASES)
