"""Regenerates the labels of the n8n parameters that the mappings read, from an installed n8n."""

import json
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.n8n.server import PACKAGE, install_n8n
from dejarun_n8n import mappings
from dejarun_n8n.handback.labels import LABELS_FILE

LABELLED_KINDS = (
    *("string", "json", "number", "dateTime", "resourceLocator", "resourceMapper", "filter"),
    *("collection", "fixedCollection", "assignmentCollection"),
)


def iterate_labels(properties, prefix=""):
    """Yield the dotted name and the label of each parameter in `properties`."""
    for entry in properties:
        name, kind = prefix + entry["name"], entry.get("type")
        if kind in LABELLED_KINDS:
            yield name, entry["displayName"]
        if kind == "collection":
            yield from iterate_labels(entry.get("options", []), f"{name}.")
        elif kind == "fixedCollection":
            for group in entry.get("options", []):
                yield from iterate_labels(group["values"], f"{name}.{group['name']}.")


def get_latest_version(node):
    return max(node["version"]) if isinstance(node["version"], list) else node["version"]


def main():
    install_n8n()
    sources = Path(mappings.__file__).parent.rglob("*.py")
    words = {word for file in sources for word in re.findall(r"\w+", file.read_text())}
    labels = defaultdict(dict)
    for package in ("n8n-nodes-base", "@n8n/n8n-nodes-langchain"):
        nodes = json.loads((PACKAGE.parent / package / "dist/types/nodes.json").read_bytes())
        for node in sorted(nodes, key=get_latest_version):  # a later version overrides
            node_type = f"{package}.{node['name']}"
            if node_type in mappings.MAPPINGS:
                found = defaultdict(set)
                for name, label in iterate_labels(node["properties"]):
                    if words.issuperset(name.split(".")):
                        found[name].add(label)
                # A label can depend on other parameters. It is omitted if it has over 3 forms.
                labels[node_type] |= {
                    n: " or ".join(sorted(s)) for n, s in found.items() if len(s) <= 3
                }
    lines = [f'"{node_type}": {json.dumps(names)}' for node_type, names in sorted(labels.items())]
    LABELS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
