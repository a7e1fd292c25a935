"""Measures how much of a directory of n8n workflows converts and passes `dejarun check`.

    python benchmarks/n8n_coverage.py DIRECTORY [--top N] [--filter TEXT] [--step N]

No workflow is run.
"""

import argparse
import asyncio
import json
import re
import tempfile
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from dejarun import DejarunError, Project
from dejarun_n8n.conversion import convert_workflow
from dejarun_n8n.conversion.credentials import format_declarations


async def list_check_errors(conversion):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        (root / "dejarun.toml").write_text(format_declarations(conversion.credentials))
        file = root / "imported.flow.yaml"
        file.write_text(conversion.text)
        try:
            async with Project(root) as project:
                workflow = await project.load(file)
        except DejarunError as error:
            return [error.message.replace(directory, "")]
    types = {node.id: node.type for node in workflow.by_id.values()}
    return [f"{types.get(e.node)}: {e.code}: {e.message}" for e in workflow.errors]


def print_reasons(title, files_by_reason, args):
    print(f"\n{title}")
    entries = [entry for entry in files_by_reason.items() if re.search(args.filter, entry[0])]
    for reason, files in sorted(entries, key=lambda entry: -len(entry[1]))[: args.top]:
        print(f"{len(files):5}  {reason[:170]}  ({', '.join(list(dict.fromkeys(files))[:3])})")


async def measure_coverage(args):
    files = sorted(args.directory.glob("*.json"))[:: args.step]
    counts = Counter()
    crashes, opaque_reasons, check_errors = defaultdict(list), defaultdict(list), defaultdict(list)
    for file in files:
        try:
            conversion = convert_workflow(json.loads(file.read_bytes()))
            errors = [] if args.no_check else await list_check_errors(conversion)
        except DejarunError as error:
            check_errors[f"refused: {error.message}"].append(file.stem)
            continue
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            crashes[f"{Path(frame.filename).name}:{frame.lineno}: {error!r}"].append(file.stem)
            counts["crashes"] += 1
            continue
        counts["passing"] += not errors
        counts["whole"] += not conversion.opaque_names
        counts["nodes"] += len(conversion.nodes)
        counts["converted"] += len(conversion.nodes) - len(conversion.opaque_names)
        for error in set(errors):
            check_errors[error].append(file.stem)
        for problem in conversion.problems:
            if problem.kind == "opaque":
                node_type = conversion.source.nodes[problem.node_name].type.rpartition(".")[2]
                reason = re.sub(r"'[^']*'|\[\d+\]", "_", problem.message.partition(": ")[2])
                opaque_reasons[f"{node_type}: {reason}"].append(file.stem)
    print(f"workflows: {len(files)}, crashes: {counts['crashes']}")
    if not args.no_check:
        print(f"pass check: {counts['passing'] / len(files):.1%}")
    print(f"no opaque node: {counts['whole'] / len(files):.1%}")
    print(f"nodes converted: {counts['converted'] / counts['nodes']:.1%} of {counts['nodes']}")
    print_reasons("Crashes", crashes, args)
    print_reasons("Errors of check, by workflows", check_errors, args)
    print_reasons("Reasons for opaque, by nodes", opaque_reasons, args)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--top", type=int, default=25, help="how many reasons to print")
    parser.add_argument("--filter", default="", help="print only reasons that match this regex")
    parser.add_argument("--step", type=int, default=1, help="take every Nth file")
    parser.add_argument("--no-check", action="store_true", help="only convert, which is faster")
    asyncio.run(measure_coverage(parser.parse_args()))
