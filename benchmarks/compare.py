"""Measures each workload on dejarun and then on n8n, and prints the table of ratios.

    python -m benchmarks.compare [NAME...] [--rounds N]

The first run installs n8n into `.tools/n8n`. The exit status is 1 if a row misses its target.
"""

import argparse
import json
import os
import sys
from statistics import median
from typing import NamedTuple

import quickjs

from benchmarks import interfaces, workloads
from benchmarks.deployments import compute_median, time_call
from benchmarks.n8n import measures as n8n_measures
from benchmarks.n8n.server import install_n8n


class Row(NamedTuple):
    title: str
    workload: str
    metric: str
    target: float
    unit: str = "ms"
    peer: str = "n8n"


ROWS = [
    Row("a typical flow, 16 clients", "typical", "runs_per_s", 10, "runs/s"),
    Row("a loop of 1,000 iterations with calls and look-ups", "lookups", "wall_ms", 5),
    Row("Luxon with a named zone, 5,000 items", "dates", "wall_ms", 2),
    Row("300 items of 100 KB", "large", "wall_ms", 4),
    Row("500 POSTs from one node", "posts", "wall_ms", 1.5),
    Row("`code` that counts words", "words", "wall_ms", 0),
    Row("the same, beside bare QuickJS", "words", "wall_ms", 1 / 1.15, peer="quickjs"),
    Row("chain: 50 nodes", "chain", "wall_ms", 5),
    Row("wide: 10,000 items", "wide", "wall_ms", 15),
    Row("loop: 1,000 iterations of 3 nodes", "loop", "wall_ms", 5),
    Row("throughput: 3 nodes, 16 clients", "throughput", "runs_per_s", 10, "runs/s"),
    Row("re-run of 1 item, language server", "rerun", "lsp_ms", 20),
    Row("re-run of 1 item, API", "rerun", "api_ms", 20),
    Row("re-run of 10,000 items, language server", "rerun_10k", "lsp_ms", 12),
    Row("re-run of 10,000 items, API", "rerun_10k", "api_ms", 12),
    Row("cold command-line run", "cli", "run_ms", 10),
    Row("cold command-line re-run", "cli", "rerun_ms", 10),
    Row("server start", "startup", "ready_ms", 10),
    Row("memory, idle", "startup", "idle_rss_mib", 5, "MiB"),
    Row("memory, peak of wide", "wide", "peak_rss_mib", 8, "MiB"),
    *(
        Row(f"history per run: {name}", name, "db_bytes_per_run", 4, "B")
        for name in ("chain", "wide", "loop")
    ),
]


def measure_bare_quickjs(_directory):
    """Time the word count in an empty QuickJS context, from the request's JSON to the result's."""
    workload = workloads.make_word_count_workload()
    count_words = quickjs.Context().eval(
        "body => { const $input = {first: () => ({json: {body: JSON.parse(body)}})};"
        f" return JSON.stringify((() => {{ {workloads.COUNT_WORDS} }})()[0].json); }}"
    )
    samples = []
    for run_index in range(workload.runs):
        body = json.dumps(workload.body(run_index))
        elapsed, result = time_call(lambda body=body: count_words(body))
        workloads.require_condition(json.loads(result) == workload.expected(run_index), result)
        samples.append(elapsed)
    return {"wall_ms": compute_median(samples)}


ENGINES = {
    "dejarun": interfaces.MEASURES,
    "quickjs": {"words": measure_bare_quickjs},
    "n8n": n8n_measures.MEASURES,
}


def format_figure(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def main():
    all_names = list(dict.fromkeys(row.workload for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(all_names))
    parser.add_argument("--rounds", type=int, default=1, help="repeat, and take the medians")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - set(all_names):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown_names))}")
    print(f"{install_n8n()}, {os.cpu_count()} cores\n")
    results = {}
    for name in (arguments.names or all_names) * arguments.rounds:
        for engine, measures in ENGINES.items():
            if name in measures:
                result = interfaces.run_measure(measures, name)
                results.setdefault((engine, name), []).append(result)
    print("| workload | dejarun | peer | ratio |\n|---|---|---|---|")
    missed = []
    for row in (row for row in ROWS if ("dejarun", row.workload) in results):
        ours, theirs = (
            median(result[row.metric] for result in results[engine, row.workload])
            for engine in ("dejarun", row.peer)
        )
        ratio = ours / theirs if row.unit == "runs/s" else theirs / ours
        figures = " | ".join(format_figure(value, row.unit) for value in (ours, theirs))
        print(f"| {row.title} | {figures} | {ratio:.{2 if ratio < 1 else 1}f}x |")
        if ratio < row.target:
            missed.append(f"Missed: {row.title}: {ratio:.2f}x, target {row.target:.3g}x")
    print("", *missed, sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
